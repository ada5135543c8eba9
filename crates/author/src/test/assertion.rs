//! What a case says of the objects.

use serde::Deserialize;
use serde_json::Value;

use crate::counted;
use crate::fields::{self, FieldPath, title};

/// `kind` and `name` pick objects, and the rest must hold for each.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Assertion {
    kind: Option<String>,
    name: Option<String>,
    /// Default: one or more.
    count: Option<usize>,
    has: Option<serde_json::Map<String, Value>>,
    cel: Option<String>,
}

impl Assertion {
    pub(super) fn problems(&self, objects: &[Value]) -> Vec<String> {
        let fits =
            |wanted: &Option<String>, found: &Value| wanted.as_ref().is_none_or(|wanted| found == wanted.as_str());
        let picked =
            objects.iter().filter(|it| fits(&self.kind, &it["kind"]) && fits(&self.name, &it["metadata"]["name"]));
        let (picked, mut problems) = (Vec::from_iter(picked), Vec::new());
        if self.count.map_or(picked.is_empty(), |count| count != picked.len()) {
            let what =
                format!("{} {}", self.kind.as_deref().unwrap_or("any kind"), self.name.as_deref().unwrap_or_default());
            let wanted = self.count.map_or("an object".into(), |count| counted(count, "object"));
            problems.push(format!("expected {wanted} of {}, and found {}", what.trim_end(), picked.len()));
        }
        for object in picked {
            let wanted = Value::Object(self.has.clone().unwrap_or_default());
            problems
                .extend(lacks(&wanted, object, &[]).iter().map(|(path, wanted)| mismatch(object, path, Some(wanted))));
            problems.extend(self.cel.as_ref().and_then(|expression| {
                match davit_deploy::expression_holds(expression, object) {
                    Ok(true) => None,
                    Ok(false) => Some(format!("{}: it is false that {expression}", title(object))),
                    Err(why) => Some(format!("{}: {expression}: {why}", title(object))),
                }
            }));
        }
        problems
    }
}

/// Each item of a wanted list must fit some item, in any order. A null stands for a field that is not set.
fn lacks<'a>(wanted: &'a Value, found: &Value, path: &[String]) -> Vec<(FieldPath, &'a Value)> {
    match (wanted, found) {
        (Value::Object(wanted), Value::Object(_)) => {
            wanted.iter().flat_map(|(key, wanted)| lacks(wanted, &found[key], &fields::below(path, key))).collect()
        }
        (Value::Array(items), Value::Array(found)) if !items.is_empty() => {
            let is_absent = |item: &&Value| !found.iter().any(|it| lacks(item, it, &[]).is_empty());
            let nearest = |item: &'a Value| {
                let tries =
                    found.iter().enumerate().map(|(at, it)| lacks(item, it, &fields::below(path, format!("[{at}]"))));
                tries.min_by_key(Vec::len).unwrap_or_else(|| vec![(path.to_vec(), wanted)])
            };
            items.iter().filter(is_absent).flat_map(nearest).collect()
        }
        _ if wanted == found => Vec::new(),
        _ => vec![(path.to_vec(), wanted)],
    }
}

pub(super) fn mismatch(object: &Value, path: &[String], wanted: Option<&Value>) -> String {
    const MAX_BYTES: usize = 200;
    let shown = |value: Option<&Value>| match value.filter(|value| !value.is_null()).map(Value::to_string) {
        Some(text) if text.len() > MAX_BYTES => format!("{}...", &text[..text.floor_char_boundary(MAX_BYTES)]),
        text => text.unwrap_or("nothing".into()),
    };
    let (wanted, found) = (shown(wanted), shown(fields::get(object, path)));
    format!("{}: {}: expected {wanted}, and found {found}", title(object), fields::shown(path))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn problems(assertion: Value) -> Vec<String> {
        let pod =
            json!({"kind": "Pod", "metadata": {"name": "a"}, "n": 2, "ports": [{"a": 1, "b": 2}, {"a": 3, "b": 4}]});
        serde_json::from_value::<Assertion>(assertion).unwrap().problems(&[pod])
    }

    #[test]
    fn what_holds_gives_no_problem() {
        let has = json!({"n": 2, "gone": null, "ports": [{"a": 3}, {"b": 2}]});
        assert!(problems(json!({"kind": "Pod", "name": "a", "count": 1, "has": has, "cel": "n == 1 + 1"})).is_empty());
        assert!(problems(json!({"kind": "Job", "count": 0})).is_empty());
    }

    #[test]
    fn what_does_not_hold_is_named() {
        assert_eq!(problems(json!({"kind": "Job", "has": {"n": 2}})), ["expected an object of Job, and found 0"]);
        assert_eq!(problems(json!({"has": {"n": null}})), ["Pod a: n: expected nothing, and found 2"]);
        assert_eq!(
            problems(json!({"has": {"ports": [{"a": 3, "b": 5}]}})),
            ["Pod a: ports[1].b: expected 5, and found 4"]
        );
        assert_eq!(problems(json!({"has": {"ports": []}})).len(), 1);
        assert_eq!(problems(json!({"cel": "n > 2"})), ["Pod a: it is false that n > 2"]);
        assert_eq!(problems(json!({"cel": "missing"})).len(), 1);
    }
}
