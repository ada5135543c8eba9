//! Checks a custom resource against its CRD's schema, as the API server would. No fault quotes a value.

use regex::Regex;
use serde_json::{Value, json};

use crate::fields::{self, FieldPath};
use crate::{packages, spelling};

pub(super) struct Fault {
    pub(super) path: FieldPath,
    /// What follows the path in a sentence.
    pub(super) problem: String,
    pub(super) is_unknown: bool,
}

/// `None` if `crd` does not define the kind and version of `object`.
pub(super) fn schema_for<'a>(crd: &'a Value, object: &Value) -> Option<&'a Value> {
    let (group, version) = fields::text(&object["apiVersion"]).split_once('/')?;
    let spec = Some(&crd["spec"]).filter(|spec| spec["group"] == group && spec["names"]["kind"] == object["kind"])?;
    spec["versions"].as_array()?.iter().find(|it| it["name"] == version)?["schema"].get("openAPIV3Schema")
}

/// Only davit's own rules are run: another's may use functions that mean something else here, or cost too much.
pub(super) fn faults(schema: &Value, object: &Value, runs_rules: bool) -> Vec<Fault> {
    let mut object = object.clone();
    // The server treats these itself, whatever the schema says.
    object.as_object_mut().into_iter().for_each(|it| it.retain(|key, _| !is_standard(key)));
    let mut check = Check { runs_rules, found: Vec::new() };
    check.value(schema, &object, &[]);
    check.found
}

fn is_standard(key: &str) -> bool {
    matches!(key, "apiVersion" | "kind" | "metadata" | "status")
}

struct Check {
    runs_rules: bool,
    found: Vec<Fault>,
}

impl Check {
    fn fail(&mut self, path: &[String], problem: impl Into<String>) {
        self.found.push(Fault { path: path.to_vec(), problem: problem.into(), is_unknown: false });
    }

    fn value(&mut self, schema: &Value, value: &Value, path: &[String]) {
        if value.is_null() {
            return;
        }
        if let Some(problem) = wrong_type(schema, value).or_else(|| broken_bound(schema, value)) {
            return self.fail(path, problem);
        }
        let before = self.found.len();
        for (step, child) in fields::children(value) {
            let (open, path) = (schema.get("additionalProperties"), fields::below(path, &step));
            match if value.is_array() { schema.get("items") } else { schema["properties"].get(&step).or(open) } {
                Some(schema) => self.value(schema, child, &path),
                None if child.is_null() || !is_closed(schema, &step) => {}
                None => {
                    let known = schema["properties"].as_object().into_iter().flatten().map(|(key, _)| key.as_str());
                    let problem =
                        format!("is not a known field{}", spelling::suggestion(spelling::meant(&step, known)));
                    self.found.push(Fault { path, problem, is_unknown: true });
                }
            }
        }
        for name in schema["required"].as_array().into_iter().flatten().map(fields::text) {
            let is_supplied =
                schema["properties"][name].get("default").is_some() || path.is_empty() && is_standard(name);
            if value[name].is_null() && !is_supplied {
                self.fail(&fields::below(path, name), "must be set");
            }
        }
        let rules =
            schema["x-kubernetes-validations"].as_array().filter(|_| self.runs_rules && self.found.len() == before);
        for rule in rules.into_iter().flatten() {
            let mut subject = value.clone();
            subject.as_object_mut().into_iter().for_each(|it| it.retain(|_, field| !field.is_null()));
            if davit_deploy::expression_holds(fields::text(&rule["rule"]), &json!({"self": subject}))
                .is_ok_and(|holds| !holds)
            {
                self.fail(path, format!("is refused: {}", fields::text(&rule["message"])));
            }
        }
    }
}

fn is_closed(schema: &Value, key: &str) -> bool {
    let is_embedded = schema["x-kubernetes-embedded-resource"] == true && is_standard(key);
    schema["type"] == "object" && schema["x-kubernetes-preserve-unknown-fields"] != true && !is_embedded
}

fn wrong_type(schema: &Value, value: &Value) -> Option<String> {
    let (fits, wanted) = match schema["type"].as_str()? {
        "string" if value.is_number() || value.is_boolean() => (false, "a string; put it in quotes"),
        "string" => (value.is_string(), "a string"),
        "integer" => (value.is_i64() || value.is_u64(), "an integer"),
        "number" => (value.is_number(), "a number"),
        "boolean" => (value.is_boolean(), "true or false"),
        "array" => (value.is_array(), "a list"),
        _ => (value.is_object(), "a map"),
    };
    (!fits).then(|| format!("must be {wanted}"))
}

fn broken_bound(schema: &Value, value: &Value) -> Option<String> {
    if let Some(choices) = schema["enum"].as_array().filter(|choices| !choices.contains(value)) {
        let choices = choices.iter().filter(|choice| !choice.is_null()).map(Value::to_string);
        return Some(format!("must be one of {}", Vec::from_iter(choices).join(", ")));
    }
    if let Some(text) = value.as_str() {
        if schema["format"] == "date-time" && packages::moment(text).is_none() {
            return Some("must be a date such as 2026-01-02, or a time such as 2026-01-02T15:04:05Z".into());
        }
        let pattern = schema["pattern"].as_str().and_then(|pattern| Regex::new(pattern).ok());
        if let Some(pattern) = pattern.filter(|pattern| !pattern.is_match(text)) {
            return Some(format!("must match {pattern}"));
        }
    }
    let (size, [least, most], unit) = match value {
        Value::String(text) => (text.chars().count() as f64, ["minLength", "maxLength"], " characters long"),
        Value::Array(items) => (items.len() as f64, ["minItems", "maxItems"], " items long"),
        other => (other.as_f64()?, ["minimum", "maximum"], ""),
    };
    let below =
        schema[least].as_f64().filter(|least| size < *least).map(|least| format!("must be at least {least}{unit}"));
    below.or_else(|| {
        schema[most].as_f64().filter(|most| size > *most).map(|most| format!("must be at most {most}{unit}"))
    })
}
