//! A release that Helm made, whose adoption must restart no Pod and replace no password.
//!
//! With the chart and values that Helm deployed, a render still differs from Helm's wherever the chart is random or
//! prints its revision. Where that would do harm, the object keeps Helm's manifest until the input changes.

use std::collections::HashMap;

use davit_yaml::Value;
use serde_json::{Map, Value as Json};

use super::dry_run::{Output, kind_and_name};

/// It can hold secrets.
pub struct Adopted {
    pub chart: String,
    pub version: String,
    /// What the user gave.
    pub values: Map<String, Json>,
    pub objects: Vec<Json>,
}

impl std::fmt::Debug for Adopted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Adopted").field("chart", &self.chart).finish_non_exhaustive()
    }
}

fn key(object: &Value) -> ((String, String), Option<String>) {
    let namespace = object.get("metadata").and_then(|metadata| metadata.get("namespace")?.as_str());
    (kind_and_name(object), namespace.map(Into::into))
}

fn is_hook(object: &Value) -> bool {
    ["metadata", "annotations", "helm.sh/hook"].iter().try_fold(object, |value, key| value.get(key)).is_some()
}

/// A custom object may be an operator's order for Pods, so every object with a spec counts.
fn is_harmful_to_change(object: &Value) -> bool {
    object.get("spec").is_some() || kind_and_name(object).0 == "Secret"
}

impl Adopted {
    pub(super) fn has_input_of(&self, output: &Output) -> bool {
        (&self.chart, &self.version, &self.values) == (&output.chart.name, &output.chart.version, &output.values)
    }

    /// `again` is a second render of the same input, which shows the objects that are random.
    pub(super) fn preserve(&self, documents: &mut Vec<Value>, again: &[Value]) {
        let again: HashMap<_, _> = again.iter().map(|object| (key(object), object.to_json().ok())).collect();
        let mut stored: Vec<_> = self.objects.iter().map(|object| Some(Value::from(object))).collect();
        let places: HashMap<_, _> = stored.iter().flatten().map(key).zip(0..).collect();
        documents.retain_mut(|object| {
            if is_hook(object) {
                return true;
            }
            let is_random = again.get(&key(object)) != Some(&object.to_json().ok());
            match places.get(&key(object)).and_then(|place: &usize| stored[*place].take()) {
                Some(helms) if is_random || is_harmful_to_change(object) => *object = helms,
                Some(_) => {}
                // Its name is random or has the revision in it, or only an upgrade renders it.
                None => return false,
            }
            true
        });
        documents.splice(..0, stored.into_iter().flatten());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_is_harmless_and_repeatable_is_new() {
        let render = |by: &str, dice: &str| {
            vec![
                json!({"kind": "Job", "metadata": {"name": format!("migrate-{by}")}, "spec": {}}),
                json!({"kind": "Secret", "metadata": {"name": "a"}, "data": by}),
                json!({"kind": "StatefulSet", "metadata": {"name": "a"}, "spec": by}),
                json!({"kind": "ConfigMap", "metadata": {"name": "a"}, "data": dice}),
                json!({"kind": "ConfigMap", "metadata": {"name": "a", "namespace": "b"}, "data": by}),
            ]
        };
        let hook = json!({"kind": "Job", "metadata": {"name": "b", "annotations": {"helm.sh/hook": "pre-upgrade"}}});
        let [mut documents, again] =
            ["2", "3"].map(|dice| Vec::from_iter(render("davit", dice).iter().chain([&hook]).map(Value::from)));
        let mut expected = render("helm", "1");
        let adopted = Adopted { chart: "a".into(), version: "1".into(), values: Map::new(), objects: expected.clone() };
        adopted.preserve(&mut documents, &again);
        expected[4]["data"] = "davit".into();
        expected.push(hook);
        assert_eq!(Vec::from_iter(documents.iter().map(|it| it.to_json().unwrap())), expected);
    }
}
