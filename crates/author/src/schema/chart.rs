//! A Helm chart's values as a schema: its `values.schema.json`, filled in from its defaults and their comments.

use davit_fetch::Tree;
use davit_yaml::Value as Yaml;
use serde_json::{Map, Value, json};

/// `defaults` are the values in force.
pub(super) fn schema(tree: &Tree, chart: &str, defaults: &Value) -> Option<Value> {
    let file = |name: &str| tree.files_under(chart).find(|(path, _)| *path == name).map(|(_, file)| file.content());
    let parse =
        |content: &[u8]| davit_yaml::parse(content, &Default::default()).ok()?.into_iter().find(|it| !it.is_null());
    let text = String::from_utf8_lossy(file("values.yaml").map_or(&[][..], |content| &content[..]));
    let lines: Vec<_> = davit_yaml::without_bom(&text).lines().collect();
    let mut inferred = infer(defaults, parse(text.as_bytes()).as_ref(), &lines);
    let Some(mut given) = file("values.schema.json").and_then(|content| parse(content)?.to_json().ok()) else {
        inferred["type"] = "object".into();
        return inferred.get("properties").is_some().then_some(inferred);
    };
    given.as_object_mut()?.remove("$schema");
    drop_defaults(&mut given);
    fill(&mut given, inferred);
    Some(given)
}

/// It only documents. A default says nothing of the types that the templates take, such as a port where it is `""`,
/// and charts read many keys that they do not list.
fn infer(value: &Value, written: Option<&Yaml>, lines: &[&str]) -> Value {
    let property = |(key, value): (&String, &Value)| {
        let entries = written.and_then(Yaml::children);
        let entry = entries.and_then(|entries| entries.get(entries.position(&key.as_str().into())?));
        let mut property = infer(value, entry.map(|entry| &entry.value), lines);
        if let Some(text) = entry.and_then(|entry| comment_above(lines, entry.origin.line as usize)) {
            property["description"] = text.into();
        }
        (key.clone(), property)
    };
    match value {
        Value::Object(entries) if !entries.is_empty() => {
            json!({"properties": Map::from_iter(entries.iter().map(property)), "additionalProperties": true})
        }
        Value::Null => json!({"nullable": true}),
        other => json!({"default": other}),
    }
}

/// The comment lines right above line `number` that are indented as it is, without helm-docs' and Bitnami's marks.
fn comment_above(lines: &[&str], number: usize) -> Option<String> {
    let (own, above) = lines.get(..number)?.split_last()?;
    let indent = &own[..own.len() - own.trim_start().len()];
    let mut comments: Vec<_> =
        above.iter().rev().map_while(|line| line.strip_prefix(indent)?.strip_prefix('#')).collect();
    comments.reverse();
    let comments: Vec<_> = comments.iter().map(|line| line.trim_start_matches('#').trim()).collect();
    let start = comments.iter().rposition(|line| line.starts_with("-- ") || line.starts_with("@param ")).unwrap_or(0);
    let without_mark = |line: &&str| match line.strip_prefix("@param ") {
        Some(rest) => rest.split_once(' ').map_or("", |(_, text)| text).to_owned(),
        None if line.starts_with('@') => String::new(),
        None => line.trim_start_matches("-- ").to_owned(),
    };
    let parts: Vec<_> = comments[start..].iter().map(without_mark).filter(|line| !line.is_empty()).collect();
    (!parts.is_empty()).then(|| parts.join(" "))
}

/// Helm does not apply the defaults in a schema, and an install would.
fn drop_defaults(schema: &mut Value) {
    let Value::Object(keywords) = schema else {
        return schema.as_array_mut().into_iter().flatten().for_each(drop_defaults);
    };
    keywords.remove("default");
    for (keyword, value) in keywords {
        match keyword.as_str() {
            "additionalProperties" | "allOf" | "anyOf" | "items" | "oneOf" => drop_defaults(value),
            "$defs" | "definitions" | "patternProperties" | "properties" => {
                value.as_object_mut().into_iter().flat_map(Map::values_mut).for_each(drop_defaults);
            }
            _ => {}
        }
    }
}

/// Adds what documents a value. The chart's own rules keep the meaning that they have to Helm.
fn fill(given: &mut Value, mut inferred: Value) {
    let Some(keywords) = given.as_object_mut() else { return };
    for keyword in ["default", "description"] {
        if let Some(value) = inferred.get_mut(keyword) {
            keywords.entry(keyword).or_insert(value.take());
        }
    }
    let Some(Value::Object(documented)) = inferred.get_mut("properties").map(Value::take) else { return };
    let is_open = *keywords.entry("additionalProperties").or_insert(true.into()) == true;
    let required = keywords.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    let Value::Object(properties) = keywords.entry("properties").or_insert(json!({})) else { return };
    for (name, inner) in documented {
        match properties.get_mut(&name) {
            Some(property) => {
                // A null takes a key that has a default away, before Helm checks the values.
                if property.is_object() && !required.contains(&json!(name)) {
                    property["nullable"] = true.into();
                }
                fill(property, inner);
            }
            None if is_open => drop(properties.insert(name, inner)),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::of;
    use super::*;

    const VALUES: &str = "# About the chart\r\n\r\n# -- Number\r\n# of Pods\r\nreplicas: 2\r\nimage:\r\n  \
        ## @param image.tag The tag\r\n  tag: ''\r\nlimits: {}\r\n  # cpu: 1\r\nhost:\r\n";

    #[test]
    fn the_defaults_in_force_and_their_comments_become_a_schema() {
        let expected = json!({
            "replicas": {"default": 3, "description": "Number of Pods"},
            "image": {"properties": {"tag": {"default": "", "description": "The tag"}}, "additionalProperties": true},
            "limits": {"default": {}},
            "host": {"nullable": true},
        });
        let step = json!({"helmTemplate": {"path": "chart", "valuesFrom": [{"path": "ours.yml"}]}});
        let found = of(step, &[("chart/values.yaml", VALUES), ("ours.yml", "replicas: 3")]).unwrap();
        assert_eq!(found, json!({"type": "object", "properties": expected, "additionalProperties": true}));
    }

    #[test]
    fn the_charts_own_schema_gives_the_rules_and_no_default() {
        let own = r#"{"$schema": "x", "additionalProperties": false, "required": ["replicas"], "properties": {
            "replicas": {"type": "number", "description": "Own", "default": 7},
            "limits": {"type": "object"}, "default": {"type": "string", "default": "unused"}}}"#;
        let found = of(json!({"helmTemplate": {}}), &[("values.yaml", VALUES), ("values.schema.json", own)]).unwrap();
        let expected = json!({
            "replicas": {"type": "number", "description": "Own", "default": 2},
            "limits": {"type": "object", "nullable": true, "default": {}},
            "default": {"type": "string"},
        });
        assert_eq!(found, json!({"additionalProperties": false, "required": ["replicas"], "properties": expected}));
    }
}
