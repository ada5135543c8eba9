//! A local copy of one kind, kept current by a watch and by the controller's own writes.

mod layout;
mod objects;
mod packed;
mod restore;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use davit_model::{Failure, status_code};
use http::header::{CONTENT_TYPE, HeaderValue};
use kube::api::{Patch, PatchParams};
use kube::core::Request;
use kube::{Api, Client, Resource};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use self::objects::{Item, Objects};
use self::packed::Packer;
use self::restore::went_back;
use crate::freshness::Freshness;
use crate::key::Key;
use crate::raw::{FIELD_MANAGER, Raw, version_of};
use crate::tasks::lock;

pub use self::layout::{Layout, Stored};

type OnChange<K> = Box<dyn Fn(Option<&K>, Option<&K>) + Send + Sync>;

pub struct Store<K> {
    client: Client,
    freshness: Freshness,
    layout: Layout<K>,
    contents: Mutex<Contents<K>>,
    packer: Packer,
    /// Gets the old and the new object, after the store has changed.
    on_change: OnChange<K>,
}

struct Contents<K> {
    objects: Objects<K>,
    /// While a list is under way: the objects that it may be too old to show as they are.
    written_meanwhile: Option<HashSet<Key>>,
}

impl<K: Stored> Store<K> {
    pub fn new(
        client: Client,
        freshness: Freshness,
        layout: Layout<K>,
        on_change: impl Fn(Option<&K>, Option<&K>) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let contents = Mutex::new(Contents { objects: Objects::new(), written_meanwhile: None });
        Arc::new(Self {
            client,
            freshness,
            layout,
            contents,
            packer: Packer::default(),
            on_change: Box::new(on_change),
        })
    }

    pub fn get(&self, key: &Key) -> Option<Arc<K>> {
        let object = lock(&self.contents).objects.unpack(key);
        self.pack_overdue();
        object
    }

    /// As [`Self::get`], but it asks the API server for what [`Layout::abridge`] has left out.
    pub async fn whole(&self, key: &Key) -> Result<Option<Arc<K>>, Failure> {
        let (object, is_abridged) = {
            let objects = &mut lock(&self.contents).objects;
            let object = objects.unpack(key);
            // This calls off an abridging that was decided on before the caller came to need it.
            object.iter().for_each(|_| objects.pack_later(key));
            (object, objects.get(key).is_some_and(Item::is_abridged))
        };
        self.pack_overdue();
        if !is_abridged {
            return Ok(object);
        }
        let live = Box::pin(self.refresh(key)).await;
        live.map_err(|error| Failure::request(format!("read {} {key}", K::kind(&())), &error))
    }

    pub fn contains(&self, key: &Key) -> bool {
        lock(&self.contents).objects.get(key).is_some()
    }

    pub fn is_packed(&self, key: &Key) -> bool {
        matches!(lock(&self.contents).objects.get(key), Some(Item::Packed(_)))
    }

    /// For a caller that looks only for what [`Layout::may_be_packed`] rules out.
    pub fn unless_packed(&self, key: &Key) -> Option<Arc<K>> {
        lock(&self.contents).objects.get(key)?.decoded()
    }

    /// The objects that are not packed, and the keys of those that are.
    pub fn all_but_packed(&self) -> (Vec<Arc<K>>, Vec<Key>) {
        let (mut decoded, mut packed) = (Vec::new(), Vec::new());
        for (key, item) in lock(&self.contents).objects.all() {
            match item.decoded() {
                Some(object) => decoded.push(object),
                None => packed.push(key),
            }
        }
        (decoded, packed)
    }

    pub fn keys(&self) -> Vec<Key> {
        lock(&self.contents).objects.all().map(|(key, _)| key).collect()
    }

    /// Decodes one at a time, and not under the lock.
    pub fn all(&self) -> impl Iterator<Item = Arc<K>> + use<K> {
        let items: Vec<_> = lock(&self.contents).objects.all().map(|(_, item)| item.clone()).collect();
        items.into_iter().filter_map(|item| item.open())
    }

