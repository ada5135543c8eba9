//! Sets a chart's CRDs and hooks apart from its ordinary objects.
//!
//! This runs after the last step, so that later steps see hooks too, and what they add can be a hook.

use std::collections::BTreeSet;

use davit_model::hook::{self, EVENTS};
use serde_json::Value;

use crate::ChartLayout;

/// The documents in the order of their layout, and how many were left out for naming an unknown event.
/// `from_crds` has the kind and name of each that came from `crds/`.
pub(crate) fn set_apart(
    documents: Vec<Value>,
    from_crds: &BTreeSet<(String, String)>,
    notes: String,
) -> (Vec<Value>, ChartLayout, usize) {
    let (mut ordinary, mut crds, mut hooks, mut unknown) = (Vec::new(), Vec::new(), Vec::new(), 0);
    let is_from_crds = |object: &Value| {
        from_crds.contains(&(text(&object["kind"]).to_owned(), text(&object["metadata"]["name"]).to_owned()))
    };
    for document in documents {
        if is_from_crds(&document) || items(&document).is_some_and(|items| items.iter().any(is_from_crds)) {
            crds.extend(objects_of(document));
        } else if !hook::is_hook(&document) {
            ordinary.push(document);
        } else if hook::events(&document).is_some() {
            hooks.extend(objects_of(document));
        } else {
            unknown += 1;
        }
    }
    let notes = if notes.trim().is_empty() { String::new() } else { notes };
    let layout = ChartLayout { crds: crds.len(), hooks: hooks.len(), hook_counts: hook::counts(&hooks), notes };
    crds.extend(ordinary.into_iter().chain(hooks));
    (crds, layout, unknown)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(document: &Value) -> Option<&Vec<Value>> {
    document["items"].as_array().filter(|_| text(&document["kind"]).ends_with("List"))
}

/// The items of a List take over its hook annotations.
fn objects_of(document: Value) -> Vec<Value> {
    let Some(items) = items(&document) else { return vec![document] };
    let own = document["metadata"]["annotations"].as_object().into_iter().flatten();
    let own: Vec<_> = own.filter(|(key, _)| key.starts_with(EVENTS)).collect();
    let inherit = |item: &Value| {
        let mut item = item.clone();
        if let Some(metadata) = item.get_mut("metadata").and_then(Value::as_object_mut).filter(|_| !own.is_empty()) {
            let mut annotations = metadata.get("annotations").and_then(Value::as_object).cloned().unwrap_or_default();
            annotations.extend(own.iter().map(|(key, value)| ((*key).clone(), (*value).clone())));
            metadata.insert("annotations".into(), annotations.into());
        }
        item
    };
    items.iter().map(inherit).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn crds_come_first_hooks_last_and_an_unknown_event_is_left_out() {
        let plain = |name: &str| json!({"kind": "K", "metadata": {"name": name}});
        let hook = |name: &str, events: &str| json!({"kind": "K", "metadata": {"name": name, "annotations": {EVENTS: events}}});
        let list = json!({"kind": "List", "metadata": {"annotations": {EVENTS: "test"}}, "items": [plain("item")]});
        let documents = vec![hook("crd", "crd-install"), list, hook("odd", "crd-install"), plain("plain")];
        let (documents, layout, unknown) = set_apart(documents, &[("K".into(), "crd".into())].into(), " \n".into());
        assert_eq!(documents, [hook("crd", "crd-install"), plain("plain"), hook("item", "test")]);
        assert_eq!((layout.crds, layout.hooks, layout.notes.as_str(), unknown), (1, 1, "", 1));
    }
}
