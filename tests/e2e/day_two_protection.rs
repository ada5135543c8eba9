//! A delete that nobody meant.

use crate::cli::{exits, operator};
use crate::harness::*;

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn drift_is_repaired_while_a_deletion_waits_for_dependents() {
    let mut tenant = Tenant::new("delete-waits");
    tenant.release("1.0.0");
    let install = tenant.running(&tenant.install("1.0.0", json!({})), "1.0.0");
    let user = merged(inline(&stream(&[config_map("user", "1")])), json!({"dependsOn": [{"name": "web"}]}));
    let user = tenant.succeeded(&tenant.app("user", user));
    tenant.delete(&install);
    tenant.says(&install, "Deleting", &["dependents"]);
    let release = tenant.object("ConfigMap", "release");
    tenant.edit(&release, json!({"data": {"value": "by hand"}}));
    tenant.await_value("release", "1.0.0");
    tenant.controller.restart();
    tenant.delete(&release);
    tenant.await_value("release", "1.0.0");
    tenant.says(&install, "Deleting", &["dependents"]);

    // It is too late for the API server to refuse, so the controller holds the deletion.
    tenant.says(&tenant.edit(&install, json!({"spec": {"protected": true}})), "Deleting", &["spec.protected"]);
    tenant.remove(&user);
    tenant.delete(&release);
    tenant.await_value("release", "1.0.0");
    tenant.edit(&install, json!({"spec": {"protected": false}}));
    tenant.gone(&install);
    stays("nothing comes back", || tenant.value("release").is_none());
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_api_server_refuses_to_delete_what_is_protected() {
    let tenant = Tenant::new("protected");
    tenant.release("1.0.0");
    let install = tenant.running(&tenant.install("1.0.0", json!({"protected": true})), "1.0.0");
    let (desk, app) = (operator(&tenant, &tenant.namespace), tenant.object("App", "web"));
    let all = format!("/apis/packaging.carvel.dev/v1alpha1/namespaces/{}/packageinstalls", tenant.namespace);
    let delete = |url: &str| tenant.request("DELETE", url, "application/json", &Value::Null);
    // The server takes a moment to enforce a policy that was just installed.
    until("the policy", || delete(&format!("{}?dryRun=All", url_of(&install))).is_err());
    for url in [url_of(&install), url_of(&app), all] {
        let (code, message) = delete(&url).unwrap_err();
        assert_eq!(code, 403, "{message}");
        assert_mentions(&message, &["web is protected; set spec.protected to false"]);
    }
    assert_mentions(&exits(&desk, 1, "davit delete web --yes --keep-objects"), &["web is protected"]);
    let live = tenant.get(&install).unwrap();
    assert!(live["metadata"]["deletionTimestamp"].is_null() && live["spec"]["noopDelete"].is_null(), "{live}");

    tenant.remove(&tenant.edit(&install, json!({"spec": {"protected": false}})));
    assert_eq!((tenant.get(&app), tenant.value("release")), (None, None));
}
