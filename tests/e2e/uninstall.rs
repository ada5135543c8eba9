//! Removing davit, in any order, removes nothing that it deployed.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use crate::harness::*;

const APPS: &str = "apps.kappctrl.k14s.io";
const INSTALLS: &str = "packageinstalls.packaging.carvel.dev";
const REPOSITORIES: &str = "packagerepositories.packaging.carvel.dev";
const PACKAGES: &str = "packages.data.packaging.carvel.dev";

/// Tests that run at the same time take turns on one cluster. Each gets it with davit installed, and leaves it so.
fn with_cluster(test: impl FnOnce(&PrivateCluster)) {
    static SHARED: Mutex<Weak<Mutex<PrivateCluster>>> = Mutex::new(Weak::new());
    let mut shared = SHARED.lock().unwrap();
    let cluster = shared.upgrade().unwrap_or_else(|| {
        let cluster = PrivateCluster::start();
        cluster.run("install");
        Arc::new(Mutex::new(cluster))
    });
    *shared = Arc::downgrade(&cluster);
    drop(shared);
    test(&cluster.lock().unwrap_or_else(PoisonError::into_inner));
}

fn crd(name: &str) -> Value {
    object("CustomResourceDefinition", "", name)
}

fn config_file(name: &str) -> String {
    project_dir().join("config").join(name).to_str().unwrap().to_owned()
}

/// Applies a repository, an install of its package, and an App, and waits until they are ready.
fn apply_manifests(tenant: &Tenant) -> [Value; 3] {
    let package = tenant.package_manifest("1.0.0", inline(&stream(&[config_map("release", "1.0.0")])));
    let spec = json!({"fetch": {"inline": {"paths": {"packages/web.yml": stream(&[package])}}}});
    let repository = merged(tenant.object("PackageRepository", "main"), json!({"spec": spec}));
    // A kind that has just come back is refused for a moment.
    eventually("the repository's kind", || tenant.try_apply(&repository).ok());
    let values = tenant.secret("values", &[("values.yml", "a: 1")]);
    let install = tenant.install("1.0.0", json!({"values": [{"secretRef": {"name": "values"}}]}));
    // This is how `davit install` ties the values to the install.
    let owner = json!({
        "apiVersion": install["apiVersion"], "kind": "PackageInstall", "name": "web", "uid": install["metadata"]["uid"],
    });
    tenant.edit(&values, json!({"metadata": {"ownerReferences": [owner]}}));
    let app = tenant.app("plain", inline(&stream(&[config_map("plain", "1")])));
    tenant.succeeded(&tenant.object("App", "web"));
    [tenant.succeeded(&repository), tenant.running(&install, "1.0.0"), tenant.succeeded(&app)]
}

/// The deployed objects as they are, and the identity of what a later install needs.
#[track_caller]
fn survivors(tenant: &Tenant) -> Vec<Value> {
    let find = |kind, name| tenant.find(kind, name).unwrap_or_else(|| panic!("{kind} {name} was deleted"));
    let needed = [("ConfigMap", "web.app"), ("ConfigMap", "plain.app"), ("Secret", "values")];
    let uids = needed.map(|(kind, name)| find(kind, name)["metadata"]["uid"].clone());
    ["release", "plain"].map(|name| find("ConfigMap", name)).into_iter().chain(uids).collect()
}

