//! What a kind's schema says about a value that has no manager to describe it.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::object::Object;

/// The schema of the part that a set calls `name`.
pub(super) fn child<'a>(schema: &'a Value, name: &str) -> &'a Value {
    match name.strip_prefix("f:") {
        Some(key) => schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]),
        None => &schema["items"],
    }
}

/// The fields that tell apart the items of a custom kind's list. A list with none is replaced whole.
pub(super) fn list_keys(schema: &Value) -> BTreeSet<String> {
    schema["x-kubernetes-list-map-keys"].items().iter().map(|key| key.text().into()).collect()
}

/// The same for the lists that admission may start in a Pod's spec or in a container, which is `parent`.
pub(super) fn pod_list_keys(parent: &Value, key: &str) -> BTreeSet<String> {
    let (in_pod, in_container) = (parent["containers"].is_array(), parent["imagePullPolicy"].is_string());
    let keys: &[&str] = match key {
        "volumes" | "initContainers" | "imagePullSecrets" | "resourceClaims" | "schedulingGates" if in_pod => &["name"],
        "hostAliases" if in_pod => &["ip"],
        "topologySpreadConstraints" if in_pod => &["topologyKey", "whenUnsatisfiable"],
        "env" if in_container => &["name"],
        "ports" if in_container => &["containerPort", "protocol"],
        "volumeMounts" if in_container => &["mountPath"],
        "volumeDevices" if in_container => &["devicePath"],
        _ => &[],
    };
    keys.iter().map(|key| (*key).into()).collect()
}

/// `live` with today's defaults in place of those it was given. `None` if leaving it out does that.
pub(super) fn beyond_defaults(live: &Value, schema: &Value) -> Option<Value> {
    let default = &schema["default"];
    if default.is_null() {
        return Some(live.clone());
    }
    let added = live.entries().filter(|(key, _)| default.get(key).is_none());
    let mut rest: Map<_, _> = added
        .filter_map(|(key, value)| Some((key.clone(), beyond_defaults(value, &schema["properties"][key])?)))
        .collect();
    if rest.is_empty() {
        return None;
    }
    rest.extend(default.entries().map(|(key, value)| (key.clone(), value.clone())));
    Some(rest.into())
}
