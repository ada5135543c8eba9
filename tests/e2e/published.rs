//! Published packages, pushed unchanged, install with their locked images, idle without a write, and leave nothing.

use crate::harness::*;

fn images<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
    match value {
        Value::Object(fields) => {
            found.extend(fields.get("image").and_then(Value::as_str));
            fields.values().for_each(|field| images(field, found));
        }
        Value::Array(items) => items.iter().for_each(|item| images(item, found)),
        _ => {}
    }
}

fn round_trip(package: &str, values: Option<&str>, options: &[&str]) {
    let dir = project_dir().join("../shared/ytt/packages").join(package);
    assert!(dir.is_dir(), "{} is missing", dir.display());
    let tenant = Tenant::new("published");
    let content = [read_files(&dir, "config"), read_files(&dir, ".imgpkg")].concat();
    tenant.package("1.0.0", merged(from_bundle(&push_bundle(&format!("{package}:1"), &content)), raw_options(options)));
    let values = values.map(|file| std::fs::read_to_string(dir.join("values").join(file)).unwrap());
    tenant.secret("values", &[("values.yml", &values.unwrap_or_default())]);
    let install = tenant.install("", json!({"syncPeriod": "2s", "values": [{"secretRef": {"name": "values"}}]}));

    let footprint = |app: &Value| app["status"]["deploy"]["kapp"]["associatedResources"].clone();
    let app = tenant.wait(&tenant.object("App", "web"), "to succeed", |app| {
        let namespaces = footprint(app)["namespaces"].as_array().cloned().unwrap_or_default();
        namespaces
            .iter()
            .filter_map(Value::as_str)
            .filter(|it| *it != "(cluster)")
            .for_each(|it| tenant.run_workloads(it));
        phase(app) == "ReconcileSucceeded"
    });
    tenant.running(&install, "1.0.0");

    let footprint = footprint(&app);
    let label = footprint["label"].as_str().unwrap();
    let workloads = ["deployments", "daemonsets"]
        .map(|kind| tenant.list(&format!("/apis/apps/v1/{kind}?labelSelector={label}")))
        .concat();
    let (lock, mut used) = (std::fs::read_to_string(dir.join(".imgpkg/images.yml")).unwrap(), Vec::new());
    workloads.iter().for_each(|workload| images(&workload["spec"], &mut used));
    assert!(
        !used.is_empty() && used.iter().all(|image| image.contains("@sha256:") && lock.contains(image)),
        "{used:?}"
    );

    let writes = tenant.writes();
    tenant.synced(&app, 2);
    assert_eq!(tenant.writes(), writes);

    tenant.remove(&install);
    for written in writes
        .iter()
        .filter_map(|url| url.split_once('?'))
        .map(|(url, _)| url)
        .filter(|url| url.matches('/').count() > 3)
    {
        let left = tenant.request("GET", written, "application/json", &Value::Null);
        // kube-system is never deleted: it only loses the label.
        let ours = |left: &Value| left["metadata"]["labels"]["kapp.k14s.io/app"].is_string();
        assert!(!left.is_ok_and(|left| ours(&left)), "{written} is left");
    }
    assert_eq!(tenant.find("ConfigMap", "web.app"), None);
}

#[test]
#[ignore = "needs a cluster and ../shared: run hack/test"]
fn cert_manager() {
    round_trip("tce-cert-manager-1.9.1", Some("namespace.yml"), &[]);
}

#[test]
#[ignore = "needs a cluster and ../shared: run hack/test"]
fn contour() {
    round_trip("tce-contour-1.19.1", None, &[]);
}

#[test]
#[ignore = "needs a cluster and ../shared: run hack/test"]
fn fluent_bit() {
    round_trip("tce-fluent-bit-1.9.5", None, &[]);
}

#[test]
#[ignore = "needs a cluster and ../shared: run hack/test"]
fn multus() {
    round_trip("tce-multus-cni-3.8.0", None, &[]);
}

#[test]
#[ignore = "needs a cluster and ../shared: run hack/test"]
fn whereabouts() {
    round_trip("tce-whereabouts-0.5.4", None, &[]);
}

#[test]
#[ignore = "needs a cluster and ../shared: run hack/test"]
fn source_controller() {
    round_trip("tanzu-source-controller-1.1.2", None, &[]);
}

/// Its APIService never becomes available, as no Pod runs.
#[test]
#[ignore = "needs a cluster and ../shared: run hack/test"]
fn metrics_server() {
    round_trip("tce-metrics-server-0.6.2", None, &["--wait=false"]);
}
