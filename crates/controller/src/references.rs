//! Who reads which Secret, ConfigMap and account, and a cache of what they read.
//!
//! The watches carry metadata only, and nothing is kept for an object that nobody reads.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use davit_api::{Content, Inputs, Reference};
use davit_fetch::Cache;
use davit_model::Failure;
use davit_model::names::is_object_name;
use davit_model::schedule::Cause;
use davit_runtime::{Key, Queue, lock, version_of};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, Client};

const CACHE_BYTES: usize = 16 << 20;
const ENTRY_BYTES: usize = 256;
/// Copying this much at each read costs next to nothing.
const SMALL_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Kind {
    Secret,
    ConfigMap,
    ServiceAccount,
}

/// The kind of worker that reads. Its key is that of its resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Reader {
    App,
    Install,
    Repository,
    Config,
    Notifier,
    Push,
    Set,
}

type Target = (Kind, Key);
/// A target or a reader, in a namespace that is known.
type Named<T> = (T, Box<str>);

/// Cached content. Most has one short key, and the map around that would be several times its size.
#[derive(Clone)]
enum Kept {
    /// The type, the key and the value.
    Small(Arc<(String, String, Vec<u8>)>),
    Shared(Arc<Content>),
}

impl Kept {
    fn of(content: &Arc<Content>) -> Self {
        match content.data.first_key_value() {
            Some((key, value)) if content.data.len() == 1 && value.len() <= SMALL_BYTES => {
                Self::Small(Arc::new((content.secret_type.clone(), key.clone(), value.clone())))
            }
            _ => Self::Shared(content.clone()),
        }
    }

    fn content(self) -> Arc<Content> {
        match self {
            Self::Small(parts) => {
                let (secret_type, key, value) = Arc::unwrap_or_clone(parts);
                Arc::new(Content { secret_type, data: [(key, value)].into() })
            }
            Self::Shared(content) => content,
        }
    }
}

pub(crate) struct References {
    client: Client,
    queues: HashMap<Reader, Queue>,
    index: Mutex<Index>,
    contents: Cache<(Target, u64), Kept>,
}

#[derive(Default)]
struct Index {
    targets: HashMap<Target, Entry>,
    /// A set would take ten times the room for the one or two that most readers have.
    readers: HashMap<(Reader, Key), Box<[Named<Kind>]>>,
}

#[derive(Default)]
struct Entry {
    /// Sorted.
    readers: Vec<Named<Reader>>,
    /// The newest resource version heard of. Cached content counts only at this version.
    version: u64,
    /// Whether it exists at that version.
    is_present: bool,
    /// Whether the list under way has yet to show the object.
    unlisted: bool,
}

/// Content as of one moment.
#[derive(Clone)]
pub(crate) struct Snapshot {
    pub inputs: Inputs,
    /// Differs whenever one of the objects has changed, appeared or gone.
    pub versions: Vec<u64>,
}

fn kind_and_name(reference: &Reference) -> (Kind, &str) {
    match reference {
        Reference::Secret(name) => (Kind::Secret, name),
        Reference::ConfigMap(name) => (Kind::ConfigMap, name),
    }
}

fn target(namespace: &str, reference: &Reference) -> Target {
    let (kind, name) = kind_and_name(reference);
    (kind, Key::new(namespace, name))
}

impl References {
    pub fn new(client: Client, queues: HashMap<Reader, Queue>) -> Self {
        Self { client, queues, index: Mutex::default(), contents: Cache::new(CACHE_BYTES) }
    }

    /// Makes these the only objects whose changes wake the worker. They are in its own namespace.
    pub fn subscribe(&self, reader: Reader, key: &Key, references: &BTreeSet<Reference>, account: Option<&str>) {
        let account = account.map(|name| (Kind::ServiceAccount, name.into()));
        let named = references.iter().map(kind_and_name).map(|(kind, name)| (kind, name.into()));
        let wanted: BTreeSet<Named<Kind>> = named.chain(account).collect();
        let (named, reader) = ((reader, key.name.as_str().into()), (reader, key.clone()));
        let target = |(kind, name): &Named<Kind>| (*kind, Key::new(&key.namespace, name));
        let mut index = lock(&self.index);
        if index.readers.get(&reader).is_some_and(|before| before.iter().eq(&wanted)) {
            return;
        }
        let before = BTreeSet::from_iter(index.readers.remove(&reader).unwrap_or_default());
        for dropped in before.difference(&wanted).map(target) {
            let Some(entry) = index.targets.get_mut(&dropped) else { continue };
            if let Ok(at) = entry.readers.binary_search(&named) {
                entry.readers.remove(at);
            }
            if entry.readers.is_empty()
                && let Some(entry) = index.targets.remove(&dropped)
            {
                self.contents.remove(&(dropped, entry.version));
            }
        }
        for added in wanted.difference(&before).map(target) {
            let readers = &mut index.targets.entry(added).or_default().readers;
            if let Err(at) = readers.binary_search(&named) {
                readers.reserve_exact(1);
                readers.insert(at, named.clone());
            }
        }
        if !wanted.is_empty() {
            index.readers.insert(reader, wanted.into_iter().collect());
        }
    }

    pub fn unsubscribe(&self, reader: Reader, key: &Key) {
        self.subscribe(reader, key, &BTreeSet::new(), None);
    }

