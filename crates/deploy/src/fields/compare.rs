//! Compares a desired object with a live one, without mistaking defaults and normalised values for differences.

use std::collections::BTreeSet;
use std::fmt::Write;

use serde_json::{Map, Value};

use super::{entries, field, has_key, is_leaf, is_ours, keyed_children, our_entry, takeover};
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
                let taken_whole = owners.ours.is_none() && owners.others.iter().any(|(_, node)| is_leaf(node));
                let gained_text =
                    live.entries().any(|(key, _)| !map.contains_key(key)) && path.to_lowercase().ends_with("selector");
                if taken_whole && gained_text && self.changed.len() == before {
                    self.note_change(owners, path);
                }
            }
            Value::Array(items) if owners.nodes().any(|node| node.entries().any(|(key, _)| key.starts_with("k:"))) => {
                let mut keys = Vec::new();
                for node in owners.nodes() {
                    keys.extend(keyed_children(node).into_iter().map(|(key, child)| (key, node, child)));
                }
                for (index, item) in items.iter().enumerate() {
                    match keys.iter().find(|(key, ..)| has_key(item, key)) {
                        Some((key, ..)) => {
                            let _ = write!(path, "[{}]", describe_key(key));
                            let owners = owners.descend(|node| {
                                let found = keys
                                    .iter()
                                    .find(|(own, parent, _)| std::ptr::eq::<Value>(*parent, node) && own == key);
                                found.map(|(_, _, child)| *child)
                            });
                            let live = live.items().iter().find(|live| has_key(live, key)).unwrap_or(&Value::Null);
                            self.walk(item, live, &owners, path);
                        }
                        None if live.items().iter().any(|live| covers(item, live)) => self.disowned = true,
                        None => self.changed.push(format!("{path}[{index}]")),
                    }
                    path.truncate(length);
                }
            }
            Value::Array(items) if owners.nodes().any(|node| node.entries().any(|(key, _)| key.starts_with("v:"))) => {
                if !items.iter().all(|item| live.items().contains(item)) {
                    self.changed.push(path.clone());
                }
            }
            _ if owners.ours.is_some() => {}
            // Only others' keys are in it.
            Value::Object(_) if live.entries().next().is_some() => {}
            _ if covers(desired, live) => self.disowned |= !is_zero(desired) || !live.is_null(),
            _ => self.note_change(owners, path),
        }
    }

    fn note_change(&mut self, owners: &Owners, path: &str) {
        self.changed.push(path.into());
        self.managers.extend(owners.others.iter().map(|(manager, _)| (*manager).into()));
    }
}

fn describe_key(key: &Value) -> String {
    let pair = |(name, value): (&String, &Value)| format!("{name}={}", value.to_string().trim_matches('"'));
    key.entries().map(pair).collect::<Vec<_>>().join(",")
}

/// The server leaves these out of most objects.
fn is_zero(value: &Value) -> bool {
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
            items.len() == live.len() && items.iter().zip(live).all(|(item, live)| covers(item, live))
        }
        (Value::Number(a), Value::Number(b)) => a == b || (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64(),
        _ => desired == live,
    }
}

fn holds_amounts(key: &str) -> bool {
    matches!(key, "limits" | "requests" | "hard" | "capacity" | "max" | "min")
}

/// Whether the server respells a quantity here. Elsewhere `1Gi` and `1024Mi` are different text.
fn is_amount([parent, key]: [&str; 2]) -> bool {
    holds_amounts(parent)
        || matches!(parent, "default" | "defaultRequest" | "maxLimitRequestRatio" | "overhead" | "podFixed")
        || matches!(
            (parent, key),
            ("emptyDir", "sizeLimit") | ("resourceFieldRef", "divisor") | ("target", "value" | "averageValue")
        )
}

fn same_quantity(a: &Value, b: &Value) -> bool {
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

/// The part of `live` that applying `desired` can change, spelled as `desired` is wherever they mean the same.
pub(crate) fn project(live: &Value, desired: &Value) -> Value {
    let owned = our_entry(live).map(|entry| &entry["fieldsV1"]);
    // What kapp owns includes the server's defaults, so only its record tells what it was asked for.
    let asked = takeover::kapp_original(live).filter(|_| owned.is_none()).unwrap_or_default();
    project_value(live, desired, &asked, owned, ["", ""])
}

/// `place` is the last two keys on the way to `live`.
fn project_value(live: &Value, desired: &Value, asked: &Value, owned: Option<&Value>, place: [&str; 2]) -> Value {
    let whole = owned.is_some_and(is_leaf);
    match live {
        Value::Object(map) => {
            let mut kept = Map::new();
            for (key, value) in map {
                let child = if whole && desired.is_null() { owned } else { owned.and_then(|node| field(node, key)) };
                let may_be_ours = value.is_string() || !is_zero(value) && !is_zero(desired);
                let lost_from_whole = whole && !desired.is_null() && may_be_ours && !is_default(key);
                if desired.get(key).is_some() || asked.get(key).is_some() || child.is_some() || lost_from_whole {
                    let child = if whole { owned } else { child };
                    kept.insert(
                        key.clone(),
                        project_value(value, &desired[key], &asked[key], child, [place[1], key.as_str()]),
                    );
                }
            }
            let omitted = desired.entries().filter(|(key, value)| is_zero(value) && !map.contains_key(*key));
            kept.extend(omitted.map(|(key, value)| (key.clone(), value.clone())));
            Value::Object(kept)
        }
        Value::Array(items) => {
            let keys = owned.map(keyed_children).unwrap_or_default();
            let project_item = |(index, item): (usize, &Value)| {
                if keys.is_empty() {
                    return Some(match (&desired[index], &asked[index]) {
                        (Value::Null, Value::Null) => item.clone(),
                        (desired, asked) => project_value(item, desired, asked, owned, place),
                    });
                }
                let (key, child) = keys.iter().find(|(key, _)| has_key(item, key))?;
                let desired = desired.items().iter().find(|desired| has_key(desired, key)).unwrap_or(&Value::Null);
                Some(project_value(item, desired, &Value::Null, Some(child), place))
            };
            items.iter().enumerate().filter_map(project_item).collect()
        }
        Value::Number(_) if covers(desired, live) => desired.clone(),
        _ if is_amount(place)
            && same_quantity(desired, live)
            && (!desired.is_string() || has_unit(desired) || has_unit(live)) =>
        {
            desired.clone()
        }
        _ => live.clone(),
    }
}

fn has_unit(value: &Value) -> bool {
    value.text().ends_with(|c: char| c.is_ascii_alphabetic())
}

/// Keys that the server fills in inside values that are replaced whole.
fn is_default(key: &str) -> bool {
    matches!(key, "apiVersion" | "apiGroup" | "kind" | "protocol" | "scope" | "volumeMode" | "phase" | "status")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_amounts_are_respelled() {
        let object = |amount: &str, text: &str| {
            serde_json::json!({
                "data": {"size": text},
                "containers": [{"env": [{"value": text}], "limits": {"memory": amount}}],
                "emptyDir": {"sizeLimit": amount},
            })
        };
        assert_eq!(project(&object("1Gi", "1Gi"), &object("1024Mi", "1024Mi")), object("1024Mi", "1Gi"));
    }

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
