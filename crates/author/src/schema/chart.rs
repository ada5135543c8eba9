//! A Helm chart's values as a schema: its `values.schema.json`, filled in from `values.yaml` and its comments.

use davit_fetch::Tree;
use davit_yaml::Value as Yaml;
use serde_json::{Map, Value, json};

pub(super) fn schema(tree: &Tree, chart: &str) -> Option<Value> {
    let file = |name: &str| tree.files_under(chart).find(|(path, _)| *path == name).map(|(_, file)| file.content());
    let parse =
        |content: &[u8]| davit_yaml::parse(content, &Default::default()).ok()?.into_iter().find(|it| !it.is_null());
    let inferred = file("values.yaml").and_then(|content| {
        let text = String::from_utf8_lossy(content);
        infer(&parse(content)?, &davit_yaml::without_bom(&text).lines().collect::<Vec<_>>())
    });
    let Some(mut given) = file("values.schema.json").and_then(|content| parse(content)?.to_json().ok()) else {
        return inferred;
    };
    given.as_object_mut()?.remove("$schema");
    inferred.into_iter().for_each(|inferred| fill(&mut given, inferred));
    Some(given)
}

/// Keys beyond the defaults stay allowed, as charts read many that they do not list.
fn infer(value: &Yaml, lines: &[&str]) -> Option<Value> {
    let kind = match value {
        Yaml::Mapping(entries) if !entries.is_empty() => {
            let mut properties = Map::new();
            for entry in entries.iter() {
                let Some(key) = entry.key.as_str() else { continue };
                let mut property = infer(&entry.value, lines)?;
                if let Some(text) = comment_above(lines, entry.origin.line as usize) {
                    property["description"] = text.into();
                }
                properties.insert(key.to_owned(), property);
            }
            return Some(json!({"type": "object", "properties": properties}));
        }
        Yaml::Null => return Some(json!({"nullable": true})),
        Yaml::Mapping(_) => "object",
        Yaml::Sequence(_) => return Some(json!({"type": "array", "items": {}, "default": value.to_json().ok()?})),
        Yaml::Bool(_) => "boolean",
        Yaml::Int(_) | Yaml::UInt(_) => "integer",
        Yaml::Float(_) => "number",
        _ => "string",
    };
    Some(json!({"type": kind, "default": value.to_json().ok()?}))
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

/// Adds what only documents a value. The chart's own rules stay as they are.
fn fill(given: &mut Value, mut inferred: Value) {
    let Some(keywords) = given.as_object_mut() else { return };
    for keyword in ["default", "description"] {
        if let Some(value) = inferred.get_mut(keyword) {
            keywords.entry(keyword).or_insert(value.take());
        }
    }
    let Some(Value::Object(properties)) = keywords.get_mut("properties") else { return };
    for (name, property) in properties {
        inferred["properties"].get_mut(name).into_iter().for_each(|inner| fill(property, inner.take()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALUES: &str = "# About the chart\r\n\r\n# -- Number\r\n# of Pods\r\nreplicas: 2\r\nimage:\r\n  \
        ## @param image.tag The tag\r\n  tag: ''\r\nlimits: {}\r\n  # cpu: 1\r\nhost:\r\n";

    fn of(files: &[(&str, &'static str)]) -> Value {
        let files = files.iter().map(|(path, text)| (format!("chart/{path}"), (*text).into())).collect();
        schema(&crate::files::tree(&files), "chart").unwrap()
    }

    #[test]
    fn defaults_and_comments_become_a_schema() {
        let expected = json!({
            "replicas": {"type": "integer", "default": 2, "description": "Number of Pods"},
            "image": {"type": "object", "properties": {"tag": {"type": "string", "default": "", "description": "The tag"}}},
            "limits": {"type": "object", "default": {}},
            "host": {"nullable": true},
        });
        assert_eq!(of(&[("values.yaml", VALUES)]), json!({"type": "object", "properties": expected}));
    }

    #[test]
    fn the_charts_own_schema_wins() {
        let own = r#"{"$schema": "x", "properties": {"replicas": {"type": "number", "description": "Own"}}}"#;
        assert_eq!(
            of(&[("values.yaml", VALUES), ("values.schema.json", own)]),
            json!({"properties": {"replicas": {"type": "number", "description": "Own", "default": 2}}})
        );
    }
}
