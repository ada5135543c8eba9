//! The controller's own watches. Those on deployed objects belong to the deploy crate.

use std::collections::HashSet;
use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret, ServiceAccount};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::PartialObjectMeta;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use crate::context::Context;
use crate::lock;
use crate::names::Key;
use crate::queue::Cause;
use crate::raw::Raw;
use crate::references::{Kind, Seen};
use crate::store::{Store, Stored, version_of};

const EXCLUDE_GLOBAL_PACKAGES: &str = "kapp-controller.carvel.dev/exclude-global-packages";

/// Starts every watch, and returns once each has listed what exists.
pub(crate) async fn start(context: &Arc<Context>) {
    let global = context.settings.global_namespace.as_str();
    // First, so that the lists of Secrets and ConfigMaps leave the versions of those that the Apps read.
    let _ = fill(context, context.apps.clone(), None).await;
    let listed = [
        fill(context, context.installs.clone(), None),
        fill(context, context.packages.clone(), Some(global.to_owned())),
        fill(context, context.package_metadata.clone(), None),
        fill(context, context.repositories.clone(), None),
        fill(context, context.runs.clone(), None),
        track_crds(context.clone()),
        track::<Secret>(context.clone(), Kind::Secret),
        track::<ConfigMap>(context.clone(), Kind::ConfigMap),
        track::<ServiceAccount>(context.clone(), Kind::ServiceAccount),
        track_namespaces(context.clone()),
    ];
    futures::future::join_all(listed).await;
}

fn watch<K>(client: &Client, mut handle: impl FnMut(Event<K>) + Send + 'static) -> oneshot::Receiver<()>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let (sender, listed) = oneshot::channel();
    let events = watcher(Api::<K>::all(client.clone()), watcher::Config::default()).default_backoff();
    tokio::spawn(async move {
        let (mut events, mut sender) = (pin!(events), Some(sender));
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::InitDone) => {
                    handle(Event::InitDone);
                    sender.take().map(|sender| sender.send(()));
                }
                Ok(event) => handle(event),
                Err(error) => report(&K::plural(&()), &error),
            }
        }
    });
    listed
}

pub(crate) fn report(plural: &str, error: &watcher::Error) {
    match error {
        watcher::Error::WatchError(status) if status.code == 410 => tracing::debug!("the watch on {plural} expired"),
        watcher::Error::InitialListFailed(error) => {
            let failure = crate::failure::Failure::request(format!("list {plural}"), error);
            tracing::warn!(
                "{}; retrying. `kubectl apply --server-side -k config/` installs the CRDs and rights",
                failure.cause()
            );
        }
        error => tracing::warn!("the watch on {plural} failed, and is restarting: {error}"),
    }
}

/// Keeps `store` current for the namespaces that the controller covers, plus `also`.
fn fill<K: Stored>(context: &Context, store: Arc<Store<K>>, also: Option<String>) -> oneshot::Receiver<()> {
    let settings = context.settings.clone();
    let accept = move |raw: Raw<K>| {
        let key = Key::of(&raw);
        let covered = settings.covers(&key.namespace) || also.as_ref() == Some(&key.namespace);
        let unreadable =
            |error: &_| tracing::error!(kind = %K::kind(&()), resource = %key, "ignored as unreadable: {error}");
        covered.then(|| raw.decode().inspect_err(unreadable).ok()).flatten()
    };
    let mut listed = HashSet::new();
    watch(&context.client, move |event| match event {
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

fn track<K>(context: Arc<Context>, kind: Kind) -> oneshot::Receiver<()>
where
    K: Resource<DynamicType = ()> + Clone + Debug + Send + 'static,
{
    watch(&context.client.clone(), move |event: Event<Raw<PartialObjectMeta<K>>>| {
        let (object, seen) = match event {
            Event::Init => return context.references.list_started(kind),
            Event::InitDone => return context.references.list_ended(kind),
            Event::InitApply(object) => (object, Seen::Listed),
            Event::Apply(object) => (object, Seen::Changed),
            Event::Delete(object) => (object, Seen::Deleted),
        };
        let key = Key::of(&object);
        if (kind, seen) == (Kind::ServiceAccount, Seen::Deleted) {
            context.accounts.forget(&key);
        }
        context.references.observed(kind, key, version_of(&object), seen);
    })
}

/// Wakes the Apps that lack a kind when a CRD of its group appears, is established or changes.
fn track_crds(context: Arc<Context>) -> oneshot::Receiver<()> {
    watch(&context.client.clone(), move |event: Event<PartialObjectMeta<CustomResourceDefinition>>| {
        let (Event::InitApply(crd) | Event::Apply(crd)) = event else { return };
        let name = crd.name_any();
        let group = name.split_once('.').map_or("", |(_, group)| group);
        for (key, _) in lock(&context.awaited_groups).iter().filter(|(_, groups)| groups.iter().any(|it| it == group)) {
            tracing::debug!(resource = %key, crd = name, "a CRD that the App awaits has changed");
            context.app_queue.wake(key, Cause::Unblocked);
        }
    })
}

/// Follows which namespaces opt out of global Packages.
fn track_namespaces(context: Arc<Context>) -> oneshot::Receiver<()> {
    watch(&context.client.clone(), move |event: Event<PartialObjectMeta<Namespace>>| {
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
