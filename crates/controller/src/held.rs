//! Keeps the account and rights that `davit install` made until their install is uninstalled, by a finalizer on each.
//!
//! `kubectl delete -f` and GitOps tools delete them along with the install, which still needs them.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use davit_api::Timestamp;
use davit_model::account::{FINALIZER, Hold, LABEL, PROTECTED, Usage, account_name, hold, label_value, made_for};
use davit_model::rights::RBAC_GROUP;
use davit_model::schedule::{Cause, backoff};
use davit_model::{Failure, status_code};
use davit_runtime::{Dispatcher, FIELD_MANAGER, Inbox, Key, Next, Queue, Reconciler, lock};
use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, ObjectMeta, Patch, PatchParams};
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::Event;
use kube::{Api, Client, Resource};
use serde_json::json;
use tokio::task::JoinSet;

use crate::context::Context;
use crate::finalizer;
use crate::watches::{Listed, watch_labelled};

const ACCOUNT: &str = "ServiceAccount";
const KINDS: [&str; 5] = [ACCOUNT, "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"];
const RELEASE_ATTEMPTS: u32 = 8;

/// A kind, and a namespace if it has one. An install has one object at most in each.
type Place = (&'static str, Option<String>);

pub(crate) struct Held {
    /// By install.
    objects: Mutex<HashMap<Key, BTreeMap<Place, Object>>>,
    queue: Queue,
    workers: Mutex<Option<Dispatcher>>,
}

#[derive(Clone)]
struct Object {
    name: String,
    version: Option<String>,
    finalizers: Vec<String>,
    deleted_at: Option<Timestamp>,
}

impl Object {
    fn of(metadata: ObjectMeta) -> Self {
        Self {
            name: metadata.name.unwrap_or_default(),
            version: metadata.resource_version,
            finalizers: metadata.finalizers.unwrap_or_default(),
            deleted_at: metadata.deletion_timestamp.map(|time| time.0.into()),
        }
    }

    fn is_held(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == FINALIZER)
    }
}

impl Held {
    pub fn new() -> Self {
        let (queue, workers) = Queue::closed();
        Self { objects: Mutex::default(), queue, workers: Mutex::new(Some(workers)) }
    }

    pub fn wake(&self, install: &Key) {
        if lock(&self.objects).contains_key(install) {
            self.queue.wake(install, Cause::Changed);
        }
    }

    fn get(&self, install: &Key, kind: &'static str, namespace: Option<&str>) -> Option<Object> {
        lock(&self.objects).get(install)?.get(&(kind, namespace.map(Into::into))).cloned()
    }

    pub fn has_account(&self, install: &Key) -> bool {
        self.get(install, ACCOUNT, Some(&install.namespace)).is_some()
    }

    pub fn has_role(&self, install: &Key, namespace: Option<&str>) -> bool {
        self.get(install, if namespace.is_some() { "Role" } else { "ClusterRole" }, namespace).is_some()
    }

    /// Whether `account` is being kept for this install.
    pub fn keeps(&self, install: &Key, account: &str) -> bool {
        self.get(install, ACCOUNT, Some(&install.namespace)).is_some_and(|it| it.name == account && it.is_held())
    }
}

fn install_of(metadata: &ObjectMeta) -> Option<Key> {
    let namespace = metadata.namespace.as_deref().unwrap_or_default();
    let (namespace, name) = made_for(namespace, metadata.name.as_ref()?, metadata.labels.as_ref()?.get(LABEL)?)?;
    Some(Key::new(namespace, name))
}

pub(crate) fn follow(tasks: &mut JoinSet<()>, context: &Arc<Context>) -> [Listed; 5] {
    let [account, role, binding, cluster_role, cluster_binding] = KINDS;
    [
        track::<ServiceAccount>(tasks, context.clone(), account),
        track::<Role>(tasks, context.clone(), role),
        track::<RoleBinding>(tasks, context.clone(), binding),
        track::<ClusterRole>(tasks, context.clone(), cluster_role),
        track::<ClusterRoleBinding>(tasks, context.clone(), cluster_binding),
    ]
}

