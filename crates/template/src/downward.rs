//! `downwardAPI` items.

use davit_api::DownwardItem;
use serde_json::{Value, json};

use crate::{Context, Error};

const MAX_NAME_PARTS: usize = 64;

/// The values document that one item stands for.
pub(crate) fn document(item: &DownwardItem, context: &Context) -> Result<Value, Error> {
    let nested = value(item, context).and_then(|value| nest(&item.name, value));
    nested.map_err(|why| Error::invalid(format!("downwardAPI item {:?}: {why}", item.name)))
}

fn value(item: &DownwardItem, context: &Context) -> Result<Value, String> {
    let DownwardItem { name: _, field_path, kubernetes_version, kapp_controller_version, kubernetes_apis } = item;
    match (field_path.as_str(), kubernetes_version, kapp_controller_version, kubernetes_apis) {
        (path, None, None, None) if !path.is_empty() => field(path, context),
        ("", Some(given), None, None) => Ok(json!(context.version_or(given)?)),
        ("", None, Some(given), None) if !given.version.is_empty() => Ok(json!(given.version)),
        ("", None, Some(_), None) => Ok(json!(context.controller_version)),
        ("", None, None, Some(given)) => Ok(json!(context.apis_or(given)?)),
        _ => Err("set exactly one of fieldPath, kubernetesVersion, kappControllerVersion, kubernetesAPIs".into()),
    }
}

fn field(path: &str, context: &Context) -> Result<Value, String> {
    let parts = path_parts(path).unwrap_or_default();
    let entries = |name: &str| if name == "labels" { &context.labels } else { &context.annotations };
    match Vec::from_iter(parts.iter().map(String::as_str))[..] {
        ["metadata", "name"] => Ok(json!(context.name)),
        ["metadata", "namespace"] => Ok(json!(context.namespace)),
        ["metadata", "uid"] => Ok(json!(context.uid)),
        ["metadata", map @ ("labels" | "annotations")] => Ok(json!(entries(map))),
        ["metadata", map @ ("labels" | "annotations"), key] => {
            entries(map).get(key).map(|value| json!(value)).ok_or(format!("the App's {map} have no entry {key:?}"))
        }
        _ => Err(format!(
            "fieldPath {path:?} is not metadata.name, .namespace, .uid, .labels, .annotations or an entry such as \
             metadata.labels['team']"
        )),
    }
}

/// Reads the JSONPath forms `a.b.c` and `a.b['c']`, with or without the braces and leading dot that kubectl takes.
fn path_parts(path: &str) -> Option<Vec<String>> {
    let path = path.trim().trim_start_matches(['{', '$', '.']).trim_end_matches('}');
    let Some((dotted, subscript)) = path.split_once('[') else { return Some(split_at_dots(path)) };
    let quoted = subscript.strip_suffix(']')?;
    let key = ['\'', '"'].into_iter().find_map(|quote| quoted.strip_prefix(quote)?.strip_suffix(quote))?;
    Some([split_at_dots(dotted), vec![key.replace("\\.", ".")]].concat())
}

/// `\.` is a literal dot.
fn split_at_dots(text: &str) -> Vec<String> {
    let mut parts: Vec<String> = Vec::new();
    for piece in text.split('.') {
        match parts.last_mut().filter(|last| last.ends_with('\\')) {
            Some(last) => {
                last.pop();
                last.extend([".", piece]);
            }
            None => parts.push(piece.to_owned()),
        }
    }
    parts
}

fn nest(name: &str, value: Value) -> Result<Value, String> {
    let parts = split_at_dots(name);
    if parts.len() > MAX_NAME_PARTS || parts.iter().any(String::is_empty) {
        return Err(format!("the name must be 1 to {MAX_NAME_PARTS} keys with dots between them"));
    }
    Ok(parts.into_iter().rev().fold(value, |inner, key| Value::Object([(key, inner)].into_iter().collect())))
}
