use davit_deploy::{Mode, Outcome};
use serde_json::{Value, json};

use crate::crashes::cut_off;
use crate::harness::*;

/// Applied last, and refused.
fn fault() -> String {
    service(&[], "").replace("80", "70000")
}

pub async fn fail(lab: &Lab, yaml: &str) {
    let refusal = lab.with(&["--exit-early-on-apply-error=false", "--wait=false"]).refusal(&(fault() + yaml)).await;
    assert!(refusal.contains("70000"), "{refusal}");
}

pub async fn roll_back(lab: &Lab, yaml: &str) -> Outcome {
    let result = lab.execute(lab.plan(yaml, Mode::Rollback).await.unwrap()).await;
    let mut outcome = result.unwrap_or_else(|error| panic!("{error}\n{}", lab.progress.borrow().log));
    outcome.deleted.sort();
    outcome.kept.sort();
    outcome
}

fn claim(size: &str) -> String {
    let spec = format!("spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {size}}}}}}}");
    object("v1", "PersistentVolumeClaim", "data", &[], &spec)
}

async fn uid(lab: &Lab, plural: &str, name: &str) -> Value {
    lab.get(plural, name).await["metadata"]["uid"].clone()
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn what_failed_runs_added_is_pruned_or_released_even_after_a_restart() {
    let mut lab = Lab::new().await;
    let good = cm("a", "good", &[]);
    lab.sync(&good).await;
    lab.create("kubectl-create", &cm("theirs", "1", &[])).await;
    let lasting = cm("theirs", "1", &[]) + &claim("1Gi") + &object("v1", "Namespace", "$NS-inner", &[], "") + &crd();
    fail(&lab, &(cm("a", "bad", &[]) + &cm("first", "1", &[]) + &lasting + &widget("w", &[], ""))).await;
    fail(&lab, &(cm("second", "1", &[]) + &cm("theirs", "2", &[]))).await;
    lab.restart();

    let outcome = roll_back(&lab, &good).await;
    assert_eq!((names_of(&outcome.updated), names_of(&outcome.deleted)), (vec!["a"], vec!["first", "second", "w"]));
    let kept: Vec<_> = outcome.kept.iter().map(|object| &object.kind).collect();
    assert_eq!(kept, ["ConfigMap", "Namespace", "PersistentVolumeClaim", "CustomResourceDefinition"]);
    assert_eq!(lab.get("configmaps", "a").await["data"]["key"], "good");
    assert!(lab.is_settled());

    lab.wire.take();
    roll_back(&lab, &good).await;
    assert_eq!(lab.wire.take_writes(), [""; 0]);
    lab.assert_idle(&good).await;
    assert_eq!(lab.names("configmaps").await, ["a", "theirs", "web.app"]);
    let adopted = lab.sync(&(good.clone() + &lasting)).await;
    assert_eq!((adopted.created.len(), adopted.updated.len()), (0, 4));
    assert_eq!(
        lab.get("persistentvolumeclaims", "data").await["metadata"]["labels"]["kapp.k14s.io/orphaned"],
        json!(null)
    );
    assert_eq!(lab.sync(&good).await.deleted.len(), 4);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_rollback_that_is_cut_off_ends_the_same() {
    let mut lab = Lab::new().await.with(&["--apply-concurrency=1"]);
    let good = cm("a", "good", &[]);
    lab.sync(&good).await;
    lab.create("test", &cm("theirs", "1", &[])).await;
    for cut in 1.. {
        fail(&lab, &(cm("a", "bad", &[]) + &cm("added", "1", &[]) + &cm("theirs", "1", &[]))).await;
        let finished = cut_off(&lab, cut, roll_back(&lab, &good)).await;
        lab.restart();
        roll_back(&lab, &good).await;
        assert_eq!(lab.names("configmaps").await, ["a", "theirs", "web.app"], "cut after write {cut}");
        assert_eq!(lab.get("configmaps", "a").await["data"]["key"], "good");
        if finished {
            break;
        }
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_versioned_object_goes_back_to_its_earlier_version() {
    let mut lab = Lab::new().await;
    let app = |value| {
        cm("cfg", value, &["versioned: ''"])
            + &object("v1", "Secret", "s", &["versioned: ''"], &format!("stringData: {{pw: {value}}}"))
            + &deployment(&[], "replicas: 0,", "envFrom: [{configMapRef: {name: cfg}}, {secretRef: {name: s}}],")
    };
    lab.sync(&app("old")).await;
    lab.sync(&app("good")).await;
    let template = lab.get("deployments", "web").await["spec"]["template"].clone();
    for lose_state in [false, true] {
        fail(&lab, &app("bad")).await;
        fail(&lab, &app("worse")).await;
        if lose_state {
            lab.remove("configmaps", "web.app").await;
        }
        lab.restart();
        let outcome = roll_back(&lab, &app("good")).await;
        assert_eq!(names_of(&outcome.deleted), ["cfg-ver-3", "cfg-ver-4", "s-ver-3", "s-ver-4"]);
        assert_eq!(lab.get("deployments", "web").await["spec"]["template"], template);
        assert_eq!(lab.names("secrets").await, ["s-ver-1", "s-ver-2"]);
        lab.assert_idle(&app("good")).await;
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn patch_does_not_save_the_bad_version_and_a_lost_state_deletes_nothing() {
    let lab = Lab::new().await.with(&["--patch=true"]);
    lab.sync(&cm("earlier", "1", &[])).await;
    let good = cm("a", "1", &[]);
    lab.sync(&good).await;
    fail(&lab, &cm("added", "1", &[])).await;
    assert_eq!(names_of(&roll_back(&lab, &good).await.deleted), ["added"]);

    fail(&lab, &cm("added", "1", &[])).await;
    lab.remove("configmaps", "web.app").await;
    let outcome = roll_back(&lab.with(&[]), &good).await;
    assert_eq!((names_of(&outcome.kept), outcome.deleted.len()), (vec!["added", "earlier"], 0));
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_crd_or_claim_that_cannot_go_back_is_kept_and_the_rest_goes_back() {
    let lab = Lab::new().await;
    let good = |size| crd() + &widget("w", &[], "a: good") + &cm("a", "good", &[]) + &claim(size);
    let newer = |served: bool| {
        let mut crd = lab.documents(&crd()).remove(0);
        let mut second = crd["spec"]["versions"][0].clone();
        second["name"] = "v2".into();
        (crd["spec"]["versions"][0]["storage"], crd["spec"]["versions"][0]["served"]) = (false.into(), served.into());
        crd["spec"]["versions"].as_array_mut().unwrap().push(second);
        format!("---\n{crd}\n")
    };
    lab.sync(&good("2Gi")).await;
    fail(&lab, &(newer(true) + &widget("w", &[], "a: bad") + &cm("a", "bad", &[]))).await;
    // As if the bad version had made it grow.
    let outcome = roll_back(&lab, &good("1Gi")).await;
    assert_eq!(names_of(&outcome.kept), ["data", &CRD_NAME.replace("$NS", &lab.ns)]);
    assert_eq!((outcome.warnings.len(), &lab.get("widgets", "w").await["spec"]["a"]), (2, &json!("good")));
    assert_eq!(lab.get("customresourcedefinitions", CRD_NAME).await["spec"]["versions"][1]["name"], "v2");

    // Repair goes on, even if the CRD is among what moved.
    let rename = json!([{"op": "replace", "path": "/spec/versions/1/subresources", "value": {}}]);
    lab.patch("customresourcedefinitions", CRD_NAME, rename).await;
    lab.remove("configmaps", "a").await;
    let_watches_catch_up().await;
    assert_eq!(lab.repair(&good("1Gi")).await, ["ConfigMap $NS/a was deleted"]);

    fail(&lab, &(newer(false) + &cm("a", "bad", &[]))).await;
    eventually("v1 to go", async || !lab.has("widgets", "w").await).await;
    assert_eq!(names_of(&roll_back(&lab, &good("2Gi")).await.kept).last(), Some(&"w"));
    assert_eq!(lab.get("configmaps", "a").await["data"]["key"], "good");
    lab.remove("customresourcedefinitions", CRD_NAME).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_job_runs_again_only_if_the_bad_version_replaced_it() {
    let mut lab = Lab::new().await.with(&["--wait=false"]);
    let each_sync = job(&["nonce: ''", "update-strategy: always-replace"], "", "job:1");
    lab.sync(&each_sync).await;
    let first = uid(&lab, "jobs", "task").await;
    fail(&lab, "").await;
    assert!(!roll_back(&lab, &each_sync).await.changed_anything());
    assert_eq!(uid(&lab, "jobs", "task").await, first);

    let plain = job(&[], "", "job:1");
    lab.sync(&plain).await;
    fail(&lab, &job(&["update-strategy: fallback-on-replace"], "", "job:2")).await;
    assert_eq!(names_of(&roll_back(&lab, &plain).await.updated), ["task"]);
    assert_eq!(lab.get("jobs", "task").await["spec"]["template"]["spec"]["containers"][0]["image"], "job:1");

    // The failed run finds that it has expired, and forgets it.
    let expiring = job(&[], "ttlSecondsAfterFinished: 1,", "job:1");
    lab.sync(&expiring).await;
    lab.remove("jobs", "task").await;
    lab.restart();
    fail(&lab, "").await;
    assert!(!roll_back(&lab, &expiring).await.changed_anything());
    lab.assert_idle(&expiring).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_webhook_of_the_bad_version_does_not_block_the_way_back() {
    let lab = Lab::new().await.with(&["--apply-timeout=20s"]);
    let good = cm("a", "good", &[]);
    lab.sync(&good).await;
    let hooks = "webhooks: [{name: no.example.com, admissionReviewVersions: [v1], sideEffects: None,
        clientConfig: {service: {namespace: $NS, name: none}},
        namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}},
        objectSelector: {matchExpressions: [{key: kapp.k14s.io/app, operator: Exists}]},
        rules: [{apiGroups: [''], apiVersions: [v1], operations: [UPDATE], resources: [configmaps]}]}]";
    let webhook = object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "$NS", &[], hooks);
    fail(&lab, &(cm("a", "bad", &[]) + &webhook)).await;
    let probe = format!("{}?dryRun=All", lab.path("configmaps", "a"));
    eventually("the webhook to act", async || send(&lab.admin, "PATCH", &probe, &json!({})).await.0 == 500).await;
    assert_eq!(names_of(&roll_back(&lab, &good).await.deleted), [&lab.ns]);
    assert_eq!(lab.get("configmaps", "a").await["data"]["key"], "good");
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_stateful_set_gets_rid_of_the_pod_that_never_became_ready() {
    let lab = Lab::new().await;
    let good = deployment(&[], "replicas: 2,", "").replace("Deployment", "StatefulSet");
    let image = async |pod| lab.get("pods", pod).await["spec"]["containers"][0]["image"].clone();
    let run = lab.spawn_sync(&good);
    lab.start_pods(1).await;
    lab.start_pods(2).await;
    run.await.unwrap().unwrap();
    let healthy = uid(&lab, "pods", "web-0").await;
    let run = lab.spawn_sync(&good.replace("web:1", "web:2"));
    eventually("the bad Pod", async || image("web-1").await == "web:2").await;
    run.abort();
    run.await.unwrap_err();

    let kubelet = async {
        eventually("the good Pod", async || image("web-1").await == "web:1").await;
        lab.start_pods(2).await;
    };
    let (outcome, ()) = tokio::join!(roll_back(&lab, &good), kubelet);
    assert!(outcome.log.contains("web-1, which held up its StatefulSet"), "{}", outcome.log);
    assert_eq!(uid(&lab, "pods", "web-0").await, healthy);
}
