//! What kapp needs to find on an object in order to leave it alone, should it take the App back.
//!
//! kapp compares a manifest with the annotation `original`, but only while a fingerprint of the patch from the live
//! object to that original still fits. Otherwise every server default looks like a change. For most objects that
//! costs one harmless update; a versioned object would get a new version, and the update of a Job would be refused.

use std::collections::BTreeSet;

use md5::{Digest, Md5};
use serde_json::Value;

use crate::fields::kapp_original;
use crate::object::{self, ANNOTATIONS, METADATA, Object};
use crate::{names, script};

/// What all annotations of an object may weigh together.
const ANNOTATION_LIMIT: usize = 256 * 1024;

/// Call it before adding anything that kapp would not.
pub(crate) fn record_original(body: &mut Value) {
    if body.is(names::SECRET) || body.has_annotation(names::DISABLE_ORIGINAL) {
        return;
    }
    let original = body.to_string();
    let others: usize = body["metadata"]["annotations"].entries().map(|(k, v)| k.len() + v.text().len()).sum();
    // The margin is for the identity, and for annotations that others add.
    if original.len() + others + 4096 <= ANNOTATION_LIMIT {
        object::set(body, ANNOTATIONS, names::ORIGINAL, original);
    }
}

/// A right guess spares a second write.
pub(crate) fn guess_fingerprint(body: &mut Value, live: Option<&Value>) {
    if !body.has_annotation(names::ORIGINAL) {
        return;
    }
    match live.and_then(|live| live.annotation(names::ORIGINAL_DIFF)) {
        Some(fingerprint) => object::set(body, ANNOTATIONS, names::ORIGINAL_DIFF, fingerprint),
        None => _ = refresh_fingerprint(body, &body.clone()),
    }
}

/// Gives `body` the fingerprint that fits `stored`. Returns whether it had another.
pub(crate) fn refresh_fingerprint(body: &mut Value, stored: &Value) -> bool {
    let Some(original) = kapp_original(body) else { return false };
    let mut patch = Vec::new();
    compare(Some(&essence(stored.clone())), Some(&essence(original)), "", &mut patch);
    let text = if patch.is_empty() { "[]\n".into() } else { patch.concat() };
    let fingerprint = hex::encode(Md5::digest(text));
    let stale = body.annotation(names::ORIGINAL_DIFF) != Some(&fingerprint);
    object::set(body, ANNOTATIONS, names::ORIGINAL_DIFF, fingerprint);
    stale
}

fn essence(mut object: Value) -> Value {
    object::take(&mut object, &[], "status");
    for key in [names::IDENTITY, names::ORIGINAL, names::ORIGINAL_DIFF, "deployment.kubernetes.io/revision"] {
        object::take(&mut object, ANNOTATIONS, key);
    }
    if let Some(metadata) = object::make_map(&mut object, METADATA) {
        metadata.retain(|key, _| key == "labels" || key == "annotations");
    }
    object
}

/// Lists of different lengths are not spelled as kapp would. That only makes it distrust the original.
fn compare(stored: Option<&Value>, original: Option<&Value>, path: &str, patch: &mut Vec<String>) {
    match (stored, original) {
        (Some(Value::Object(stored)), Some(Value::Object(original))) => {
            for key in stored.keys().chain(original.keys()).collect::<BTreeSet<_>>() {
                let path = format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"));
                compare(stored.get(key), original.get(key), &path, patch);
            }
        }
        (Some(Value::Array(stored)), Some(Value::Array(original))) => {
            for index in 0..stored.len().max(original.len()) {
                compare(stored.get(index), original.get(index), &format!("{path}/{index}"), patch);
            }
        }
        _ if stored == original => {}
        _ => {
            patch.push(match stored {
                Some(value) => operation("test", path, Some(("value", value))),
                None => operation("test", path, Some(("absent", &true.into()))),
            });
            let optional = if stored.is_none() { "?" } else { "" };
            patch.push(match original {
                Some(value) => operation("replace", &format!("{path}{optional}"), Some(("value", value))),
                None => operation("remove", path, None),
            });
        }
    }
}

fn operation(kind: &str, path: &str, operand: Option<(&str, &Value)>) -> String {
    let operand = operand.map(|(name, value)| script::to_yaml(&serde_json::json!({name: value}))).unwrap_or_default();
    let indented: String = operand.lines().map(|line| format!("  {line}\n")).collect();
    format!("- type: {kind}\n  path: {path}\n{indented}")
}