/// Installs davit again, sees everything taken back, and then sees that a deletion which is meant still deletes.
fn take_back(cluster: &PrivateCluster, tenant: &Tenant, before: &[Value]) {
    assert_eq!(survivors(tenant), before);
    assert!(tenant.find("Secret", "values").unwrap()["metadata"]["ownerReferences"].is_null());
    cluster.run("install");
    let resources = apply_manifests(tenant);
    assert_eq!(survivors(tenant), before);
    // Timestamps are in seconds, and a deletion has to be later than its CRD.
    std::thread::sleep(std::time::Duration::from_secs(1));
    resources.iter().for_each(|resource| tenant.remove(resource));
    assert_eq!([tenant.value("release"), tenant.value("plain")], [None, None]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn deleting_the_crds_one_by_one_deletes_nothing() {
    with_cluster(|cluster| {
        let tenant = Tenant::on(cluster, "one-by-one", &[]);
        apply_manifests(&tenant);
        let (before, app) = (survivors(&tenant), tenant.find("App", "web").unwrap());
        let package = tenant.get(&tenant.package_manifest("1.0.0", json!({}))).unwrap();

        tenant.remove(&crd(REPOSITORIES));
        assert_eq!(tenant.get(&package), Some(package));
        tenant.remove(&crd(INSTALLS));
        let metadata = tenant.get(&app).expect("the install's App stays")["metadata"].clone();
        assert!(metadata["uid"] == app["metadata"]["uid"] && metadata["ownerReferences"].is_null());
        tenant.succeeded(&tenant.app("meanwhile", inline(&stream(&[config_map("meanwhile", "1")]))));
        tenant.remove(&crd(PACKAGES));
        tenant.remove(&crd(APPS));
        take_back(cluster, &tenant, &before);
    });
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_controller_that_lost_its_rights_first_deletes_nothing_once_it_is_back() {
    with_cluster(|cluster| {
        let mut tenant = Tenant::on(cluster, "rights-first", &[]);
        apply_manifests(&tenant);
        let before = survivors(&tenant);
        // It still holds a token for the Apps' account, which could delete their objects.
        tenant.remove(&object("ClusterRoleBinding", "", "davit"));
        let may_read = ["auth", "can-i", "get", "secrets", "--as", "system:serviceaccount:davit-system:davit"];
        until("the rights to go", || tenant.kubectl(&may_read).trim() == "no");
        tenant.kubectl(&["delete", "--wait=false", "-f", &config_file("crds.yaml")]);
        tenant.gone(&crd(PACKAGES));
        stays("nothing is deleted", || survivors(&tenant) == before);

        // It starts with some of its kinds gone, so its workers never do.
        tenant.controller.kill();
        tenant.kubectl(&["apply", "--server-side", "-f", &config_file("rbac.yaml")]);
        tenant.controller.restart();
        [APPS, INSTALLS, REPOSITORIES].map(crd).iter().for_each(|crd| tenant.gone(crd));
        take_back(cluster, &tenant, &before);
    });
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn what_was_forced_out_with_no_controller_deletes_nothing_later() {
    with_cluster(|cluster| {
        let mut tenant = Tenant::on(cluster, "forced", &[]);
        let [_, install, plain] = apply_manifests(&tenant);
        let (before, app) = (survivors(&tenant), tenant.object("App", "web"));
        let no_finalizers = json!({"metadata": {"finalizers": null}});
        tenant.controller.kill();
        // Timestamps are in seconds, and the App has to be older than the next CRD.
        std::thread::sleep(std::time::Duration::from_secs(1));

        // The install goes with its CRD, and davit is back before the garbage collector has taken the App.
        tenant.edit(&tenant.object("Secret", "values"), json!({"metadata": {"ownerReferences": null}}));
        tenant.edit(&install, no_finalizers.clone());
        tenant.remove(&crd(INSTALLS));
        cluster.run("install");
        tenant.delete(&app);
        tenant.controller.restart();
        tenant.gone(&app);
        assert_eq!(survivors(&tenant), before);

        // The Apps stay in etcd when their CRD is forced out, and show again under the next one.
        tenant.controller.kill();
        tenant.delete(&crd(APPS));
        tenant.wait(&plain, "to be deleted", |live| live["metadata"]["deletionTimestamp"].is_string());
        tenant.edit(&crd(APPS), no_finalizers);
        tenant.gone(&crd(APPS));
        cluster.run("install");
        tenant.wait(&plain, "to show again", |_| true);
        tenant.controller.restart();
        tenant.gone(&plain);
        take_back(cluster, &tenant, &before);
    });
}
