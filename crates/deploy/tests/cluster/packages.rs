//! Published packages, as the real ytt renders them. They are third-party data, kept beside the repository.

use davit_deploy::leftovers;
use futures::future::join_all;
use serde_json::Value;

use crate::harness::*;

const PACKAGES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/ytt/packages");

async fn install_sync_and_delete((package, values): (&str, &str)) {
    let file = std::fs::File::open(format!("{PACKAGES}/{package}/expected/{values}.json.gz")).unwrap();
    let documents: Vec<Value> =
        serde_json::from_reader(std::io::BufReader::new(flate2::read::GzDecoder::new(file))).unwrap();
    let yaml: String = documents.iter().map(|document| format!("--- {document}\n")).collect();
    // With no kubelet, their Pods never start.
    let mut lab = Lab::new().await.with(&["--wait=false"]);
    let installed = lab.sync(&yaml).await;
    let objects = documents.iter().filter(|document| document["kind"] != "Config").count();
    assert_eq!(installed.created.len() + installed.updated.len(), objects, "{package}");
    let_watches_catch_up().await;
    lab.assert_idle(&yaml).await;
    // On a busy machine, a watch can still be starting.
    eventually(&format!("{package} to settle"), async || lab.is_settled()).await;
    assert_eq!(lab.changes(), 0, "{package}");
    let outcome = lab.delete().await;
    assert!(outcome.orphaned.iter().all(|orphan| orphan.object.name == "kube-system"), "{}", outcome.log);
    assert_eq!(outcome.deleted.len() + outcome.orphaned.len(), objects, "{package}");
    assert_eq!(leftovers(&lab.target.cluster, &installed.footprint).await.unwrap(), []);
    assert_eq!(lab.names("configmaps").await, [""; 0]);
}

#[tokio::test]
#[ignore = "needs a cluster and ../shared: run hack/test"]
async fn published_packages_install_sync_without_writes_and_uninstall() {
    assert!(std::path::Path::new(PACKAGES).is_dir(), "{PACKAGES} is missing");
    let packages = [
        ("tce-cert-manager-1.9.1", "namespace"),
        ("tce-contour-1.19.1", "default"),
        ("tce-fluent-bit-1.9.5", "default"),
        ("tce-multus-cni-3.8.0", "e2e"),
        ("tce-whereabouts-0.5.4", "e2e"),
        ("tanzu-source-controller-1.1.2", "default"),
    ];
    join_all(packages.map(install_sync_and_delete)).await;
    // Its APIService has no server, and holds up the deletion of namespaces while it lasts.
    install_sync_and_delete(("tce-metrics-server-0.6.2", "default")).await;
}
