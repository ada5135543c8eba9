//! One install from its first minute to its last, run by someone with rights in one namespace.

use super::*;

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_tenant_installs_rotates_breaks_finds_the_cause_goes_back_and_uninstalls() {
    let tenant = Tenant::new("whole-day");
    let (_kubelet, desk) = (Kubelet::start(&tenant), member(&tenant, "admin"));
    let options = merged(raw_options(&["--wait-timeout=8s"]), json!({"restartOnConfigChange": true}));
    tenant.package("1.0.0", merged(database(), options));
    let (live, pod) =
        (tenant.object("PackageInstall", "web"), || tenant.find("Pod", "db-0").unwrap()["metadata"]["uid"].clone());
    let password = || desk.run("kubectl get secret db -o go-template='{{base64decode .data.password}}'");

    desk.run(&install(
        &tenant,
        "--create-rbac --set image=good --set password=first-secret --dry-run -o yaml > web.yml",
    ));
    assert_mentions(&exits(&desk, 1, "davit diff -f web.yml"), &["2 to create"]);
    desk.run("kubectl apply -f web.yml");
    tenant.running(&live, "1.0.0");

    let before = pod();
    desk.run("davit install web --set password=second-secret");
    assert_eq!(password(), "second-secret");
    assert_ne!(pod(), before, "the Pod has the new password");

    let mut said = exits(&desk, 1, "davit install web --set image=broken --set password=third-secret");
    assert_eq!(image_of_pod(&tenant), "broken");
    for (command, cause) in
        [("status web", "WaitTimedOut"), ("tree web", "CrashLoopBackOff"), ("history web --run 3", "OOMKilled")]
    {
        let shown = exits(&desk, 0, &format!("davit {command}"));
        assert_mentions(&shown, &[cause]);
        said += &shown;
    }
    assert!(!said.contains("-secret"), "{said}");
    assert_eq!(data(&desk, "davit values web --run 2"), json!({"image": "good", "password": "second-secret"}));

    assert_mentions(&desk.run("davit rollback web"), &["run 2", "web is ready"]);
    assert_eq!((image_of_pod(&tenant), password()), (json!("good"), "second-secret".to_owned()));
    assert_eq!(tenant.history("web").last().unwrap(), "Rollback:Succeeded");

    desk.run("kubectl delete -f web.yml --ignore-not-found --timeout 80s");
    let left = || desk.run("kubectl get pkgi,app,apprun,statefulset,pod,secret,role,rolebinding,pvc -o name");
    until("only the claim and the tenant's own binding to be left", || {
        left() == "rolebinding.rbac.authorization.k8s.io/admin\npersistentvolumeclaim/data-db-0"
    });
    assert_eq!(tenant.find("ServiceAccount", "web-installer"), None);
}
