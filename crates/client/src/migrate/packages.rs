//! Copies the stored Packages into davit's CRDs.
//!
//! The APIService hides `v1alpha1` of those CRDs, and davit starts the moment it goes. Starting on half the Packages,
//! it could deploy a global one in place of a local one. So they are written first, through a passing second version.

use davit_model::names::storable_name;
use futures::{StreamExt, TryStreamExt, stream};
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use serde_json::{Value, json};

use super::title::title;
use crate::error::{Attempt, Result};
use crate::session::{FIELD_MANAGER, Session, checked, patch_params};

pub(super) const GROUP: &str = "data.packaging.carvel.dev";
pub(super) const SIDE_DOOR: &str = "v1alpha0";
pub(super) const KINDS: [&str; 2] = ["Package", "PackageMetadata"];
const WRITES_IN_FLIGHT: usize = 16;

pub(super) fn resource(version: &str, kind: &str) -> ApiResource {
    ApiResource::from_gvk_with_plural(
        &GroupVersionKind::gvk(GROUP, version, kind),
        &format!("{}s", kind.to_lowercase()),
    )
}

/// A stored object as davit's, under the name that a repository would give it.
pub(super) fn converted(stored: &Value) -> Value {
    let (old, mut spec) = (&stored["metadata"], stored["spec"].clone());
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (kind, name) = match stored["kind"] == "InternalPackage" {
        true => (KINDS[0], format!("{}.{}", text(&spec["refName"]), text(&spec["version"]))),
        false => (KINDS[1], text(&old["name"])),
    };
    let mut metadata = json!({"name": storable_name(&name), "namespace": old["namespace"]});
    for key in ["labels", "annotations", "ownerReferences"].into_iter().filter(|key| !old[key].is_null()) {
        metadata[key] = old[key].clone();
    }
    spec.as_object_mut().into_iter().for_each(|spec| spec.retain(|_, field| !field.is_null()));
    json!({"apiVersion": format!("{GROUP}/{SIDE_DOOR}"), "kind": kind, "metadata": metadata, "spec": spec})
}

impl Session {
    pub(super) async fn copy_packages(&self) -> Result<()> {
        // Read anew, as kapp-controller could write until it stopped.
        let stored = self.stored_packages().await?;
        let staying = stored.iter().filter(|object| object["metadata"]["deletionTimestamp"].is_null());
        stream::iter(staying)
            .map(|object| self.copy(converted(object)))
            .buffer_unordered(WRITES_IN_FLIGHT)
            .try_collect()
            .await
    }

    async fn copy(&self, object: Value) -> Result<()> {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let (namespace, name) = (checked(text("/metadata/namespace"))?, text("/metadata/name"));
        let api =
            Api::<DynamicObject>::namespaced_with(self.client.clone(), namespace, &resource(SIDE_DOOR, text("/kind")));
        let action = format!("create {}", title(&object));
        let mut known = object.clone();
        known["spec"] = served_part(&object)?;
        match api.patch(name, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(&known)).await {
            Err(kube::Error::Api(status))
                if status.details.iter().flat_map(|it| &it.causes).any(|it| it.reason == "NamespaceTerminating") =>
            {
                return Ok(());
            }
            written => written.to(&action)?,
        };
        // A field manager of a version that is no longer served would break later applies.
        let forget = json!({"metadata": {"managedFields": [{}]}});
        api.patch(name, &patch_params(false), &Patch::Merge(&forget)).await.to(&action).map(drop)
    }
}

/// The spec without the fields that the checks warned of, which an apply would refuse.
fn served_part(object: &Value) -> Result<Value> {
    let spec = object["spec"].clone();
    Ok(match object["kind"] == KINDS[0] {
        true => json!(serde_json::from_value::<davit_api::PackageSpec>(spec)?),
        false => json!(serde_json::from_value::<davit_api::PackageMetadataSpec>(spec)?),
    })
}
