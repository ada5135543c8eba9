//! Writes an install's App and its placeholder Secrets.

use std::collections::{BTreeMap, BTreeSet};

use davit_api::{App, AppSpec, PackageInstall, Reference};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Resource, ResourceExt};
use serde_json::json;

use super::desired::{DesiredApp, REF_NAME_ANNOTATION};
use crate::context::Context;
use crate::failure::{Failure, status_code};
use crate::names::Key;
use crate::store::{FIELD_MANAGER, Part};
use crate::{finalizer, owned_secrets};

const MANUALLY_CONTROLLED: &str = "ext.packaging.carvel.dev/manually-controlled";

fn post_params() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false }
}

/// Whether `app` was made for an install of its name. Taking any other App would prune what it deployed.
pub(super) fn is_ours(app: &App) -> bool {
    match app.owner_references().iter().find(|owner| owner.controller == Some(true)) {
        Some(owner) => owner.kind == PackageInstall::kind(&()) && owner.name == app.name_any(),
        None => app.annotations().contains_key(REF_NAME_ANNOTATION),
    }
}

pub(super) fn is_manual(app: &App) -> bool {
    app.annotations().contains_key(MANUALLY_CONTROLLED)
}

pub(super) async fn create(context: &Context, install: &PackageInstall, desired: DesiredApp) -> Result<(), Failure> {
    let key = Key::of(install);
    let metadata = ObjectMeta {
        name: Some(key.name.clone()),
        annotations: Some(desired.annotations),
        owner_references: Some(install.controller_owner_ref(&()).into_iter().collect()),
        finalizers: Some(vec![finalizer::APP.to_owned()]),
        ..ObjectMeta::default()
    };
    let app = App { metadata, spec: desired.spec, status: None };
    let created = context.apps.api(&key.namespace).create(&post_params(), &app).await;
    context.apps.observed(created.map_err(|error| Failure::request(format!("create App {key}"), &error))?);
    Ok(())
}

/// Writes only what differs, and leaves other annotations alone.
pub(super) async fn update(
    context: &Context,
    install: &PackageInstall,
    app: &App,
    spec: &AppSpec,
    annotations: &BTreeMap<String, String>,
) -> Result<(), Failure> {
    let set = |path: &str, value| json!({"op": "add", "path": path, "value": value});
    let mut operations = Vec::new();
    if app.spec != *spec {
        operations.push(set("/spec", json!(spec)));
    }
    for (name, value) in annotations.iter().filter(|(name, value)| app.annotations().get(*name) != Some(value)) {
        operations.push(match app.metadata.annotations {
            Some(_) => set(&format!("/metadata/annotations/{}", name.replace('/', "~1")), json!(value)),
            None => set("/metadata/annotations", json!(annotations)),
        });
    }
    if !app.owner_references().iter().any(|owner| Some(&owner.uid) == install.metadata.uid.as_ref()) {
        let others = app.owner_references().iter().filter(|owner| owner.controller != Some(true)).cloned();
        let owners: Vec<_> = others.chain(install.controller_owner_ref(&())).collect();
        operations.push(set("/metadata/ownerReferences", json!(owners)));
    }
    if operations.is_empty() {
        return Ok(());
    }
    let updated = context.apps.patch(app, Part::Object, operations).await;
    updated.map_err(|error| Failure::request(format!("update App {}", Key::of(app)), &error))
}

/// Creates those that are missing. For a new App all are likely to be, so it does not look first.
pub(super) async fn ensure_placeholders(
    context: &Context,
    install: &PackageInstall,
    placeholders: &BTreeSet<Reference>,
    app_exists: bool,
) -> Result<(), Failure> {
    let namespace = Key::of(install).namespace;
    let missing = match app_exists {
        true => context.references.read(&namespace, placeholders).await?.missing,
        false => placeholders.iter().cloned().collect(),
    };
    for reference in missing {
        let (Reference::Secret(name) | Reference::ConfigMap(name)) = &reference;
        let annotations = Some([("secretgen.carvel.dev/image-pull-secret".to_owned(), String::new())].into());
        let secret = Secret {
            metadata: ObjectMeta { annotations, ..owned_secrets::metadata(install, name) },
            type_: Some("kubernetes.io/dockerconfigjson".to_owned()),
            data: Some([(".dockerconfigjson".to_owned(), ByteString(br#"{"auths":{}}"#.to_vec()))].into()),
            ..Secret::default()
        };
        match Api::namespaced(context.client.clone(), &namespace).create(&post_params(), &secret).await {
            Ok(created) => context.references.written(created),
            Err(error) if status_code(&error) == Some(409) => {}
            Err(error) => return Err(Failure::request(format!("create {reference}"), &error)),
        }
    }
    Ok(())
}
