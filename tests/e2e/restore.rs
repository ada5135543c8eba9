//! An etcd restore, with no revision bump, under controllers that keep running.

use crate::harness::*;

/// Each version has a ConfigMap that the other prunes.
fn content(version: &str) -> Value {
    let maps = [config_map("release", version), config_map(&format!("only-{version}"), "1")];
    merged(inline(&stream(&maps)), json!({"syncPeriod": "1s"}))
}

fn install(tenant: &Tenant, version: &str) {
    tenant.package(version, content(version));
    tenant.running(&tenant.install(version, json!({})), version);
}

fn revision(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}

/// Makes a write that matters to nobody, and returns the cluster's revision.
fn write(cluster: &Cluster) -> u64 {
    let filler =
        merged(config_map("filler", &fastrand::u64(..).to_string()), json!({"metadata": {"namespace": "default"}}));
    revision(&cluster.apply(&filler))
}

fn deployed(tenant: &Tenant) -> [Option<Value>; 3] {
    ["release", "only-1.0.0", "only-2.0.0"].map(|name| tenant.find("ConfigMap", name))
}

/// The controller works on, and has not so much as written to what was restored.
fn carries_on_from(tenant: &Tenant, snapshot: &[Option<Value>; 3]) {
    tenant.succeeded(&tenant.app("new", inline(&stream(&[config_map("new", "1")]))));
    tenant.synced(&tenant.object("App", "web"), 2);
    tenant.running(&tenant.object("PackageInstall", "web"), "1.0.0");
    assert_eq!(&deployed(tenant), snapshot);
    assert_mentions(&tenant.controller.log(), &["went back in time"]);
    assert_eq!(tenant.controller.get("/readyz").0, 200);
    tenant.delete(&tenant.object("ConfigMap", "release"));
    tenant.await_value("release", "1.0.0");
}

/// The cases share one restore, as that is what takes the time.
#[test]
#[ignore = "needs a cluster: run hack/test"]
fn controllers_follow_the_restored_cluster_and_never_its_lost_future() {
    let cluster = PrivateCluster::start();
    cluster.run("install");
    let (single, late) = (Tenant::on(&cluster, "single", &[]), Tenant::on(&cluster, "late", &[]));
    let mut pair = Tenant::on(&cluster, "pair", &["--leader-elect"]);
    let afar = Tenant::new("restore-afar");
    afar.secret("far", &[("value", &std::fs::read_to_string(cluster.dir.join("admin.kubeconfig")).unwrap())]);
    let remote =
        json!({"serviceAccountName": "", "syncPeriod": "1h", "cluster": {"kubeconfigSecretRef": {"name": "far"}}});
    let deploy = |version| {
        [&single, &pair, &late].into_iter().for_each(|tenant| install(tenant, version));
        afar.succeeded(&afar.app("web", merged(content(version), remote.clone())));
    };
    deploy("1.0.0");
    let standby = pair.controller.sibling(&[]);
    let snapshots = [&single, &pair, &late].map(deployed);
    cluster.run("snapshot");

    (0..300).for_each(|_| _ = write(&cluster));
    deploy("2.0.0");
    late.controller.signal("STOP");
    let lost = write(&cluster);
    // The standby takes the leader's place, and the leader is killed.
    pair.controller = standby;
    cluster.run("restore");

    std::thread::scope(|cases| {
        cases.spawn(|| carries_on_from(&single, &snapshots[0]));
        cases.spawn(|| carries_on_from(&pair, &snapshots[1]));
        // This one looks only once the revision has passed the one that it knows.
        cases.spawn(|| {
            while write(&cluster) < lost + 100 {}
            late.controller.signal("CONT");
            carries_on_from(&late, &snapshots[2]);
        });
        // This App's own cluster was not restored, so its spec stands, and it does not wait for its period.
        cases.spawn(|| {
            let far = |name| cluster.get(&object("ConfigMap", "default", name));
            until("the restored remote cluster to be upgraded again", || {
                far("only-1.0.0").is_none() && far("only-2.0.0").is_some()
            });
            assert_eq!(far("release").unwrap()["data"]["value"], "2.0.0");
        });
    });
}
