//! Names, labels and selectors that the API server refuses.

use davit_client::is_name;
use serde_json::Value;

use crate::fields::{self, FieldPath, text};

fn is_label_value(value: &str) -> bool {
    let inner = |c: char| matches!(c, '-' | '_' | '.');
    let is_plain = value.chars().all(|c| c.is_ascii_alphanumeric() || inner(c));
    value.len() <= 63 && is_plain && !value.starts_with(inner) && !value.ends_with(inner)
}

fn is_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').unwrap_or(("a", key));
    is_name(prefix) && !name.is_empty() && is_label_value(name)
}

/// Those of the object, and of its Pods.
pub(super) fn bad_labels(object: &Value) -> Vec<(FieldPath, String)> {
    let mut found = Vec::new();
    let has_pods = matches!(text(&object["apiVersion"]), "apps/v1" | "batch/v1");
    for place in ["metadata.labels", "spec.template.metadata.labels"].iter().take(1 + usize::from(has_pods)) {
        let labels = fields::get(object, &fields::path(place)).and_then(Value::as_object);
        for (key, value) in labels.into_iter().flatten() {
            let part = if is_key(key) { "value" } else { "key" };
            let rule = "at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end";
            let problem =
                || (fields::below(&fields::path(place), key), format!("the {part} of the label {key} must be {rule}"));
            found.extend((!is_key(key) || !is_label_value(text(value))).then(problem));
        }
    }
    found
}

/// For one of Kubernetes' own kinds.
pub(super) fn bad_identity(object: &Value) -> Vec<(FieldPath, String)> {
    let (kind, name, mut found) = (text(&object["kind"]), text(&object["metadata"]["name"]), Vec::new());
    let is_label = |name: &str| is_name(name) && name.len() <= 63 && !name.contains('.');
    let is_free = text(&object["apiVersion"]).starts_with("rbac.")
        || matches!(kind, "APIService" | "CSIDriver" | "PodDisruptionBudget" | "FlowSchema");
    let rule = match kind {
        _ if name.is_empty() || is_free => None,
        "Namespace" | "Service" => (!is_label(name)).then_some("at most 63 lower-case letters, digits or '-'"),
        _ => (!is_name(name)).then_some("lower-case letters, digits, '-' or '.'"),
    };
    found.extend(rule.map(|rule| (fields::path("metadata.name"), format!("its name must be {rule}"))));
    // These only name an object that someone else makes.
    let annotations = &object["metadata"]["annotations"];
    let is_stub = ["kapp.k14s.io/exists", "kapp.k14s.io/noop"].iter().any(|key| annotations.get(*key).is_some());
    if object["apiVersion"] == "apps/v1" && !is_stub {
        let (selector, labels) = (&object["spec"]["selector"], &object["spec"]["template"]["metadata"]["labels"]);
        found.extend(selector.is_null().then(|| (fields::path("spec"), "spec.selector must be set".to_owned())));
        for (key, _) in selector["matchLabels"]
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, it)| text(&labels[*key]) != text(it))
        {
            let path = fields::below(&fields::path("spec.selector.matchLabels"), key);
            found.push((path, format!("its selector wants another label {key} than its Pods have")));
        }
    }
    found
}
