//! Who needs whom. The stores are the graph: each App lists its needs, and an index finds the Apps that name a target.
//!
//! A need counts across namespaces only if the target is offered there, or the needing App's account may read it. That
//! holds in both directions, so a tenant can neither learn about nor hold back what it cannot see.

mod access;
mod dependents;
mod needs;
mod node;
mod offer;
mod wake;

use davit_api::{App, Dependency};
use davit_runtime::Key;

use crate::context::Context;

pub(crate) use self::dependents::Demand;
pub(crate) use self::wake::{wake_dependents, wake_needed};

const NAMES_SHOWN: usize = 5;

#[derive(Clone, Copy)]
pub(crate) struct Graph<'a>(pub &'a Context);

fn packages_of(app: &App) -> impl Iterator<Item = &str> {
    app.spec.dependencies.iter().chain(needs_in_force(app).0).map(|dependency| dependency.ref_name.as_str())
}

fn named_by(app: &App) -> impl Iterator<Item = Key> {
    let home = Key::of(app).namespace;
    let targets = app.spec.change.depends_on.iter();
    targets.map(move |it| Key::new(if it.namespace.is_empty() { &home } else { &it.namespace }, &it.name))
}

/// The packages that the render in force needs, and whether the App stays on that render for now.
pub(crate) fn needs_in_force(app: &App) -> (&[Dependency], bool) {
    let Some(status) = &app.status else { return (&[], false) };
    let needs = status.render.as_ref().map_or(&[][..], |render| &render.dependencies);
    let stays = app.spec.paused || app.spec.canceled || status.pending_plan.is_some() || status.rollback.is_some();
    (needs, stays && !needs.is_empty())
}

/// The keys under which the store finds an App by what it needs: `namespace/name`, or a package's `refName`.
pub(crate) fn index_keys(app: &App) -> Vec<String> {
    let packages = packages_of(app).map(Into::into);
    named_by(app).map(|key| key.to_string()).chain(packages).collect()
}

/// The first few of `names`, and whether there are more.
pub(crate) fn some_of(names: impl IntoIterator<Item = String>) -> String {
    let mut names = names.into_iter();
    let shown = names.by_ref().take(NAMES_SHOWN).collect::<Vec<_>>().join(", ");
    if names.next().is_some() { format!("{shown} and more") } else { shown }
}

/// Whether an annotation that overrides a guard is on.
pub(crate) fn is_set(resource: &impl kube::ResourceExt, annotation: &str) -> bool {
    resource.annotations().get(annotation).is_some_and(|value| value != "false")
}
