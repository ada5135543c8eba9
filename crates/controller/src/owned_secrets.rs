//! Secrets that the controller keeps for an App or an install.

use std::collections::BTreeMap;

use davit_model::status_code;
use davit_runtime::{Raw, Stored, post_params};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, ListParams, ObjectMeta};
use kube::{Api, Client, ResourceExt};

const OWNER_LABEL: &str = "davit.dev/owner-uid";

pub(crate) fn label(owner: &impl Stored) -> BTreeMap<String, String> {
    [(OWNER_LABEL.to_owned(), owner.uid().unwrap_or_default())].into()
}

pub(crate) fn selector(owner: &impl Stored) -> ListParams {
    selector_of(owner.meta())
}

fn selector_of(owner: &ObjectMeta) -> ListParams {
    ListParams::default().labels(&format!("{OWNER_LABEL}={}", owner.uid.as_deref().unwrap_or_default()))
}

/// For an App that goes in another way than by its own deletion. A render with delete hooks has no owner reference.
pub(crate) async fn delete_renders(client: &Client, app: &ObjectMeta) -> kube::Result<()> {
    let secrets = Api::<Secret>::namespaced(client.clone(), app.namespace.as_deref().unwrap_or_default());
    let renders = selector_of(app).fields("type=davit.dev/render");
    secrets.delete_collection(&DeleteParams::default(), &renders).await.map(drop)
}

pub(crate) fn metadata(owner: &impl Stored, name: &str) -> ObjectMeta {
    ObjectMeta {
        name: Some(name.to_owned()),
        namespace: owner.namespace(),
        labels: Some(label(owner)),
        owner_references: Some(owner.controller_owner_ref(&()).into_iter().collect()),
        ..ObjectMeta::default()
    }
}

/// Creates the Secret, or replaces the one of its name. That costs the API server less than applying it.
pub(crate) async fn write(client: &Client, secret: &Secret) -> kube::Result<()> {
    let (name, namespace) = (secret.name_any(), secret.namespace().unwrap_or_default());
    match Raw::create(client, &namespace, secret).await {
        Err(error) if status_code(&error) == Some(409) => {
            Api::namespaced(client.clone(), &namespace).replace(&name, &post_params(), secret).await.map(drop)
        }
        created => created.map(drop),
    }
}

/// Deletes them now, so that nothing is left when the owner goes. The garbage collector covers a failure.
pub(crate) async fn delete_all(client: &Client, owner: &impl Stored) {
    let secrets = Api::<Secret>::namespaced(client.clone(), &owner.namespace().unwrap_or_default());
    if let Err(error) = secrets.delete_collection(&DeleteParams::default(), &selector(owner)).await {
        tracing::debug!(code = status_code(&error), "leaving owned Secrets to the garbage collector");
    }
}
