//! The `kbld.k14s.io/images` annotation.

use serde_json::{Map, Value, json};

use super::emit;
use super::resolve::Resolution;
use crate::Error;
use crate::budget::Budget;

const ANNOTATION: &str = "kbld.k14s.io/images";

/// Records `images`, given in the order found, on an object. Returns how many of its other annotations were dropped for
/// not being strings: kbld hides that mistake too, so a package that has it installs under kapp-controller.
pub(super) fn annotate(object: &mut Value, mut images: Vec<&Resolution>, budget: &mut Budget) -> Result<usize, Error> {
    let metadata = object.as_object_mut().map(|object| object.entry("metadata").or_insert_with(|| json!({})));
    let Some(metadata) = metadata.and_then(Value::as_object_mut) else { return Ok(0) };

    // An image that was already a digest has no origins, and is left out even if that leaves nothing.
    images.retain(|image| !image.origins.is_empty());
    images.sort_by_key(|image| &image.url);
    let text = emit::yaml(&if images.is_empty() { Value::Null } else { json!(images) }, budget)?;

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
