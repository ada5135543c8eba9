use md5::{Digest, Md5};
use serde_json::{Value, json};

use crate::harness::*;

const MANIFESTS: &str = include_str!("recorded/manifests.yml");
/// What kapp 0.60 stored when it deployed those manifests as `web.app` in the namespace `recorded`, first with
/// `level: first`. Fields that the server assigns are left out.
const STATE: &str = include_str!("recorded/kapp-state.jsonl");

async fn restore_recorded_state(lab: &Lab) {
    let mut state = STATE.replace("recorded", &lab.ns).replace('\n', "\n---\n");
    // Each copy of the app needs a label of its own, as kapp would have given it.
    let record: Value = serde_json::from_str(STATE.lines().next().unwrap()).unwrap();
    state = state.replace(record["metadata"]["labels"][APP_LABEL].as_str().unwrap(), &lab.ns);
    let keys = [
        "/ConfigMap/settings",
        "/Secret/login",
        "/ConfigMap/plain",
        "/Service/web",
        "apps/Deployment/web",
        "apps/StatefulSet/db",
        "batch/Job/task",
    ];
    for key in keys {
        let association = |namespace: &str| hex::encode(Md5::digest(format!("{namespace}/{key}")));
        state = state.replace(&association("recorded"), &association(&lab.ns));
    }
    lab.create("kapp", &state).await;
}

async fn identities_and_specs(lab: &Lab) -> Vec<Value> {
    let mut all = Vec::new();
    for plural in ["deployments", "statefulsets", "jobs", "services", "secrets"] {
        let list = lab.get(plural, "").await;
        all.extend(
            list["items"]
                .as_array()
                .unwrap()
                .iter()
                .map(|item| json!([item["metadata"]["uid"], item["spec"], item["data"]])),
        );
    }
    all
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn an_app_of_kapps_goes_on_unchanged_and_is_pruned_later() {
    let mut lab = Lab::new().await.with(&["--wait=false"]);
    restore_recorded_state(&lab).await;
    let before = identities_and_specs(&lab).await;
    let outcome = lab.sync(MANIFESTS).await;
    assert!(outcome.created.is_empty() && outcome.deleted.is_empty(), "{}", outcome.log);
    assert_eq!(identities_and_specs(&lab).await, before);
    assert!(!lab.get("secrets", "login-ver-1").await["metadata"].to_string().contains("example-only"));
    lab.assert_idle(MANIFESTS).await;

    let later = MANIFESTS
        .replace(", dropped: b", "")
        .replace("env: [{name: DROPPED, value: a}]", "")
        .replace("second", "third");
    let outcome = lab.sync(later.split("---\napiVersion: apps/v1\nkind: StatefulSet").next().unwrap()).await;
    assert_eq!((names_of(&outcome.created), outcome.deleted.len()), (vec!["settings-ver-3"], 2));
    assert_eq!(lab.get("configmaps", "plain").await["data"], json!({"kept": "a"}));
    assert_eq!(lab.get("deployments", "web").await["spec"]["template"]["spec"]["containers"][0]["env"], json!(null));
    lab.delete().await;
    assert_eq!(lab.names("configmaps").await, [""; 0]);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_preview_of_an_app_of_kapps_shows_the_fields_that_will_go() {
    let lab = Lab::new().await;
    restore_recorded_state(&lab).await;
    let before = lab.get("configmaps", "").await["items"].clone();
    let plan = lab.plan(&MANIFESTS.replace(", dropped: b", ""), davit_deploy::Mode::Preview).await.unwrap();
    let preview = plan.preview().await.unwrap();
    assert!(preview.created.is_empty() && preview.deleted.is_empty() && preview.unverified.is_empty());
    assert!(preview.diff.contains("-   dropped: b") && !preview.diff.contains("example-only"), "{}", preview.diff);
    assert_eq!(lab.get("configmaps", "").await["items"], before);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn an_app_of_kapps_can_be_deleted_without_a_deploy() {
    let lab = Lab::new().await;
    restore_recorded_state(&lab).await;
    assert_eq!(lab.delete().await.deleted.len(), 8);
    assert_eq!(lab.names("configmaps").await, [""; 0]);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn the_state_stays_one_that_kapp_can_read() {
    let lab = Lab::new().await;
    let label = lab.sync(&deployment(&[], "replicas: 0,", "")).await.footprint.label_value;
    let state = lab.get("configmaps", "web.app").await;
    let record: Value = serde_json::from_str(state["data"]["spec"].as_str().unwrap()).unwrap();
    assert_eq!(state["metadata"]["labels"], json!({"kapp.k14s.io/is-app": ""}));
    assert_eq!(json!([record["labelKey"], record["labelValue"]]), json!([APP_LABEL, label]));
    assert_eq!(record["usedGKs"], json!([{"Group": "apps", "Kind": "Deployment"}]));
    assert_eq!(record["usedGVs"], json!([{"Group": "apps", "Version": "v1"}]));
    assert_eq!(
        json!([record["lastChange"]["successful"], record["lastChange"]["namespaces"]]),
        json!([true, [lab.ns]])
    );
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn state_under_an_older_name_and_without_kinds_is_found() {
    let mut lab = Lab::new().await;
    lab.sync(&(cm("a", "1", &[]) + &service(&[], ""))).await;
    let label = lab.get("configmaps", "a").await["metadata"]["labels"][APP_LABEL].clone();
    lab.remove("configmaps", "web.app").await;
    let record = json!({"labelKey": APP_LABEL, "labelValue": label, "lastChange": {"successful": true}}).to_string();
    let metadata = json!({"name": "web-ctrl", "labels": {"kapp.k14s.io/is-app": ""}});
    lab.create(
        "kapp",
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"spec": record}}).to_string(),
    )
    .await;
    lab.restart();
    assert_eq!(names_of(&lab.app("web").sync(&cm("a", "1", &[])).await.deleted), ["web"]);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn objects_made_with_kubectl_are_adopted_in_place() {
    let mut lab = Lab::new().await.with(&["--wait=false"]);
    let claims = "volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}],";
    let rest = service(&[], "")
        + &job(&[], "", "job:1")
        + &deployment(&[], &format!("replicas: 0, {claims}"), "").replace("Deployment", "StatefulSet");
    let theirs = deployment(&["theirs: x"], "replicas: 2, minReadySeconds: 5,", "")
        .replace("name: web, image", "name: old, image");
    lab.create("kubectl-client-side-apply", &(theirs + &rest)).await;
    let before = lab.get("deployments", "web").await;
    let yaml = deployment(&[], "minReadySeconds: 5,", "") + &rest;
    assert_eq!(lab.sync(&yaml).await.updated.len(), 4);
    lab.assert_idle(&yaml).await;
    lab.sync(&(deployment(&[], "", "") + &rest)).await;

    let after = lab.get("deployments", "web").await;
    for kept in ["/metadata/uid", "/metadata/annotations/kapp.k14s.io~1theirs", "/spec/selector", "/spec/replicas"] {
        assert_eq!(after.pointer(kept), before.pointer(kept), "{kept}");
    }
    assert_eq!(after["spec"]["minReadySeconds"], json!(null));
    assert_eq!(after["spec"]["template"]["spec"]["containers"].as_array().unwrap().len(), 1);
    assert_eq!(lab.get("services", "web").await["spec"]["selector"], json!({"app": "web"}));
}
