//! Makes the request that updates an object. No I/O.
//!
//! An update replaces the object with its manifest, so that the result does not depend on what was there. What
//! belongs to others is copied in first. It is sent as a JSON patch, which needs no right but `patch`.

use serde_json::{Value, json};

use super::assigned;
use crate::fields::{Carried, Exceptions, Ownership};
use crate::names;
use crate::object::{self, ANNOTATIONS, METADATA, Object};
use crate::render::Desired;
use crate::state::Entry;

/// The server takes no more than 10,000 operations in a patch.
const MANY_KEYS: usize = 1000;
const TEXT_MAPS: [&str; 2] = ["labels", "annotations"];

pub(crate) struct Update<'a> {
    ownership: Ownership<'a>,
    live: &'a Value,
    has_status: bool,
    /// The whole object, before the server fills in its defaults.
    target: Value,
    pub carried: Carried,
}

impl<'a> Update<'a> {
    /// `body` is what is to be written, and `displaced` the paths of others' fields that must make way for it.
    /// `schema` can be null until [`Carried::needs_schema`] asks for it.
    pub(crate) fn new(
        desired: &Desired,
        body: &Value,
        live: &'a Value,
        entry: &Entry,
        displaced: &[String],
        schema: &Value,
    ) -> Self {
        let adopting = live.label(names::APP) != desired.body.label(names::APP) && entry.stamp.is_unknown();
        let (ownership, has_status) = (Ownership::of(live, body, adopting), desired.resource.has_status);
        let mut target = body.clone();
        let mut assigned = assigned::keep(&mut target, live, displaced);
        let exceptions = Exceptions { tolerated: &entry.tolerated, displaced };
        let mut carried = ownership.carry(&mut target, has_status, exceptions, schema);
        carried.kept.append(&mut assigned);
        ownership.list_inherited(&mut target);
        assigned::reset_family_policy(&mut target, live, &ownership);
        // These copies of the manifest are out of date from now on, and for a Secret they hold its values.
        let copies = [names::ORIGINAL, names::ORIGINAL_DIFF].into_iter();
        for copy in copies.chain(adopting.then_some(names::KUBECTL_LAST_APPLIED)) {
            if !body.has_annotation(copy) {
                object::take(&mut target, ANNOTATIONS, copy);
            }
        }
        // An autoscaler's first API version shows in these the fields that it lacks.
        for shown in ["metrics", "behavior"].map(|field| format!("autoscaling.alpha.kubernetes.io/{field}")) {
            if live.group() == "autoscaling" && !body.has_annotation(&shown) {
                object::take(&mut target, ANNOTATIONS, &shown);
            }
        }
        Self { ownership, live, has_status, target, carried }
    }

    /// The operations. They fail if anything that they were made from has changed. `asked` is what we come to own.
    pub(crate) fn into_patch(self, asked: &Value) -> Value {
        let Self { ownership, live, has_status, mut target, .. } = self;
        if let Some(managers) = ownership.after_update(asked, &target) {
            object::set(&mut target, METADATA, "managedFields", managers);
        }
        let metadata = object::take(&mut target, &[], "metadata").unwrap_or_default();
        let mut patch = edit_metadata(&metadata, live, asked).unwrap_or_else(|| {
            // It has the resource version that was read.
            vec![json!({"op": "add", "path": "/metadata", "value": metadata})]
        });
        let is_content =
            |key: &str| !(matches!(key, "apiVersion" | "kind" | "metadata") || has_status && key == "status");
        for (key, _) in live.entries().filter(|(key, _)| is_content(key) && target.get(key).is_none()) {
            patch.push(json!({"op": "remove", "path": pointer(&[key])}));
        }
        for (key, value) in target.entries().filter(|(key, _)| is_content(key)) {
            patch.push(json!({"op": "add", "path": pointer(&[key]), "value": value}));
        }
        patch.into()
    }
}

/// Operations that hold for one generation of the object, so that a busy status does not get in their way. `None` if
/// they cannot give `metadata`.
fn edit_metadata(metadata: &Value, live: &Value, asked: &Value) -> Option<Vec<Value>> {
    let old = &live["metadata"];
    let mut rest = old.entries().chain(metadata.entries()).filter(|(key, _)| !TEXT_MAPS.contains(&key.as_str()));
    let is_simple = old["generation"].is_number()
        && !live.is(names::POD)
        && TEXT_MAPS.iter().all(|map| old[map].is_object())
        && rest.all(|(key, _)| old[key] == metadata[key]);
    let owner = live.label(names::APP).filter(|owner| is_simple && asked.label(names::APP) == Some(owner))?;
    let mut patch = vec![
        json!({"op": "test", "path": "/metadata/uid", "value": old["uid"]}),
        json!({"op": "test", "path": "/metadata/generation", "value": old["generation"]}),
        json!({"op": "test", "path": pointer(&["metadata", "labels", names::APP]), "value": owner}),
    ];
    for map in TEXT_MAPS {
        for (key, _) in old[map].entries().filter(|(key, _)| metadata[map].get(key).is_none()) {
            patch.push(json!({"op": "remove", "path": pointer(&["metadata", map, key])}));
        }
        for (key, value) in metadata[map].entries() {
            if old[map][key] != *value || asked["metadata"][map].get(key).is_some() {
                patch.push(json!({"op": "add", "path": pointer(&["metadata", map, key]), "value": value}));
            }
        }
    }
    (patch.len() < MANY_KEYS).then_some(patch)
}

fn pointer(keys: &[&str]) -> String {
    keys.iter().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1"))).collect()
}

/// Whether a write that made `after` of `before` changed more than bookkeeping.
pub(crate) fn differs(before: &Value, after: &Value) -> bool {
    let essence = |object: &Value| {
        let mut object = object.clone();
        for key in ["managedFields", "generation", "resourceVersion"] {
            object::take(&mut object, METADATA, key);
        }
        object::take(&mut object, ANNOTATIONS, names::ORIGINAL_DIFF);
        object
    };
    essence(before) != essence(after)
}
