//! Objects by key and by index key, each of them decoded or packed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Bound;
use std::sync::Arc;

use super::packed::Packed;
use crate::key::Key;
use crate::store::Stored;

/// An object is packed once this many others have been written or unpacked after it.
pub(super) const RECENT: usize = 64;
/// In no name, and before every character in one.
const SEPARATOR: &str = "\0";

#[derive(Clone)]
pub(super) enum Item<K> {
    /// With what it was unpacked from, which saves packing it again.
    Decoded(Arc<K>, Option<Arc<Packed>>),
    Packed(Arc<Packed>),
}

impl<K: Stored> Item<K> {
    pub fn open(&self) -> Option<Arc<K>> {
        match self {
            Self::Decoded(object, _) => Some(object.clone()),
            Self::Packed(packed) => packed.open().map(Arc::new),
        }
    }

    pub fn decoded(&self) -> Option<Arc<K>> {
        match self {
            Self::Decoded(object, _) => Some(object.clone()),
            Self::Packed(_) => None,
        }
    }

    pub fn is_abridged(&self) -> bool {
        matches!(self, Self::Decoded(_, Some(packed)) | Self::Packed(packed) if packed.is_abridged)
    }
}

/// A key as one text, which takes half the room and sorts the same.
fn id_of(key: &Key) -> String {
    [&key.namespace, SEPARATOR, &key.name].concat()
}

fn key_of(id: &str) -> Key {
    let (namespace, name) = id.split_once(SEPARATOR).unwrap_or_default();
    Key::new(namespace, name)
}

fn from(start: &str) -> (Bound<&str>, Bound<&str>) {
    (Bound::Included(start), Bound::Unbounded)
}

pub(super) struct Objects<K> {
    items: BTreeMap<Box<str>, Item<K>>,
    /// Each is an index key, the separator and an id.
    index: BTreeSet<Box<str>>,
    /// Those that are yet to be packed, oldest first.
    recent: VecDeque<Key>,
}

impl<K: Stored> Objects<K> {
    pub fn new() -> Self {
        Self { items: BTreeMap::new(), index: BTreeSet::new(), recent: VecDeque::new() }
    }

    pub fn count(&self) -> usize {
        self.items.len()
    }

    pub fn get(&self, key: &Key) -> Option<&Item<K>> {
        self.items.get(id_of(key).as_str())
    }

    pub fn all(&self) -> impl Iterator<Item = (Key, &Item<K>)> {
        self.items.iter().map(|(id, item)| (key_of(id), item))
    }

    pub fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = &Item<K>> {
        let start = [namespace, SEPARATOR].concat();
        let rest = self.items.range::<str, _>(from(&start));
        rest.take_while(move |(id, _)| id.starts_with(&start)).map(|(_, item)| item)
    }

    /// Ordered by namespace and name.
    pub fn indexed(&self, index: &str, namespace: Option<&str>) -> impl Iterator<Item = (Key, &Item<K>)> {
        let mut start = [index, SEPARATOR].concat();
        let id_at = start.len();
        start.extend(namespace.into_iter().flat_map(|namespace| [namespace, SEPARATOR]));
        let rest = self.index.range::<str, _>(from(&start));
        rest.take_while(move |entry| entry.starts_with(&start)).filter_map(move |entry| {
            // If a longer index key has the separator in it, this is no id.
            let (id, item) = self.items.get_key_value(&entry[id_at..])?;
            Some((key_of(id), item))
        })
    }

    pub fn reindex(&mut self, key: &Key, old: &[String], new: &[String]) {
        if old != new {
            let entry = |index: &String| [index, SEPARATOR, &id_of(key)].concat().into_boxed_str();
            old.iter().for_each(|index| _ = self.index.remove(&entry(index)));
            self.index.extend(new.iter().map(entry));
        }
    }

    pub fn set(&mut self, key: &Key, object: Option<Arc<K>>) {
        match object {
            Some(object) => self.items.insert(id_of(key).into(), Item::Decoded(object, None)),
            None => self.items.remove(id_of(key).as_str()),
        };
    }

    /// Leaves it decoded for a while, as one use is followed by others.
    pub fn unpack(&mut self, key: &Key) -> Option<Arc<K>> {
        let item = self.items.get_mut(id_of(key).as_str())?;
        let object = item.open()?;
        if let Item::Packed(packed) = item {
            *item = Item::Decoded(object.clone(), Some(packed.clone()));
            self.pack_later(key);
        }
        Some(object)
    }

    pub fn pack_later(&mut self, key: &Key) {
        let known = self.recent.iter().rposition(|other| other == key).and_then(|at| self.recent.remove(at));
        self.recent.push_back(known.unwrap_or_else(|| key.clone()));
    }

    /// The next to be packed, if it is time.
    pub fn overdue(&mut self) -> Option<(Key, Item<K>)> {
        let key = (self.recent.len() > RECENT).then(|| self.recent.pop_front())??;
        self.get(&key).cloned().map(|item| (key, item))
    }

    /// Does nothing if the object has been written or put off since it was overdue.
    pub fn pack(&mut self, key: &Key, object: &Arc<K>, packed: Arc<Packed>) {
        if let Some(item) = self.items.get_mut(id_of(key).as_str())
            && item.decoded().is_some_and(|now| Arc::ptr_eq(&now, object))
            && !self.recent.contains(key)
        {
            *item = Item::Packed(packed);
        }
    }
}
