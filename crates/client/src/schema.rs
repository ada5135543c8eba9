//! A Package's values schema, as a table.

use davit_api::Package;
use serde::Serialize;
use serde_json::{Map, Value};

#[derive(Debug, PartialEq, Serialize)]
pub struct ValueRow {
    /// Such as `ingress.hosts[].name`.
    pub key: String,
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<Value>,
    pub required: bool,
    /// Such as `1 to 65535`, or `length 1 or more`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub limits: String,
    pub description: String,
    /// The keys that lead to it. Empty within a list.
    #[serde(skip)]
    pub path: Vec<String>,
    /// Null for a map whose values have rows of their own.
    #[serde(skip)]
    pub schema: Value,
    /// See [`marks_secret`].
    #[serde(skip)]
    pub is_secret: bool,
}

impl ValueRow {
    /// Whether it is given on its own, and whole.
    pub fn is_leaf(&self) -> bool {
        !self.path.is_empty() && !self.schema.is_null()
    }
}

/// Null if the package has none.
pub fn values_schema(package: &Package) -> Value {
    let schema = package.spec.values_schema.as_ref().and_then(|schema| schema.open_api_v3.as_ref());
    schema.map(|schema| schema.to_json()).unwrap_or_default()
}

/// A row for each value, and for each map that has a description of its own.
pub fn value_rows(package: &Package) -> Vec<ValueRow> {
    let (mut rows, schema) = (Vec::new(), values_schema(package));
    add_properties(&mut rows, "", Some(&[]), &schema);
    rows.iter_mut().filter(|row| row.is_leaf()).for_each(|row| row.is_secret = marks_secret(&schema, &row.path));
    rows
}

/// Whether `schema` calls the value at `path` secret, or a map above it, or anything in it.
pub fn marks_secret(schema: &Value, path: &[String]) -> bool {
    if !schema.is_object() {
        return false;
    }
    let listed = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
    let named = |keyword: &str| schema[keyword].as_object().into_iter().flat_map(Map::values);
    let (mut below, other) = (Vec::from_iter(named("patternProperties")), &schema["additionalProperties"]);
    match path.first() {
        Some(key) => below.push(schema["properties"].get(key).unwrap_or(other)),
        None => below.extend(named("properties").chain([other, &schema["items"]]).chain(listed("items"))),
    }
    schema["format"] == "password"
        || schema["writeOnly"] == true
        || ["allOf", "anyOf", "oneOf"].into_iter().flat_map(listed).any(|it| marks_secret(it, path))
        || below.into_iter().any(|it| marks_secret(it, path.get(1..).unwrap_or_default()))
}

fn add_properties(rows: &mut Vec<ValueRow>, prefix: &str, above: Option<&[String]>, parent: &Value) {
    for (name, schema) in parent["properties"].as_object().into_iter().flatten() {
        let key = format!("{prefix}{name}");
        let path = above.map(|above| [above, std::slice::from_ref(name)].concat());
        let description = schema["description"].as_str().unwrap_or_default().to_owned();
        let is_group = schema["properties"].as_object().is_some_and(|properties| !properties.is_empty());
        if !is_group || !description.is_empty() {
            rows.push(ValueRow {
                key: key.clone(),
                kind: kind(schema),
                default: schema.get("default").cloned(),
                required: parent["required"].as_array().is_some_and(|required| required.iter().any(|it| it == name)),
                limits: limits(schema),
                description,
                path: path.clone().unwrap_or_default(),
                schema: if is_group { Value::Null } else { schema.clone() },
                is_secret: false,
            });
        }
        add_properties(rows, &format!("{key}."), path.as_deref(), schema);
        add_properties(rows, &format!("{key}[]."), None, &schema["items"]);
    }
}

fn limits(schema: &Value) -> String {
    let bounds = [
        ("", "minimum", "maximum"),
        ("length ", "minLength", "maxLength"),
        ("length ", "minItems", "maxItems"),
        ("length ", "minProperties", "maxProperties"),
    ];
    let describe = |(what, least, most): (&str, &str, &str)| match (schema.get(least), schema.get(most)) {
        (Some(least), Some(most)) => Some(format!("{what}{least} to {most}")),
        (Some(least), None) => Some(format!("{what}{least} or more")),
        (None, Some(most)) => Some(format!("{what}{most} or less")),
        (None, None) => None,
    };
    Vec::from_iter(bounds.into_iter().filter_map(describe)).join(", ")
}

fn kind(schema: &Value) -> String {
    let word = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match (schema["enum"].as_array(), &schema["type"]) {
        (Some(choices), _) | (None, Value::Array(choices)) => choices.iter().map(word).collect::<Vec<_>>().join("|"),
        (None, Value::String(name)) if name == "array" => format!("[]{}", kind(&schema["items"])),
        (None, Value::String(name)) => name.clone(),
        _ => "any".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nested_maps_and_lists_become_paths() {
        let hosts = json!({"type": "array", "default": [], "items": {"type": "object", "properties": {"name": {}}}});
        let properties = json!({"ingress": {"properties": {"hosts": hosts}}, "mode": {"enum": ["a", 1]}, "odd": 3});
        let mut rows = Vec::new();
        add_properties(&mut rows, "", Some(&[]), &json!({"properties": properties, "required": ["mode"]}));
        let rows: Vec<_> = rows.iter().map(|row| format!("{} {} {}", row.key, row.kind, row.required)).collect();
        assert_eq!(
            rows,
            ["ingress.hosts []object false", "ingress.hosts[].name any false", "mode a|1 true", "odd any false"]
        );
    }
}
