//! What a failure leaves behind for people and for tools.

use crate::cli::operator;
use crate::harness::*;

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_failed_wait_records_how_the_container_ended_before_the_rollback_removes_it() {
    let tenant = Tenant::new("last-state");
    tenant.secret("login", &[("password", "correct-horse")]);
    let render = |image: &str, timeout: &str| {
        let container = json!({"name": "web", "image": image, "envFrom": [{"secretRef": {"name": "login"}}]});
        let web = merged(deployment("web"), json!({"spec": {"template": {"spec": {"containers": [container]}}}}));
        merged(merged(inline(&stream(&[web])), raw_options(&[timeout])), json!({"onFailure": "Rollback"}))
    };
    tenant.wait(&tenant.app("app", render("good", "--wait-timeout=5m")), "to succeed", |live| {
        tenant.run_workloads(&tenant.namespace);
        phase(live) == "ReconcileSucceeded"
    });
    let app = tenant.app("app", render("bad", "--wait-timeout=8s"));
    let pods = format!("/api/v1/namespaces/{}/pods", tenant.namespace);
    let bad_pod = || tenant.list(&pods).into_iter().find(|pod| pod["spec"]["containers"][0]["image"] == "bad");
    let name = eventually("the new Pod", bad_pod)["metadata"]["name"].as_str().unwrap().to_owned();
    // No kubelet serves a log here, so the container's termination message stands in for it.
    let ending = json!({"exitCode": 137, "reason": "OOMKilled", "message": "login correct-horse\nheap exhausted"});
    let status = json!({"status": {"phase": "Running", "containerStatuses": [{
        "name": "web", "image": "bad", "imageID": "", "ready": false, "restartCount": 3,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": ending},
    }]}});
    tenant.request("PATCH", &format!("{pods}/{name}/status"), "application/merge-patch+json", &status).unwrap();
    let app = tenant.says(&app, "RolledBack", &[]);
    until("the Pod to go", || bad_pod().is_none());

    assert_mentions(app["status"]["rollback"]["message"].as_str().unwrap(), &["exit code 137 (OOMKilled)"]);
    let output = operator(&tenant, &tenant.namespace).run("davit history app --run 2");
    let state = "is waiting (CrashLoopBackOff); restarts: 3; last state: exit code 137 (OOMKilled)";
    assert_mentions(&output, &[&name, state, "heap exhausted"]);
    assert!(!output.contains("correct-horse") && !app.to_string().contains("heap exhausted"), "{output}");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_failure_that_needs_a_person_is_stalled_until_it_is_mended() {
    let tenant = Tenant::new("stalled");
    let stalled = |resource: &Value| {
        let found = condition(resource, "Stalled")?;
        assert_eq!((&found["status"], condition(resource, "Reconciling")), (&json!("True"), None));
        assert_eq!(found["observedGeneration"], resource["metadata"]["generation"]);
        found["reason"].as_str().map(str::to_owned)
    };
    let install = tenant.install(">=1.0.0", json!({}));
    assert_eq!(stalled(&tenant.says(&install, "PackageNotFound", &[])), None, "its repository may be on its way");
    tenant.package("1.0.0", inline("a: #@ 1 // 0"));
    for resource in [&install, &tenant.object("App", "web")] {
        assert_eq!(stalled(&tenant.says(resource, "TemplateFailed", &[])).unwrap(), "TemplateFailed");
    }
    tenant.release("1.0.1");
    assert_eq!(stalled(&tenant.running(&install, "1.0.1")), None);

    let repository = |file: &str| {
        let spec = json!({"spec": {"fetch": {"inline": {"paths": {"packages/a.yml": file}}}}});
        tenant.apply(&merged(tenant.object("PackageRepository", "repo"), spec))
    };
    assert!(stalled(&tenant.failed(&repository("a: [1"), &[])).is_some());
    let package = tenant.package_manifest("0.1.0", inline(""));
    assert_eq!(stalled(&tenant.succeeded(&repository(&package.to_string()))), None);
}
