//! The App that an install wants: a pure function of the install, the Package and the controller's defaults.

use std::collections::BTreeMap;

use davit_api::{
    AppSpec, ChosenSyncPeriod, InlineRef, InlineSource, KeyRef, LocalRef, Package, PackageInstall, ValuesSource,
};
use kube::ResourceExt;

use crate::config::Defaults;
use crate::effective::{install_sync_period, layer_options};
use crate::failure::Failure;
use crate::names::derived_name;

pub(crate) const REF_NAME_ANNOTATION: &str = "packaging.carvel.dev/package-ref-name";
pub(crate) const VERSION_ANNOTATION: &str = "packaging.carvel.dev/package-version";
const EXTENSION: &str = "ext.packaging.carvel.dev/";

#[derive(Debug)]
pub(super) struct DesiredApp {
    pub spec: AppSpec,
    pub annotations: BTreeMap<String, String>,
    /// Empty registry Secrets, for secretgen-controller to fill.
    pub placeholders: Vec<String>,
    pub sync_period: ChosenSyncPeriod,
}

pub(super) fn desired_app(
    install: &PackageInstall,
    package: &Package,
    defaults: &Defaults,
) -> Result<DesiredApp, Failure> {
    let invalid = |problem| Failure::new("InvalidPackage", format!("Package {} {problem}", package.name_any()));
    let template = package.spec.template.as_ref().and_then(|template| template.spec.as_ref());
    let template = template.ok_or_else(|| invalid("has no spec.template.spec"))?;
    let mut spec = with_controls(template.clone(), install);

    let (asked, sync_period) =
        install_sync_period(install.spec.sync_period.as_ref(), template.sync_period.as_ref(), defaults);
    spec.sync_period = Some(asked);

    let kapp = spec.deploy.first_mut().and_then(|step| step.kapp.as_mut());
    let kapp = kapp.ok_or_else(|| invalid("has no deploy step, such as `deploy: [kapp: {}]`"))?;
    if let Some(own) = install.spec.deploy.as_ref().and_then(|deploy| deploy.kapp.as_ref()) {
        kapp.raw_options = layer_options(&kapp.raw_options, &own.raw_options);
    }

    apply_template_annotations(&mut spec, install);
    add_values(&mut spec, install, package)?;
    let placeholders = set_fetch_secrets(&mut spec, install);
    let annotations = [(REF_NAME_ANNOTATION, &package.spec.ref_name), (VERSION_ANNOTATION, &package.spec.version)];
    let annotations = annotations.map(|(key, value)| (key.to_owned(), value.clone())).into();
    Ok(DesiredApp { spec, annotations, placeholders, sync_period })
}

/// Sets what only the consumer decides. An author's values for these never count.
pub(super) fn with_controls(spec: AppSpec, install: &PackageInstall) -> AppSpec {
    AppSpec {
        default_namespace: install.spec.default_namespace.clone(),
        drift_policy: install.spec.drift_policy,
        managed_by: install.spec.managed_by.clone(),
        service_account_name: install.spec.service_account_name.clone(),
        cluster: install.spec.cluster.clone(),
        paused: install.spec.paused,
        canceled: install.spec.canceled,
        noop_delete: install.spec.noop_delete,
        ..spec
    }
}

fn extension<'a>(install: &'a PackageInstall, name: &str) -> Option<&'a String> {
    install.annotations().get(&format!("{EXTENSION}{name}"))
}

/// The values of `name` and `name.<suffix>`, in order of suffix.
fn extensions(install: &PackageInstall, name: &str) -> Vec<KeyRef> {
    let matches = |key: &str| {
        let suffix = key.strip_prefix(EXTENSION).and_then(|key| key.strip_prefix(name));
        suffix.is_some_and(|suffix| suffix.is_empty() || suffix.starts_with('.'))
    };
    let found = install.annotations().iter().filter(|(key, _)| matches(key));
    found.map(|(_, secret)| KeyRef { name: secret.clone(), key: String::new() }).collect()
}

fn as_files(KeyRef { name, key }: KeyRef) -> InlineSource {
    InlineSource { secret_ref: Some(InlineRef { name, key, ..InlineRef::default() }), config_map_ref: None }
}

fn as_values(secret: KeyRef) -> ValuesSource {
    ValuesSource { secret_ref: Some(secret), ..ValuesSource::default() }
}

fn apply_template_annotations(spec: &mut AppSpec, install: &PackageInstall) {
    if let Some(ytt) = spec.template.iter_mut().find_map(|step| step.ytt.as_mut()) {
        for secret in extensions(install, "ytt-paths-from-secret-name") {
            ytt.inline.get_or_insert_default().paths_from.push(as_files(secret));
        }
    }
    if let Some(helm) = spec.template.iter_mut().find_map(|step| step.helm_template.as_mut()) {
        helm.values_from
            .extend(extensions(install, "helm-template-values-from-secret-name").into_iter().map(as_values));
        if let Some(name) = extension(install, "helm-template-name") {
            helm.name.clone_from(name);
        }
        if let Some(namespace) = extension(install, "helm-template-namespace") {
            helm.namespace.clone_from(namespace);
        }
    }
}

