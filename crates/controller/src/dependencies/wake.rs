//! Which workers to wake when the graph changes.

use davit_api::App;
use davit_model::conditions::is_held_back;
use davit_model::schedule::Cause;
use davit_runtime::{Key, lock};

use super::node::Node;
use super::{named_by, packages_of};
use crate::context::Context;

/// After a change to an install or an App, wakes those that may be waiting for it.
pub(crate) fn wake_dependents<'a, K>(context: &Context, old: Option<&'a K>, new: Option<&'a K>)
where
    Node: From<&'a K>,
{
    if lock(&context.awaiting_dependencies).is_empty() {
        return;
    }
    let (old, new) = (old.map(Node::from), new.map(Node::from));
    let Some(key) = new.as_ref().or(old.as_ref()).map(|node| &node.key).filter(|_| old != new) else { return };
    let install = super::Graph(context).node(key);
    let packages = [&old, &new, &install].into_iter().flatten().map(|node| node.provider.ref_name.clone());
    for index in packages.chain([key.to_string()]).collect::<std::collections::BTreeSet<_>>() {
        let dependents = context.apps.indexed(&index);
        let awaiting = lock(&context.awaiting_dependencies);
        let dependents = dependents.iter().map(|dependent| Key::of(&**dependent)).filter(|key| awaiting.contains(key));
        dependents.for_each(|key| context.app_queue.wake(&key, Cause::Unblocked));
    }
}

/// After an App came, went or was edited, wakes those that it may have been holding back.
pub(crate) fn wake_needed(context: &Context, app: &App) {
    let providers: Vec<_> = packages_of(app).flat_map(|package| context.installs.indexed_keys(None, package)).collect();
    for install in providers.iter().filter_map(|key| context.installs.unless_packed(key)) {
        if is_held_back(&install) || install.status.as_ref().is_some_and(|it| it.version != it.running_version) {
            context.install_queue.wake(&Key::of(&*install), Cause::Changed);
        }
    }
    for key in named_by(app).chain(providers) {
        if context.apps.unless_packed(&key).is_some_and(|needed| needed.metadata.deletion_timestamp.is_some()) {
            context.app_queue.wake(&key, Cause::Unblocked);
        }
    }
}
