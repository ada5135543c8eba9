//! YAML text to objects, and back.

use std::path::Path;

use davit_yaml::Limits;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Result, files};

/// The documents that are not empty, with each `List` replaced by its items.
pub(crate) fn parse(content: &[u8]) -> Result<Vec<Value>> {
    let documents = davit_yaml::parse(content, &Limits::default())?;
    Ok(flatten(documents.iter().map(davit_yaml::Value::to_json).collect::<Result<_, _>>()?))
}

pub(crate) fn read(path: &Path) -> Result<Vec<Value>> {
    parse(&files::read(path)?).map_err(|error| error.within(path.display()))
}

pub(crate) fn flatten(documents: Vec<Value>) -> Vec<Value> {
    let items = |mut document: Value| {
        let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        match document.get_mut("items").filter(|_| is_list) {
            Some(Value::Array(items)) => flatten(std::mem::take(items)),
            _ => vec![document],
        }
    };
    documents.into_iter().flat_map(items).filter(|document| !document.is_null()).collect()
}

/// A null field counts as absent, as it does to the API server.
pub(crate) fn typed<T: DeserializeOwned>(mut document: Value) -> Result<T> {
    drop_nulls(&mut document);
    serde_path_to_error::deserialize(document).map_err(Error::new)
}

pub(crate) fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            // In these two, a null is content.
            let nested = fields.iter_mut().filter(|(key, _)| !matches!(key.as_str(), "openAPIv3" | "inline"));
            nested.for_each(|(_, field)| drop_nulls(field));
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// One YAML stream.
pub fn to_yaml(documents: &[Value]) -> Result<String> {
    let documents: Vec<davit_yaml::Value> = documents.iter().map(Into::into).collect();
    Ok(davit_yaml::to_yaml(&documents, &Limits::default())?)
}
