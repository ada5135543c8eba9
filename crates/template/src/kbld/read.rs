//! Reading the step's input into objects and configuration.

use serde_json::Value;

use super::config::Config;
use super::rules::Rule;
use crate::Error;
use crate::budget::Budget;
use crate::chain::State;
use crate::paths::{self, Selection};

/// No real `kind` or `apiVersion` is longer, and each is copied to every item of a list.
const MAX_TYPE_BYTES: usize = 317;

pub(super) fn read(paths: &[String], state: &mut State, budget: &mut Budget) -> Result<(Vec<Value>, Config), Error> {
    let previous = state.stream.take();
    let (mut objects, mut config) = (Vec::new(), Config::default());
    let stream_is_secret = state.secrecy.is_tainted();
    let mut add = |documents: Vec<Value>, secret: bool, budget: &mut Budget| {
        for (index, document) in documents.into_iter().enumerate() {
            let place = |error: Error| error.within(format!("document {}", index + 1));
            for object in flatten(document).map_err(place)? {
                objects.extend(config.absorb(object, secret, budget).map_err(place)?);
            }
        }
        Ok(())
    };
    for path in paths::or_default(paths, previous.as_ref()) {
        let selection = paths::select(path, &state.files, previous.as_ref())?;
        let files = match selection {
            Selection::Stream(stream) => {
                let added = stream.to_json(budget).and_then(|documents| add(documents, stream_is_secret, budget));
                added.map_err(|error| error.within("the previous step's output"))?;
                continue;
            }
            Selection::File(_, file) => vec![(path, file)],
            Selection::Directory(mut files) => {
                budget.work(files.len())?;
                files.retain(|(path, _)| paths::has_extension(path, &["yml", "yaml", "json"]));
                files
            }
        };
        for (name, file) in files {
            state.secrecy.note(file);
            let added = budget.parse(file.content()).and_then(|documents| add(documents, file.is_secret(), budget));
            added.map_err(|error| error.within(name.escape_debug()))?;
        }
    }
    config.rules.push(Rule::for_key("image".to_owned()));
    Ok((objects, config))
}

/// Like kbld, this takes any document with an `items` array for a list, and gives its items.
fn flatten(mut document: Value) -> Result<Vec<Value>, Error> {
    let mut objects = match document.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take) {
        Some(items) => items.into_iter().map(|item| typed_by_list(item, &document)).collect(),
        None => vec![document],
    };
    objects.retain(|object| !object.is_null() && !object.as_object().is_some_and(|fields| fields.is_empty()));
    if objects.iter().all(Value::is_object) { Ok(objects) } else { Err(Error::invalid("expected a mapping")) }
}

/// The items of a typed list, such as a `ConfigMapList`, need not repeat their type.
fn typed_by_list(mut item: Value, list: &Value) -> Value {
    if let Some(fields) =
        item.as_object_mut().filter(|fields| !fields.contains_key("kind") && !fields.contains_key("apiVersion"))
        && let Some(kind) =
            list["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).filter(|kind| !kind.is_empty())
        && let Some(api_version) =
            list["apiVersion"].as_str().filter(|version| version.len().max(kind.len()) <= MAX_TYPE_BYTES)
    {
        fields.extend([("apiVersion".to_owned(), api_version.into()), ("kind".to_owned(), kind.into())]);
    }
    item
}
