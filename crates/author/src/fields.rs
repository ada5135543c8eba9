//! Places inside an object.

use serde_json::Value;

/// Keys, and `[0]` for a list's item.
pub(crate) type FieldPath = Vec<String>;

/// From keys with a dot between them.
pub(crate) fn path(text: &str) -> FieldPath {
    text.split('.').map(str::to_owned).collect()
}

pub(crate) fn below(path: &[String], step: impl Into<String>) -> FieldPath {
    [path, &[step.into()]].concat()
}

pub(crate) fn is_item(step: &str) -> bool {
    step.starts_with('[')
}

/// Such as `spec.ports[0].name`.
pub(crate) fn shown(path: &[String]) -> String {
    let steps = path.iter().enumerate();
    steps.flat_map(|(at, step)| [if at == 0 || is_item(step) { "" } else { "." }, step.as_str()]).collect()
}

pub(crate) fn children(value: &Value) -> Vec<(String, &Value)> {
    match value {
        Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), field)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(at, item)| (format!("[{at}]"), item)).collect(),
        _ => Vec::new(),
    }
}

fn index(step: &str) -> Option<usize> {
    step.strip_prefix('[')?.strip_suffix(']')?.parse().ok()
}

pub(crate) fn get<'a>(value: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(value, |value, step| if value.is_array() { value.get(index(step)?) } else { value.get(step) })
}

pub(crate) fn get_mut<'a>(value: &'a mut Value, path: &[String]) -> Option<&'a mut Value> {
    let step = |value: &'a mut Value, step: &String| match value {
        Value::Array(items) => items.get_mut(index(step)?),
        other => other.get_mut(step),
    };
    path.iter().try_fold(value, step)
}

/// Calls `visit` with every value below `value`, and its path.
pub(crate) fn walk<'a>(value: &'a Value, visit: &mut dyn FnMut(&[String], &'a Value)) {
    fn descend<'a>(value: &'a Value, path: &mut FieldPath, visit: &mut dyn FnMut(&[String], &'a Value)) {
        for (step, child) in children(value) {
            path.push(step);
            visit(path, child);
            descend(child, path, visit);
            path.pop();
        }
    }
    descend(value, &mut Vec::new(), visit);
}

/// The deepest places at which the two differ.
pub(crate) fn differences(a: &Value, b: &Value) -> Vec<FieldPath> {
    let steps: Vec<String> = match (a, b) {
        _ if a == b => return Vec::new(),
        (Value::Object(a), Value::Object(b)) => {
            a.keys().chain(b.keys().filter(|key| !a.contains_key(*key))).cloned().collect()
        }
        (Value::Array(a), Value::Array(b)) => (0..a.len().max(b.len())).map(|at| format!("[{at}]")).collect(),
        _ => return vec![Vec::new()],
    };
    let inner = |step: String| {
        let step = [step];
        let found = get(a, &step).zip(get(b, &step)).map_or_else(|| vec![Vec::new()], |(a, b)| differences(a, b));
        found.into_iter().map(move |rest| [&step[..], &rest[..]].concat())
    };
    steps.into_iter().flat_map(inner).collect()
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Such as `Deployment web`, or `Deployment team/web`.
pub(crate) fn title(object: &Value) -> String {
    let (kind, name) = (text(&object["kind"]), text(&object["metadata"]["name"]));
    match text(&object["metadata"]["namespace"]) {
        "" => format!("{kind} {name}").trim().to_owned(),
        namespace => format!("{kind} {namespace}/{name}"),
    }
}

/// What tells an object from others, in any API version.
pub(crate) fn identity(object: &Value) -> (&str, String) {
    (text(&object["apiVersion"]).rsplit_once('/').map_or("", |(group, _)| group), title(object))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn differences_are_named_where_they_start() {
        let (a, b) = (json!({"a": [1, {"b": 2}], "c": 1, "d": null}), json!({"a": [1, {"b": 3}, 4], "c": {}, "e": 1}));
        let found: Vec<_> = differences(&a, &b).iter().map(|path| shown(path)).collect();
        assert_eq!(found, ["a[1].b", "a[2]", "c", "d", "e"]);
    }
}