fn add_values(spec: &mut AppSpec, install: &PackageInstall, package: &Package) -> Result<(), Failure> {
    let mut step = spec.template.iter_mut().find(|step| step.ytt.is_some() || step.helm_template.is_some());
    for (index, values) in install.spec.values.iter().enumerate() {
        let secret = values.secret_ref.clone().filter(|secret| !secret.name.is_empty());
        let secret =
            secret.ok_or_else(|| Failure::invalid_spec(format!("spec.values[{index}] needs secretRef.name")))?;
        match step.as_mut().map(|step| (&mut step.ytt, &mut step.helm_template)) {
            Some((Some(ytt), _)) if extension(install, "ytt-data-values-overlays").is_some() => {
                ytt.inline.get_or_insert_default().paths_from.push(as_files(secret));
            }
            Some((Some(ytt), _)) => ytt.values_from.push(as_values(secret)),
            Some((_, Some(helm))) => helm.values_from.push(as_values(secret)),
            _ => {
                let name = package.name_any();
                let message =
                    format!("spec.values would have no effect: Package {name} has no ytt or helmTemplate step");
                return Err(Failure::invalid_spec(message));
            }
        }
    }
    Ok(())
}

/// Returns the names of the placeholder Secrets that it refers to.
fn set_fetch_secrets(spec: &mut AppSpec, install: &PackageInstall) -> Vec<String> {
    let mut placeholders = Vec::new();
    for (index, step) in spec.fetch.iter_mut().enumerate() {
        let from_registry = step.image.is_some() || step.imgpkg_bundle.is_some();
        let Some(slot) = step.secret_ref_slot() else { continue };
        if let Some(name) = extension(install, &format!("fetch-{index}-secret-name")) {
            *slot = Some(LocalRef { name: name.clone() });
        } else if from_registry && slot.is_none() {
            let name = derived_name(&install.name_any(), &format!("-fetch-{index}"));
            placeholders.push(name.clone());
            *slot = Some(LocalRef { name });
        }
    }
    placeholders
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::Settings;
    use crate::config::Config;

    fn desired(extensions: &[(&str, &str)], spec: Value, mut template: Value) -> Result<Value, Failure> {
        let annotations: BTreeMap<_, _> =
            extensions.iter().map(|(key, value)| (format!("{EXTENSION}{key}"), value)).collect();
        let install = json!({"metadata": {"name": "web", "annotations": annotations}, "spec": spec});
        template.as_object_mut().unwrap().entry("deploy").or_insert(json!([{"kapp": {}}]));
        let package = json!({"metadata": {"name": "p"}, "spec": {"refName": "r", "version": "1.0.0", "template": {"spec": template}}});
        let defaults = Config::initial(&Settings::default()).unwrap().defaults;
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
    fn values_go_to_the_first_step_that_takes_them() {
        let values = json!({"values": [{"secretRef": {"name": "v", "key": "k"}}]});
        let annotations = [
            ("helm-template-values-from-secret-name", "h"),
            ("helm-template-name", "release"),
            ("helm-template-namespace", "there"),
            ("ytt-paths-from-secret-name.2", "c"),
            ("ytt-paths-from-secret-name.10", "b"),
            ("ytt-paths-from-secret-name", "a"),
            ("ytt-paths-from-secret-names", "unrelated"),
        ];
        let steps = json!({"template": [{"cue": {}}, {"helmTemplate": {}}, {"ytt": {}}, {"ytt": {}}]});
        let secret = |name| json!({"secretRef": {"name": name}});
        let expected = json!([
            {"cue": {}},
            {"helmTemplate": {"name": "release", "namespace": "there", "valuesFrom": [secret("h"), values["values"][0]]}},
            {"ytt": {"inline": {"pathsFrom": [secret("a"), secret("b"), secret("c")]}}},
            {"ytt": {}},
        ]);
        assert_eq!(desired(&annotations, values.clone(), steps).unwrap()["template"], expected);

        let as_overlay =
            desired(&[("ytt-data-values-overlays", "")], values.clone(), json!({"template": [{"ytt": {}}]}));
        assert_eq!(as_overlay.unwrap()["template"], json!([{"ytt": {"inline": {"pathsFrom": values["values"]}}}]));
        assert!(desired(&[], values, json!({"template": [{"kbld": {}}]})).unwrap_err().message.contains("no effect"));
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
