//! What others see of an install.

use std::sync::Arc;

use davit_api::version::{Range, Version};
use davit_api::{App, PackageInstall, Phase, Summary};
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
    pub(super) ref_name: String,
    pub(super) running: Option<Version>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    Ready,
    NotReady,
    Failed,
    Deleting,
}

impl Node {
    fn new(resource: &impl Resource, summary: Option<&Summary>) -> Self {
        let meta = resource.meta();
        let summary = summary.filter(|summary| summary.observed_generation == meta.generation);
        let standing = match summary.and_then(Summary::phase) {
            _ if meta.deletion_timestamp.is_some() => Standing::Deleting,
            Some(Phase::ReconcileSucceeded) => Standing::Ready,
            Some(Phase::ReconcileFailed) => Standing::Failed,
            _ => Standing::NotReady,
        };
        let reason = summary.and_then(|it| it.condition("Ready")).map(|it| it.reason.clone()).unwrap_or_default();
        let (key, generation) = (Key::of(resource), meta.generation);
        Self { key, is_install: false, generation, standing, reason, ref_name: String::new(), running: None }
    }

    pub(super) fn runs(&self, range: &Range) -> bool {
        self.running.as_ref().is_some_and(|version| range.accepts(version))
    }
}

impl From<&App> for Node {
    fn from(app: &App) -> Self {
        Self::new(app, app.status.as_ref().map(|status| &status.run.summary))
    }
}

impl From<&PackageInstall> for Node {
    fn from(install: &PackageInstall) -> Self {
        let status = install.status.as_ref();
        Self {
            is_install: true,
            ref_name: install.spec.package_ref.as_ref().map(|it| it.ref_name.clone()).unwrap_or_default(),
            running: status.and_then(|status| status.running_version.parse().ok()),
            ..Self::new(install, status.map(|status| &status.summary))
        }
    }
}

impl Graph<'_> {
    pub(super) fn node(self, key: &Key) -> Option<Node> {
        let Some(install) = self.0.installs.get(key).map(|install| Node::from(&*install)) else {
            return self.0.apps.get(key).map(|app| Node::from(&*app));
        };
        // The install's status follows its App's, a moment later. A packed App is ready.
        let app = self.0.apps.unless_packed(key).map(|app| Node::from(&*app));
        let lagging = app.map(|app| app.standing).filter(|_| install.standing == Standing::Ready);
        Some(Node { standing: lagging.unwrap_or(install.standing), ..install })
    }

    pub(super) fn nodes(self, installs: Vec<Arc<PackageInstall>>) -> impl Iterator<Item = Node> {
        installs.into_iter().filter_map(move |install| self.node(&Key::of(&*install)))
    }
}
