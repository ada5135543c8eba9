//! Reads `metadata.managedFields`, the server's record of who set which field.

mod carry;
mod claim;
mod compare;
mod defaults;
mod inherited;
mod keys;
mod ownership;
mod presence;
mod project;
mod schema;
mod set;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::carry::{Carried, Exceptions};
pub(crate) use self::compare::{Comparison, covers};
use self::keys::has_key;
pub(crate) use self::keys::has_key_field;
pub(crate) use self::ownership::Ownership;
use self::ownership::{is_person, split_by_hand};
pub(crate) use self::presence::{compare_keys, lost_zeros, stored_zeros};
pub(crate) use self::project::{project, project_with_defaults};
use self::set::Set;
use crate::object::Object;
use crate::path::Step;
use crate::{digest, names};

/// Changes when anything that we set on an object moves, since whoever changes a field takes it out of our entry,
/// and when a person adds a field.
///
/// The high half covers the object's identity and our last effective write; the low half, those fields.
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
        let added = additions(object).map(|fields| digest::of_json(&fields.to_json()));
        let fields = added.fold(digest::of_json(&entry["fieldsV1"]), digest::combine);
        Self((origin << 32 | fields >> 32).max(1))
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
    let is_applied = entry["manager"] == names::FIELD_MANAGER && entry["operation"] == "Apply";
    (is_applied || entry["manager"] == names::field_manager(entry.group())) && entry["subresource"].is_null()
}

fn our_entry(object: &Value) -> Option<&Value> {
    // An update that could not put our entries together leaves several. The server sorts them by age.
    let ours = || entries(object).filter(|entry| is_ours(entry));
    ours().find(|entry| entry["operation"] == "Apply").or_else(|| ours().last())
}

/// Whether the last write of ours was a server-side apply, as the first release made them.
pub(crate) fn was_applied(object: &Value) -> bool {
    our_entry(object).is_some_and(|entry| entry["operation"] == "Apply")
}

/// The fields of each of kubectl's managers that may be drift.
fn additions(object: &Value) -> impl Iterator<Item = Set> {
    let people = entries(object).filter(|entry| is_person(entry));
    people.map(|entry| split_by_hand(Set::of_entry(entry)).0).filter(|fields| !fields.is_empty())
}

pub(crate) fn has_additions(object: &Value) -> bool {
    additions(object).next().is_some()
}

/// The manifest that kapp last applied to `live`.
pub(crate) fn kapp_original(live: &Value) -> Option<Value> {
    serde_json::from_str(live.annotation(names::ORIGINAL)?).ok()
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

/// Whether a controller owns the very field at `path`, so that an update which leaves it out keeps it.
pub(crate) fn is_left_to_others(live: &Value, manifest: &Value, path: &[Step]) -> bool {
    let adopting = live.label(names::APP) != manifest.label(names::APP);
    let staying = Ownership::of(live, manifest, adopting).staying.to_json();
    let (mut node, mut value) = (&staying, live);
    for step in path {
        value = step.get(value).unwrap_or(&Value::Null);
        let child = match step {
            Step::Key(name) => field(node, name),
            Step::Index(_) => keyed_children(node).into_iter().find(|(key, _)| has_key(value, key)).map(|c| c.1),
        };
        let Some(child) = child else { return false };
        node = child;
    }
    is_leaf(node)
}
