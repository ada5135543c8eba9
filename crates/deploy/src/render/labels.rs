//! Puts kapp's labels on an object, in its templates and in its selectors.

use serde_json::{Map, Value};

use crate::object::{self, LABELS, Object};
use crate::policy::Policy;
use crate::{ObjectRef, names, path};

pub(super) fn add(body: &mut Value, key: &ObjectRef, policy: &Policy) {
    let config = &policy.config;
    let app = (names::APP.to_owned(), Value::from(policy.label_value.as_str()));
    let additional = config.documents().flat_map(|document| &document.additional_labels);
    let mut labels: Map<String, Value> = additional.map(|(key, value)| (key.clone(), value.as_str().into())).collect();
    labels.extend([app.clone(), (names::ASSOCIATION.into(), key.association().into())]);

    let labels_templates = policy.options.labels_templates;
    let rules = config.documents().flat_map(|document| &document.ownership_label_rules);
    let rules = rules.filter(|rule| (labels_templates || !rule.is_default) && rule.resource_matchers.matches(body));
    for rule in Vec::from_iter(rules) {
        for place in rule.path.reach(body) {
            match path::make(body, &place) {
                Some(Value::Object(map)) => map.extend(labels.clone()),
                Some(empty @ Value::Null) => *empty = Value::Object(labels.clone()),
                _ => {}
            }
        }
    }
    let keeps_defaults = labels_templates
        && !body.has_annotation(names::DISABLE_SCOPING)
        && !body.has_annotation(names::DISABLE_SCOPING_OLD);
    for rule in config.documents().flat_map(|document| &document.label_scoping_rules) {
        if (keeps_defaults || !rule.is_default) && rule.resource_matchers.matches(body) {
            for place in rule.path.find(body) {
                if let Some(Value::Object(selector)) = path::get_mut(body, &place) {
                    selector.extend([app.clone()]);
                }
            }
        }
    }
    if let Some(own) = object::make_map(body, LABELS) {
        own.extend(labels);
    }
}
