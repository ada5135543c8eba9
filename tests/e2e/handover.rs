//! An object that moves between an App and its child Apps.

use crate::harness::*;
use crate::keeping::claim;

fn child(name: &str, objects: &[Value]) -> Value {
    let spec = merged(inline(&stream(objects)), json!({"serviceAccountName": "installer", "syncPeriod": "1h"}));
    merged(object("App", "", name), json!({"spec": spec}))
}

/// Checks that the claim is the one from `before`, and now wholly this App's.
#[track_caller]
fn assert_owner(tenant: &Tenant, before: &Value, app: &str) {
    let app = tenant.find("App", app).unwrap();
    let label = app["status"]["deploy"]["kapp"]["associatedResources"]["label"].as_str().unwrap();
    let metadata = tenant.get(before).unwrap()["metadata"].clone();
    assert_eq!((&metadata["uid"], &metadata["deletionTimestamp"]), (&before["metadata"]["uid"], &Value::Null));
    assert_eq!(metadata["labels"]["kapp.k14s.io/app"], label.split_once('=').unwrap().1);
    assert_eq!(metadata["annotations"]["davit.dev/leaving"], Value::Null);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_claim_moves_to_a_child_app_then_to_its_successor_and_back() {
    let tenant = Tenant::new("handover");
    let deploy = |objects: &[Value]| {
        let app = tenant.app("parent", inline(&stream(objects)));
        let app = tenant.wait(&app, "to end", |live| matches!(phase(live), "ReconcileSucceeded" | "ReconcileFailed"));
        assert_eq!(phase(&app), "ReconcileSucceeded", "{}", description(&app));
    };
    deploy(&[claim("data"), config_map("dropped", "1")]);
    let before = tenant.find("PersistentVolumeClaim", "data").unwrap();
    deploy(&[child("first", &[claim("data")])]);
    assert_owner(&tenant, &before, "first");
    assert_eq!(tenant.value("dropped"), None);
    deploy(&[child("second", &[claim("data")])]);
    assert_owner(&tenant, &before, "second");
    deploy(&[claim("data")]);
    assert_owner(&tenant, &before, "parent");

    // What the parent still renders is not on offer.
    let greedy = tenant.app("parent", inline(&stream(&[claim("data"), child("greedy", &[claim("data")])])));
    tenant.failed(&greedy, &["belongs to App"]);
    assert_owner(&tenant, &before, "parent");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_rollback_takes_back_what_the_new_child_app_took() {
    let tenant = Tenant::new("handback");
    let deploy =
        |objects: &[Value]| tenant.app("parent", merged(inline(&stream(objects)), json!({"onFailure": "Rollback"})));
    tenant.succeeded(&deploy(&[claim("data")]));
    let before = tenant.find("PersistentVolumeClaim", "data").unwrap();
    let refused = merged(object("Service", "", "bad"), json!({"spec": {"ports": [{"port": 70000}]}}));
    tenant.says(&deploy(&[child("child", &[claim("data"), refused])]), "RolledBack", &["70000"]);
    assert_eq!(tenant.find("App", "child"), None);
    assert_owner(&tenant, &before, "parent");
}
