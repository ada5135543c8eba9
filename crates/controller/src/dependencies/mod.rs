//! Who needs whom. The stores are the graph: each App lists its needs, and an index finds the Apps that name a target.
//!
//! A need counts across namespaces only if the needing App's account may read the target. That holds in both
//! directions, so a tenant can neither learn about nor hold back what it cannot see.

mod access;
mod dependents;
mod needs;
mod node;
mod wake;

use davit_api::App;

pub(crate) use self::access::Reviews;
pub(crate) use self::dependents::Demand;
pub(crate) use self::wake::{wake_dependents, wake_needed};
use crate::context::Context;
use crate::names::Key;

const CYCLE: &str = "DependencyCycle";
const FORBIDDEN: &str = "DependencyForbidden";
/// The reasons of failures that a change to a dependency can end.
pub(crate) const FAILURES: [&str; 2] = [CYCLE, FORBIDDEN];

#[derive(Clone, Copy)]
pub(crate) struct Graph<'a>(pub &'a Context);

fn named_by(app: &App) -> impl Iterator<Item = Key> {
    let home = Key::of(app).namespace;
    let targets = app.spec.change.depends_on.iter();
    targets.map(move |it| Key::new(if it.namespace.is_empty() { &home } else { &it.namespace }, &it.name))
}

/// The keys under which the store finds an App by what it needs: `namespace/name`, or a package's `refName`.
pub(crate) fn index_keys(app: &App) -> Vec<String> {
    let packages = app.spec.dependencies.iter().map(|dependency| dependency.ref_name.clone());
    named_by(app).map(|key| key.to_string()).chain(packages).collect()
}

/// The first few of `names`, and how many more there are.
pub(crate) fn some_of(names: impl IntoIterator<Item = String>) -> String {
    const SHOWN: usize = 5;
    let mut names = names.into_iter();
    let shown = names.by_ref().take(SHOWN).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Whether an annotation that overrides a guard is on.
pub(crate) fn is_set(resource: &impl kube::ResourceExt, annotation: &str) -> bool {
    resource.annotations().get(annotation).is_some_and(|value| value != "false")
}
