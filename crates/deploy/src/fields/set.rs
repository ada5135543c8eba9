//! A set of fields, as `managedFields` writes one: a tree whose branches are `f:` and a key of a map, `k:` and the key
//! of a list item, or `v:` and an item itself.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::keys::has_key;
use crate::object::Object;

const ITSELF: &str = ".";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Set {
    /// The place is in the set. With no children, that stands for its whole value.
    pub itself: bool,
    pub children: BTreeMap<String, Set>,
}

pub(super) fn field_name(key: &str) -> String {
    format!("f:{key}")
}

pub(super) fn item_name(key: &Value) -> String {
    format!("k:{key}")
}

pub(super) fn value_name(item: &Value) -> String {
    format!("v:{item}")
}

impl Set {
    pub(super) const WHOLE: Self = Self { itself: true, children: BTreeMap::new() };

    pub(super) fn of_entry(entry: &Value) -> Self {
        Self { itself: false, ..Self::read(&entry["fieldsV1"]) }
    }

    fn read(node: &Value) -> Self {
        // Go escapes other characters than we do, and names are compared as text.
        let respell = |name: &str| match name.split_once(':') {
            Some((sort @ ("k" | "v"), json)) => {
                serde_json::from_str::<Value>(json).map_or_else(|_| name.into(), |value| format!("{sort}:{value}"))
            }
            _ => name.to_owned(),
        };
        let named = node.entries().filter(|(name, _)| *name != ITSELF);
        let children: BTreeMap<_, _> = named.map(|(name, child)| (respell(name), Self::read(child))).collect();
        Self { itself: children.is_empty() || node.get(ITSELF).is_some(), children }
    }

    pub(super) fn to_json(&self) -> Value {
        let mut node: Map<_, _> = self.children.iter().map(|(name, child)| (name.clone(), child.to_json())).collect();
        if self.itself && !node.is_empty() {
            node.insert(ITSELF.into(), Map::new().into());
        }
        node.into()
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.itself && self.children.is_empty()
    }

    pub(super) fn is_leaf(&self) -> bool {
        self.children.is_empty()
    }

    pub(super) fn at(&self, keys: &[&str]) -> Option<&Self> {
        keys.iter().try_fold(self, |set, key| set.children.get(&field_name(key)))
    }

    /// How many places with no children it has.
    pub(super) fn size(&self) -> usize {
        if self.is_leaf() { self.itself.into() } else { self.children.values().map(Self::size).sum() }
    }

    pub(super) fn put(&mut self, name: String, child: Self) {
        if !child.is_empty() {
            self.children.insert(name, child);
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.itself |= other.itself;
        for (name, child) in &other.children {
            self.children.entry(name.clone()).or_default().add(child);
        }
    }

    pub(super) fn remove(&mut self, other: &Self) {
        self.itself &= !other.itself;
        self.children.retain(|name, child| {
            other.children.get(name).inspect(|theirs| child.remove(theirs));
            !child.is_empty()
        });
    }

    /// The part that is in `value`.
    pub(super) fn within(&self, value: &Value) -> Self {
        let mut part = Self { itself: self.itself, ..Self::default() };
        for (name, child) in &self.children {
            let parsed = |json: &str| serde_json::from_str::<Value>(json).ok();
            let found = match name.split_once(':') {
                Some(("f", key)) => value.get(key),
                Some(("k", key)) => parsed(key).and_then(|key| value.items().iter().find(|item| has_key(item, &key))),
                Some(("v", own)) => parsed(own).and_then(|own| value.items().iter().find(|item| **item == own)),
                _ => None,
            };
            if let Some(found) = found {
                part.put(name.clone(), child.within(found));
            }
        }
        part
    }

    /// For a list with keys, the fields that make up an item's key.
    pub(super) fn key_fields(&self) -> BTreeSet<String> {
        let keys = self.children.keys().filter_map(|name| name.strip_prefix("k:"));
        let keys = keys.filter_map(|key| serde_json::from_str::<Map<String, Value>>(key).ok());
        keys.flatten().map(|(field, _)| field).collect()
    }

    /// Whether it describes a list whose items are their own keys.
    pub(super) fn holds_values(&self) -> bool {
        self.children.keys().any(|name| name.starts_with("v:"))
    }
}
