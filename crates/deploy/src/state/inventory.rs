//! The list of an App's objects, and its stored form.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::ops::{Deref, DerefMut};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use davit_model::digest::DigestKey;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use crate::fields::Stamp;
use crate::render::restart::Reads;
use crate::{ObjectRef, digest, names};

const VERSION: u32 = 1;
/// A ConfigMap holds 1 MiB in all.
const STORED_LIMIT: usize = 1 << 20;
/// Enough for as many of the longest names as the stored form has room for.
const UNPACKED_LIMIT: u64 = 32 << 20;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Ending {
    Succeeded,
    Failed,
}

/// How an object came to be the App's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Arrival {
    Created,
    Adopted,
    /// The entry was rebuilt from the object's label.
    Forgotten,
}

/// What the watches followed of an object when a sync last succeeded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Followed {
    #[default]
    Drift,
    Both,
    Readiness,
    Presence,
    Nothing,
}

/// What is remembered of one object. A digest of 0 is unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Entry {
    /// Of the desired object last applied. Cleared before another is applied, so a crash cannot leave it false.
    #[serde(rename = "d", skip_serializing_if = "is_default")]
    pub digest: u64,
    /// While `digest` is cleared, what it was.
    #[serde(rename = "p", skip_serializing_if = "is_default")]
    pub previous: u64,
    /// Unknown until the object has been seen to exist.
    #[serde(rename = "s", skip_serializing_if = "is_default")]
    pub stamp: Stamp,
    #[serde(rename = "c", skip_serializing_if = "is_default")]
    pub content: u64,
    /// Set until a run succeeds with the object, so that a rollback knows what failed runs added.
    #[serde(rename = "a", skip_serializing_if = "is_default")]
    pub arrival: Option<Arrival>,
    /// An adopted Service, whose selector must go on matching Pods that lack our label.
    #[serde(skip_serializing_if = "is_default")]
    pub unscoped: bool,
    /// A run set out to prune it. A lagging watch may still list it, so it has to be read.
    #[serde(skip_serializing_if = "is_default")]
    pub leaving: bool,
    /// Its manifest marks it to keep, whatever becomes of the annotation on the live object.
    #[serde(skip_serializing_if = "is_default")]
    pub keep: bool,
    /// How a Job or Pod that runs once was seen to end.
    #[serde(skip_serializing_if = "is_default")]
    pub ending: Option<Ending>,
    /// The fields of the manifest that the server did not store.
    #[serde(skip_serializing_if = "is_default")]
    pub trimmed: Vec<String>,
    /// The fields of a custom object that its schema filled in.
    #[serde(rename = "f", skip_serializing_if = "is_default")]
    pub defaulted: Vec<u32>,
    /// The fields that the server stored though they are false, zero or empty.
    #[serde(rename = "z", skip_serializing_if = "is_default")]
    pub zeros: Vec<u32>,
    /// The paths of fields that were added by hand before that was drift. They stay until the manifest changes.
    #[serde(skip_serializing_if = "is_default")]
    pub tolerated: Vec<String>,
    #[serde(rename = "r", skip_serializing_if = "is_default")]
    pub reads: Option<Box<Reads>>,
    #[serde(rename = "w", skip_serializing_if = "is_default")]
    pub followed: Followed,
}

impl Entry {
    /// Drops what only a rollback needs.
    pub(crate) fn succeeded(&mut self) {
        self.arrival = None;
        self.reads.iter_mut().for_each(|reads| reads.succeeded());
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Inventory {
    entries: BTreeMap<ObjectRef, Entry>,
    /// Names the key of the Secrets' digests. Release 0.1.0 used none.
    key_id: String,
}

impl Deref for Inventory {
    type Target = BTreeMap<ObjectRef, Entry>;

    fn deref(&self) -> &Self::Target {
        &self.entries
    }
}

impl DerefMut for Inventory {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.entries
    }
}

type TwoLevels<Key, Item> = BTreeMap<Key, BTreeMap<Key, Item>>;

#[derive(Serialize, Deserialize)]
struct Stored<Text: Ord, Item> {
    version: u32,
    /// Of kapp's record beside it. If that has changed, kapp has run since.
    record: u64,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    key: String,
    /// By group, kind, namespace and name.
    objects: TwoLevels<Text, TwoLevels<Text, Item>>,
}

impl Inventory {
    pub(crate) fn existed(&self, key: &ObjectRef) -> bool {
        self.get(key).is_some_and(|entry| !entry.stamp.is_unknown())
    }