    pub fn count(&self) -> usize {
        lock(&self.contents).objects.count()
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<K>> {
        lock(&self.contents).objects.in_namespace(namespace).filter_map(Item::open).collect()
    }

    /// The objects with this index key, ordered by namespace and name.
    pub fn indexed(&self, index: &str) -> Vec<Arc<K>> {
        lock(&self.contents).objects.indexed(index, None).filter_map(|(_, item)| item.open()).collect()
    }

    pub fn indexed_in(&self, namespace: &str, index: &str) -> Vec<Arc<K>> {
        lock(&self.contents).objects.indexed(index, Some(namespace)).filter_map(|(_, item)| item.open()).collect()
    }

    /// In one namespace, or in all. It decodes nothing.
    pub fn indexed_keys(&self, namespace: Option<&str>, index: &str) -> Vec<Key> {
        lock(&self.contents).objects.indexed(index, namespace).map(|(key, _)| key).collect()
    }

    pub fn has_indexed(&self, index: &str) -> bool {
        lock(&self.contents).objects.indexed(index, None).next().is_some()
    }

    pub fn list_started(&self) {
        lock(&self.contents).written_meanwhile = Some(HashSet::new());
    }

    /// Takes an object from a fresh list, even over a higher version. Only a write made since the list began stands.
    pub fn listed(&self, object: K) {
        let object = self.slimmed(object);
        self.put(&Key::of(&*object), Some(object.clone()), Source::List, |old, is_recent| match old {
            Some(old) if is_recent => version_of(old) < version_of(&*object),
            Some(old) => {
                self.check_for_restore(old, &object);
                *old != *object
            }
            None => true,
        });
    }

    /// `live` must have been asked for after `known` was stored.
    fn check_for_restore(&self, known: &K, live: &K) {
        if went_back(known, live) {
            self.note_restore(&Key::of(known));
        }
    }

    fn note_restore(&self, key: &Key) {
        self.freshness.note_restore(format_args!("{} {key} has lost changes", K::kind(&())));
    }

    /// Asks the API server whether this is still the object's spec, and corrects the store if it is not.
    /// A watch can hang for minutes unnoticed, so whatever prunes or deletes asks first.
    pub async fn confirm(&self, object: &K) -> Result<bool, Failure> {
        let key = Key::of(object);
        let live = self.refresh(&key).await;
        let live = live.map_err(|error| Failure::request(format!("read {} {key}", K::kind(&())), &error))?;
        let identity = |it: &K| (it.meta().uid.clone(), it.meta().generation);
        Ok(live.is_some_and(|live| identity(&live) == identity(object)) && !self.freshness.is_restored())
    }

    async fn refresh(&self, key: &Key) -> Result<Option<Arc<K>>, kube::Error> {
        let Some(known) = self.get(key) else { return Ok(None) };
        let Some(live) = Api::<Raw<K>>::namespaced(self.client.clone(), &key.namespace).get_opt(&key.name).await?
        else {
            self.deleted(&*known);
            return Ok(None);
        };
        let live = self.slimmed(live.decode().map_err(kube::Error::SerdeError)?);
        self.check_for_restore(&known, &live);
        // Of the same version, only an abridged one differs.
        let adds_to =
            |old: Option<&K>, _| old.is_some_and(|old| version_of(old) <= version_of(&*live) && *old != *live);
        self.put(key, Some(live.clone()), Source::Other, adds_to);
        Ok(Some(live))
    }

    /// Takes an object from the watch, unless a write has already brought a newer one.
    pub fn observed(&self, object: K) -> Option<Arc<K>> {
        let version = version_of(&object);
        self.replace(&Key::of(&object), Some(object), Source::Other, |old, _| {
            old.is_none_or(|old| version_of(old) < version)
        })
    }

    /// Whether the store holds this version or a later one.
    pub fn knows(&self, object: &Raw<K>) -> bool {
        self.get(&Key::of(object)).is_some_and(|known| version_of(&*known) >= version_of(object))
    }

    /// Decodes the reply to a write, unless the watch was quicker.
    fn news(&self, written: &Raw<K>) -> Result<Option<K>, kube::Error> {
        (!self.knows(written)).then(|| written.decode().map_err(kube::Error::SerdeError)).transpose()
    }

    /// Drops an object, unless a successor has taken its name.
    pub fn deleted(&self, object: &impl Resource) {
        let uid = &object.meta().uid;
        self.replace(&Key::of(object), None, Source::Other, |old, _| old.is_some_and(|old| old.meta().uid == *uid));
    }

    /// Drops what the list did not show, unless it may have been created since.
    pub fn list_ended(&self, shown: &HashSet<Key>) {
        for key in self.keys().iter().filter(|key| !shown.contains(key)) {
            self.replace(key, None, Source::List, |old, is_recent| {
                !is_recent || old.is_some_and(|old| old.meta().deletion_timestamp.is_some())
            });
        }
        lock(&self.contents).written_meanwhile = None;
    }

    pub fn api(&self, namespace: &str) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// Sends JSON Patch operations, which apply only to this very object and not to a successor of its name.
    /// The store holds the result at once, so the next reconcile reads this write.
    pub async fn patch(&self, object: &K, part: Part, operations: Vec<Value>) -> Result<(), kube::Error> {
        let key = Key::of(object);
        // As text they take a tenth of the room, for as long as the request waits.
        let operations: Result<Vec<_>, _> = operations.into_iter().map(|it| to_raw_value(&it)).collect();
        let operations = operations.map_err(kube::Error::SerdeError)?;
        // A status from before a restore must not land on the restored object, so a conflict is looked into first.
        if let (Part::Status, Some(known)) = (part, self.get(&key)) {
            match self.send_patch(object, part, known.meta().resource_version.as_deref(), &operations).await {
                Err(error) if status_code(&error) == Some(409) => drop(self.refresh(&key).await?),
                result => return result,
            }
        }
        self.send_patch(object, part, None, &operations).await
    }

    async fn send_patch(
        &self,
        object: &K,
        part: Part,
        only_version: Option<&str>,
        operations: &[Box<RawValue>],
    ) -> Result<(), kube::Error> {
        let (key, uid) = (Key::of(object), &object.meta().uid);
        let request = patch_request(object, part, only_version, operations)?;
        let reply = self.client.request::<Raw<K>>(request).await;
        let (latest, result) = match reply {
            Ok(written) if version_of(&written) < version_of(object) => {
                self.note_restore(&key);
                (None, Ok(()))
            }
            Ok(written) => (self.news(&written)?, Ok(())),
            Err(error) => {
                if status_code(&error) == Some(404) {
                    self.deleted(object);
                }
                (self.read_after(&error, &key).await, Err(error))
            }
        };
        if let Some(latest) = latest {
            let version = version_of(&latest);
            // A reply that arrives after the deletion must not bring the object back.
            self.replace(&key, Some(latest), Source::Other, |old, _| {
                old.is_some_and(|old| old.meta().uid == *uid && version_of(old) < version)
            });
        }
        result
    }

    /// The store holds the result at once.
    pub async fn create(&self, key: &Key, object: &K) -> Result<(), kube::Error> {
        let (latest, result) = match Raw::create(&self.client, &key.namespace, object).await {
            Ok(created) => (self.news(&created)?, Ok(())),
            Err(error) => (self.read_after(&error, key).await, Err(error)),
        };
        latest.and_then(|latest| self.observed(latest));
        result
    }

    /// A write that got no clear answer may have landed. Deciding anything before that is known could skip the write
    /// that undoes it, so this waits for the API server.
    async fn read_after(&self, error: &kube::Error, key: &Key) -> Option<K> {
        if !may_have_landed(error) {
            return None;
        }
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(100))
            .with_max_delay(Duration::from_secs(10))
            .without_max_times();
        let api = self.api(&key.namespace);
        (|| api.get_opt(&key.name)).retry(pauses).sleep(tokio::time::sleep).when(may_have_landed).await.ok().flatten()
    }

