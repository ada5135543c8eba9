//! Takes documents through kustomize that it would refuse as they are.
//!
//! It wants a name on each, and no name twice. But a chart's hook may have only a `generateName`, and hooks for
//! different events may share a name. So a stand-in name is lent, and each repeat of a name gets a round of its own.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::{Error, ErrorKind};

/// Helm has nine events.
const MAX_ROUNDS: usize = 10;
/// Follows the `generateName`, and is followed by a number.
const STAND_IN: &str = "-davit-unnamed-";

pub(super) struct Rounds {
    /// For each name, the documents that have it.
    objects: Vec<Vec<Value>>,
    /// What is no object, such as kapp's Config.
    others: Vec<Value>,
}

impl Rounds {
    pub(super) fn of(documents: Vec<Value>) -> Result<Self, Error> {
        let (mut rounds, mut places) = (Self { objects: Vec::new(), others: Vec::new() }, HashMap::new());
        for (index, mut document) in documents.into_iter().flat_map(items).enumerate() {
            let text = |pointer: &str| document.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
            let pointers = ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/name", "/metadata/generateName"];
            let [version, kind, namespace, mut name, prefix] = pointers.map(text);
            if kind.is_empty() || (name.is_empty() && prefix.is_empty()) || version == "kapp.k14s.io/v1alpha1" {
                rounds.others.push(document);
                continue;
            }
            if name.is_empty() {
                name = format!("{prefix}{STAND_IN}{index}");
                document["metadata"]["name"] = name.as_str().into();
            }
            // To kustomize, no namespace is the namespace `default`.
            let id = (version, kind, Some(namespace).filter(|it| !it.is_empty() && it != "default"), name);
            let place = *places.entry(id.clone()).or_insert(rounds.objects.len());
            match rounds.objects.get_mut(place) {
                Some(same) if same.len() == MAX_ROUNDS => {
                    let message = format!("over {MAX_ROUNDS} objects of kind {} have one name", id.1);
                    return Err(Error::new(ErrorKind::Limit, message));
                }
                Some(same) => same.push(document),
                None => rounds.objects.push(vec![document]),
            }
        }
        Ok(rounds)
    }

    /// Each round has one document of every name, so that every patch finds its target in each.
    pub(super) fn run(
        self,
        mut build: impl FnMut(&[&Value]) -> Result<Vec<Value>, Error>,
    ) -> Result<Vec<Value>, Error> {
        let (mut output, mut seen) = (Vec::new(), HashSet::new());
        let count = self.objects.iter().map(Vec::len).max().unwrap_or(1);
        for round in 0..count {
            let input = Vec::from_iter(self.objects.iter().filter_map(|same| same.get(round).or(same.first())));
            let built = build(&input)?.into_iter();
            output.extend(built.filter(|it| count == 1 || seen.insert(davit_fetch::fingerprint(it.to_string()))));
        }
        for metadata in output.iter_mut().filter_map(|object| object.get_mut("metadata")?.as_object_mut()) {
            if metadata.get("name").and_then(Value::as_str).is_some_and(|name| name.contains(STAND_IN)) {
                metadata.remove("name");
            }
        }
        output.extend(self.others);
        Ok(output)
    }
}

/// The items of a List, or else the document itself.
fn items(mut document: Value) -> Vec<Value> {
    let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    match document.get_mut("items") {
        Some(Value::Array(items)) if is_list => std::mem::take(items),
        _ => vec![document],
    }
}