    pub(crate) fn arrival(&self, key: &ObjectRef) -> Option<Arrival> {
        self.get(key)?.arrival
    }

    /// Whether a run that has not succeeded added the object.
    pub(crate) fn is_unproven(&self, key: &ObjectRef) -> bool {
        matches!(self.arrival(key), Some(Arrival::Created | Arrival::Adopted))
    }

    /// Makes the digests of Secrets comparable with those that `key` gives. Those of another key become unknown.
    pub(crate) fn rekey(&mut self, key: Option<&DigestKey>) {
        let before = std::mem::replace(&mut self.key_id, key.map(DigestKey::id).unwrap_or_default());
        for (object, entry) in self.entries.iter_mut().filter(|(it, _)| it.is(names::SECRET) && before != self.key_id) {
            let convert = |plain| if before.is_empty() { digest::keyed(plain, object, key) } else { 0 };
            [entry.digest, entry.previous, entry.content] = [entry.digest, entry.previous, entry.content].map(convert);
        }
    }

    /// Gzipped JSON, in base64. `None` if it would not fit in a ConfigMap.
    pub(crate) fn encode(&self, record: &str) -> Option<String> {
        let fitting =
            |inventory: &Self| inventory.pack(record).filter(|packed| packed.len() + record.len() <= STORED_LIMIT);
        let packed = fitting(self).or_else(|| {
            // A deploy can do without these, and the check of an App's size does not count them.
            let mut lean = self.clone();
            lean.values_mut().for_each(|entry| (entry.defaulted, entry.zeros, entry.followed) = Default::default());
            fitting(&lean)
        });
        packed.map(|packed| BASE64_STANDARD.encode(packed))
    }

    pub(super) fn pack(&self, record: &str) -> Option<Vec<u8>> {
        let mut stored = Stored {
            version: VERSION,
            record: digest::of_parts(&[record]),
            key: self.key_id.clone(),
            objects: BTreeMap::new(),
        };
        for (key, entry) in &self.entries {
            let kinds = stored.objects.entry(key.group.as_str()).or_default();
            kinds.entry(&key.kind).or_default().entry(&key.namespace).or_default().insert(&key.name, entry);
        }
        let mut packer = GzEncoder::new(Vec::new(), Compression::default());
        let json = serde_json::to_vec(&stored).ok().filter(|json| json.len() as u64 <= UNPACKED_LIMIT)?;
        packer.write_all(&json).ok()?;
        packer.finish().ok()
    }

    /// `None` if it is damaged, of another version, or older than `record`. It is then rebuilt from labels.
    pub(crate) fn decode(text: &str, record: &str) -> Option<Self> {
        let packed = BASE64_STANDARD.decode(text).ok()?;
        let mut json = Vec::new();
        GzDecoder::new(packed.as_slice()).take(UNPACKED_LIMIT).read_to_end(&mut json).ok()?;
        let stored: Stored<String, Entry> = serde_json::from_slice(&json).ok()?;
        if stored.version != VERSION || stored.record != digest::of_parts(&[record]) {
            return None;
        }
        let mut inventory = Self { key_id: stored.key, ..Self::default() };
        for (group, kinds) in stored.objects {
            for (kind, namespaces) in kinds {
                for (namespace, names) in namespaces {
                    let longest = [&group, &kind, &namespace].iter().map(|part| part.len()).max();
                    if longest > Some(512) {
                        return None;
                    }
                    let keyed = |(name, entry): (String, _)| (ObjectRef::new(&group, &kind, &namespace, &name), entry);
                    inventory.extend(names.into_iter().map(keyed));
                }
            }
        }
        Some(inventory)
    }
}