fn track<K>(tasks: &mut JoinSet<()>, context: Arc<Context>, kind: &'static str) -> Listed
where
    K: Resource<DynamicType = ()> + Clone + Debug + Send + 'static,
{
    let mut listed = Vec::new();
    watch_labelled(tasks, &context.clone(), Some(LABEL), move |event: Event<PartialObjectMeta<K>>| {
        let mut all = lock(&context.held.objects);
        let (changed, exist) = match event {
            Event::Init => return listed.clear(),
            Event::InitApply(object) => return listed.push(object.metadata),
            Event::InitDone => {
                all.values_mut().for_each(|objects| objects.retain(|(other, _), _| *other != kind));
                all.retain(|_, objects| !objects.is_empty());
                (std::mem::take(&mut listed), true)
            }
            Event::Apply(object) => (vec![object.metadata], true),
            Event::Delete(object) => (vec![object.metadata], false),
        };
        for metadata in changed {
            // To this watch, an object that loses the label looks deleted.
            if (!exist || install_of(&metadata).is_none())
                && metadata.finalizers.iter().flatten().any(|it| it == FINALIZER)
            {
                let (place, name) = ((kind, metadata.namespace.clone()), metadata.name.clone().unwrap_or_default());
                tokio::spawn(release_disowned(context.client.clone(), place, name));
            }
            let Some(install) = install_of(&metadata).filter(|it| context.settings.covers(&it.namespace)) else {
                continue;
            };
            let (objects, place) = (all.entry(install.clone()).or_default(), (kind, metadata.namespace.clone()));
            if exist {
                objects.insert(place, Object::of(metadata));
            } else {
                objects.remove(&place);
            }
            if objects.is_empty() {
                all.remove(&install);
            }
            context.held.queue.wake(&install, Cause::Changed);
        }
    })
}

/// Runs while this process leads.
pub(crate) async fn work(context: &Arc<Context>) {
    let Some(workers) = lock(&context.held.workers).take() else { return };
    context.held.queue.open();
    lock(&context.held.objects).keys().for_each(|install| context.held.queue.wake(install, Cause::Changed));
    workers.run(Holder(context.clone()), &context.metrics.panics).await;
}

struct Holder(Arc<Context>);

impl Holder {
    fn is_protected(&self, key: &Key) -> bool {
        self.0.installs.get(key).is_some_and(|install| install.spec.change.protected)
    }

    /// `None` if it is another shard's.
    fn usage(&self, key: &Key) -> Option<Usage> {
        let (install, app, account) = (self.0.installs.get(key), self.0.apps.get(key), account_name(&key.name));
        let is_ours = match (&install, &app) {
            (Some(install), _) => self.0.settings.shard.holds(&**install),
            (None, Some(app)) => self.0.reconciles(app),
            (None, None) => true,
        };
        let is_going = |metadata: &ObjectMeta| metadata.deletion_timestamp.is_some();
        let app = app.filter(|app| app.spec.service_account_name == account);
        let app = app.filter(|app| !is_going(&app.metadata) || finalizer::has(&**app, finalizer::APP));
        is_ours.then(|| match (install, app) {
            (Some(install), Some(_)) if is_going(&install.metadata) => Usage::Uninstalling,
            (_, Some(app)) if is_going(&app.metadata) => Usage::Uninstalling,
            (_, Some(_)) => Usage::Running,
            (Some(it), None) if it.spec.service_account_name == account && !is_going(&it.metadata) => Usage::Running,
            (_, None) => Usage::Unused,
        })
    }
}

impl Reconciler for Holder {
    const KIND: &'static str = "ServiceAccount";
    /// Failures in a row.
    type Memory = u32;

    async fn reconcile(&self, key: &Key, failures: &mut u32, inbox: &Inbox) -> Next {
        inbox.take();
        let objects = lock(&self.0.held.objects).get(key).cloned();
        let Some((objects, usage)) = objects.zip(self.usage(key)) else { return Next::Never };
        let (mut waits, before) = (Vec::new(), std::mem::take(failures));
        let is_protected = usage == Usage::Running && self.is_protected(key);
        for (place, object) in &objects {
            let seconds = object.deleted_at.as_ref().map(|at| Timestamp::now().unix_seconds() - at.unix_seconds());
            let hold = hold(usage, seconds.map(|seconds| Duration::from_secs(seconds.try_into().unwrap_or(0))));
            if let Hold::KeepFor(left) = hold {
                waits.push(left);
            }
            if let Err(failure) = set(&self.0.client, place, object, hold != Hold::Release, is_protected).await {
                tracing::warn!("{}", failure.cause());
                *failures = before.saturating_add(1);
                waits.push(backoff(*failures));
            }
        }
        waits.into_iter().min().map_or(Next::Never, Next::After)
    }
}

fn api(client: &Client, (kind, namespace): &Place) -> Api<DynamicObject> {
    let group = if *kind == ACCOUNT { "" } else { RBAC_GROUP };
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    }
}

