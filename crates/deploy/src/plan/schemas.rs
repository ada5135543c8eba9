//! Reads the schemas of custom kinds, each at most once in a run.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::api::{Api, Refusal, Resource, api_root, escape};
use crate::object::Object;

#[derive(Default)]
pub(crate) struct Schemas(Mutex<HashMap<String, Arc<Value>>>);

impl Schemas {
    /// Null if no CRD defines the kind, or the account cannot see how.
    pub(crate) async fn of(&self, resource: &Resource, api: &Api) -> Result<Arc<Value>, Refusal> {
        let (mut known, name) = (self.0.lock().await, resource.collection(""));
        if let Some(schema) = known.get(&name) {
            return Ok(schema.clone());
        }
        let schema = match from_crd(resource, api).await {
            Err(Refusal { code: 403, .. }) => from_openapi(resource, api).await,
            read => read,
        };
        let schema = Arc::new(schema.or_else(|why| if why.is_transient() { Err(why) } else { Ok(Value::Null) })?);
        known.insert(name, schema.clone());
        Ok(schema)
    }
}

async fn from_crd(resource: &Resource, api: &Api) -> Result<Value, Refusal> {
    let name = format!("{}.{}", resource.plural, resource.group);
    let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}", escape(&name));
    let crd = api.get_path(&path).await?.unwrap_or_default();
    let version = crd["spec"]["versions"].items().iter().find(|version| version["name"] == resource.version);
    Ok(version.map(|version| version["schema"]["openAPIV3Schema"].clone()).unwrap_or_default())
}

/// Any account may read this, but it covers a whole group and lags behind the CRD.
async fn from_openapi(resource: &Resource, api: &Api) -> Result<Value, Refusal> {
    let Resource { group, version, kind, .. } = resource;
    let document = api.get_path(&format!("/openapi/v3{}", api_root(group, version))).await?.unwrap_or_default();
    let name = json!({"group": group, "version": version, "kind": kind});
    let mut schemas = document["components"]["schemas"].entries().map(|(_, schema)| schema);
    let found = schemas.find(|schema| schema["x-kubernetes-group-version-kind"].items().contains(&name));
    Ok(found.cloned().unwrap_or_default())
}
