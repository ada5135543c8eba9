//! What others see of an install.

use std::sync::Arc;

use davit_api::{App, PackageInstall, Summary};
use davit_model::conditions::READY;
use davit_model::dependencies::{Provider, Standing};
use davit_runtime::Key;
use kube::Resource;

use super::Graph;

/// A PackageInstall, or an App that has none.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Node {
    pub(super) key: Key,
    pub(super) is_install: bool,
    pub(super) generation: Option<i64>,
    pub(super) standing: Standing,
    /// Differs for each kind of failure or wait, so that those who wait behind it look again.
    reason: String,
    pub(super) provider: Provider,
}

impl Node {
    fn new(resource: &impl Resource, summary: Option<&Summary>) -> Self {
        let meta = resource.meta();
        let current = summary.filter(|summary| summary.observed_generation == meta.generation);
        let reason = current.and_then(|it| it.condition(READY)).map(|it| it.reason.clone()).unwrap_or_default();
        let (key, generation, standing) = (Key::of(resource), meta.generation, Standing::shown(meta, summary));
        Self { key, is_install: false, generation, standing, reason, provider: Provider::named(meta) }
    }
}

impl From<&App> for Node {
    fn from(app: &App) -> Self {
        let shown = Self::new(app, app.status.as_ref().map(|status| &status.run.summary));
        Self { standing: Standing::of_app(app), ..shown }
    }
}

impl From<&PackageInstall> for Node {
    fn from(install: &PackageInstall) -> Self {
        let shown = Self::new(install, install.status.as_ref().map(|status| &status.summary));
        Self { is_install: true, provider: install.into(), ..shown }
    }
}

impl Graph<'_> {
    pub(super) fn node(self, key: &Key) -> Option<Node> {
        let Some(install) = self.0.installs.get(key) else {
            return self.0.apps.get(key).map(|app| Node::from(&*app));
        };
        Some(Node { standing: self.standing(&install), ..Node::from(&*install) })
    }

    pub(super) fn standing(self, install: &PackageInstall) -> Standing {
        let (key, apps) = (Key::of(install), &self.0.apps);
        // A packed App is ready, so an install that says the same need not have it decoded.
        let is_ready = Standing::of_install(install, None) == Standing::Usable;
        let app = if is_ready { apps.unless_packed(&key) } else { apps.get(&key) };
        Standing::of_install(install, app.as_deref().map(Standing::of_app))
    }

    pub(super) fn nodes(self, installs: Vec<Arc<PackageInstall>>) -> impl Iterator<Item = Node> {
        installs.into_iter().filter_map(move |install| self.node(&Key::of(&*install)))
    }
}
