//! Writes an install's App and its placeholder Secrets.

use std::collections::BTreeMap;

use davit_api::{App, AppSpec, PackageInstall};
use davit_model::install::{DesiredApp, REF_NAME_ANNOTATION};
use davit_model::upgrades::rule_lost;
use davit_model::{Failure, Reason};
use davit_runtime::{Key, Part};
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use serde_json::json;

use crate::context::Context;
use crate::finalizer;

const MANUALLY_CONTROLLED: &str = "ext.packaging.carvel.dev/manually-controlled";

/// Whether `app` was made for an install of its name. Taking any other App would prune what it deployed.
pub(super) fn is_ours(app: &App) -> bool {
    match app.owner_references().iter().find(|owner| owner.controller == Some(true)) {
        Some(owner) => owner.kind == PackageInstall::kind(&()) && owner.name == app.name_any(),
        None => app.annotations().contains_key(REF_NAME_ANNOTATION),
    }
}

/// Refuses to take over an App at the cost of its approval, windows or freezes.
pub(super) fn check_takeover(install: &PackageInstall, app: &App) -> Result<(), Failure> {
    if is_owned_by(app, install) || is_manual(app) {
        return Ok(());
    }
    let Some(field) = rule_lost(&app.spec.change, &install.spec.change) else { return Ok(()) };
    let message = format!(
        "App {} exists and would lose its spec.{field}; give this install the same, or change it on the App",
        Key::of(app)
    );
    Err(Failure::new(Reason::AppConflict, message))
}

fn is_owned_by(app: &App, install: &PackageInstall) -> bool {
    app.owner_references().iter().any(|owner| Some(&owner.uid) == install.metadata.uid.as_ref())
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
    context.apps.create(&key, &app).await.map_err(|error| Failure::request(format!("create App {key}"), &error))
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
        // The App prunes by the spec that it is given. If the install has changed, its worker has been woken.
        if !context.installs.confirm(install).await? {
            return Ok(());
        }
        operations.push(set("/spec", json!(spec)));
    }
    for (name, value) in annotations.iter().filter(|(name, value)| app.annotations().get(*name) != Some(value)) {
        operations.push(match app.metadata.annotations {
            Some(_) => set(&format!("/metadata/annotations/{}", name.replace('/', "~1")), json!(value)),
            None => set("/metadata/annotations", json!(annotations)),
        });
    }
    if !is_owned_by(app, install) {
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
