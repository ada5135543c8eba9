//! The keys that a Secret or ConfigMap had when it was adopted, and that no manifest has named since.
//!
//! The cluster may hold their only copy. An annotation lists them, since a new value changes their manager.

use std::collections::BTreeSet;

use serde_json::Value;

use super::set::{Set, field_name};
use crate::names;
use crate::object::{self, ANNOTATIONS, Object};

const MAPS: [&str; 3] = ["data", "binaryData", "stringData"];

#[derive(Default)]
pub(super) struct Inherited<'a> {
    keys: BTreeSet<&'a str>,
    /// Those keys, and the maps that hold them.
    pub fields: Set,
}

impl<'a> Inherited<'a> {
    /// `came_first` is asked about each key that is not listed yet.
    pub(super) fn of(live: &'a Value, manifest: &Value, came_first: impl Fn(&str) -> bool) -> Self {
        let mut inherited = Self::default();
        if !live.is(names::SECRET) && !live.is(names::CONFIG_MAP) {
            return inherited;
        }
        let listed: BTreeSet<_> = live.annotation(names::ADOPTED_KEYS).unwrap_or_default().split(',').collect();
        for map in MAPS {
            for (key, _) in live[map].entries() {
                let is_named = MAPS.iter().any(|map| manifest[map].get(key).is_some());
                if !is_named && (listed.contains(key.as_str()) || came_first(key)) {
                    inherited.keys.insert(key);
                    let fields = inherited.fields.children.entry(field_name(map)).or_insert(Set::WHOLE);
                    fields.put(field_name(key), Set::WHOLE);
                }
            }
        }
        inherited
    }

    pub(super) fn list_in(&self, target: &mut Value) {
        if self.keys.is_empty() {
            object::take(target, ANNOTATIONS, names::ADOPTED_KEYS);
        } else {
            object::set(target, ANNOTATIONS, names::ADOPTED_KEYS, Vec::from_iter(self.keys.iter().copied()).join(","));
        }
    }
}

pub(super) fn holds_key(fields: &Set, key: &str) -> bool {
    MAPS.iter().any(|map| fields.at(&[map, key]).is_some())
}

/// The annotation, which is no part of any manifest.
pub(super) fn listing() -> Set {
    ["metadata", "annotations", names::ADOPTED_KEYS].iter().rev().fold(Set::WHOLE, |child, key| {
        let mut parent = Set::default();
        parent.put(field_name(key), child);
        parent
    })
}
