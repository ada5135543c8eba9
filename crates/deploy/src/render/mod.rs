//! Turns rendered documents into the objects to apply. No I/O.

mod labels;
mod normalise;
pub(crate) mod restart;
pub(crate) mod versioned;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;

pub(crate) use self::normalise::{normalise, strip_nulls, strip_server_fields};
use crate::annotations::{Annotations, UpdateStrategy};
use crate::api::Resource;
use crate::config::Config;
use crate::object::{self, ANNOTATIONS, LABELS, METADATA, Object, split_api_version};
use crate::policy::Policy;
use crate::{Error, ObjectRef, digest, handback, names};

/// Rendered output, sorted into objects and rules.
#[derive(Default)]
pub(crate) struct Render {
    pub objects: Vec<Value>,
    pub config: Config,
    pub warnings: Vec<String>,
}

/// By API version and kind.
pub(crate) type Resources = HashMap<(String, String), Arc<Resource>>;

/// An object as it should be, before anything is taken from the live one.
#[derive(Clone, Debug)]
pub(crate) struct Desired {
    pub key: ObjectRef,
    pub resource: Arc<Resource>,
    pub body: Value,
    pub notes: Annotations,
    /// Covers everything that decides what is applied.
    pub digest: u64,
    /// Covers only what the package asked for. Known for objects that a change replaces instead of updating.
    pub content: u64,
    /// The name ends in `-ver-N`.
    pub versioned: bool,
}

impl Render {
    pub(crate) fn split(documents: Vec<Value>) -> Result<Self, Error> {
        let mut render = Self::default();
        for (index, document) in documents.into_iter().enumerate() {
            let mut pending = vec![document];
            while let Some(mut document) = pending.pop() {
                let is_list =
                    document.kind() == "List" || document.kind().ends_with("List") && document["items"].is_array();
                if document.is_null() || document.as_object().is_some_and(serde_json::Map::is_empty) {
                    continue;
                } else if is_list && document.name().is_empty() {
                    if let Some(Value::Array(items)) = object::take(&mut document, &[], "items") {
                        pending.extend(items.into_iter().rev());
                    }
                } else if Config::is_document(&document) {
                    render.config.add(document, &mut render.warnings)?;
                } else {
                    check_shape(&document, index)?;
                    if let Some(embedded) = Config::embedded_in(&document)? {
                        render.config.add(embedded, &mut render.warnings)?;
                    }
                    render.objects.push(document);
                }
            }
        }
        Ok(render)
    }

    /// The kinds that the render's own CRDs define, which the cluster may not serve yet.
    pub(crate) fn defined_resources(&self) -> Resources {
        defined_by(self.objects.iter())
    }
}

pub(crate) fn defined_by<'a>(objects: impl Iterator<Item = &'a Value>) -> Resources {
    let mut resources = Resources::new();
    for spec in objects.filter(|object| object.is(names::CRD)).map(|crd| &crd["spec"]) {
        for version in spec["versions"].items().iter().filter(|version| version["served"] == true) {
            let resource = Resource {
                group: spec["group"].text().into(),
                version: version["name"].text().into(),
                kind: spec["names"]["kind"].text().into(),
                plural: spec["names"]["plural"].text().into(),
                namespaced: spec["scope"] != "Cluster",
                has_status: version["subresources"]["status"].is_object(),
            };
            resources.insert((resource.api_version(), resource.kind.clone()), Arc::new(resource));
        }
    }
    resources
}

fn is_path_segment(text: &str) -> bool {
    !matches!(text, "" | "." | "..")
        && !text.contains(['/', '%'])
        && !text.contains(char::is_control)
        && text.len() < 512
}

pub(crate) fn check_shape(object: &Value, index: usize) -> Result<(), Error> {
    let (group, version) = split_api_version(object.api_version());
    let problem = if !object.is_object() {
        "it is not a map"
    } else if !is_path_segment(object.kind()) {
        "it has no valid kind"
    } else if !is_path_segment(version) || !(group.is_empty() || is_path_segment(group)) {
        "it has no valid apiVersion"
    } else if !is_path_segment(object.name()) {
        "it has no valid metadata.name"
    } else if !matches!(object["metadata"]["namespace"], Value::Null | Value::String(_)) {
        "metadata.namespace is not a string"
    } else {
        return Ok(());
    };
    let known = crate::report::one_line(&format!("{} {}", object.kind(), object.name()), 200);
    let known = if known.is_empty() { known } else { format!(" ({known})") };
    Err(Error::manifest(format!("document {}{known}", index + 1), problem))
}

