//! Takes out of a manifest what only stands in for a value, and gives the rest the form in which it is stored.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::api::Resource;
use crate::names;
use crate::object::{self, ANNOTATIONS, METADATA, Object};
use crate::path::{self, Path};

/// The error never shows a value.
pub(crate) fn normalise(body: &mut Value, resource: &Resource) -> Result<(), String> {
    blank_null_texts(body, resource);
    if let Some(metadata) = body.get_mut("metadata") {
        strip_nulls(metadata);
    }
    for map in ["labels", "annotations"] {
        check_texts(&body["metadata"][map], &format!("metadata.{map}"))?;
    }
    strip_server_fields(body, resource);
    for annotation in [names::IDENTITY, names::ORIGINAL, names::ORIGINAL_DIFF] {
        object::take(body, ANNOTATIONS, annotation);
    }
    if body.is(names::SECRET) {
        fold_string_data(body)?;
    } else if body.is(names::CLUSTER_ROLE) && body["aggregationRule"].is_object() {
        object::take(body, &[], "rules");
    } else if body.is(names::SERVICE) {
        drop_placeholders(body, "spec clusterIP", &["".into()]);
        drop_placeholders(body, "spec ports * nodePort", &[0.into()]);
    } else if let Some(path) = ca_bundle_path(body) {
        // An encoded newline is the customary stand-in for a bundle that a controller injects.
        drop_placeholders(body, path, &["".into(), "Cg==".into()]);
    }
    Ok(())
}

pub(crate) fn strip_server_fields(body: &mut Value, resource: &Resource) {
    const SET_BY_SERVER: [&str; 8] = [
        "creationTimestamp",
        "deletionGracePeriodSeconds",
        "deletionTimestamp",
        "generation",
        "managedFields",
        "resourceVersion",
        "selfLink",
        "uid",
    ];
    for field in SET_BY_SERVER {
        object::take(body, METADATA, field);
    }
    if resource.has_status {
        object::take(body, &[], "status");
    }
}

pub(crate) fn strip_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, item| !item.is_null());
            map.values_mut().for_each(strip_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(strip_nulls),
        _ => {}
    }
}

/// In a map of strings, `key:` with nothing after it is an empty string, and the key exists.
fn blank_null_texts(body: &mut Value, resource: &Resource) {
    let holds_data = resource.group.is_empty() && matches!(resource.kind.as_str(), "ConfigMap" | "Secret");
    let data: &[&str] = if holds_data { &["/data", "/stringData", "/binaryData"] } else { &[] };
    for pointer in ["/metadata/labels", "/metadata/annotations"].iter().chain(data) {
        let values = body.pointer_mut(pointer).and_then(Value::as_object_mut).into_iter().flat_map(|m| m.values_mut());
        values.filter(|value| value.is_null()).for_each(|value| *value = "".into());
    }
}

fn check_texts(map: &Value, name: &str) -> Result<(), String> {
    if !map.is_null() && !map.is_object() {
        return Err(format!("{name} is not a map"));
    }
    match map.entries().find(|(_, value)| !value.is_string()) {
        Some((key, _)) => Err(format!("{name}.{key} is not a string; put the value in quotes")),
        None => Ok(()),
    }
}

/// The server stores `stringData` as `data`, and only there can it be compared.
fn fold_string_data(secret: &mut Value) -> Result<(), String> {
    check_texts(&secret["data"], "data")?;
    check_texts(&secret["stringData"], "stringData")?;
    for (key, value) in secret.get_mut("data").and_then(Value::as_object_mut).into_iter().flatten() {
        let bytes = BASE64_STANDARD.decode(value.text().replace(['\r', '\n'], ""));
        *value = BASE64_STANDARD.encode(bytes.map_err(|_| format!("data.{key} is not valid base64"))?).into();
    }
    for (key, value) in object::take(secret, &[], "stringData").unwrap_or_default().entries() {
        object::set(secret, &["data"], key, BASE64_STANDARD.encode(value.text()));
    }
    // A manifest exported from a cluster can carry the values in here.
    object::take(secret, ANNOTATIONS, names::KUBECTL_LAST_APPLIED);
    Ok(())
}

fn ca_bundle_path(body: &Value) -> Option<&'static str> {
    if names::WEBHOOKS.iter().any(|kind| body.is(*kind)) {
        Some("webhooks * clientConfig caBundle")
    } else if body.is(names::CRD) {
        Some("spec conversion webhook clientConfig caBundle")
    } else {
        body.is(names::API_SERVICE).then_some("spec caBundle")
    }
}

fn drop_placeholders(body: &mut Value, path: &str, placeholders: &[Value]) {
    for place in Path::new(path).find(body) {
        if path::get(body, &place).is_some_and(|value| placeholders.contains(value)) {
            path::remove(body, &place);
        }
    }
}
