//! The App that an install wants: a pure function of the install, the Package and the controller's defaults.

use std::collections::{BTreeMap, BTreeSet};

use davit_api::{
    App, AppSpec, ChosenSyncPeriod, KustomizeStep, LocalRef, Package, PackageInstall, Reference, TemplateStep,
};
use kube::ResourceExt;
use kube::api::ObjectMeta;

use super::placeholders::assign_placeholders;
use super::values::{self, extension};
use crate::defaults::{Defaults, layer_health_checks, layer_options};
use crate::{Failure, Reason};

pub const REF_NAME_ANNOTATION: &str = "packaging.carvel.dev/package-ref-name";
pub const VERSION_ANNOTATION: &str = "packaging.carvel.dev/package-version";

#[derive(Debug)]
pub struct DesiredApp {
    pub spec: AppSpec,
    pub annotations: BTreeMap<String, String>,
    pub placeholders: BTreeSet<Reference>,
    pub sync_period: ChosenSyncPeriod,
}

impl DesiredApp {
    /// As the controller would create it for `install`, apart from its owner and finalizer.
    pub fn into_app(self, install: &PackageInstall) -> App {
        let (name, namespace, annotations) = (Some(install.name_any()), install.namespace(), Some(self.annotations));
        App {
            metadata: ObjectMeta { name, namespace, annotations, ..ObjectMeta::default() },
            spec: self.spec,
            status: None,
        }
    }
}

/// Empty for an App that has no install.
pub fn package_version(app: &App) -> &str {
    app.annotations().get(VERSION_ANNOTATION).map_or("", String::as_str)
}

pub fn desired_app(install: &PackageInstall, package: &Package, defaults: &Defaults) -> Result<DesiredApp, Failure> {
    let invalid = |problem| Failure::new(Reason::InvalidPackage, format!("Package {} {problem}", package.name_any()));
    let template = package.spec.template.as_ref().and_then(|template| template.spec.as_ref());
    let template = template.ok_or_else(|| invalid("has no spec.template.spec"))?;
    let mut spec = with_controls(template.clone(), install);

    let (asked, sync_period) =
        defaults.install_sync_period(install.spec.sync_period.as_ref(), template.sync_period.as_ref());
    spec.sync_period = Some(asked);

    let kapp = spec.deploy.first_mut().and_then(|step| step.kapp.as_mut());
    let kapp = kapp.ok_or_else(|| invalid("has no deploy step, such as `deploy: [kapp: {}]`"))?;
    if let Some(own) = install.spec.deploy.as_ref().and_then(|deploy| deploy.kapp.as_ref()) {
        kapp.raw_options = layer_options(&kapp.raw_options, &own.raw_options);
    }

    spec.health_check_exprs = layer_health_checks(&spec.health_check_exprs, &install.spec.health_check_exprs);
    spec.restart_on_config_change = install.spec.restart_on_config_change.or(spec.restart_on_config_change);
    spec.dependencies.extend(package.spec.dependencies.iter().cloned());
    values::apply(&mut spec, install, package)?;
    if !install.spec.patches.is_empty() {
        let kustomize = Some(KustomizeStep { path: "-".into(), patches: install.spec.patches.clone() });
        spec.template.push(TemplateStep { kustomize, ..TemplateStep::default() });
    }
    apply_fetch_annotations(&mut spec, install);
    let placeholders = assign_placeholders(&mut spec.fetch, &install.name_any());
    let annotations = [(REF_NAME_ANNOTATION, &package.spec.ref_name), (VERSION_ANNOTATION, &package.spec.version)];
    let annotations = annotations.map(|(key, value)| (key.to_owned(), value.clone())).into();
    Ok(DesiredApp { spec, annotations, placeholders, sync_period })
}