async fn set(client: &Client, place: &Place, object: &Object, is_wanted: bool, protect: bool) -> Result<(), Failure> {
    // What is being deleted takes no new finalizer.
    let is_wanted = is_wanted && (object.is_held() || object.deleted_at.is_none());
    let protect = protect && object.deleted_at.is_none();
    if object.is_held() == is_wanted && object.finalizers.iter().any(|it| it == PROTECTED) == protect {
        return Ok(());
    }
    let others = object.finalizers.iter().map(String::as_str).filter(|it| ![FINALIZER, PROTECTED].contains(it));
    let finalizers: Vec<_> = others.chain(is_wanted.then_some(FINALIZER)).chain(protect.then_some(PROTECTED)).collect();
    let metadata = json!({"resourceVersion": object.version, "finalizers": finalizers});
    let patch = Patch::Merge(json!({"metadata": metadata}));
    let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
    // A role's name can hold what a URL cannot, though none that davit chooses does.
    let name = object.name.split(':').all(davit_model::names::is_object_name).then_some(&object.name);
    let Some(name) = name else { return Ok(()) };
    match api(client, place).patch(name, &params, &patch).await {
        // After a conflict, the watch tells of the newer object.
        Err(error) if !matches!(status_code(&error), Some(404 | 409)) => {
            Err(Failure::request(format!("change the finalizers of {} {name}", place.0), &error))
        }
        _ => Ok(()),
    }
}

/// Takes the finalizer off an object whose label no longer names its install. No watch tells of it again.
async fn release_disowned(client: Client, place: Place, name: String) {
    if !name.split(':').all(davit_model::names::is_object_name) {
        return;
    }
    for attempt in 1..=RELEASE_ATTEMPTS {
        let result = match api(&client, &place).get_opt(&name).await {
            Ok(Some(DynamicObject { metadata, .. })) if install_of(&metadata).is_none() => {
                let object = Object::of(metadata);
                if !object.is_held() {
                    return;
                }
                set(&client, &place, &object, false, false).await
            }
            Ok(_) => return,
            Err(error) => Err(Failure::request(format!("read {} {name}", place.0), &error)),
        };
        if let Err(failure) = result {
            tracing::warn!("{}", failure.cause());
        }
        // The next reading shows whether the patch met a conflict.
        tokio::time::sleep(backoff(attempt)).await;
    }
}

/// For an App that is let go because davit is being removed. It relies on no watch.
pub(crate) async fn release_all(client: &Client, namespace: &str, install: &str) -> Result<(), Failure> {
    let params = ListParams::default().labels(&format!("{LABEL}={}", label_value(namespace, install)));
    for kind in KINDS {
        let found = api(client, &(kind, (kind == ACCOUNT).then(|| namespace.to_owned()))).list(&params).await;
        let found = found.map_err(|error| Failure::request(format!("list each {kind}"), &error))?;
        if kind == ACCOUNT && found.items.is_empty() {
            break;
        }
        for DynamicObject { metadata, .. } in found.items {
            set(client, &(kind, metadata.namespace.clone()), &Object::of(metadata), false, false).await?;
        }
    }
    Ok(())
}