    /// Reads objects. Those that someone has subscribed to cost no request until they change.
    pub async fn read(&self, namespace: &str, references: &BTreeSet<Reference>) -> Result<Snapshot, Failure> {
        let reads = references.iter().map(|reference| self.read_one(namespace, reference));
        let found = futures::future::try_join_all(reads).await?;
        let mut snapshot = Snapshot { inputs: Inputs::default(), versions: Vec::new() };
        for (reference, found) in references.iter().cloned().zip(found) {
            snapshot.versions.push(found.as_ref().map_or(0, |(version, _)| *version));
            if let Some((_, content)) = found {
                snapshot.inputs.insert(reference, content);
            }
        }
        Ok(snapshot)
    }

    /// Those that do not exist. One that a watch has shown is not read.
    pub async fn missing(&self, namespace: &str, references: &BTreeSet<Reference>) -> Result<Vec<Reference>, Failure> {
        let mut missing = Vec::new();
        for reference in references {
            let is_shown = lock(&self.index).targets.get(&target(namespace, reference)).is_some_and(|it| it.is_present);
            if !is_shown && self.read_one(namespace, reference).await?.is_none() {
                missing.push(reference.clone());
            }
        }
        Ok(missing)
    }

    /// The versions that [`Self::read`] would find, as far as the watches have told. 0 stands for none.
    pub fn versions(&self, namespace: &str, references: &BTreeSet<Reference>) -> Vec<u64> {
        let index = lock(&self.index);
        references.iter().map(|each| index.targets.get(&target(namespace, each)).map_or(0, |it| it.version)).collect()
    }

    async fn read_one(&self, namespace: &str, reference: &Reference) -> Result<Option<(u64, Arc<Content>)>, Failure> {
        let target = target(namespace, reference);
        let known = lock(&self.index).targets.get(&target).map(|entry| entry.version);
        if let Some((version, kept)) = known.and_then(|it| Some((it, self.contents.get(&(target.clone(), it))?))) {
            return Ok(Some((version, kept.content())));
        }
        if !is_object_name(&target.1.name) {
            return Err(Failure::invalid_spec(format!("{reference} has no valid name")));
        }
        let failed = |error| Failure::request(format!("read {reference}"), &error);
        let found = match reference {
            Reference::Secret(name) => {
                let secret = Api::<Secret>::namespaced(self.client.clone(), namespace).get_opt(name).await;
                secret.map_err(failed)?.map(|secret| (version_of(&secret), secret_content(secret)))
            }
            Reference::ConfigMap(name) => {
                let map = Api::<ConfigMap>::namespaced(self.client.clone(), namespace).get_opt(name).await;
                map.map_err(failed)?.map(|map| (version_of(&map), config_map_content(map)))
            }
        };
        Ok(found.map(|(version, content)| (version, self.remember(target, version, content))))
    }

    /// Takes a Secret that the controller has just written, to save reading it back.
    pub fn written(&self, secret: Secret) {
        self.remember((Kind::Secret, Key::of(&secret)), version_of(&secret), secret_content(secret));
    }

    fn remember(&self, target: Target, version: u64, content: Content) -> Arc<Content> {
        let size = ENTRY_BYTES + content.data.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>();
        let (mut index, content) = (lock(&self.index), Arc::new(content));
        if let Some(entry) = index.targets.get_mut(&target).filter(|entry| entry.version <= version) {
            (entry.version, entry.is_present) = (version, true);
            self.contents.insert((target, version), Kept::of(&content), size);
        }
        drop(index);
        content
    }

    /// Takes one event from a watch.
    pub fn observed(&self, kind: Kind, key: Key, version: u64, event: Seen) {
        let target = (kind, key);
        if let Some(entry) = lock(&self.index).targets.get_mut(&target) {
            entry.unlisted = false;
            // After an etcd restore, a list shows versions that have gone backwards.
            if version > entry.version || (event == Seen::Listed && version != entry.version) {
                self.changed(&target, entry, version, event);
            }
        }
    }

    pub fn list_started(&self, kind: Kind) {
        for (_, entry) in lock(&self.index).targets.iter_mut().filter(|(target, _)| target.0 == kind) {
            entry.unlisted = true;
        }
    }

    /// Whatever the list did not show was deleted while there was no watch.
    pub fn list_ended(&self, kind: Kind) {
        let mut index = lock(&self.index);
        for (target, entry) in index.targets.iter_mut().filter(|(target, entry)| target.0 == kind && entry.unlisted) {
            entry.unlisted = false;
            self.changed(target, entry, 0, Seen::Deleted);
        }
    }

    fn changed(&self, target: &Target, entry: &mut Entry, version: u64, event: Seen) {
        self.contents.remove(&(target.clone(), entry.version));
        (entry.version, entry.is_present) = (version, event != Seen::Deleted);
        let cause = match (target.0, event) {
            (Kind::ServiceAccount, Seen::Deleted) => Cause::AccountGone,
            (Kind::ServiceAccount, _) => Cause::AccountPresent,
            _ => Cause::Input,
        };
        for (reader, name) in &entry.readers {
            if let Some(queue) = self.queues.get(reader) {
                queue.wake(&Key::new(&target.1.namespace, name), cause);
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Seen {
    Listed,
    Changed,
    Deleted,
}

fn secret_content(secret: Secret) -> Content {
    let data = secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect();
    Content { secret_type: secret.type_.unwrap_or_default(), data }
}

fn config_map_content(map: ConfigMap) -> Content {
    let data = map.data.into_iter().flatten().map(|(key, value)| (key, value.into_bytes())).collect();
    Content { secret_type: String::new(), data }
}