    fn slimmed(&self, mut object: K) -> Arc<K> {
        object.meta_mut().managed_fields = None;
        (self.layout.slim)(&mut object);
        // Decoding leaves room for four items in each list, and a clone leaves none.
        Arc::new(object.clone())
    }

    fn replace(
        &self,
        key: &Key,
        new: Option<K>,
        source: Source,
        allowed: impl FnOnce(Option<&K>, bool) -> bool,
    ) -> Option<Arc<K>> {
        self.put(key, new.map(|new| self.slimmed(new)), source, allowed)
    }

    /// `allowed` gets the stored object, and whether it was written during the list under way.
    /// Returns what the store holds afterwards.
    fn put(
        &self,
        key: &Key,
        new: Option<Arc<K>>,
        source: Source,
        allowed: impl FnOnce(Option<&K>, bool) -> bool,
    ) -> Option<Arc<K>> {
        let may_be_packed = new.as_deref().is_some_and(&self.layout.may_be_packed);
        let mut contents = lock(&self.contents);
        let old = contents.objects.get(key).and_then(Item::open);
        if !allowed(old.as_deref(), contents.written_meanwhile.as_ref().is_some_and(|keys| keys.contains(key))) {
            return old;
        }
        if let (Source::Other, Some(keys)) = (source, &mut contents.written_meanwhile) {
            keys.insert(key.clone());
        }
        let [before, now] = [&old, &new].map(|it| it.as_deref().map(self.layout.index_keys).unwrap_or_default());
        contents.objects.reindex(key, &before, &now);
        contents.objects.set(key, new.clone());
        if may_be_packed {
            contents.objects.pack_later(key);
        }
        drop(contents);
        (self.on_change)(old.as_deref(), new.as_deref());
        self.pack_overdue();
        new
    }

