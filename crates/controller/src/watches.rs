//! The controller's own watches. Those on deployed objects belong to the deploy crate.

use std::collections::HashSet;
use std::fmt::Debug;
use std::sync::Arc;

use davit_model::schedule::Cause;
use davit_runtime::{Key, Raw, Store, Stored, Watch, lock, version_of};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret, ServiceAccount};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::Event;
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::context::Context;
use crate::install_set;
use crate::references::{Kind, Seen};
use crate::uninstall::is_own_crd;

const OWN_GROUP: &str = "davit.dev";
/// The controller runs without these, so a cluster whose CRDs are those of an earlier release is still served.
const OPTIONAL_KINDS: [&str; 2] = ["InstallSet", "Notifier"];
const EXCLUDE_GLOBAL_PACKAGES: &str = "kapp-controller.carvel.dev/exclude-global-packages";

/// Starts every watch, and returns once each has listed what exists. They run until the result is dropped.
pub(crate) async fn start(context: &Arc<Context>) -> JoinSet<()> {
    let (global, mut running) = (context.settings.pipeline.global_namespace.as_str(), JoinSet::new());
    let tasks = &mut running;
    // This one waits for no other, as the kinds that the others list may be on their way out.
    let crds = track_crds(tasks, context.clone());
    // An install says which shard its App is in, and an App which shard its runs are in.
    let _ = fill(tasks, context, context.installs.clone(), None).await;
    // Apps go next, so that the lists of Secrets and ConfigMaps leave the versions of those that the Apps read.
    let _ = fill(tasks, context, context.apps.clone(), None).await;
    let accounts = crate::held::follow(tasks, context);
    let listed = [
        crds,
        fill(tasks, context, context.packages.clone(), Some(global.to_owned())),
        fill(tasks, context, context.package_metadata.clone(), None),
        fill(tasks, context, context.repositories.clone(), None),
        fill_with(tasks, context, context.runs.clone(), None, crate::shards::keeps_run),
        fill(tasks, context, context.notifiers.clone(), Some(context.settings.pipeline.system_namespace.clone())),
        fill(tasks, context, context.sets.clone(), None),
        track_secrets(tasks, context.clone()),
        track_config_maps(tasks, context.clone()),
        track_accounts(tasks, context.clone()),
        track_namespaces(tasks, context.clone()),
    ];
    futures::future::join_all(listed.into_iter().chain(accounts)).await;
    running
}

/// Resolves once the first list is complete.
pub(crate) type Listed = oneshot::Receiver<()>;

fn watch<K>(tasks: &mut JoinSet<()>, context: &Context, handle: impl FnMut(Event<K>) + Send + 'static) -> Listed
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    watch_labelled(tasks, context, None, handle)
}

pub(crate) fn watch_labelled<K>(
    tasks: &mut JoinSet<()>,
    context: &Context,
    selector: Option<&str>,
    mut handle: impl FnMut(Event<K>) + Send + 'static,
) -> Listed
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let (sender, listed) = oneshot::channel();
    let mut sender = Some(sender);
    let handle = move |event| {
        let ends_list = matches!(event, Event::InitDone);
        handle(event);
        sender.take_if(|_| ends_list).map(|sender| sender.send(()));
    };
    let crd_changes = OPTIONAL_KINDS.contains(&&*K::kind(&())).then(|| context.crd_changes.subscribe());
    tasks.spawn(
        Watch::new(context.client.clone(), context.freshness.clone(), handle)
            .labelled(selector)
            .optional(crd_changes)
            .run(),
    );
    listed
}

/// Keeps `store` current for the namespaces that the controller covers, plus `also`.
fn fill<K: Stored>(
    tasks: &mut JoinSet<()>,
    context: &Arc<Context>,
    store: Arc<Store<K>>,
    also: Option<String>,
) -> Listed {
    fill_with(tasks, context, store, also, |_, _| true)
}

/// The same, but an object that is new to the store is left out unless it is `wanted`.
fn fill_with<K: Stored>(
    tasks: &mut JoinSet<()>,
    context: &Arc<Context>,
    store: Arc<Store<K>>,
    also: Option<String>,
    wanted: fn(&Context, &K) -> bool,
) -> Listed {
    let (shared, known) = (context.clone(), store.clone());
    let accept = move |raw: Raw<K>| {
        let key = Key::of(&raw);
        let covered = shared.settings.covers(&key.namespace) || also.as_ref() == Some(&key.namespace);
        let unreadable =
            |error: &_| tracing::error!(kind = %K::kind(&()), resource = %key, "ignored as unreadable: {error}");
        let object = covered.then(|| raw.decode().inspect_err(unreadable).ok()).flatten();
        object.filter(|object| known.contains(&key) || wanted(&shared, object))
    };
    let mut listed = HashSet::new();
    watch(tasks, context, move |event| match event {
        Event::Init => {
            listed.clear();
            store.list_started();
        }
        Event::InitApply(raw) => {
            listed.insert(Key::of(&raw));
            accept(raw).into_iter().for_each(|object| store.listed(object));
        }
        Event::InitDone => store.list_ended(&std::mem::take(&mut listed)),
        Event::Apply(raw) if store.knows(&raw) => {}
        Event::Apply(raw) => accept(raw).into_iter().for_each(|object| drop(store.observed(object))),
        Event::Delete(raw) => store.deleted(&raw),
    })
}

