//! The `kbld.k14s.io/images` annotation.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::emit;
use super::resolve::Resolution;
use crate::Error;
use crate::budget::Budget;

const ANNOTATION: &str = "kbld.k14s.io/images";

/// Records `images` on an object. Returns how many of its other annotations were dropped for not being strings:
/// kbld hides that mistake too, so a package that has it installs under kapp-controller.
pub(super) fn annotate(
    object: &mut Value,
    images: &BTreeSet<&Resolution>,
    budget: &mut Budget,
) -> Result<usize, Error> {
    let metadata = object.as_object_mut().map(|object| object.entry("metadata").or_insert_with(|| json!({})));
    let Some(metadata) = metadata.and_then(Value::as_object_mut) else { return Ok(0) };

    // An image that was already a digest has no origins, and is left out even if that leaves nothing.
    let listed: Vec<_> = images.iter().filter(|image| !image.origins.is_empty()).collect();
    let text = emit::yaml(&if listed.is_empty() { Value::Null } else { json!(listed) }, budget)?;

    let mut annotations = match metadata.remove("annotations") {
        Some(Value::Object(annotations)) => annotations,
        _ => Map::new(),
    };
    let before = annotations.len();
    annotations.retain(|_, value| value.is_string());
    let dropped = before - annotations.len();
    annotations.insert(ANNOTATION.to_owned(), text.into());
    metadata.insert("annotations".to_owned(), annotations.into());
    Ok(dropped)
}
