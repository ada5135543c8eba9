//! What an App is waiting for.

use std::collections::{HashMap, VecDeque};

use davit_api::version::Range;
use davit_api::{App, Dependency};
use davit_model::dependencies::Standing;
use davit_model::{Failure, Reason, Waiting};
use davit_runtime::Key;

use super::node::Node;
use super::{Graph, named_by, some_of};

pub(super) fn range_of(dependency: &Dependency) -> Result<Range, Failure> {
    let parsed = dependency.constraints.parse();
    parsed.map_err(|error| Failure::invalid_spec(format!("dependency {}: {error}", dependency.ref_name)))
}

impl Graph<'_> {
    pub async fn unmet(self, app: &App) -> Result<Option<Waiting>, Failure> {
        if app.spec.change.depends_on.is_empty() && app.spec.dependencies.is_empty() {
            return Ok(None);
        }
        let key = Key::of(app);
        if let Some(path) = self.path(&key, &key).await? {
            let path: Vec<_> = path.iter().map(Key::to_string).collect();
            return Err(Failure::new(
                Reason::DependencyCycle,
                format!("The dependencies form a cycle: {}", path.join(" -> ")),
            ));
        }
        let (mut awaited, mut missing) = (Vec::new(), false);
        for target in named_by(app) {
            if !self.may_rely_on(app, &target).await? {
                let message = format!(
                    "dependsOn {target}: that is in another namespace, it is not offered to this one, and ServiceAccount {:?} may not get it",
                    app.spec.service_account_name
                );
                return Err(Failure::new(Reason::DependencyForbidden, message));
            }
            let standing = self.node(&target).map(|node| node.standing);
            missing |= standing.is_none();
            awaited.extend(describe(&target, standing));
        }
        for dependency in &app.spec.dependencies {
            let range = range_of(dependency)?;
            if self.providers(app, dependency, &range).await?.iter().all(|node| node.standing != Standing::Usable) {
                let mut installs = self.within_reach(app, &dependency.ref_name, |it| it.provider.suits(&range)).await?;
                if installs.is_empty() {
                    missing = true;
                    installs = self.within_reach(app, &dependency.ref_name, |_| true).await?;
                }
                awaited.push(describe_package(dependency, &range, &installs));
            }
        }
        let reason = if missing { Reason::DependencyMissing } else { Reason::DependencyNotReady };
        Ok((!awaited.is_empty()).then(|| Waiting { reason, message: format!("waiting for {}", some_of(awaited)) }))
    }

    /// The installs that run a version in range: those in the App's own namespace, or else those that it may rely on.
    pub(super) async fn providers(self, app: &App, of: &Dependency, range: &Range) -> Result<Vec<Node>, Failure> {
        self.within_reach(app, &of.ref_name, |node| node.provider.runs(range)).await
    }

    async fn within_reach(self, app: &App, package: &str, suits: impl Fn(&Node) -> bool) -> Result<Vec<Node>, Failure> {
        let key = Key::of(app);
        let among = |installs| self.nodes(installs).filter(|node| node.key != key && suits(node)).collect::<Vec<_>>();
        let local = among(self.0.installs.indexed_in(&key.namespace, package));
        if !local.is_empty() {
            return Ok(local);
        }
        let mut readable = Vec::new();
        for node in among(self.0.installs.indexed(package)) {
            if self.may_rely_on(app, &node.key).await? {
                readable.push(node);
            }
        }
        Ok(readable)
    }

    /// The installs that an App names, and those that could meet a package dependency which nothing meets yet.
    async fn edges(self, app: &App) -> Result<Vec<Key>, Failure> {
        let mut targets = Vec::new();
        for target in named_by(app) {
            if self.may_rely_on(app, &target).await? {
                targets.push(target);
            }
        }
        for dependency in &app.spec.dependencies {
            let Ok(range) = range_of(dependency) else { continue };
            if self.providers(app, dependency, &range).await?.iter().all(|node| node.standing != Standing::Usable) {
                let installs = self.within_reach(app, &dependency.ref_name, |_| true).await?;
                targets.extend(installs.into_iter().map(|node| node.key));
            }
        }
        Ok(targets)
    }

    /// A shortest chain of one or more needs, with both ends.
    pub(super) async fn path(self, from: &Key, to: &Key) -> Result<Option<Vec<Key>>, Failure> {
        let (mut queue, mut reached_from) = (VecDeque::from([from.clone()]), HashMap::<Key, Key>::new());
        while let Some(key) = queue.pop_front() {
            let Some(app) = self.0.apps.get(&key) else { continue };
            for next in self.edges(&app).await? {
                if next == *to {
                    let back = std::iter::successors(Some(&key), |key| reached_from.get(key));
                    let mut path: Vec<_> = [to].into_iter().chain(back).cloned().collect();
                    path.reverse();
                    return Ok(Some(path));
                }
                if next != *from && !reached_from.contains_key(&next) {
                    reached_from.insert(next.clone(), key.clone());
                    queue.push_back(next);
                }
            }
        }
        Ok(None)
    }
}

/// `None` if there is nothing to wait for.
fn describe(key: &Key, standing: Option<Standing>) -> Option<String> {
    let state = match standing {
        None => "not found",
        Some(Standing::Usable) => return None,
        Some(Standing::NotReady) => "not Ready",
        Some(Standing::Failed) => "failed",
        Some(Standing::Deleting) => "being deleted",
    };
    Some(format!("{key} ({state})"))
}

fn describe_package(Dependency { ref_name, constraints }: &Dependency, range: &Range, installs: &[Node]) -> String {
    let wanted = format!("{ref_name} {constraints}");
    let found = installs.iter().filter_map(|node| match &node.provider.running {
        Some(version) if !node.provider.runs(range) => Some(format!("{} (runs {version})", node.key)),
        _ => describe(&node.key, Some(node.standing)),
    });
    match installs {
        [] => {
            format!("package {}: install it, or have an install elsewhere offered to this namespace", wanted.trim_end())
        }
        _ => format!("package {}: found {}", wanted.trim_end(), some_of(found)),
    }
}
