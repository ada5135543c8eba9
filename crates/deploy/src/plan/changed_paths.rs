//! Says where two states of an object differ, with no value.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use serde_json::Value;

/// Writes a line for each path: `+` if it is added, `-` if it is removed, and `~` if its value changes.
pub(super) fn write(text: &mut String, old: &Value, new: &Value) {
    // The heading of a removal says it all.
    if !new.is_null() {
        walk(text, &mut String::new(), old, new);
    }
}

fn walk(text: &mut String, path: &mut String, old: &Value, new: &Value) {
    if old == new || matches!(path.as_str(), ".apiVersion" | ".kind" | ".metadata.name" | ".metadata.namespace") {
        return;
    }
    let same_shape =
        old.is_null() || new.is_null() || old.is_array() == new.is_array() && old.is_object() == new.is_object();
    let by_name = [old, new].into_iter().all(has_named_items);
    let (before, after) = (children(old, by_name), children(new, by_name));
    let steps: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    // Named items that only changed places have no path of their own.
    if steps.is_empty() || !same_shape || before == after {
        let sign = match (old, new) {
            (Value::Null, _) => '+',
            (_, Value::Null) => '-',
            _ => '~',
        };
        let _ = writeln!(text, "{sign} {}", path.trim_start_matches('.').replace(char::is_control, " "));
        return;
    }
    let length = path.len();
    for step in steps {
        path.push_str(step);
        let [old, new] = [&before, &after].map(|side| side.get(step).copied().unwrap_or(&Value::Null));
        walk(text, path, old, new);
        path.truncate(length);
    }
}

fn has_named_items(value: &Value) -> bool {
    let mut names = BTreeSet::new();
    value.as_array().into_iter().flatten().all(|item| item["name"].as_str().is_some_and(|name| names.insert(name)))
}

/// Each with the step of a path that leads to it.
fn children(value: &Value, by_name: bool) -> BTreeMap<String, &Value> {
    let step = |index: usize, item: &Value| match item["name"].as_str().filter(|_| by_name) {
        Some(name) => format!("[name={name}]"),
        None => format!("[{index}]"),
    };
    match value {
        Value::Object(map) => map.iter().map(|(key, child)| (format!(".{key}"), child)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (step(index, item), item)).collect(),
        _ => BTreeMap::new(),
    }
}
