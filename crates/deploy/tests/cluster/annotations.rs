use serde_json::json;

use crate::harness::*;

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn update_strategies() {
    let lab = Lab::new().await.with(&["--wait=false"]);
    let uid = async || lab.get("jobs", "task").await["metadata"]["uid"].clone();
    lab.sync(&job(&[], "", "job:1")).await;
    let first = uid().await;
    let error = lab.try_sync(&job(&[], "", "job:2")).await.unwrap_err().to_string();
    assert!(error.contains("immutable") && error.contains("fallback-on-replace"), "{error}");
    lab.sync(&job(&["update-strategy: skip"], "", "job:2")).await;
    let fallback = ["update-strategy: fallback-on-replace"];
    lab.sync(&job(&fallback, "backoffLimit: 1,", "job:1")).await;
    // What could not be created either does not cost the old object.
    assert!(lab.refusal(&job(&fallback, "backoffLimit: -1,", "job:2")).await.contains("backoffLimit"));
    assert_eq!(uid().await, first);

    lab.sync(&job(&fallback, "", "job:2")).await;
    let second = uid().await;
    let always = job(&["update-strategy: always-replace"], "", "job:2");
    lab.sync(&always).await;
    let third = uid().await;
    lab.sync(&always).await;
    assert!(first != second && second != third && third == uid().await);
    assert_eq!(lab.changes(), 0);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn create_strategy_matters_when_nothing_is_read_first() {
    let lab = Lab::new().await.with(&["--existing-non-labeled-resources-check=false"]);
    lab.create("test", &(cm("a", "theirs", &[]) + &cm("b", "theirs", &[]))).await;
    assert_eq!(lab.refusal(&cm("a", "ours", &[])).await, "cannot create ConfigMap $NS/a: it already exists");
    lab.sync(&cm("b", "ours", &["create-strategy: fallback-on-update"])).await;
    assert_eq!(lab.get("configmaps", "a").await["data"]["key"], "theirs");
    assert_eq!(lab.get("configmaps", "b").await["data"]["key"], "ours");
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn an_orphan_stays_and_can_be_adopted_again() {
    let lab = Lab::new().await;
    lab.sync(&cm("a", "1", &["delete-strategy: orphan"])).await;
    lab.sync(&cm("b", "1", &[])).await;
    let labels = lab.get("configmaps", "a").await["metadata"]["labels"].clone();
    assert_eq!((&labels[APP_LABEL], &labels["kapp.k14s.io/orphaned"]), (&json!(null), &json!("")));
    lab.app("next").sync(&cm("a", "1", &[])).await;
    assert_eq!(lab.get("configmaps", "a").await["metadata"]["labels"]["kapp.k14s.io/orphaned"], json!(null));
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn exists_waits_for_someone_else_and_noop_does_nothing() {
    let lab = Lab::new().await;
    let yaml = cm("theirs", "ours", &["exists: ''", "change-group: first"])
        + &cm("after", "1", &["change-rule: upsert after upserting first"])
        + &cm("noop", "1", &["noop: ''"]);
    let run = lab.spawn_sync(&yaml);
    lab.await_waiting("yet to create it").await;
    assert!(!lab.has("configmaps", "after").await);
    lab.create("test", &cm("theirs", "theirs", &[])).await;
    assert_eq!(names_of(&run.await.unwrap().unwrap().created), ["after"]);
    lab.delete().await;
    assert_eq!(lab.names("configmaps").await, ["theirs"]);
    assert_eq!(lab.get("configmaps", "theirs").await["data"]["key"], "theirs");
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_nonce_forces_each_sync_but_no_repair() {
    let lab = Lab::new().await;
    let yaml = cm("a", "1", &["nonce: ''"]);
    let nonce = async || lab.get("configmaps", "a").await["metadata"]["annotations"]["kapp.k14s.io/nonce"].clone();
    lab.sync(&yaml).await;
    let first = nonce().await;
    lab.patch("configmaps", "a", json!({"data": {"key": "2"}})).await;
    eventually("on_change", async || lab.changes() == 1).await;
    assert_eq!(lab.repair(&yaml).await.len(), 1);
    assert_eq!(nonce().await, first);
    lab.sync(&yaml).await;
    assert!(nonce().await != first && !lab.is_settled());
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_renewal_falls_due() {
    let lab = Lab::new().await;
    let yaml = cm("a", "1", &["renew-duration: 2s"]) + &cm("b", "1", &["renew-duration: 1h"]);
    lab.sync(&yaml).await;
    eventually("the renewal", async || !lab.is_settled()).await;
    assert_eq!(names_of(&lab.sync(&yaml).await.updated), ["a"]);
    assert!(lab.get("configmaps", "a").await["metadata"]["annotations"]["kapp.k14s.io/last-renewed-time"].is_string());
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn change_rules_order_upserts_and_deletes_and_a_cycle_is_refused() {
    let lab = Lab::new().await;
    let first = cm("a", "1", &["change-rule: upsert after upserting bs"])
        + &cm("b", "1", &["change-group.x: bs", "change-rule.y: upsert after upserting cs"])
        + &cm("c", "1", &["change-group: cs"]);
    assert_eq!(names_of(&lab.sync(&first).await.created), ["c", "b", "a"]);
    let log = lab.sync(&cm("d", "1", &["change-rule: upsert after deleting cs"])).await.log;
    let at = |verb: &str, name: &str| log.find(&format!("{verb} ConfigMap {}/{name}", lab.ns)).unwrap();
    assert!(at("deleted", "c") < at("created", "d") && at("created", "d") < at("deleted", "a"), "{log}");

    let cycle = cm("p", "1", &["change-group: p", "change-rule: upsert after upserting q"])
        + &cm("q", "1", &["change-group: q", "change-rule: upsert after upserting p"]);
    assert_eq!(
        lab.refusal(&cycle).await,
        "the change rules form a cycle: ConfigMap $NS/p comes before ConfigMap $NS/q comes before ConfigMap $NS/p"
    );
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn labels_go_into_templates_and_selectors_unless_switched_off() {
    let lab = Lab::new().await;
    let label = lab.sync(&(deployment(&[], "replicas: 0,", "") + &service(&[], ""))).await.footprint.label_value;
    let scoped = json!({"app": "web", APP_LABEL: label});
    assert_eq!(lab.get("deployments", "web").await["spec"]["selector"]["matchLabels"], scoped);
    assert_eq!(lab.get("services", "web").await["spec"]["selector"], scoped);
    lab.delete().await;

    let off = ["disable-default-ownership-label-rules: ''", "disable-default-label-scoping-rules: ''"];
    lab.sync(&(deployment(&off, "replicas: 0,", "") + &service(&["disable-label-scoping: ''"], ""))).await;
    assert_eq!(lab.get("deployments", "web").await["spec"]["template"]["metadata"]["labels"], json!({"app": "web"}));
    assert_eq!(lab.get("services", "web").await["spec"]["selector"], json!({"app": "web"}));
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn built_in_order_and_the_secretgen_rule_can_be_switched_off() {
    let lab = Lab::new().await.with(&["--apply-concurrency=1"]);
    for (annotations, order) in
        [(&[][..], ["a", "web"]), (&["disable-default-change-group-and-rules: ''"], ["web", "a"])]
    {
        assert_eq!(names_of(&lab.sync(&(service(annotations, "") + &cm("a", "1", &[]))).await.created), order);
        lab.delete().await;
    }
    for (annotations, kept) in [(&[][..], "Mg=="), (&["disable-default-secretgen-rebase-rules: ''"], "MQ==")] {
        let yaml = object("v1", "Secret", "pull", annotations, "data: {.dockerconfigjson: MQ==}")
            .replace("annotations: {", "annotations: {secretgen.carvel.dev/image-pull-secret: '', ");
        lab.sync(&yaml).await;
        lab.patch("secrets", "pull", serde_json::json!({"data": {".dockerconfigjson": "Mg=="}})).await;
        let_watches_catch_up().await;
        lab.sync(&yaml).await;
        assert_eq!(lab.get("secrets", "pull").await["data"][".dockerconfigjson"], kept);
    }
}
