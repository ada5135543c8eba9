//! What a deploy would refuse, as far as that shows without a cluster.

use davit_api::HealthCheck;
use serde_json::Value;

use crate::annotations::Annotations;
use crate::api::Resource;
use crate::config::Operation;
use crate::object::{Object, split_api_version};
use crate::plan::order::{Change, Graph};
use crate::readiness::health_checks;
use crate::render::{Render, normalise};
use crate::{Error, ObjectRef, Options, names};

/// Each error with the index of its document, unless it concerns them all. `documents` holds no List.
pub fn check(documents: &[Value], options: &Options) -> Vec<(Option<usize>, Error)> {
    let documents = &Vec::from_iter(documents.iter().cloned().map(with_generated_name));
    let faults = documents.iter().enumerate().filter_map(|(at, it)| Some((Some(at), check_one(it, options).err()?)));
    let faults: Vec<_> = faults.collect();
    if faults.is_empty() {
        Vec::from_iter(check_all(documents, options).err().map(|error| (None, error)))
    } else {
        faults
    }
}

/// Of all objects, only a chart's hook may leave the end of its name to the server.
fn with_generated_name(mut document: Value) -> Value {
    if document.name().is_empty() && document.has_annotation(davit_model::hook::EVENTS) {
        document["metadata"]["name"] = document["metadata"]["generateName"].clone();
    }
    document
}

fn check_one(document: &Value, options: &Options) -> Result<(), Error> {
    for mut object in Render::split(vec![document.clone()])?.objects {
        let (key, (group, version)) = (ObjectRef::of(document), split_api_version(document.api_version()));
        let (group, version, kind) = (group.into(), version.into(), key.kind.clone());
        let resource = Resource { group, version, kind, plural: String::new(), namespaced: true, has_status: false };
        normalise(&mut object, &resource).map_err(|problem| Error::manifest(&key, problem))?;
        Annotations::read(&object, options).map_err(|problem| Error::manifest(&key, problem))?;
    }
    Ok(())
}

fn check_all(documents: &[Value], options: &Options) -> Result<(), Error> {
    let copy = documents.to_vec();
    let Render { objects, config, .. } = Render::split(copy)?;
    if objects.is_empty() && !options.allow_empty {
        return Err(Error::EmptyRender);
    }
    let keys: Vec<_> = objects.iter().map(ObjectRef::of).collect();
    let changes = keys.iter().zip(&objects).map(|(key, object)| Change { operation: Operation::Upsert, key, object });
    Graph::build(&changes.collect::<Vec<_>>(), &config).map(drop)
}

pub fn check_health_check(source: &HealthCheck) -> Result<(), Error> {
    health_checks::compile(std::slice::from_ref(source)).map(drop)
}

/// Every label and annotation under `kapp.k14s.io/` that means something.
pub fn kapp_names() -> &'static [&'static str] {
    names::KAPP_NAMES
}
