//! A local copy of one kind, kept current by a watch and by the controller's own writes.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use k8s_openapi::NamespaceResourceScope;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::failure::status_code;
use crate::lock;
use crate::names::Key;
use crate::repository::slim_metadata;

pub(crate) const FIELD_MANAGER: &str = "davit";

pub(crate) fn post_params() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false }
}

/// One of the controller's own kinds.
pub(crate) trait Stored:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + Serialize
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    /// The keys for [`Store::indexed`].
    fn index_keys(&self) -> Vec<String> {
        Vec::new()
    }

    /// Drops what the controller never reads.
    fn slim(&mut self) {}
}

type OnChange<K> = Box<dyn Fn(Option<&K>, Option<&K>) + Send + Sync>;

pub(crate) struct Store<K> {
    client: Client,
    state: Mutex<State<K>>,
    /// Gets the old and the new object, after the store has changed.
    on_change: OnChange<K>,
}

struct State<K> {
    objects: HashMap<Key, Arc<K>>,
    index: HashMap<String, BTreeSet<Key>>,
}

/// Resource versions of one kind are increasing numbers.
pub(crate) fn version_of(object: &impl Resource) -> u64 {
    object.meta().resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or(0)
}

impl<K: Stored> Store<K> {
    pub fn new(client: Client, on_change: impl Fn(Option<&K>, Option<&K>) + Send + Sync + 'static) -> Arc<Self> {
        let state = Mutex::new(State { objects: HashMap::new(), index: HashMap::new() });
        Arc::new(Self { client, state, on_change: Box::new(on_change) })
    }

    pub fn get(&self, key: &Key) -> Option<Arc<K>> {
        lock(&self.state).objects.get(key).cloned()
    }

    pub fn keys(&self) -> Vec<Key> {
        lock(&self.state).objects.keys().cloned().collect()
    }

    pub fn all(&self) -> Vec<Arc<K>> {
        lock(&self.state).objects.values().cloned().collect()
    }

    pub fn len(&self) -> usize {
        lock(&self.state).objects.len()
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<K>> {
        let state = lock(&self.state);
        state.objects.iter().filter(|(key, _)| key.namespace == namespace).map(|(_, object)| object.clone()).collect()
    }

    /// The objects with this index key, ordered by namespace and name.
    pub fn indexed(&self, index: &str) -> Vec<Arc<K>> {
        let state = lock(&self.state);
        state.index.get(index).into_iter().flatten().filter_map(|key| state.objects.get(key).cloned()).collect()
    }

    /// Takes an object from a fresh list, whatever is stored: after an etcd restore, versions go backwards.
    pub fn listed(&self, object: K) {
        self.replace(&Key::of(&object), Some(object), |_| true);
    }

    /// Takes an object from the watch, unless a write has already brought a newer one.
    pub fn observed(&self, object: K) -> Option<Arc<K>> {
        let version = version_of(&object);
        self.replace(&Key::of(&object), Some(object), |old| old.is_none_or(|old| version_of(old) < version))
    }

    /// Drops an object, unless a successor has taken its name.
    pub fn deleted(&self, object: &impl Resource) {
        let uid = &object.meta().uid;
        self.replace(&Key::of(object), None, |old| old.is_some_and(|old| old.meta().uid == *uid));
    }

    pub fn retain(&self, keys: &HashSet<Key>) {
        for key in self.keys().iter().filter(|key| !keys.contains(key)) {
            self.replace(key, None, |_| true);
        }
    }

    pub fn api(&self, namespace: &str) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// Sends JSON Patch operations, which apply only to this very object and not to a successor of its name.
    /// The store holds the result at once, so the next reconcile reads this write.
    pub async fn patch(&self, object: &K, part: Part, operations: Vec<Value>) -> Result<(), kube::Error> {
        let (key, uid) = (Key::of(object), &object.meta().uid);
        let guard = json!({"op": "test", "path": "/metadata/uid", "value": uid});
        let operations = std::iter::once(guard).chain(operations).collect();
        let patch = Patch::<()>::Json(serde_json::from_value(operations).map_err(kube::Error::SerdeError)?);
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        let api = self.api(&key.namespace);
        let reply = match part {
            Part::Object => api.patch(&key.name, &params, &patch).await,
            Part::Status => api.patch_status(&key.name, &params, &patch).await,
        };
        let written = reply.inspect_err(|error| {
            if status_code(error) == Some(404) {
                self.deleted(object);
            }
        })?;
        let version = version_of(&written);
        // A reply that arrives after the deletion must not bring the object back.
        self.replace(&key, Some(written), |old| {
            old.is_some_and(|old| old.meta().uid == *uid && version_of(old) < version)
        });
        Ok(())
    }

    /// Returns what the store holds afterwards.
    fn replace(&self, key: &Key, new: Option<K>, allowed: impl FnOnce(Option<&K>) -> bool) -> Option<Arc<K>> {
        let new = new.map(|mut object| {
            object.meta_mut().managed_fields = None;
            object.slim();
            Arc::new(object)
        });
        let mut state = lock(&self.state);
        let old = state.objects.get(key).cloned();
        if !allowed(old.as_deref()) {
            return old;
        }
        for index in old.iter().flat_map(|old| old.index_keys()) {
            if state.index.get_mut(&index).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                state.index.remove(&index);
            }
        }
        for index in new.iter().flat_map(|new| new.index_keys()) {
            state.index.entry(index).or_default().insert(key.clone());
        }
        match &new {
            Some(object) => state.objects.insert(key.clone(), object.clone()),
            None => state.objects.remove(key),
        };
        drop(state);
        (self.on_change)(old.as_deref(), new.as_deref());
        new
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Part {
    Object,
    Status,
}

impl Stored for davit_api::App {
    fn index_keys(&self) -> Vec<String> {
        crate::dependencies::index_keys(self)
    }
}

impl Stored for davit_api::AppRun {
    fn index_keys(&self) -> Vec<String> {
        self.metadata.owner_references.iter().flatten().map(|owner| owner.uid.clone()).collect()
    }

    fn slim(&mut self) {
        (self.metadata.labels, self.metadata.annotations, self.spec.sources) = Default::default();
        if let Some(status) = &mut self.status {
            let conditions = std::mem::take(&mut status.conditions);
            *status = davit_api::AppRunStatus { conditions, count: status.count, ..Default::default() };
        }
    }
}

impl Stored for davit_api::PackageInstall {
    fn index_keys(&self) -> Vec<String> {
        self.spec.package_ref.iter().map(|package| package.ref_name.clone()).collect()
    }
}

impl Stored for davit_api::Package {
    fn index_keys(&self) -> Vec<String> {
        vec![self.spec.ref_name.clone()]
    }

    fn slim(&mut self) {
        slim_metadata(&mut self.metadata, &self.spec);
        if let Some(schema) = self.spec.values_schema.as_mut().and_then(|schema| schema.open_api_v3.as_mut()) {
            *schema = schema.without_prose();
        }
        self.spec.release_notes = String::new();
    }
}

impl Stored for davit_api::PackageMetadata {
    fn slim(&mut self) {
        slim_metadata(&mut self.metadata, &std::mem::take(&mut self.spec));
    }
}

impl Stored for davit_api::PackageRepository {}