/// Places, cleans and labels each object. Versioned objects still have their base names.
pub(crate) fn prepare(
    objects: Vec<Value>,
    resources: &Resources,
    default_namespace: &str,
    policy: &Policy,
) -> Result<Vec<Desired>, Error> {
    let mut prepared: Vec<Desired> = Vec::with_capacity(objects.len());
    let mut positions: HashMap<ObjectRef, usize> = HashMap::with_capacity(objects.len());
    let mut unserved = BTreeMap::new();
    for mut body in objects {
        let kind = (body.api_version().to_owned(), body.kind().to_owned());
        let Some(resource) = resources.get(&kind).cloned() else {
            unserved.entry(kind).or_insert_with(|| ObjectRef::of(&body));
            continue;
        };
        place(&mut body, &resource, default_namespace, policy).map_err(|p| Error::manifest(ObjectRef::of(&body), p))?;
        let key = resource.key(&body);
        normalise(&mut body, &resource).map_err(|problem| Error::manifest(&key, problem))?;
        let notes = Annotations::read(&body, &policy.options).map_err(|problem| Error::manifest(&key, problem))?;
        labels::add(&mut body, &key, policy);
        match positions.entry(key.clone()) {
            Entry::Occupied(first) if prepared[*first.get()].body == body => {}
            Entry::Occupied(_) => return Err(Error::manifest(key, "it appears twice, with different content")),
            Entry::Vacant(position) => {
                position.insert(prepared.len());
                prepared.push(Desired { key, resource, body, notes, digest: 0, content: 0, versioned: false });
            }
        }
    }
    let unknown = |((api_version, _), object)| Error::UnknownKind { object: Box::new(object), api_version };
    Error::from_all(unserved.into_iter().map(unknown).collect()).map_or(Ok(prepared), Err)
}

pub(crate) fn place(
    body: &mut Value,
    resource: &Resource,
    default_namespace: &str,
    policy: &Policy,
) -> Result<(), String> {
    if !resource.namespaced {
        object::take(body, METADATA, "namespace");
        return Ok(());
    }
    let options = &policy.options;
    let own = Some(body.namespace()).filter(|namespace| !namespace.is_empty());
    let mut namespace = options.into_ns.as_deref().or(own).unwrap_or(default_namespace);
    if !options.map_ns.is_empty() {
        namespace = options.map_ns.get(namespace).ok_or_else(|| format!("mapNs has no entry for {namespace}"))?;
    }
    if !is_path_segment(namespace) {
        return Err(format!("{namespace:?} is not a valid namespace"));
    }
    let namespace = namespace.to_owned();
    object::set(body, METADATA, "namespace", namespace);
    Ok(())
}

impl Desired {
    /// Adds what is davit's own, once the object has its final name and references.
    pub(crate) fn finish(&mut self, policy: &Policy) {
        if self.content == 0 && self.notes.update == UpdateStrategy::AlwaysReplace {
            self.content = self.keyed(digest::of_json(&self.body), policy);
        }
        if self.versioned || self.key.is(names::JOB) {
            handback::record_original(&mut self.body);
        }
        if names::is_kubernetes_group(&self.key.group) {
            // In a map of strings, the server would make an empty string of a null.
            strip_nulls(&mut self.body);
        }
        if let Some(value) = policy.options.managed_by.value(self.body.label(names::MANAGED_BY)) {
            object::set(&mut self.body, LABELS, names::MANAGED_BY, value);
        }
        let identity = self.key.identity(self.body.api_version());
        object::set(&mut self.body, ANNOTATIONS, names::IDENTITY, identity);
        let skipped = (self.notes.update == UpdateStrategy::Skip).then_some(1);
        let rules = policy.config.digest_for(&self.body).into_iter().chain(skipped);
        self.digest = self.keyed(rules.fold(digest::of_json(&self.body), digest::combine), policy);
    }

    fn keyed(&self, plain: u64, policy: &Policy) -> u64 {
        digest::keyed(plain, &self.key, policy.options.digest_key.as_ref())
    }

    /// A Job, or a Pod that is not restarted: creating it again would repeat its work.
    pub(crate) fn runs_once(&self) -> bool {
        self.key.is(names::JOB)
            || self.key.is(names::POD) && matches!(self.body["spec"]["restartPolicy"].text(), "Never" | "OnFailure")
    }

    /// Kubernetes removes it some time after it finishes.
    pub(crate) fn expires(&self) -> bool {
        self.key.is(names::JOB) && self.body["spec"]["ttlSecondsAfterFinished"].is_number()
    }
}
