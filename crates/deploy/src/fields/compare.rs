//! Compares a desired object with a live one, without mistaking defaults and normalised values for differences.

use std::collections::BTreeSet;
use std::fmt::Write;

use serde_json::Value;

use super::defaults::{has_free_keys, is_default};
use super::keys::{describe_key, has_key};
use super::{entries, field, is_leaf, is_ours, keyed_children, our_entry};
use crate::object::Object;

/// What became of the fields that a desired object sets.
#[derive(Debug, Default)]
pub(crate) struct Comparison {
    /// The paths that now have another value.
    pub changed: Vec<String>,
    pub managers: BTreeSet<String>,
    /// Some field has the right value but is no longer ours, so its next change would go unseen.
    pub disowned: bool,
}

/// One place in an object, as our entry and each other manager's describe it.
struct Owners<'a> {
    ours: Option<&'a Value>,
    others: Vec<(&'a str, &'a Value)>,
}

impl<'a> Owners<'a> {
    fn descend(&self, child: impl Fn(&'a Value) -> Option<&'a Value>) -> Self {
        let theirs =
            |&(manager, node): &(&'a str, &'a Value)| Some((manager, if is_leaf(node) { node } else { child(node)? }));
        Self { ours: self.ours.and_then(&child), others: self.others.iter().filter_map(theirs).collect() }
    }

    fn is_taken_whole(&self) -> bool {
        self.ours.is_none() && !self.others.is_empty() && self.nodes().all(is_leaf)
    }

    fn nodes(&self) -> impl Iterator<Item = &'a Value> {
        self.ours.into_iter().chain(self.others.iter().map(|(_, node)| *node))
    }
}

impl Comparison {
    /// With `trust_ownership`, a field that we still own is taken to be right, however the server spells it.
    pub(crate) fn of(desired: &Value, live: &Value, trust_ownership: bool) -> Self {
        let others = entries(live).filter(|entry| !is_ours(entry));
        let owners = Owners {
            ours: our_entry(live).filter(|_| trust_ownership).map(|entry| &entry["fieldsV1"]),
            others: others.map(|entry| (entry["manager"].text(), &entry["fieldsV1"])).collect(),
        };
        let mut comparison = Self::default();
        comparison.walk(desired, live, &owners, &mut String::new());
        comparison
    }

    fn walk(&mut self, desired: &Value, live: &Value, owners: &Owners, path: &mut String) {
        if matches!(path.as_str(), "apiVersion" | "kind" | "metadata.name" | "metadata.namespace") {
            return;
        }
        let length = path.len();
        let only_ours = owners.ours.is_some_and(is_leaf) && owners.nodes().all(is_leaf);
        match desired {
            // A map that we own whole looks the same as one that has lost all our keys.
            Value::Object(map) if only_ours && map.iter().all(|(k, v)| is_zero(v) || live.get(k).is_some()) => {}
            Value::Object(map) if !map.is_empty() => {
                let before = self.changed.len();
                for (key, value) in map {
                    let _ = write!(path, "{}{key}", if length == 0 { "" } else { "." });
                    self.walk(value, &live[key], &owners.descend(|node| field(node, key)), path);
                    path.truncate(length);
                }
                // A key added to a map that is replaced whole, such as a Service's selector.
                if owners.is_taken_whole() && self.changed.len() == before && has_more(desired, live, path) {
                    self.note_change(owners, path);
                }
            }
            Value::Array(items) if owners.nodes().any(|node| node.entries().any(|(key, _)| key.starts_with("k:"))) => {
                let mut keys = Vec::new();
                for node in owners.nodes() {
                    keys.extend(keyed_children(node).into_iter().map(|(key, child)| (key, node, child)));
                }
                for (index, item) in items.iter().enumerate().filter(|(_, item)| !item.is_null()) {
                    match keys.iter().find(|(key, ..)| has_key(item, key)) {
                        Some((key, ..)) => {
                            let _ = write!(path, "[{}]", describe_key(key));
                            let owners = owners.descend(|node| {
                                let found = keys
                                    .iter()
                                    .find(|(own, parent, _)| std::ptr::eq::<Value>(*parent, node) && own == key);
                                found.map(|(_, _, child)| *child)
                            });
                            // A key can repeat. Such items pair up in order.
                            let count = |items: &[Value]| items.iter().filter(|item| has_key(item, key)).count();
                            let partner =
                                live.items().iter().filter(|live| has_key(live, key)).nth(count(&items[..index]));
                            if count(live.items()) > count(items) && owners.ours.is_none() {
                                self.note_change(&owners, path);
                            } else {
                                self.walk(item, partner.unwrap_or(&Value::Null), &owners, path);
                            }
                        }
                        None if live.items().iter().any(|live| covers(item, live)) => self.disowned = true,
                        None => self.changed.push(format!("{path}[{index}]")),
                    }
                    path.truncate(length);
                }
            }
            Value::Array(items) if owners.nodes().any(|node| node.entries().any(|(key, _)| key.starts_with("v:"))) => {
                if !items.iter().all(|item| item.is_null() || live.items().contains(item)) {
                    self.changed.push(path.clone());
                }
            }
            _ if owners.ours.is_some() => {}
            // It counts as left out.
            Value::Null => {}
            // Only admission has put anything into it.
            Value::Array(items) if items.is_empty() && !live.items().is_empty() && owners.others.is_empty() => {}
            _ if owners.is_taken_whole() && has_more(desired, live, path) => self.note_change(owners, path),
            // Only others' keys are in it.
            Value::Object(_) if live.entries().next().is_some() => {}
            _ if covers(desired, live) => self.disowned |= !is_zero(desired) || !live.is_null(),
            _ => self.note_change(owners, path),
        }
    }

