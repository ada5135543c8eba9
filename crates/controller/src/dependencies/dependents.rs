//! What those who need an install ask of it: to stay, and to stay in range.

use std::sync::Arc;

use davit_api::App;
use davit_api::version::Range;

use super::needs::range_of;
use super::node::{Node, Standing};
use super::{Graph, is_set, some_of};
use crate::failure::Failure;
use crate::names::Key;

const DELETE_ANYWAY: &str = "davit.dev/delete-despite-dependents";

/// The versions that one dependent accepts.
pub(crate) struct Demand {
    pub dependent: Arc<App>,
    pub constraints: String,
    pub range: Range,
    /// Whether another install meets it as well.
    is_met_elsewhere: bool,
}

impl Graph<'_> {
    /// The package dependencies that the version now running at `key` meets.
    pub async fn demands(self, key: &Key) -> Result<Vec<Demand>, Failure> {
        let Some(node) = self.node(key).filter(|node| node.running.is_some()) else { return Ok(Vec::new()) };
        let mut demands = Vec::new();
        for dependent in self.0.apps.indexed(&node.ref_name) {
            for dependency in dependent.spec.dependencies.iter().filter(|it| it.ref_name == node.ref_name) {
                let Some(range) = range_of(dependency).ok().filter(|range| node.runs(range)) else { continue };
                let providers = self.providers(&dependent, dependency, &range).await?;
                if providers.iter().any(|provider| provider.key == *key) {
                    let stands_in = |other: &Node| other.key != *key && other.standing == Standing::Ready;
                    let (constraints, is_met_elsewhere) =
                        (dependency.constraints.clone(), providers.iter().any(stands_in));
                    demands.push(Demand { dependent: dependent.clone(), constraints, range, is_met_elsewhere });
                }
            }
        }
        Ok(demands)
    }

    /// Who must go before `app` does, in one line.
    pub async fn obstacle_to_deletion(self, app: &App) -> Result<Option<String>, Failure> {
        let key = Key::of(app);
        if is_set(app, DELETE_ANYWAY) || self.0.installs.get(&key).is_some_and(|it| is_set(&*it, DELETE_ANYWAY)) {
            return Ok(None);
        }
        let demands = self.demands(&key).await?.into_iter().filter(|demand| !demand.is_met_elsewhere);
        let dependents = self.0.apps.indexed(&key.to_string()).into_iter().chain(demands.map(|it| it.dependent));
        let mut names = std::collections::BTreeSet::new();
        for dependent in dependents.collect::<Vec<_>>() {
            let other = Key::of(&*dependent);
            // Members of a cycle that are all being deleted would wait for each other forever.
            let is_deleting = dependent.metadata.deletion_timestamp.is_some();
            let deadlocked = is_deleting && self.path(&key, &other).await?.is_some();
            if !deadlocked && self.may_read(&dependent, &key).await? {
                names.insert(other.to_string());
            }
        }
        let line = |names| {
            format!("waiting for its dependents to go first: {names}; to override, annotate it {DELETE_ANYWAY}")
        };
        Ok((!names.is_empty()).then(|| line(some_of(names))))
    }
}
