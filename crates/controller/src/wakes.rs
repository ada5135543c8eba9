//! Which change to a stored resource wakes which worker.

use std::sync::Arc;

use davit_api::{App, AppRun, InstallSet, Notifier, Package, PackageInstall, PackageMetadata, PackageRepository};
use davit_model::conditions::is_held_back;
use davit_model::schedule::Cause;
use davit_runtime::Key;
use kube::Resource;

use crate::context::Context;
use crate::dependencies::{needs_in_force, wake_dependents, wake_needed};
use crate::repository::owner_of;
use crate::{install_set, notify, shards};

/// The key, if more than the status changed. Deletion raises the generation too.
fn edited<K: Resource>(old: Option<&K>, new: Option<&K>) -> Option<Key> {
    let identity =
        |meta: Option<_>| meta.map(K::meta).map(|meta| (&meta.uid, meta.generation, &meta.annotations, &meta.labels));
    new.or(old).filter(|_| identity(old) != identity(new)).map(Key::of)
}

pub(crate) fn app(context: &Context, old: Option<&App>, new: Option<&App>) {
    new.or(old).into_iter().for_each(|app| context.held.wake(&Key::of(app)));
    notify::changed(context, old, new);
    if let Some(key) = edited(old, new) {
        context.push_users.spec_changed();
        if !old.into_iter().chain(new).all(|app| shards::is_elsewhere(context, app)) {
            context.app_queue.wake(&key, Cause::Changed);
        }
        crate::app::follow_inputs_on_standby(context, &key, new);
    }
    if let Some(gone) = old.filter(|old| new.is_none_or(|new| new.metadata.uid != old.metadata.uid)) {
        context.gaps.forget(gone);
    }
    if edited(old, new).is_some() || old.map(needs_in_force) != new.map(needs_in_force) {
        old.into_iter().chain(new).for_each(|app| wake_needed(context, app));
    }
    if let Some(key) = new.or(old).map(Key::of).filter(|key| own_install(context, key).is_some()) {
        context.install_queue.wake(&key, Cause::Changed);
    }
    wake_dependents(context, old, new);
}

fn own_install(context: &Context, key: &Key) -> Option<Arc<PackageInstall>> {
    context.installs.get(key).filter(|install| context.settings.shard.holds(&**install))
}

pub(crate) fn install(context: &Context, old: Option<&PackageInstall>, new: Option<&PackageInstall>) {
    if let Some(key) = new.or(old).map(Key::of) {
        context.install_states.note(&key, || own_install(context, &key));
    }
    install_set::wake::install_changed(context, old, new);
    notify::changed(context, old, new);
    if let Some(key) = edited(old, new) {
        context.held.wake(&key);
        context.push_users.spec_changed();
        context.install_queue.wake(&key, Cause::Changed);
        // Its labels decide its App's shard, and its annotations can end that App's wait for dependents.
        if let Some(app) = context.apps.get(&key) {
            context.app_queue.wake(&key, Cause::Unblocked);
            crate::app::follow_inputs_on_standby(context, &key, Some(&app));
        }
    }
    // A dependent may have gone just before the status came to show its hold.
    if let Some(held) = new.filter(|new| is_held_back(new) && !old.is_some_and(is_held_back)) {
        context.install_queue.wake(&Key::of(held), Cause::Changed);
    }
    wake_dependents(context, old, new);
}

pub(crate) fn repository(context: &Context, old: Option<&PackageRepository>, new: Option<&PackageRepository>) {
    notify::changed(context, old, new);
    if let Some(key) = edited(old, new) {
        context.push_users.spec_changed();
        context.repository_queue.wake(&key, Cause::Changed);
    }
    crate::install::wake_those_lacking_packages(context, old, new);
}

pub(crate) fn set(context: &Context, old: Option<&InstallSet>, new: Option<&InstallSet>) {
    notify::changed(context, old, new);
    if let Some(key) = edited(old, new) {
        context.push_users.spec_changed();
        context.set_queue.wake(&key, Cause::Changed);
    }
    // Another set may be waiting to adopt its installs.
    if new.is_none() {
        install_set::wake::all(context);
    }
}

pub(crate) fn notifier(context: &Context, old: Option<&Notifier>, new: Option<&Notifier>) {
    if let Some(key) = edited(old, new) {
        context.notifier_queue.wake(&key, Cause::Changed);
    }
}

pub(crate) fn run(context: &Context, old: Option<&AppRun>, new: Option<&AppRun>) {
    new.into_iter().for_each(|run| notify::run_changed(context, old, run));
    if let Some(run) = new.into_iter().chain(old).find(|run| run.completed().is_some()) {
        context.run_queue.wake(&Key::of(run), Cause::Changed);
    }
}

pub(crate) fn package(context: &Context, old: Option<&Package>, new: Option<&Package>) {
    wake_owner_if_deleted(context, old, new);
    for package in old.into_iter().chain(new) {
        install_set::wake::package_changed(context, package);
        let home = Key::of(package).namespace;
        let only = Some(home.as_str()).filter(|home| *home != context.settings.pipeline.global_namespace);
        let installs = context.installs.indexed_keys(only, &package.spec.ref_name);
        installs.iter().for_each(|install| context.install_queue.wake(install, Cause::Changed));
    }
}

pub(crate) fn package_metadata(context: &Context, old: Option<&PackageMetadata>, new: Option<&PackageMetadata>) {
    wake_owner_if_deleted(context, old, new);
}

fn wake_owner_if_deleted<K: Resource>(context: &Context, old: Option<&K>, new: Option<&K>) {
    if let (Some(deleted), None) = (old, new)
        && let Some(owner) = owner_of(deleted.meta())
    {
        context.repository_queue.wake(&Key::new(&Key::of(deleted).namespace, &owner), Cause::Drift);
    }
}
