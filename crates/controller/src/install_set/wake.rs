//! Which change wakes which set. `Changed` and `Drift` have it list its targets again, and `Unblocked` does not.

use std::sync::Arc;

use davit_api::{InstallSet, Package, PackageInstall};
use davit_model::rollout::{Record, Target, TargetKind};
use davit_model::schedule::Cause;
use davit_runtime::{Key, Raw};
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use kube::core::PartialObjectMeta;

use crate::context::Context;

pub(crate) fn install_changed(context: &Context, old: Option<&PackageInstall>, new: Option<&PackageInstall>) {
    let sets = old.into_iter().chain(new).filter_map(Record::of).map(|it| Key::new(&it.set.0, &it.set.1));
    // One that is gone may have stood in the way of any set.
    let unblocked = if new.is_none() { context.sets.keys() } else { Vec::new() };
    for key in sets.chain(unblocked).filter(|key| context.sets.get(key).is_some()) {
        context.set_queue.wake(&key, Cause::Unblocked);
    }
}

pub(crate) fn package_changed(context: &Context, package: &Package) {
    for set in context.sets.indexed(&package.spec.ref_name) {
        context.set_queue.wake(&Key::of(&*set), Cause::Unblocked);
    }
}

pub(crate) fn namespace_changed(context: &Context, metadata: &ObjectMeta, is_deleted: bool) {
    context.sets.all().for_each(|set| target_changed(context, &set, TargetKind::Namespace, metadata, is_deleted));
}

pub(crate) fn secret_changed(context: &Arc<Context>, secret: &Raw<PartialObjectMeta<Secret>>, is_deleted: bool) {
    let sets = context.sets.in_namespace(&Key::of(secret).namespace);
    if let Some(Ok(secret)) = (!sets.is_empty()).then(|| secret.decode()) {
        sets.iter().for_each(|set| target_changed(context, set, TargetKind::Cluster, &secret.metadata, is_deleted));
    }
}

fn target_changed(context: &Context, set: &InstallSet, kind: TargetKind, metadata: &ObjectMeta, is_deleted: bool) {
    let (key, object) = (Key::of(set), metadata.name.as_deref().unwrap_or_default());
    let now = Target::of(&set.spec, kind, metadata).filter(|_| !is_deleted);
    if kind.selectors(&set.spec).next().is_some() && !context.selections.agrees(&key, (kind, object), now.as_ref()) {
        context.set_queue.wake(&key, Cause::Drift);
    }
}

/// Has each set look at everything again.
pub(crate) fn all(context: &Context) {
    context.sets.keys().iter().for_each(|key| context.set_queue.wake(key, Cause::Drift));
}
