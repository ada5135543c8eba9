//! Reads `metadata.managedFields`, the server's record of who set which field.

mod compare;
mod takeover;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::compare::{Comparison, covers, project};
pub(crate) use self::takeover::{kapp_original, takeover};
use crate::object::Object;
use crate::path::Step;
use crate::{digest, names};

/// Changes when anything that we set on an object moves, since whoever changes a field takes it out of our entry.
///
/// The high half covers the object's identity and our last effective apply; the low half, the fields we own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp(u64);

impl Stamp {
    pub(crate) const UNKNOWN: Self = Self(0);
    /// Of an object that existed, and of which nothing else is remembered.
    pub(crate) const GONE: Self = Self(1);

    pub(crate) fn of(object: &Value) -> Self {
        let entry = our_entry(object).unwrap_or(&Value::Null);
        let label = object.label(names::APP).unwrap_or_default();
        let origin = digest::of_parts(&[object.uid(), label, entry["time"].text()]);
        Self((origin << 32 | digest::of_json(&entry["fieldsV1"]) >> 32).max(1))
    }

    /// Changes with any write to the object.
    pub(crate) fn of_version(object: &Value) -> Self {
        Self(digest::of_parts(&[object.resource_version()]))
    }

    /// Whether the fields that we own still have the values that we gave them.
    pub(crate) fn same_origin(self, other: Self) -> bool {
        self.0 >> 32 == other.0 >> 32
    }

    pub(crate) fn is_unknown(&self) -> bool {
        *self == Self::UNKNOWN
    }
}

/// The entries for the object itself, and for its scale, which is part of its spec.
fn entries(object: &Value) -> impl Iterator<Item = &Value> {
    object["metadata"]["managedFields"].items().iter().filter(|entry| entry["subresource"] != "status")
}

fn is_ours(entry: &Value) -> bool {
    entry["manager"] == names::FIELD_MANAGER && entry["operation"] == "Apply" && entry["subresource"].is_null()
}

fn our_entry(object: &Value) -> Option<&Value> {
    entries(object).find(|entry| is_ours(entry))
}

/// A node with no children owns the whole value beneath it.
fn is_leaf(node: &Value) -> bool {
    node.as_object().is_some_and(serde_json::Map::is_empty)
}

fn field<'a>(node: &'a Value, name: &str) -> Option<&'a Value> {
    node.get(format!("f:{name}"))
}

/// The children of a node for a keyed list, each with the fields that identify its item.
fn keyed_children(node: &Value) -> Vec<(Value, &Value)> {
    node.entries()
        .filter_map(|(key, child)| Some((serde_json::from_str(key.strip_prefix("k:")?).ok()?, child)))
        .collect()
}

/// A key field of a list item. The only one with a default in Kubernetes' own kinds is a port's protocol.
pub(crate) fn has_key_field(item: &Value, name: &str, value: &Value) -> bool {
    item.get(name).map_or(name != "protocol" || value == "TCP", |own| own == value)
}

fn has_key(item: &Value, key: &Value) -> bool {
    key.entries().all(|(name, value)| has_key_field(item, name, value))
}

/// Whether an apply that leaves `path` out would lose the live value: because the field is ours, or lies inside a
/// value that is only ever replaced whole.
pub(crate) fn must_repeat(live: &Value, path: &[Step]) -> bool {
    entries(live).any(|entry| {
        let (mut node, mut value) = (&entry["fieldsV1"], live);
        for step in path {
            if is_leaf(node) {
                return true;
            }
            value = step.get(value).unwrap_or(&Value::Null);
            let child = match step {
                Step::Key(name) => field(node, name),
                Step::Index(_) => keyed_children(node).into_iter().find(|(key, _)| has_key(value, key)).map(|c| c.1),
            };
            let Some(child) = child else { return false };
            node = child;
        }
        is_ours(entry)
    })
}
