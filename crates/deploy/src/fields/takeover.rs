//! Takes fields over from the tools that deployed an object before us. Otherwise a field that a later version drops
//! would stay, since they still own it.

use serde_json::{Map, Value, json};

use super::is_ours;
use crate::names;
use crate::object::{self, Object};

/// Managers that stand for a whole manifest, unlike `kubectl-edit` or `kubectl-scale`.
const KUBECTL: [&str; 5] =
    ["kubectl", "kubectl-client-side-apply", "kubectl-create", "kubectl-replace", "before-first-apply"];

/// The `managedFields` that `live` should have before `desired` is applied, if they differ from its own.
///
/// Everything of kapp's becomes ours. When `adopting`, so do the spec that kubectl wrote, less its replica count,
/// and any other of its fields that `desired` sets; labels, annotations and data keys beyond those stay kubectl's.
pub(crate) fn takeover(live: &Value, desired: &Value, adopting: bool) -> Option<Vec<Value>> {
    let mut ours = None;
    let mut taken = Map::new();
    let mut rest = Vec::new();
    let mut api_version = None;
    for mut entry in live["metadata"]["managedFields"].items().iter().cloned() {
        let manager = entry["manager"].text();
        let on_object = entry["subresource"].is_null();
        let mut moved = Map::new();
        if is_ours(&entry) {
            ours = Some(entry);
            continue;
        } else if on_object && matches!(manager, "kapp" | names::FIELD_MANAGER) {
            moved = object::make_map(&mut entry, &["fieldsV1"]).map(std::mem::take).unwrap_or_default();
        } else if on_object && adopting && KUBECTL.contains(&manager) {
            moved = take_from_kubectl(object::make_map(&mut entry, &["fieldsV1"])?, desired);
        }
        if !moved.is_empty() {
            api_version = Some(entry["apiVersion"].clone());
            merge(&mut taken, moved);
        }
        if entry["fieldsV1"].entries().next().is_some() {
            rest.push(entry);
        }
    }
    let api_version = api_version?;
    let mut ours = ours.unwrap_or_else(|| {
        json!({"manager": names::FIELD_MANAGER, "operation": "Apply", "apiVersion": api_version, "fieldsType": "FieldsV1"})
    });
    taken.remove("f:status");
    merge(object::make_map(&mut ours, &["fieldsV1"])?, taken);
    rest.push(ours);
    Some(rest)
}

fn take_from_kubectl(theirs: &mut Map<String, Value>, desired: &Value) -> Map<String, Value> {
    let mut taken = take_shared(theirs, desired);
    if let Some(Value::Object(spec)) = theirs.get_mut("f:spec") {
        let replicas = spec.remove("f:replicas").map(|node| ("f:replicas".to_owned(), node));
        let moved = std::mem::replace(spec, replicas.into_iter().collect());
        if spec.is_empty() {
            theirs.remove("f:spec");
        }
        if !moved.is_empty() {
            merge(&mut taken, Map::from_iter([("f:spec".to_owned(), Value::Object(moved))]));
        }
    }
    // It is out of date from now on, and for a Secret it holds the values.
    let record = json!({"metadata": {"annotations": {names::KUBECTL_LAST_APPLIED: ""}}});
    merge(&mut taken, take_shared(theirs, &record));
    taken
}

fn take_shared(theirs: &mut Map<String, Value>, desired: &Value) -> Map<String, Value> {
    let mut taken = Map::new();
    for (key, value) in desired.entries() {
        let name = format!("f:{key}");
        let Some(Value::Object(node)) = theirs.get_mut(&name) else { continue };
        let granular = value.is_object() && node.keys().any(|child| child.starts_with("f:"));
        let moved = if granular { take_shared(node, value) } else { std::mem::take(node) };
        if granular && moved.is_empty() {
            continue;
        }
        if node.keys().all(|child| child == ".") {
            theirs.remove(&name);
        }
        taken.insert(name, Value::Object(moved));
    }
    taken
}

fn merge(into: &mut Map<String, Value>, from: Map<String, Value>) {
    for (key, node) in from {
        match (into.get_mut(&key), node) {
            (Some(Value::Object(existing)), Value::Object(node)) => merge(existing, node),
            (_, node) => _ = into.insert(key, node),
        }
    }
}

/// The manifest that kapp last applied to `live`.
pub(crate) fn kapp_original(live: &Value) -> Option<Value> {
    serde_json::from_str(live.annotation(names::ORIGINAL)?).ok()
}
