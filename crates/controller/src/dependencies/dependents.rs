//! What those who need an install ask of it: to stay, and to stay in range.

use std::sync::Arc;

use davit_api::version::Range;
use davit_api::{App, Dependency};
use davit_model::Failure;
use davit_model::dependencies::Standing;
use davit_runtime::Key;

use super::needs::range_of;
use super::node::Node;
use super::{Graph, NAMES_SHOWN, is_set, needs_in_force, some_of};

const DELETE_ANYWAY: &str = "davit.dev/delete-despite-dependents";

/// The versions that one dependent accepts.
pub(crate) struct Demand {
    pub dependent: Arc<App>,
    pub constraints: String,
    pub range: Range,
    /// Whether another install, in the provider's or the dependent's namespace, meets it as well.
    is_met_elsewhere: bool,
}

impl Graph<'_> {
    /// The package dependencies that the version running at `node` is in range of, whether or not it is within reach.
    fn claims(self, node: &Node, is_deletion: bool) -> Vec<(Arc<App>, Dependency, Range)> {
        let mut claims = Vec::new();
        for dependent in self.0.apps.indexed(&node.provider.ref_name) {
            // An App that is on its way to a newer version must not wait for what its older one holds back.
            let (older, stays) = needs_in_force(&dependent);
            let older = older.iter().filter(|it| (stays || is_deletion) && !dependent.spec.dependencies.contains(it));
            for dependency in
                dependent.spec.dependencies.iter().chain(older).filter(|it| it.ref_name == node.provider.ref_name)
            {
                let range = range_of(dependency).ok().filter(|range| node.provider.runs(range));
                claims.extend(range.map(|range| (dependent.clone(), dependency.clone(), range)));
            }
        }
        claims
    }

    /// `None` if the dependent does not rely on `key`.
    async fn confirm(self, key: &Key, claim: (Arc<App>, Dependency, Range)) -> Result<Option<Demand>, Failure> {
        let (dependent, dependency, range) = claim;
        let providers = self.providers(&dependent, &dependency, &range).await?;
        // An install in a third namespace may be anybody's, so it lifts no guard.
        let owners = [key.namespace.clone(), Key::of(&*dependent).namespace];
        let mut others = providers.iter().filter(|other| other.key != *key && owners.contains(&other.key.namespace));
        let is_met_elsewhere = others.any(|other| other.standing == Standing::Usable);
        let demand = Demand { dependent, constraints: dependency.constraints, range, is_met_elsewhere };
        Ok(providers.iter().any(|provider| provider.key == *key).then_some(demand))
    }

    /// None if all accept `best`. Each costs an access review, so there are only enough of each range to name.
    pub async fn demands_on_upgrade(self, key: &Key, best: &str) -> Result<Vec<Demand>, Failure> {
        let (Some(node), Ok(best)) = (self.node(key), best.parse()) else { return Ok(Vec::new()) };
        let is_a_change = node.provider.running.as_ref().is_some_and(|running| *running != best);
        let claims = if is_a_change { self.claims(&node, false) } else { Vec::new() };
        let mut demands = Vec::<Demand>::new();
        if claims.iter().any(|(.., range)| !range.accepts(&best)) {
            for claim in claims {
                if demands.iter().filter(|demand| demand.range == claim.2).count() <= NAMES_SHOWN {
                    demands.extend(self.confirm(key, claim).await?);
                }
            }
        }
        Ok(demands)
    }

    /// Whether any App names the one at `key`, or its package.
    pub fn may_be_needed(self, key: &Key) -> bool {
        let package = self.node(key).map(|node| node.provider.ref_name).filter(|name| !name.is_empty());
        package.into_iter().chain([key.to_string()]).any(|index| !self.0.apps.indexed(&index).is_empty())
    }

    /// What must happen before `app` is deleted, in one line.
    pub async fn obstacle_to_deletion(self, app: &App) -> Result<Option<String>, Failure> {
        let key = Key::of(app);
        // The admission policy refuses such a delete, where it is installed.
        if app.spec.change.protected {
            return Ok(Some("waiting for spec.protected to be set to false".into()));
        }
        if is_set(app, DELETE_ANYWAY) || self.0.installs.get(&key).is_some_and(|it| is_set(&*it, DELETE_ANYWAY)) {
            return Ok(None);
        }
        let mut demands = Vec::new();
        for claim in self.node(&key).map(|node| self.claims(&node, true)).unwrap_or_default() {
            demands.extend(self.confirm(&key, claim).await?);
        }
        let demands = demands.into_iter().filter(|demand| !demand.is_met_elsewhere);
        let dependents = self.0.apps.indexed(&key.to_string()).into_iter().chain(demands.map(|it| it.dependent));
        let mut names = std::collections::BTreeSet::new();
        for dependent in dependents.collect::<Vec<_>>() {
            let other = Key::of(&*dependent);
            // Members of a cycle that are all being deleted would wait for each other forever.
            let is_deleting = dependent.metadata.deletion_timestamp.is_some();
            let deadlocked = is_deleting && self.path(&key, &other).await?.is_some();
            if !deadlocked && self.may_rely_on(&dependent, &key).await? {
                names.insert(other.to_string());
            }
        }
        let line = |names| {
            format!("waiting for its dependents to go first: {names}; to override, annotate it {DELETE_ANYWAY}")
        };
        Ok((!names.is_empty()).then(|| line(some_of(names))))
    }
}