    fn note_change(&mut self, owners: &Owners, path: &str) {
        if self.changed.last().is_none_or(|last| last != path) {
            self.changed.push(path.into());
        }
        self.managers.extend(owners.others.iter().map(|(manager, _)| (*manager).into()));
    }
}

/// The server leaves these out of most objects.
pub(super) fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(set) => !set,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.values().all(is_zero),
    }
}

/// Whether `live` is `desired` with defaults filled in and values normalised.
pub(crate) fn covers(desired: &Value, live: &Value) -> bool {
    match (desired, live) {
        (_, Value::Null) => is_zero(desired),
        (Value::Object(map), Value::Object(_)) => map.iter().all(|(key, value)| {
            let amounts = holds_amounts(key);
            covers(value, &live[key])
                || amounts && value.is_object() && value.entries().all(|(k, v)| same_quantity(v, &live[key][k]))
        }),
        (Value::Array(items), Value::Array(live)) => {
            let drops_nulls = items.len() != live.len();
            let items = Vec::from_iter(items.iter().filter(|item| !(drops_nulls && item.is_null())));
            items.len() == live.len() && items.iter().zip(live).all(|(item, live)| covers(item, live))
        }
        (Value::Number(a), Value::Number(b)) => a == b || (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64(),
        _ => desired == live,
    }
}

pub(super) fn holds_amounts(key: &str) -> bool {
    matches!(key, "limits" | "requests" | "hard" | "capacity" | "max" | "min")
}

pub(super) fn same_quantity(a: &Value, b: &Value) -> bool {
    quantity(a).zip(quantity(b)).is_some_and(|(a, b)| (a - b).abs() <= a.abs() * 1e-12)
}

fn quantity(value: &Value) -> Option<f64> {
    let Some(text) = value.as_str() else { return value.as_f64() };
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let power = |units: &[&str]| units.iter().position(|unit| *unit == &text[number.len()..]).map(|n| n as i32);
    let decimal = power(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]).map(|n| 1000f64.powi(n - 3));
    let binary = power(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]).map(|n| 1024f64.powi(n + 1));
    Some(number.parse::<f64>().ok()? * decimal.or(binary)?)
}

/// Whether the server fills in this key of `parent`, inside a value that is replaced whole. `place` names `parent`.
pub(super) fn is_filled_in(parent: &Value, key: &str, place: &str) -> bool {
    !has_free_keys(place) && (matches!(key, "apiVersion" | "apiGroup" | "kind" | "status") || is_default(parent, key))
}

/// Whether `live`, which covers `desired`, has a key beyond it that no default explains.
fn has_more(desired: &Value, live: &Value, place: &str) -> bool {
    let is_more = |(key, value): (&String, &Value)| match desired.get(key) {
        Some(desired) => has_more(desired, value, key),
        None => !value.is_null() && !is_filled_in(live, key, place),
    };
    let mut items = desired.items().iter().zip(live.items());
    live.entries().any(is_more) || items.any(|(desired, live)| has_more(desired, live, place))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_item_of_a_keyed_list_has_its_own_owners() {
        let (a, b) = (r#"k:{"name":"a"}"#, r#"k:{"name":"b"}"#);
        let ours = serde_json::json!({"f:env": {a: {"f:name": {}, "f:value": {}}, b: {"f:name": {}}}});
        let managed = serde_json::json!([
            {"manager": crate::names::FIELD_MANAGER, "operation": "Apply", "fieldsV1": ours},
            {"manager": "other", "fieldsV1": {"f:env": {b: {"f:value": {}}}}},
        ]);
        let env = |value: &str| serde_json::json!([{"name": "a", "value": value}, {"name": "b", "value": value}]);
        let live = serde_json::json!({"metadata": {"managedFields": managed}, "env": env("2")});
        let found = Comparison::of(&serde_json::json!({"env": env("1")}), &live, true);
        assert_eq!(found.changed, ["env[name=b].value"]);
        assert_eq!(Vec::from_iter(found.managers), ["other"]);
    }
}