    fn pack_overdue(&self) {
        let overdue = lock(&self.contents).objects.overdue();
        let Some((key, Item::Decoded(object, earlier))) = overdue else { return };
        if !(self.layout.may_be_packed)(&object) {
            return;
        }
        let pack = || {
            let abridged = (self.layout.abridge)(&object).filter(|abridged| *abridged != *object);
            self.packer.pack(abridged.as_ref().unwrap_or(&object), abridged.is_some()).map(Arc::new)
        };
        if let Some(packed) = earlier.or_else(pack) {
            lock(&self.contents).objects.pack(&key, &object, packed);
        }
    }
}

fn patch_request<K: Stored>(
    object: &K,
    part: Part,
    only_version: Option<&str>,
    operations: &[Box<RawValue>],
) -> Result<http::Request<Vec<u8>>, kube::Error> {
    let same_object = json!({"op": "test", "path": "/metadata/uid", "value": object.meta().uid});
    let same_version =
        only_version.map(|it| json!({"op": "replace", "path": "/metadata/resourceVersion", "value": it}));
    let guards: Result<Vec<_>, _> =
        std::iter::once(same_object).chain(same_version).map(|it| to_raw_value(&it)).collect();
    let guards = guards.map_err(kube::Error::SerdeError)?;
    // kube's type for a JSON Patch takes no text, so this goes as another kind and gets its own header below.
    let patch = Patch::Merge(Vec::from_iter(guards.iter().chain(operations)));
    let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
    let Key { namespace, name } = Key::of(object);
    let collection = Request::new(K::url_path(&(), Some(&namespace)));
    let request = match part {
        Part::Object => collection.patch(&name, &params, &patch),
        Part::Status => collection.patch_subresource("status", &name, &params, &patch),
    };
    let mut request = request.map_err(kube::Error::BuildRequest)?;
    request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json-patch+json"));
    Ok(request)
}

enum Source {
    List,
    Other,
}

fn may_have_landed(error: &kube::Error) -> bool {
    !matches!(error, kube::Error::SerdeError(_)) && status_code(error).is_none_or(|code| code >= 500)
}

#[derive(Clone, Copy)]
pub enum Part {
    Object,
    Status,
}
