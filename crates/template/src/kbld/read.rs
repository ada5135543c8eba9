//! Reading the step's input into objects and configuration.

use serde_json::Value;

use super::config::Config;
use crate::Error;
use crate::budget::Budget;
use crate::chain::StepData;
use crate::paths::{self, Selection};

pub(super) fn read(paths: &[String], state: &mut StepData, budget: &mut Budget) -> Result<(Vec<Value>, Config), Error> {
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
    Ok((objects, config.finish()))
}

/// Like kbld, this takes any document with an `items` array for a list, and gives its items.
fn flatten(mut document: Value) -> Result<Vec<Value>, Error> {
    let mut objects = match document.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take) {
        Some(items) => items,
        None => vec![document],
    };
    objects.retain(|object| !object.is_null() && !object.as_object().is_some_and(|fields| fields.is_empty()));
    if objects.iter().all(Value::is_object) { Ok(objects) } else { Err(Error::invalid("expected a mapping")) }
}
