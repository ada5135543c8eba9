//! An object as the API server sent it. Most arrive twice, by reply and by watch, and are decoded once or not at all.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use kube::api::{ObjectMeta, PostParams};
use kube::core::Request;
use kube::{Client, Resource};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

pub struct Raw<K> {
    /// Only the name, namespace, uid and resource version.
    metadata: ObjectMeta,
    /// Without `managedFields`, which is most of the work in decoding and is never read.
    text: String,
    kind: PhantomData<fn() -> K>,
}

#[derive(Deserialize)]
struct Head<'a> {
    #[serde(borrow)]
    metadata: Identity<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity<'a> {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    #[serde(borrow)]
    managed_fields: Option<&'a RawValue>,
}

impl<K: DeserializeOwned> Raw<K> {
    pub fn decode(&self) -> Result<K, serde_json::Error> {
        serde_json::from_str(&self.text)
    }
}

impl<K: Resource<DynamicType = ()> + Serialize> Raw<K> {
    pub async fn create(client: &Client, namespace: &str, object: &K) -> Result<Self, kube::Error> {
        let body = serde_json::to_vec(object).map_err(kube::Error::SerdeError)?;
        let request = Request::new(K::url_path(&(), Some(namespace))).create(&post_params(), body);
        client.request(request.map_err(kube::Error::BuildRequest)?).await
    }
}

impl<'de, K> Deserialize<'de> for Raw<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut text = Box::<str>::from(Box::<RawValue>::deserialize(deserializer)?).into_string();
        let Identity { name, namespace, uid, resource_version, managed_fields } =
            serde_json::from_str::<Head<'_>>(&text).map_err(D::Error::custom)?.metadata;
        if let Some(fields) = managed_fields.map(RawValue::get) {
            let start = fields.as_ptr().addr() - text.as_ptr().addr();
            text.replace_range(start..start + fields.len(), "null");
        }
        let metadata = ObjectMeta { name, namespace, uid, resource_version, ..ObjectMeta::default() };
        Ok(Self { metadata, text, kind: PhantomData })
    }
}

impl<K> Clone for Raw<K> {
    fn clone(&self) -> Self {
        Self { metadata: self.metadata.clone(), text: self.text.clone(), kind: PhantomData }
    }
}

impl<K> fmt::Debug for Raw<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.metadata.fmt(f)
    }
}

impl<K: Resource<DynamicType = ()>> Resource for Raw<K> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn metadata_api() -> bool {
        K::metadata_api()
    }

    fn kind(unit: &()) -> Cow<'_, str> {
        K::kind(unit)
    }

    fn group(unit: &()) -> Cow<'_, str> {
        K::group(unit)
    }

    fn version(unit: &()) -> Cow<'_, str> {
        K::version(unit)
    }

    fn plural(unit: &()) -> Cow<'_, str> {
        K::plural(unit)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

pub const FIELD_MANAGER: &str = "davit";

pub fn post_params() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false }
}

/// Resource versions of one kind are increasing numbers.
pub fn version_of(object: &impl Resource) -> u64 {
    object.meta().resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use kube::core::{ObjectList, WatchEvent};

    use super::*;

    #[test]
    fn lists_and_events_keep_all_but_the_managed_fields_and_survive_a_bad_object() {
        let good = r#"{"data": {"é": "1"}, "metadata": {"managedFields": [{"manager": "é"}], "name": "a"}}"#;
        let list =
            format!(r#"{{"kind": "List", "metadata": {{}}, "items": [{{"metadata": {{}}, "data": 7}}, {good}]}}"#);
        let items = serde_json::from_str::<ObjectList<Raw<ConfigMap>>>(&list).unwrap().items;
        let event = serde_json::from_str(&format!(r#"{{"type": "ADDED", "object": {good}}}"#)).unwrap();
        let WatchEvent::<Raw<ConfigMap>>::Added(watched) = event else { unreachable!() };
        let expected: ConfigMap = serde_json::from_str(r#"{"data": {"é": "1"}, "metadata": {"name": "a"}}"#).unwrap();
        assert!(items[0].decode().is_err());
        assert_eq!([items[1].decode().unwrap(), watched.decode().unwrap()], [expected.clone(), expected]);
    }
}
