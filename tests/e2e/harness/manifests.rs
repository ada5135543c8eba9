//! Building manifests, and reading statuses.

use serde_json::{Value, json};

pub const GLOBAL: &str = "kapp-controller-packaging-global";

/// Lays `patch` over `base`, as a JSON merge patch does.
pub fn merged(mut base: Value, patch: Value) -> Value {
    match (base.as_object_mut(), patch) {
        (Some(fields), Value::Object(patch)) => {
            for (key, value) in patch {
                let old = fields.remove(&key).unwrap_or_default();
                if !value.is_null() {
                    fields.insert(key, merged(old, value));
                }
            }
            base
        }
        (_, patch) => patch,
    }
}

/// A manifest with just a kind and a name. Kinds that are not built in here need an `apiVersion` merged in.
pub fn object(kind: &str, namespace: &str, name: &str) -> Value {
    let version = match kind {
        "App" => "kappctrl.k14s.io/v1alpha1",
        "PackageInstall" | "PackageRepository" => "packaging.carvel.dev/v1alpha1",
        "Package" | "PackageMetadata" => "data.packaging.carvel.dev/v1alpha1",
        "AppRun" | "InstallSet" | "Notifier" => "davit.dev/v1alpha1",
        "CustomResourceDefinition" => "apiextensions.k8s.io/v1",
        "Deployment" => "apps/v1",
        "Job" => "batch/v1",
        "Role" | "RoleBinding" | "ClusterRole" | "ClusterRoleBinding" => "rbac.authorization.k8s.io/v1",
        _ => "v1",
    };
    let namespace = Some(namespace).filter(|namespace| !namespace.is_empty());
    merged(
        json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}}),
        json!({"metadata": {"namespace": namespace}}),
    )
}

pub fn config_map(name: &str, value: &str) -> Value {
    merged(object("ConfigMap", "", name), json!({"data": {"value": value}}))
}

/// It stays unready until a test runs the namespace's workloads.
pub fn deployment(name: &str) -> Value {
    let labels = json!({"app": name});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "web"}]}});
    merged(object("Deployment", "", name), json!({"spec": {"selector": {"matchLabels": labels}, "template": pod}}))
}

pub fn stream(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("---\n{object}\n")).collect()
}

/// An App spec that renders one ytt template.
pub fn inline(template: &str) -> Value {
    json!({"fetch": [{"inline": {"paths": {"app.yml": template}}}], "template": [{"ytt": {}}], "deploy": [{"kapp": {}}]})
}

/// The App spec that almost every published Package has.
pub fn from_bundle(image: &str) -> Value {
    json!({
        "fetch": [{"imgpkgBundle": {"image": image}}],
        "template": [{"ytt": {"paths": ["config/"]}}, {"kbld": {"paths": ["-", ".imgpkg/images.yml"]}}],
        "deploy": [{"kapp": {}}],
    })
}

pub fn raw_options(options: &[&str]) -> Value {
    json!({"deploy": [{"kapp": {"rawOptions": options}}]})
}

pub fn condition<'a>(resource: &'a Value, kind: &str) -> Option<&'a Value> {
    resource["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind)
}

/// Carvel's condition, if the status is about the current generation.
pub fn phase(resource: &Value) -> &str {
    let current = resource["status"]["observedGeneration"] == resource["metadata"]["generation"];
    resource["status"]["conditions"][0]["type"].as_str().filter(|_| current).unwrap_or_default()
}

pub fn description(resource: &Value) -> &str {
    resource["status"]["friendlyDescription"].as_str().unwrap_or_default()
}

pub fn successes(app: &Value) -> u64 {
    app["status"]["consecutiveReconcileSuccesses"].as_u64().unwrap_or_default()
}
