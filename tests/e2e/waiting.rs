//! When a wait believes that an object has failed.

use crate::harness::*;
use crate::keeping::{crd, custom};

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_rollback_does_not_believe_the_bad_versions_progress_deadline() {
    let tenant = Tenant::new("stale-deadline");
    let render = |image: &str, deadline: u32| {
        let pod = json!({"spec": {"containers": [{"name": "web", "image": image}]}});
        let web = merged(deployment("web"), json!({"spec": {"progressDeadlineSeconds": deadline, "template": pod}}));
        merged(inline(&stream(&[web])), json!({"onFailure": "Rollback"}))
    };
    let app = tenant.app("app", render("good", 600));
    until("the first version", || {
        tenant.run_workloads(&tenant.namespace);
        phase(&tenant.get(&app).unwrap()) == "ReconcileSucceeded"
    });
    // Until the bad ReplicaSet has lost its Pod, Kubernetes sees no progress. This keeps it from losing it.
    let refusal = tenant.refuse("DELETE", "pods", "true");

    let app = tenant.app("app", render("bad", 2));
    tenant.wait(&tenant.object("Deployment", "web"), "to go back", |live| {
        live["metadata"]["generation"] == 3 && live["status"]["observedGeneration"] == 3
    });
    let failed = || tenant.events(&app).iter().any(|(reason, _)| reason == "RollbackFailed");
    stays("the rollback goes on", || !failed());
    tenant.delete(&refusal);
    tenant.says(&app, "RolledBack", &["ProgressDeadlineExceeded"]);
    assert!(!failed());
}

fn widget_app(tenant: &Tenant, matchers: Value, size: u32) -> Value {
    let selected = json!([{"apiGroupKindMatcher": {"apiGroup": tenant.ref_name(), "kind": "Widget"}}]);
    let rules = json!([{"resourceMatchers": selected, "conditionMatchers": matchers}]);
    let config = json!({"apiVersion": "kapp.k14s.io/v1alpha1", "kind": "Config", "waitRules": rules});
    let widget = merged(custom(tenant, "Widget", "w"), json!({"spec": {"size": size}}));
    let app = tenant.app("app", inline(&stream(&[crd(tenant, "Widget"), widget.clone(), config])));
    tenant.wait(&widget, "to be applied", |live| live["spec"]["size"] == size);
    app
}

fn set_up(tenant: &Tenant, status: &str) {
    let url = format!("{}/status", url_of(&custom(tenant, "Widget", "w")));
    let patch = json!({"status": {"conditions": [{"type": "Up", "status": status}]}});
    tenant.request("PATCH", &url, "application/merge-patch+json", &patch).unwrap();
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_failure_from_before_the_change_is_not_the_changes() {
    let tenant = Tenant::new("stale-condition");
    let matchers =
        json!([{"type": "Up", "status": "False", "failure": true}, {"type": "Up", "status": "True", "success": true}]);
    let app = widget_app(&tenant, matchers.clone(), 1);
    set_up(&tenant, "False");
    tenant.failed(&app, &["Up is False"]);
    let app = widget_app(&tenant, matchers, 2);
    stays("its operator has time to act", || phase(&tenant.get(&app).unwrap()) != "ReconcileFailed");
    set_up(&tenant, "True");
    tenant.remove(&tenant.succeeded(&app));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_condition_with_a_timeout_fails_only_once_it_has_lasted_that_long() {
    let tenant = Tenant::new("rule-timeout");
    let up = json!({"type": "Up", "status": "True", "success": true});
    let app = widget_app(&tenant, json!([{"type": "Up", "status": "False", "failure": true, "timeout": "1h"}, up]), 1);
    set_up(&tenant, "False");
    let seen = tenant.wait(&app, "to see it", |live| description(live).contains("Up is False"));
    assert_eq!(phase(&seen), "Reconciling");
    set_up(&tenant, "True");
    tenant.succeeded(&app);

    set_up(&tenant, "False");
    let app = widget_app(&tenant, json!([{"type": "Up", "status": "False", "timeout": "1s"}, up]), 2);
    tenant.remove(&tenant.failed(&app, &["Up is False", "for 1s"]));
}
