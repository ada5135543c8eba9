//! What stays and what goes of an object that someone else made.

use davit_deploy::Mode;
use serde_json::{Value, json};

use crate::harness::*;
use crate::other_tools::{apply_as, kubectl};

const LISTING: &str = "davit.dev/adopted-keys";

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn the_data_of_an_adopted_secret_stays_until_a_manifest_names_it() {
    let mut lab = Lab::new().await;
    let create = ["create", "secret", "generic", "ph", "--from-literal=key=onlycopy"];
    kubectl(&lab, &create, &Value::Null).await.unwrap();
    lab.patch_as("kubectl-patch", "secrets", "ph", json!({"stringData": {"more": "a"}})).await;
    let secret = |rest: &str| object("v1", "Secret", "ph", &[], rest);
    let mut data = lab.get("secrets", "ph").await["data"].clone();
    lab.sync(&secret("")).await;
    assert_eq!(lab.get("secrets", "ph").await["data"], data);
    lab.assert_idle(&secret("")).await;

    // A new value is no drift, and a new key is.
    lab.patch_as("kubectl-edit", "secrets", "ph", json!({"data": {"key": "Yg==", "late": "Yg=="}})).await;
    data["key"] = "Yg==".into();
    eventually("drift", async || !lab.is_settled()).await;
    assert_eq!(lab.repair(&secret("")).await, ["Secret $NS/ph: data.late changed by kubectl-edit"]);
    lab.sync(&secret("stringData: {own: a}")).await;
    lab.sync(&secret("data: {}")).await;
    let live = lab.get("secrets", "ph").await;
    assert_eq!([&live["data"], &live["metadata"]["annotations"][LISTING]], [&data, &json!("key,more")]);

    lab.sync(&secret("stringData: {key: b, more: c}")).await;
    lab.sync(&secret("")).await;
    let live = lab.get("secrets", "ph").await;
    assert_eq!([&live["data"], &live["metadata"]["annotations"][LISTING]], [&Value::Null; 2]);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn the_data_of_an_adopted_config_map_stays_whoever_made_it() {
    for maker in ["kubectl-client-side-apply", "argocd-controller", "untracked"] {
        let lab = Lab::new().await;
        let content = "data: {key: '0', theirs: x}, binaryData: {blob: YQ==}";
        lab.create(maker, &object("v1", "ConfigMap", "a", &[], content)).await;
        if maker == "untracked" {
            lab.patch("configmaps", "a", json!({"metadata": {"managedFields": [{}]}})).await;
        }
        for value in ["1", "2"] {
            let yaml = cm("a", value, &[]);
            let preview = lab.plan(&yaml, Mode::Preview).await.unwrap();
            for diff in [preview.diff().to_owned(), preview.preview().await.unwrap().diff] {
                assert!(!["theirs", "blob"].iter().any(|key| diff.contains(key)), "{maker}: {diff}");
            }
            lab.sync(&yaml).await;
            let live = lab.get("configmaps", "a").await;
            assert_eq!(live["data"], json!({"key": value, "theirs": "x"}), "{maker}");
            assert_eq!(live["binaryData"], json!({"blob": "YQ=="}), "{maker}");
        }
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn data_that_the_first_release_adopted_stays() {
    let lab = Lab::new().await;
    lab.sync(&cm("a", "1", &[])).await;
    let Value::Object(mut metadata) = lab.get("configmaps", "a").await["metadata"].clone() else { panic!() };
    metadata.retain(|key, _| ["name", "labels", "annotations"].contains(&key.as_str()));
    lab.remove("configmaps", "a").await;
    lab.create("kubectl-create", &object("v1", "ConfigMap", "a", &[], "data: {theirs: x}")).await;
    let applied = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"key": "1"}});
    apply_as(&lab, "davit", &lab.path("configmaps", "a"), &applied).await.unwrap();
    for value in ["2", "3"] {
        lab.sync(&cm("a", value, &[])).await;
        assert_eq!(lab.get("configmaps", "a").await["data"], json!({"key": value, "theirs": "x"}));
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_field_that_another_tool_had_applied_goes_when_the_manifest_drops_it() {
    let lab = Lab::new().await;
    let yaml = |data: &str, env: &str| {
        object("v1", "ConfigMap", "web", &[], &format!("data: {{{data}}}"))
            + &object("v1", "Secret", "web", &[], &format!("stringData: {{{data}}}"))
            + &deployment(&[], "replicas: 0,", &format!("env: [{env}],"))
    };
    let first = yaml("a: a, b: b", "{name: A, value: a}, {name: B, value: b}");
    let objects = lab.documents(&first);
    lab.create("kubectl-create", &objects[2].to_string()).await;
    for (plural, object) in ["configmaps", "secrets", "deployments"].into_iter().zip(&objects) {
        apply_as(&lab, "Terraform", &lab.path(plural, "web"), object).await.unwrap();
    }
    lab.sync(&first).await;
    lab.sync(&yaml("a: a", "{name: A, value: a}")).await;
    assert_eq!(lab.get("configmaps", "web").await["data"], json!({"a": "a"}));
    assert_eq!(lab.get("secrets", "web").await["data"], json!({"a": "YQ=="}));
    let live = lab.get("deployments", "web").await;
    assert_eq!(live["spec"]["template"]["spec"]["containers"][0]["env"], json!([{"name": "A", "value": "a"}]));
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn an_object_that_was_recreated_from_a_copy_loses_its_stale_defaults() {
    for is_repaired_first in [false, true] {
        let mut lab = Lab::new().await;
        let policy = |rules: &str| {
            let spec = format!("spec: {{podSelector: {{matchLabels: {{app: web}}}}, {rules}}}");
            object("networking.k8s.io/v1", "NetworkPolicy", "web", &[], &spec)
        };
        lab.sync(&policy("")).await;
        let mut saved = lab.get("networkpolicies", "web").await;
        saved["metadata"].as_object_mut().unwrap().retain(|key, _| ["name", "labels", "annotations"].contains(&&**key));
        lab.remove("networkpolicies", "web").await;
        let path = lab.path("networkpolicies", "") + "?fieldManager=restore-tool";
        assert_eq!(send(&lab.admin, "POST", &path, &saved).await.0, 201);
        lab.restart();
        if is_repaired_first {
            lab.repair(&policy("")).await;
        }
        lab.sync(&policy("egress: [{}]")).await;
        assert_eq!(lab.get("networkpolicies", "web").await["spec"]["policyTypes"], json!(["Ingress", "Egress"]));
    }
}