/// Sets what only the consumer decides. An author's values for these never count, but demands for signatures add up.
pub fn with_controls(mut spec: AppSpec, install: &PackageInstall) -> AppSpec {
    let demand = install.spec.verify.clone().filter(|demand| !spec.required_signatures.contains(demand));
    spec.required_signatures.extend(demand);
    AppSpec {
        default_namespace: install.spec.default_namespace.clone(),
        drift_policy: install.spec.drift_policy,
        change: install.spec.change.for_app(),
        values_validation: install.spec.values_validation,
        managed_by: install.spec.managed_by.clone(),
        service_account_name: install.spec.service_account_name.clone(),
        cluster: install.spec.cluster.clone(),
        paused: install.spec.paused,
        canceled: install.spec.canceled,
        noop_delete: install.spec.noop_delete,
        ..spec
    }
}

fn apply_fetch_annotations(spec: &mut AppSpec, install: &PackageInstall) {
    for (index, step) in spec.fetch.iter_mut().enumerate() {
        if let (Some(slot), Some(name)) =
            (step.secret_ref_slot(), extension(install, &format!("fetch-{index}-secret-name")))
        {
            *slot = Some(LocalRef { name: name.clone() });
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::values::EXTENSION;
    use super::*;

    fn desired(extensions: &[(&str, &str)], spec: Value, mut template: Value) -> Result<Value, Failure> {
        let annotations: BTreeMap<_, _> =
            extensions.iter().map(|(key, value)| (format!("{EXTENSION}{key}"), value)).collect();
        let install = json!({"metadata": {"name": "web", "annotations": annotations}, "spec": spec});
        template.as_object_mut().unwrap().entry("deploy").or_insert(json!([{"kapp": {}}]));
        let package = json!({"metadata": {"name": "p"}, "spec": {"refName": "r", "version": "1.0.0", "template": {"spec": template}}});
        let defaults = Defaults::default();
        let app = desired_app(
            &serde_json::from_value(install).unwrap(),
            &serde_json::from_value(package).unwrap(),
            &defaults,
        );
        Ok(serde_json::to_value(app?.spec).unwrap())
    }

    #[test]
    fn an_author_cannot_set_the_account_or_policy() {
        let template = json!({
            "serviceAccountName": "admin", "cluster": {"namespace": "x"}, "paused": true, "noopDelete": true,
            "defaultNamespace": "kube-system", "driftPolicy": "Ignore", "managedBy": "author",
            "approval": "Manual", "onFailure": "Rollback", "dependsOn": [{"name": "x"}], "runTemplate": {},
            "upgrades": {"windows": [{"schedule": "* * * * *", "duration": "1h"}]}, "approvedBy": {"user": "u"},
        });
        assert_eq!(
            desired(&[], json!({}), template).unwrap(),
            json!({"deploy": [{"kapp": {}}], "syncPeriod": "10m0s"})
        );
    }

    #[test]
    fn the_authors_deploy_step_passes_through_ahead_of_the_consumers_options() {
        let kapp = |options| json!({"intoNs": "a", "delete": {"rawOptions": ["--wait=false"]}, "rawOptions": options});
        let install = json!({"deploy": {"kapp": {"rawOptions": ["--wait=true"]}}});
        let app = desired(&[], install, json!({"deploy": [{"kapp": kapp(json!(["--wait=false"]))}]})).unwrap();
        assert_eq!(app["deploy"][0]["kapp"], kapp(json!(["--wait=false", "--wait=true"])));
    }

    #[test]
    fn registry_steps_get_a_placeholder_unless_they_have_a_secret() {
        let fetch = json!([{"inline": {}}, {"image": {}}, {"imgpkgBundle": {"secretRef": {"name": "own"}}}, {"git": {}}, {"http": {}}]);
        let app = desired(&[("fetch-3-secret-name", "mine")], json!({}), json!({"fetch": fetch})).unwrap();
        let spec: AppSpec = serde_json::from_value(app).unwrap();
        let secrets: Vec<_> =
            spec.fetch.iter().map(|step| step.secret_ref().map_or("", |secret| &secret.name)).collect();
        assert_eq!(secrets, ["", "web-fetch-1", "own", "mine", ""]);
    }
}