type OnChange<K> = fn(&Arc<Context>, &Raw<PartialObjectMeta<K>>, Seen);

fn track_secrets(tasks: &mut JoinSet<()>, context: Arc<Context>) -> Listed {
    watch(tasks, &context.clone(), move |event| {
        context.stored_secrets.observed(&event);
        tracked(&context, Kind::Secret, event, secret_changed);
    })
}

fn track_config_maps(tasks: &mut JoinSet<()>, context: Arc<Context>) -> Listed {
    watch(tasks, &context.clone(), move |event| tracked::<ConfigMap>(&context, Kind::ConfigMap, event, |_, _, _| ()))
}

fn track_accounts(tasks: &mut JoinSet<()>, context: Arc<Context>) -> Listed {
    watch(tasks, &context.clone(), move |event| {
        // First, so that whoever is woken finds the new annotations.
        context.identities.observed(&event);
        tracked::<ServiceAccount>(&context, Kind::ServiceAccount, event, |_, _, _| ());
    })
}

fn tracked<K>(context: &Arc<Context>, kind: Kind, event: Event<Raw<PartialObjectMeta<K>>>, on_change: OnChange<K>)
where
    K: Resource<DynamicType = ()> + Clone + Debug + Send + 'static,
{
    let (object, seen) = match event {
        Event::Init => return context.references.list_started(kind),
        Event::InitDone => {
            // A list does not tell which kubeconfigs went meanwhile.
            install_set::wake::all(context);
            return context.references.list_ended(kind);
        }
        Event::InitApply(object) => (object, Seen::Listed),
        Event::Apply(object) => (object, Seen::Changed),
        Event::Delete(object) => (object, Seen::Deleted),
    };
    let key = Key::of(&object);
    if (kind, seen) == (Kind::ServiceAccount, Seen::Deleted) {
        context.accounts.forget(&key);
    }
    context.references.observed(kind, key, version_of(&object), seen);
    on_change(context, &object, seen);
}

fn secret_changed(context: &Arc<Context>, secret: &Raw<PartialObjectMeta<Secret>>, seen: Seen) {
    if seen == Seen::Changed {
        crate::push::secret_changed(context, secret);
    }
    if seen != Seen::Listed {
        install_set::wake::secret_changed(context, secret, seen == Seen::Deleted);
    }
}

/// Wakes the Apps that lack a kind when a CRD of its group appears, is established or changes.
/// It also tells when one of davit's own is deleted.
fn track_crds(tasks: &mut JoinSet<()>, context: Arc<Context>) -> Listed {
    watch(tasks, &context.clone(), move |event: Event<PartialObjectMeta<CustomResourceDefinition>>| {
        let (Event::InitApply(crd) | Event::Apply(crd)) = event else { return };
        let name = crd.name_any();
        if crd.metadata.deletion_timestamp.is_some() && is_own_crd(&name) {
            context.own_crd_deleted.notify_one();
        }
        let group = name.split_once('.').map_or("", |(_, group)| group);
        if group == OWN_GROUP {
            context.crd_changes.send_replace(());
        }
        for (key, _) in lock(&context.awaited_groups).iter().filter(|(_, groups)| groups.iter().any(|it| it == group)) {
            tracing::debug!(resource = %key, crd = name, "a CRD that the App awaits has changed");
            context.app_queue.wake(key, Cause::Unblocked);
        }
    })
}

/// Follows which namespaces opt out of global Packages, and which are targets of a set.
fn track_namespaces(tasks: &mut JoinSet<()>, context: Arc<Context>) -> Listed {
    watch(tasks, &context.clone(), move |event: Event<PartialObjectMeta<Namespace>>| {
        match &event {
            Event::Apply(it) => install_set::wake::namespace_changed(&context, &it.metadata, false),
            Event::Delete(it) => install_set::wake::namespace_changed(&context, &it.metadata, true),
            Event::InitDone => install_set::wake::all(&context),
            Event::Init | Event::InitApply(_) => {}
        }
        let (name, opts_out) = match event {
            Event::Init | Event::InitDone => return,
            Event::Delete(namespace) => (namespace.name_any(), false),
            Event::InitApply(namespace) | Event::Apply(namespace) => {
                (namespace.name_any(), namespace.annotations().contains_key(EXCLUDE_GLOBAL_PACKAGES))
            }
        };
        let mut opted_out = lock(&context.without_global_packages);
        if if opts_out { opted_out.insert(name.clone()) } else { opted_out.remove(&name) } {
            for install in context.installs.keys().iter().filter(|install| install.namespace == name) {
                context.install_queue.wake(install, Cause::Changed);
            }
        }
    })
}
