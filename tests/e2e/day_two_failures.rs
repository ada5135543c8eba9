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
        let pod = json!({"containers": [container], "terminationGracePeriodSeconds": 0});
        let web = merged(deployment("web"), json!({"spec": {"template": {"spec": pod}}}));
        // It times out a moment sooner, with no Pod to explain it, and must not hide the cause.
        let mut bystander = deployment("a-bystander");
        bystander["spec"]["template"]["spec"]["containers"][0]["image"] = json!(format!("after-{image}"));
        let later = json!({"metadata": {"annotations": {"kapp.k14s.io/change-rule": "upsert after upserting first"}}});
        let first = json!({"metadata": {"annotations": {"kapp.k14s.io/change-group": "first"}}});
        let objects = [bystander, merged(config_map("first", image), first), merged(web, later)];
        merged(merged(inline(&stream(&objects)), raw_options(&[timeout])), json!({"onFailure": "Rollback"}))
    };
    tenant.wait(&tenant.app("app", render("good", "--wait-timeout=5m")), "to succeed", |live| {
        tenant.run_workloads(&tenant.namespace);
        phase(live) == "ReconcileSucceeded"
    });
    // Its node serves logs, and it runs no Pod of this namespace.
    let node = format!("{}-inner", tenant.namespace);
    let kubelet = Kubelet::start(&tenant, &node);
    kubelet.serve_logs(&[("web", "login correct-horse\nheap exhausted\n")]);
    let app = tenant.app("app", render("bad", "--wait-timeout=12s"));
    let pods = format!("/api/v1/namespaces/{}/pods", tenant.namespace);
    let bad_pod = || tenant.list(&pods).into_iter().find(|pod| pod["spec"]["containers"][0]["image"] == "bad");
    let name = eventually("the new Pod", bad_pod)["metadata"]["name"].as_str().unwrap().to_owned();
    let binding = merged(object("Binding", "", &name), json!({"target": {"name": node}}));
    tenant.request("POST", &format!("{pods}/{name}/binding"), "application/json", &binding).unwrap();
    let ending = json!({"exitCode": 137, "reason": "OOMKilled"});
    let status = json!({"status": {"phase": "Running", "containerStatuses": [{
        "name": "web", "image": "bad", "imageID": "", "ready": false, "restartCount": 3,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": ending},
    }]}});
    tenant.request("PATCH", &format!("{pods}/{name}/status"), "application/merge-patch+json", &status).unwrap();
    let app = tenant.says(&app, "RolledBack", &["timed out"]);
    until("the Pod to go", || bad_pod().is_none());

    let output = operator(&tenant, &tenant.namespace).run("davit history app --run 2");
    let state = "is waiting (CrashLoopBackOff); restarts: 3; last state: exit code 137 (OOMKilled)";
    assert_mentions(&output, &[&name, state, "CrashLoopBackOff, after exit code 137 (OOMKilled)", "heap exhausted"]);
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
