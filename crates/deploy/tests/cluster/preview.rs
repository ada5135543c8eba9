use davit_deploy::{Error, Mode, Preview};
use serde_json::json;

use crate::harness::*;

async fn try_preview(lab: &Lab, yaml: &str) -> Result<Preview, Error> {
    let plan = lab.plan(yaml, Mode::Preview).await?;
    // The controller runs it on a task of its own.
    tokio::spawn(async move { plan.preview().await }).await.unwrap()
}

async fn preview(lab: &Lab, yaml: &str) -> Preview {
    try_preview(lab, yaml).await.unwrap()
}

fn secret(value: &str) -> String {
    object("v1", "Secret", "login", &[], &format!("stringData: {{pw: {value}}}"))
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_preview_says_what_a_sync_then_does_and_writes_nothing() {
    let lab = Lab::new().await;
    let cpu = |amount| deployment(&[], "replicas: 0,", &format!("resources: {{limits: {{cpu: {amount}}}}},"));
    let old = cm("changed", "first-value", &[]) + &cm("dropped", "1", &[]) + &secret("first-value") + &cpu("'2'");
    lab.sync(&(old + &cm("left", "1", &["delete-strategy: orphan"]))).await;
    let before = lab.get("configmaps", "").await["items"].clone();

    let new = cm("changed", "2", &[]) + &cm("added", "1", &[]) + &secret("second-value") + &cpu("2000m");
    let shown = preview(&lab, &new).await;
    assert_eq!(lab.get("configmaps", "").await["items"], before);
    assert_eq!(names_of(&shown.created), ["added"]);
    assert_eq!(names_of(&shown.updated), ["changed", "login"]);
    assert_eq!(names_of(&shown.deleted), ["dropped"]);
    assert_eq!(shown.orphaned[0].object.name, "left");
    assert_eq!(shown.unverified, []);
    assert!(shown.diff.contains("+   key: \"2\"") && shown.diff.contains("(hidden, changed)"), "{}", shown.diff);
    for hidden in ["-value", "c2Vjb25k", "Zmlyc3Q", "Deployment"] {
        assert!(!shown.diff.contains(hidden), "{}", shown.diff);
    }
    assert!(lab.is_settled());
    let plan = lab.plan(&new, Mode::Preview).await.unwrap();
    assert!(plan.execute(lab.slots.clone(), lab.progress.clone()).await.is_err());

    let mut done = lab.sync(&new).await;
    done.updated.sort();
    assert_eq!(done.orphaned, shown.orphaned);
    assert_eq!((done.created, done.updated, done.deleted), (shown.created, shown.updated, shown.deleted));
    assert_eq!(preview(&lab, &new).await, Preview::default());
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn the_watches_go_on_holding_the_render_in_force() {
    let lab = Lab::new().await;
    let in_force = cm("a", "1", &[]) + &cm("b", "1", &[]);
    lab.sync(&in_force).await;
    preview(&lab, &cm("a", "2", &["update-strategy: skip"])).await;
    for (count, name) in [(1, "a"), (2, "b")] {
        lab.patch("configmaps", name, json!({"data": {"key": "edited"}})).await;
        eventually("on_change", async || lab.changes() == count).await;
    }
    assert_eq!(lab.repair(&in_force).await.len(), 2);
    assert_eq!(lab.get("configmaps", "a").await["data"]["key"], "1");
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn what_needs_another_change_of_the_plan_is_unverified() {
    let lab = Lab::new().await;
    let pod = "spec: {serviceAccountName: own, containers: [{name: web, image: 'web:1'}]}";
    let yaml = object("v1", "Namespace", "$NS-inner", &[], "")
        + &cm("inner", "1", &[]).replace("name: inner", "name: inner, namespace: $NS-inner")
        + &crd()
        + &widget("w", &[], "")
        + &object("v1", "ServiceAccount", "own", &[], "")
        + &object("v1", "Pod", "pod", &[], pod);
    let shown = preview(&lab, &yaml).await;
    assert_eq!((shown.created.len(), names_of(&shown.unverified)), (6, vec!["inner", "w", "pod"]));
    assert_eq!(preview(&lab, &yaml).await, shown);
    assert_eq!(lab.names("configmaps").await, [""; 0]);
    assert!(!lab.has("namespaces", "$NS-inner").await && !lab.has("customresourcedefinitions", CRD_NAME).await);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn what_a_sync_would_have_refused_is_an_error_and_what_it_would_work_around_is_not() {
    let lab = Lab::new().await.with(&["--wait=false"]);
    lab.sync(&(job(&[], "", "job:1") + &deployment(&[], "replicas: 0,", ""))).await;
    let bad = service(&[], "").replace("80", "70000") + &job(&[], "", "job:2");
    let error = try_preview(&lab, &bad).await.unwrap_err().to_string();
    assert!(error.contains("70000") && error.contains("fallback-on-replace"), "{error}");
    let elsewhere = cm("a", "1", &[]).replace("name: a", "name: a, namespace: $NS-none");
    assert!(try_preview(&lab, &elsewhere).await.unwrap_err().to_string().contains("-none\" not found"));

    let uid = lab.get("jobs", "task").await["metadata"]["uid"].clone();
    let yaml = job(&["update-strategy: fallback-on-replace"], "", "job:2")
        + &deployment(&[], "replicas: 0, strategy: {type: Recreate},", "")
        + &service(&[], "unknown: 1,");
    let shown = preview(&lab, &yaml).await;
    assert_eq!((names_of(&shown.updated), names_of(&shown.unverified)), (vec!["task", "web"], vec![]));
    assert!(shown.diff.contains("@@ replace Job") && !shown.diff.contains("unknown"), "{}", shown.diff);
    assert_eq!(lab.get("jobs", "task").await["metadata"]["uid"], uid);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn every_plan_has_a_masked_diff_and_a_failed_run_says_what_it_changed() {
    let lab = Lab::new().await.with(&["--diff-mask=false", "--apply-concurrency=1"]);
    let rules = config("diffMaskRules: [{path: [data], resourceMatchers: [{allMatcher: {}}]}]");
    let role = |names| {
        let rules = format!("rules: [{{apiGroups: [''], resources: [secrets], verbs: [get], {names}}}]");
        object("rbac.authorization.k8s.io/v1", "Role", "reader", &[], &rules)
    };
    lab.sync(&role("resourceNames: [only]")).await;
    let yaml = role("") + &cm("a", "private", &[]) + &rules + &service(&[], "").replace("80", "70000");
    let plan = lab.plan(&yaml, Mode::Sync).await.unwrap();
    let diff = plan.diff();
    assert!(diff.contains("-   resourceNames:") && diff.contains("(hidden)") && !diff.contains("private"), "{diff}");
    lab.execute(plan).await.unwrap_err();
    let done = lab.progress.borrow().clone();
    assert_eq!((names_of(&done.created), names_of(&done.updated)), (vec!["a"], vec!["reader"]));
}
