use serde_json::json;

use crate::harness::*;

async fn referenced(lab: &Lab) -> serde_json::Value {
    lab.get("deployments", "web").await["spec"]["template"]["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"].clone()
}

fn app(value: &str) -> String {
    cm("cfg", value, &["versioned: ''", "num-versions: '2'"])
        + &deployment(&[], "replicas: 0,", "envFrom: [{configMapRef: {name: cfg}}],")
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_change_makes_a_new_version_and_old_ones_are_pruned() {
    let mut lab = Lab::new().await;
    for value in ["a", "b", "c", "d"] {
        lab.sync(&app(value)).await;
    }
    assert_eq!(referenced(&lab).await, "cfg-ver-4");
    assert_eq!(lab.names("configmaps").await, ["cfg-ver-2", "cfg-ver-3", "cfg-ver-4", "web.app"]);
    assert!(!lab.is_settled());
    assert_eq!(names_of(&lab.sync(&app("d")).await.deleted), ["cfg-ver-2"]);
    lab.assert_idle(&app("d")).await;
    assert_eq!(lab.sync(&cm("other", "a", &[])).await.deleted.len(), 3);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn neither_drift_nor_a_lost_state_makes_a_new_version() {
    let lab = Lab::new().await;
    let yaml = app("a") + &object("v1", "Secret", "s", &["versioned: ''"], "stringData: {pw: hunter22}");
    lab.sync(&yaml).await;
    lab.remove("configmaps", "cfg-ver-1").await;
    eventually("on_change", async || lab.changes() == 1).await;
    assert_eq!(lab.repair(&yaml).await, ["ConfigMap $NS/cfg-ver-1 was deleted"]);
    lab.remove("configmaps", "web.app").await;
    assert!(!lab.sync(&yaml).await.changed_anything());
    lab.remove("configmaps", "web.app").await;
    assert_eq!(names_of(&lab.sync(&yaml.replace("hunter22", "hunter23")).await.created), ["s-ver-2"]);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn explicit_references_template_rules_and_the_plain_name() {
    let lab = Lab::new().await;
    let rules = config(
        "templateRules: [{resourceMatchers: [{apiVersionKindMatcher: {apiVersion: v1, kind: ConfigMap}}], affectedResources: {objectReferences: [
           {path: [data], nameKey: key, resourceMatchers: [{kindNamespaceNameMatcher: {kind: ConfigMap, namespace: $NS, name: ruled}}]}]}}]",
    );
    let yaml = |value| {
        cm("chained", "1", &["versioned: ''", "versioned-explicit-ref: '{apiVersion: v1, kind: ConfigMap, name: cfg}'"])
            + &cm("ruled", "cfg", &[])
            + &cm("cfg", value, &["versioned: ''", "versioned-keep-original: ''", "disable-original: ''"])
            + &rules
    };
    lab.sync(&yaml("a")).await;
    lab.sync(&yaml("b")).await;
    let chained = lab.get("configmaps", "chained-ver-2").await;
    assert_eq!(
        chained["metadata"]["annotations"]["kapp.k14s.io/versioned-explicit-ref"],
        "apiVersion: v1\nkind: ConfigMap\nname: cfg-ver-2\n"
    );
    assert!(chained["metadata"]["annotations"]["kapp.k14s.io/original"].is_string());
    assert_eq!(
        lab.get("configmaps", "cfg-ver-2").await["metadata"]["annotations"]["kapp.k14s.io/original"],
        json!(null)
    );
    assert_eq!(lab.get("configmaps", "ruled").await["data"]["key"], "cfg-ver-2");
    assert_eq!(lab.get("configmaps", "cfg").await["data"]["key"], "b");
}
