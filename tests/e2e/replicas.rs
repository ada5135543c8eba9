//! More than one controller: leader election and shards. And one that restarts.

use crate::harness::*;

fn leads(controller: &Controller) -> bool {
    controller.get("/metrics").1.contains("\ndavit_leader 1")
}

fn map(value: &str) -> Value {
    inline(&stream(&[config_map("a", value)]))
}

fn lease(tenant: &Tenant) -> Value {
    merged(tenant.object("Lease", "davit"), json!({"apiVersion": "coordination.k8s.io/v1"}))
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_standby_takes_over_after_a_clean_stop_and_after_a_crash() {
    let mut tenant = Tenant::with_flags("election", &["--leader-elect"]);
    tenant.succeeded(&tenant.app("app", map("1")));
    let mut second = tenant.controller.sibling(&[]);
    until("a standby", || second.log().contains("standing by"));
    tenant.succeeded(&tenant.app("app", map("2")));
    assert!(
        second.get("/readyz").0 == 200 && !leads(&second) && !second.get("/metrics").1.contains("davit_runs_total")
    );

    let holder = |tenant: &Tenant| tenant.get(&lease(tenant)).unwrap()["spec"]["holderIdentity"].clone();
    let first = holder(&tenant);
    assert!(tenant.controller.terminate().success());
    assert_ne!(holder(&tenant), first, "a clean stop releases the Lease");
    tenant.succeeded(&tenant.app("app", map("3")));

    let third = tenant.controller.sibling(&[]);
    second.kill();
    tenant.succeeded(&tenant.app("app", map("4")));
    assert!(leads(&third));
    assert_eq!(tenant.get(&lease(&tenant)).unwrap()["spec"]["leaseTransitions"], 2);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_leader_that_was_frozen_past_its_lease_writes_nothing_more() {
    let mut tenant = Tenant::with_flags("frozen", &["--leader-elect"]);
    tenant.succeeded(&tenant.app("app", map("1")));
    tenant.controller.signal("STOP");
    let _second = tenant.controller.sibling(&[]);
    let app = tenant.succeeded(&tenant.app("app", map("2")));
    let writes = tenant.writes().len();
    tenant.controller.signal("CONT");
    assert!(!tenant.controller.exit_status().success());
    assert_mentions(&tenant.controller.log(), &["no longer holds its Lease"]);
    assert_eq!((tenant.writes().len(), tenant.get(&app).unwrap()), (writes, app));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn shards_split_the_work_and_share_dependencies() {
    let tenant = Tenant::with_flags("shards", &["--leader-elect", "--shard-selector", "!shard"]);
    let in_shard = |name: Value| json!({"metadata": {"labels": {"shard": name}}});
    let spec = merged(map("1"), json!({"serviceAccountName": "installer", "dependsOn": [{"name": "web"}]}));
    let dependent =
        tenant.apply(&merged(merged(tenant.object("App", "app"), in_shard(json!("b"))), json!({"spec": spec})));
    stays("no shard takes it", || tenant.get(&dependent).unwrap()["status"].is_null());
    let other = tenant.controller.sibling(&["--shard-selector", "shard=b"]);
    tenant.says(&dependent, "DependencyMissing", &[]);
    tenant.release("1.0.0");
    let install = tenant.running(&tenant.install(">=1.0.0", json!({})), "1.0.0");
    tenant.succeeded(&dependent);
    assert_eq!(tenant.list(&format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", tenant.namespace)).len(), 2);

    let synced = |controller: &Controller| controller.get("/metrics").1.contains(r#"controller="App",name="web""#);
    let writes = tenant.writes();
    assert!(synced(&tenant.controller) && !synced(&other));
    tenant.edit(&install, in_shard(json!("b")));
    until("the App to follow its install", || synced(&other) && !synced(&tenant.controller));
    assert_eq!(tenant.writes(), writes, "moving redeploys nothing");
    tenant.delete(&tenant.object("ConfigMap", "release"));
    tenant.await_value("release", "1.0.0");
    tenant.release("1.1.0");
    tenant.running(&install, "1.1.0");
    assert!(!synced(&tenant.controller));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_restart_writes_to_no_unchanged_object() {
    let mut tenant = Tenant::new("restart");
    tenant.release("1.0.0");
    tenant.running(&tenant.install("1.0.0", json!({})), "1.0.0");
    let (app, writes) = (tenant.succeeded(&tenant.object("App", "web")), tenant.writes());
    tenant.controller.restart();
    tenant.wait(&app, "to sync again", |live| successes(live) > successes(&app));
    assert_eq!((tenant.writes(), tenant.history("web").len()), (writes, 1));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn only_an_app_whose_secret_changed_while_nobody_led_is_taken_for_changed() {
    let mut tenant = Tenant::with_flags("gap", &["--log-level", "debug"]);
    let template = "#@ load('@ytt:data', 'data')\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: #@ data.values\n";
    let values = json!({"template": [{"ytt": {"valuesFrom": [{"secretRef": {"name": "values"}}]}}]});
    tenant.secret("values", &[("v.yml", "value: old")]);
    tenant.succeeded(&tenant.app("app", merged(inline(template), values)));
    let noticed = |tenant: &Tenant| tenant.controller.log().contains("changed since its last sync");
    tenant.controller.restart();
    tenant.wait(&tenant.object("App", "app"), "to sync again", |live| successes(live) > 1);
    assert!(!noticed(&tenant));
    tenant.controller.kill();
    tenant.secret("values", &[("v.yml", "value: new")]);
    tenant.controller.restart();
    tenant.await_value("a", "new");
    assert!(noticed(&tenant));
}
