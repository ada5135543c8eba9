use davit_deploy::{Mode, OnDrift};
use serde_json::json;

use crate::harness::*;

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn an_edit_is_seen_named_and_undone_and_what_others_add_stays() {
    let lab = Lab::new().await;
    let yaml = deployment(&[], "replicas: 0,", "resources: {limits: {cpu: 2000m}}, env: [{name: A, value: a}],")
        + &service(&[], "");
    lab.sync(&yaml).await;
    lab.patch("services", "web", json!({"metadata": {"annotations": {"theirs": "x"}}})).await;
    let_watches_catch_up().await;
    assert_eq!(lab.changes(), 0);

    let container = "/spec/template/spec/containers/0";
    let edits = [
        (
            "deployments",
            json!([{"op": "replace", "path": format!("{container}/image"), "value": "web:2"}]),
            "Deployment $NS/web: spec.template.spec.containers[name=web].image changed by someone",
        ),
        (
            "deployments",
            json!([{"op": "remove", "path": format!("{container}/env")}]),
            "Deployment $NS/web: spec.template.spec.containers[name=web].env changed",
        ),
        (
            "services",
            json!({"spec": {"selector": {"extra": "x"}}}),
            "Service $NS/web: spec.selector changed by someone",
        ),
        (
            "services",
            json!({"metadata": {"labels": {APP_LABEL: null}}}),
            "Service $NS/web: metadata.labels.kapp.k14s.io/app changed",
        ),
    ];
    for (count, (plural, patch, expected)) in edits.into_iter().enumerate() {
        let before = lab.get(plural, "web").await;
        lab.patch(plural, "web", patch).await;
        eventually("on_change", async || lab.changes() == count + 1).await;
        assert!(!lab.is_settled());
        assert_eq!(lab.repair(&yaml).await, [expected]);
        let after = lab.get(plural, "web").await;
        assert_eq!((&after["spec"], &after["metadata"]["labels"]), (&before["spec"], &before["metadata"]["labels"]));
    }
    assert_eq!(lab.get("services", "web").await["metadata"]["annotations"]["theirs"], "x");
    let_watches_catch_up().await;
    assert_eq!(lab.changes(), 4);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_deleted_object_is_restored_in_four_requests_and_nothing_else_is_touched() {
    let lab = Lab::new().await;
    lab.sync(&(cm("a", "1", &[]) + &cm("b", "1", &[]) + &cm("c", "1", &[]))).await;
    lab.remove("configmaps", "a").await;
    eventually("on_change", async || lab.changes() == 1).await;
    lab.wire.take();
    assert_eq!(lab.repair(&(cm("a", "1", &[]) + &cm("b", "2", &[]))).await, ["ConfigMap $NS/a was deleted"]);
    assert_eq!(lab.wire.take().len(), 4);
    assert_eq!(lab.names("configmaps").await, ["a", "b", "c", "web.app"]);
    assert!(lab.is_settled());
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_field_that_was_changed_and_changed_back_is_still_guarded() {
    let lab = Lab::new().await;
    let yaml = cm("a", "1", &[]);
    lab.sync(&yaml).await;
    for value in ["2", "1"] {
        lab.patch("configmaps", "a", json!({"data": {"key": value}})).await;
    }
    eventually("on_change", async || lab.changes() == 1).await;
    assert!(lab.repair(&yaml).await.is_empty());
    lab.patch("configmaps", "a", json!({"data": {"key": "3"}})).await;
    eventually("on_change", async || lab.changes() == 2).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_plan_alone_reports_drift_and_follows_it_after_a_restart() {
    let mut lab = Lab::new().await;
    lab.options = lab.options.clone().with_on_drift(OnDrift::Report);
    let yaml = cm("a", "1", &[]) + &cm("b", "1", &[]);
    lab.sync(&yaml).await;
    lab.restart();
    lab.patch("configmaps", "a", json!({"data": {"key": "2"}})).await;
    lab.wire.take();
    let plan = lab.plan(&yaml, Mode::Sync).await.unwrap();
    assert_eq!((plan.drift()[0].fields.clone(), plan.drift().len()), (vec!["data.key".to_owned()], 1));
    assert_eq!(lab.wire.take_writes(), [""; 0]);
    let before = lab.changes();
    lab.remove("configmaps", "b").await;
    eventually("on_change", async || lab.changes() > before).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn ignored_and_forgotten_apps_are_not_followed() {
    let mut lab = Lab::new().await;
    let forgotten = lab.app("forgotten");
    forgotten.sync(&cm("b", "1", &[])).await;
    lab.target.cluster.forget(&forgotten.target.app);
    lab.options = lab.options.clone().with_on_drift(OnDrift::Ignore);
    lab.sync(&cm("a", "1", &[])).await;
    lab.remove("configmaps", "a").await;
    lab.remove("configmaps", "b").await;
    let_watches_catch_up().await;
    assert!(lab.changes() == 0 && !lab.is_settled() && !forgotten.is_settled());
    assert_eq!(names_of(&lab.sync(&cm("a", "1", &[])).await.created), ["a"]);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn finished_jobs_and_objects_marked_hands_off_are_not_repaired() {
    let lab = Lab::new().await;
    lab.create("test", &(cm("awaited", "1", &[]) + &cm("noop", "1", &[]))).await;
    let yaml = cm("awaited", "2", &["exists: ''"])
        + &cm("noop", "2", &["noop: ''"])
        + &cm("skip", "1", &["update-strategy: skip"])
        + &job(&[], "", "job:1");
    let run = lab.spawn_sync(&yaml);
    lab.set_pods(1, json!({"phase": "Succeeded"})).await;
    run.await.unwrap().unwrap();
    lab.patch("configmaps", "skip", json!({"data": {"key": "edited"}})).await;
    for (plural, name) in [("jobs", "task"), ("configmaps", "awaited"), ("configmaps", "noop")] {
        lab.remove(plural, name).await;
    }
    let_watches_catch_up().await;
    assert_eq!(lab.changes(), 0);
    assert!(lab.repair(&yaml).await.is_empty());
    assert!(!lab.has("jobs", "task").await);
    assert_eq!(lab.names("configmaps").await, ["skip", "web.app"]);
    assert_eq!(lab.get("configmaps", "skip").await["data"]["key"], "edited");
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn an_unfinished_job_is_restored() {
    let lab = Lab::new().await.with(&["--wait=false"]);
    lab.sync(&job(&[], "", "job:1")).await;
    lab.remove("jobs", "task").await;
    eventually("on_change", async || lab.changes() == 1).await;
    assert_eq!(lab.repair(&job(&[], "", "job:1")).await, ["Job $NS/task was deleted"]);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_job_that_its_ttl_removed_runs_again_only_when_it_changes() {
    let mut lab = Lab::new().await;
    let yaml = job(&[], "ttlSecondsAfterFinished: 0,", "job:1");
    let run = lab.spawn_sync(&yaml);
    lab.set_pods(1, json!({"phase": "Succeeded"})).await;
    run.await.unwrap().unwrap();
    eventually("the TTL", async || !lab.has("jobs", "task").await).await;
    lab.assert_idle(&yaml).await;
    assert!(lab.changes() == 0 && lab.is_settled());
    assert_eq!(lab.with(&["--wait=false"]).sync(&yaml.replace("job:1", "job:2")).await.created.len(), 1);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn drift_is_undone_while_the_run_waits() {
    let lab = Lab::new().await;
    let run = lab.spawn_sync(&(cm("a", "1", &[]) + &deployment(&[], "", "")));
    lab.await_waiting("Deployment").await;
    lab.remove("configmaps", "a").await;
    eventually("the repair", async || lab.has("configmaps", "a").await).await;
    lab.start_pods(1).await;
    assert!(run.await.unwrap().unwrap().repaired[0].deleted);
}
