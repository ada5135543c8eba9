//! Naming an object, and reading the parts that every object has.

use std::fmt;

use md5::{Digest, Md5};
use serde_json::{Map, Value};

use crate::{GroupKind, digest, names};

/// Names an object, in any API version.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectRef {
    /// Empty for the core group.
    pub group: String,
    pub kind: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

impl ObjectRef {
    pub(crate) fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self { group: group.into(), kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    pub(crate) fn of(object: &Value) -> Self {
        Self::new(object.group(), object.kind(), object.namespace(), object.name())
    }

    pub(crate) fn group_kind(&self) -> GroupKind {
        GroupKind { group: self.group.clone(), kind: self.kind.clone() }
    }

    pub(crate) fn is(&self, (group, kind): (&str, &str)) -> bool {
        self.kind == kind && self.group == group
    }

    /// Stands for this object in memory that must stay small.
    pub(crate) fn id(&self) -> u64 {
        digest::of_parts(&[&self.namespace, &self.group, &self.kind, &self.name])
    }

    fn kapp_key(&self) -> String {
        format!("{}/{}/{}/{}", self.namespace, self.group, self.kind, self.name)
    }

    pub(crate) fn association(&self) -> String {
        format!("v1.{}", hex::encode(Md5::digest(self.kapp_key())))
    }

    pub(crate) fn identity(&self, api_version: &str) -> String {
        format!("v1;{};{api_version}", self.kapp_key())
    }

    /// Whether the App deployed `live` itself. Controllers and people copy labels onto objects of their own.
    pub(crate) fn was_deployed(&self, live: &Value, label_value: &str) -> bool {
        live.label(names::APP) == Some(label_value)
            && live.annotation(names::IDENTITY).is_some_and(|identity| identity.starts_with(&self.identity("")))
    }
}

/// Splits `apps/v1` into group and version.
pub(crate) fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// Reads a Kubernetes object. What is missing reads as empty.
pub(crate) trait Object {
    fn json(&self) -> &Value;

    fn text(&self) -> &str {
        self.json().as_str().unwrap_or_default()
    }
    fn items(&self) -> &[Value] {
        self.json().as_array().map_or(&[], Vec::as_slice)
    }
    fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.json().as_object().into_iter().flatten()
    }
    fn api_version(&self) -> &str {
        self.json()["apiVersion"].text()
    }
    fn group(&self) -> &str {
        split_api_version(self.api_version()).0
    }
    fn kind(&self) -> &str {
        self.json()["kind"].text()
    }
    fn is(&self, (group, kind): (&str, &str)) -> bool {
        self.kind() == kind && self.group() == group
    }
    fn name(&self) -> &str {
        self.json()["metadata"]["name"].text()
    }
    fn namespace(&self) -> &str {
        self.json()["metadata"]["namespace"].text()
    }
    fn uid(&self) -> &str {
        self.json()["metadata"]["uid"].text()
    }
    fn resource_version(&self) -> &str {
        self.json()["metadata"]["resourceVersion"].text()
    }
    /// The resource version as a number that orders changes to one kind; 0 if the server's are not numbers.
    fn revision(&self) -> u64 {
        self.resource_version().parse().unwrap_or(0)
    }
    fn label(&self, key: &str) -> Option<&str> {
        self.json()["metadata"]["labels"][key].as_str()
    }
    fn annotation(&self, key: &str) -> Option<&str> {
        self.json()["metadata"]["annotations"][key].as_str()
    }
    fn has_annotation(&self, key: &str) -> bool {
        self.annotation(key).is_some()
    }
    /// The annotations `key` and `key.<anything>`.
    fn annotation_family<'a>(&'a self, key: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.json()["metadata"]["annotations"]
            .entries()
            .filter(move |(name, _)| name.strip_prefix(key).is_some_and(|s| s.is_empty() || s.starts_with('.')))
            .map(|(name, value)| (name.as_str(), value.text()))
    }
    fn is_terminating(&self) -> bool {
        !self.json()["metadata"]["deletionTimestamp"].is_null()
    }
    fn condition(&self, kind: &str) -> Option<&Value> {
        self.json()["status"]["conditions"].items().iter().find(|condition| condition["type"] == kind)
    }
    fn condition_is(&self, kind: &str, status: &str) -> bool {
        self.condition(kind).is_some_and(|condition| condition["status"] == status)
    }
}

impl Object for Value {
    fn json(&self) -> &Value {
        self
    }
}

/// The map at `keys`, made if it is missing. `None` if something other than a map is in the way.
pub(crate) fn make_map<'a>(mut value: &'a mut Value, keys: &[&str]) -> Option<&'a mut Map<String, Value>> {
    for key in keys {
        value = value.as_object_mut()?.entry(*key).or_insert(Value::Null);
        if value.is_null() {
            *value = Value::Object(Map::new());
        }
    }
    value.as_object_mut()
}

pub(crate) fn set(object: &mut Value, parents: &[&str], key: &str, value: impl Into<Value>) {
    if let Some(map) = make_map(object, parents) {
        map.insert(key.into(), value.into());
    }
}

pub(crate) fn take(mut value: &mut Value, parents: &[&str], key: &str) -> Option<Value> {
    for parent in parents {
        value = value.get_mut(*parent)?;
    }
    value.as_object_mut()?.remove(key)
}

pub(crate) const METADATA: &[&str] = &["metadata"];
pub(crate) const LABELS: &[&str] = &["metadata", "labels"];
pub(crate) const ANNOTATIONS: &[&str] = &["metadata", "annotations"];
