use davit_deploy::Mode;
use serde_json::json;

use crate::harness::*;

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn an_install_writes_each_object_once_and_an_upgrade_only_what_changed() {
    let mut lab = Lab::new().await;
    let maps =
        |last: &str| (0..10).map(|n| cm(&format!("c{n}"), if n == 9 { last } else { "a" }, &[])).collect::<String>();
    lab.app("warm-up").sync(&cm("other", "a", &[])).await;
    lab.wire.take();

    assert_eq!(lab.sync(&maps("a")).await.created.len(), 10);
    assert_eq!(lab.wire.take().len(), 12);
    assert!(lab.is_settled());
    lab.sync(&maps("a")).await;
    assert_eq!(lab.wire.take().len(), 1);
    assert_eq!(names_of(&lab.sync(&maps("b")).await.updated), ["c9"]);
    assert_eq!(lab.wire.take().len(), 5);
    let_watches_catch_up().await;
    assert_eq!(lab.changes(), 0);
    lab.assert_idle(&maps("b")).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_first_plan_on_a_new_controller_reads_only_the_workload_that_a_service_selects() {
    let lab = Lab::new().await;
    let web = deployment(&[], "replicas: 0,", "");
    let yaml = [cm("web", "a", &[]), service(&[], ""), web.replace("web", "worker"), web].concat();
    let reads_one = async || {
        lab.plan(&yaml, Mode::Sync).await.unwrap();
        let mut reads = lab.wire.take();
        reads.retain(|request| request.ends_with("/web") || request.ends_with("/worker"));
        reads == [format!("GET /apis/apps/v1/namespaces/{}/deployments/web", lab.ns)]
    };
    // A watch that is slow to start is not waited for.
    eventually("a plan with one read", reads_one).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn objects_and_fields_that_a_version_drops_are_pruned() {
    let lab = Lab::new().await;
    lab.sync(&(object("v1", "ConfigMap", "a", &[], "data: {old: x, kept: x}") + &service(&[], ""))).await;
    let outcome = lab.sync(&object("v1", "ConfigMap", "a", &[], "data: {kept: x}")).await;
    assert_eq!(names_of(&outcome.deleted), ["web"]);
    assert_eq!(outcome.footprint.group_kinds.len(), 1);
    assert_eq!(lab.get("configmaps", "a").await["data"], json!({"kept": "x"}));
    assert!(!lab.has("services", "web").await);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn bad_input_fails_with_its_cause_and_deletes_nothing() {
    let lab = Lab::new().await;
    lab.sync(&cm("blue", "a", &[])).await;
    let cases = [
        (
            service(&[], "").replace("80", "70000"),
            "cannot create Service $NS/web: Service \"web\" is invalid: [spec.ports[0].port",
        ),
        (String::new(), "the templates produced no objects"),
        ("{apiVersion: v1, kind: List, items: []}".into(), "the templates produced no objects"),
        (config("rebaseRules: []"), "the templates produced no objects"),
        (widget("w", &[], ""), "Widget w: the cluster does not serve kind Widget in $NS.example.com/v1"),
        (cm("a", "a", &[]).replace("name: a", "name: a, namespace: $NS-no"), "namespaces \"$NS-no\" not found"),
        (cm("a", "1", &[]) + &cm("a", "2", &[]), "ConfigMap $NS/a: it appears twice"),
        (cm("a", "1", &["update-strategy: never"]), "annotation kapp.k14s.io/update-strategy: \"never\" is not"),
        (deployment(&[], "replicas: many,", ""), "string into Go struct field DeploymentSpec.spec.replicas"),
        ("{apiVersion: v1, kind: ConfigMap}".into(), "document 1 (ConfigMap): it has no valid metadata.name"),
    ];
    for (yaml, cause) in cases {
        let refusal = lab.refusal(&yaml).await;
        assert!(refusal.contains(cause), "{refusal}");
        assert!(lab.has("configmaps", "blue").await && !lab.is_settled());
    }
    assert_eq!(names_of(&lab.sync(&cm("green", "a", &[])).await.deleted), ["blue"]);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn fields_that_the_app_does_not_set_stay() {
    let lab = Lab::new().await.with(&["--wait=false"]);
    lab.sync(&deployment(&[], "replicas: null, minReadySeconds: 1,", "")).await;
    lab.patch("deployments", "web/scale", json!({"spec": {"replicas": 4}})).await;
    lab.sync(&deployment(&[], "replicas: null, minReadySeconds: 2,", "")).await;
    let spec = &lab.get("deployments", "web").await["spec"];
    assert_eq!((&spec["replicas"], &spec["minReadySeconds"]), (&json!(4), &json!(2)));
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn defaults_and_normalised_values_are_no_difference() {
    let mut lab = Lab::new().await;
    let aggregated = "aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}}]}, rules: []";
    let yaml =
        deployment(&[], "replicas: 0, paused: false,", "resources: {limits: {cpu: 2000m, memory: 1024Mi}}, args: [],")
            + &crd()
            + &service(&[], "clusterIP: '',")
            + &object("rbac.authorization.k8s.io/v1", "ClusterRole", "$NS", &[], aggregated);
    lab.sync(&yaml).await;
    eventually("aggregation", async || lab.get("clusterroles", "$NS").await["rules"].is_array()).await;
    lab.assert_idle(&yaml).await;
    assert_eq!(lab.changes(), 0);
    lab.delete().await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn an_object_that_another_controller_keeps_writing_can_be_changed_and_deleted() {
    let lab = Lab::new().await;
    lab.sync(&(crd() + &widget("w", &[], "n: 0"))).await;
    let other = lab.clone();
    let writer = tokio::spawn(async move {
        for tick in 0.. {
            let patch = json!({"metadata": {"annotations": {"tick": tick.to_string()}}, "status": {"tick": tick}});
            for name in ["w?fieldManager=other", "w/status"] {
                send(&other.admin, "PATCH", &other.path("widgets", name), &patch).await;
            }
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    });
    eventually("the writer", async || lab.get("widgets", "w").await["status"].is_object()).await;
    for size in 1..=10 {
        lab.sync(&(crd() + &widget("w", &[], &format!("size: {size}")))).await;
    }
    let live = lab.get("widgets", "w").await;
    assert_eq!(live["spec"], json!({"size": 10}));
    assert!(live["metadata"]["annotations"]["tick"].is_string());
    assert_eq!(lab.changes(), 0);
    assert_eq!(lab.delete().await.deleted.len(), 2);
    writer.abort();
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn unknown_fields_are_dropped_with_a_warning_and_are_no_drift() {
    let mut lab = Lab::new().await;
    let env = "env: [{name: A, value: first}, {name: A, value: last}], ports: [{containerPort: 80, odd.key: 1}], colour: red, shape: round,";
    let yaml = deployment(&[], "replicas: 0,", env);
    let warnings = lab.sync(&yaml).await.warnings.join("\n");
    for expected in ["containers[name=\"web\"].colour", ".shape", "odd.key", "hides previous definition"] {
        assert!(warnings.contains(expected), "{warnings}");
    }
    let container = &lab.get("deployments", "web").await["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["env"], json!([{"name": "A", "value": "first"}, {"name": "A", "value": "last"}]));
    lab.assert_idle(&yaml).await;
    lab.patch("deployments", "web", json!({"spec": {"replicas": 1}})).await;
    eventually("drift", async || lab.changes() > 0).await;
    assert_eq!(lab.repair(&yaml).await, ["Deployment $NS/web: spec.replicas changed by someone"]);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_deployment_can_switch_to_the_recreate_strategy_and_back() {
    let lab = Lab::new().await;
    for (spec, expected) in [("", "RollingUpdate"), ("strategy: {type: Recreate},", "Recreate"), ("", "RollingUpdate")]
    {
        lab.sync(&deployment(&[], &format!("replicas: 0, {spec}"), "")).await;
        assert_eq!(lab.get("deployments", "web").await["spec"]["strategy"]["type"], expected);
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_deleted_state_is_recovered_with_its_pruning() {
    let mut lab = Lab::new().await;
    let label = lab.sync(&(cm("a", "1", &[]) + &service(&[], ""))).await.footprint.label_value;
    lab.remove("configmaps", "web.app").await;
    eventually("the loss to show", async || !lab.is_settled()).await;
    let outcome = lab.sync(&cm("a", "1", &[])).await;
    assert_eq!((names_of(&outcome.deleted), outcome.updated.len()), (vec!["web"], 0));
    assert_eq!(outcome.footprint.label_value, label);
    lab.assert_idle(&cm("a", "1", &[])).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn another_apps_object_is_taken_only_with_the_override() {
    let mut lab = Lab::new().await;
    let yaml = cm("shared", "1", &[]) + &deployment(&[], "replicas: 0,", "");
    lab.sync(&yaml).await;
    lab.restart();
    let rival = lab.app("rival");
    assert_eq!(rival.refusal(&(cm("new", "1", &[]) + &yaml)).await, "ConfigMap $NS/shared belongs to App $NS/web");
    assert!(!lab.has("configmaps", "new").await);
    let thief = rival.with(&["--dangerous-override-ownership-of-existing-resources=true"]);
    assert!(thief.refusal(&cm("web.app", "1", &[])).await.contains("an app's state"));
    let label = thief.sync(&yaml).await.footprint.label_value;
    assert_eq!(lab.get("deployments", "web").await["metadata"]["labels"][APP_LABEL], label);
    assert!(lab.delete().await.deleted.is_empty());
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn of_two_apps_that_plan_the_same_new_object_only_one_gets_it() {
    let lab = Lab::new().await;
    let rival = lab.app("rival");
    let late = rival.plan(&cm("shared", "rival", &[]), davit_deploy::Mode::Sync).await.unwrap();
    lab.sync(&cm("shared", "web", &[])).await;
    assert_eq!(rival.execute(late).await.unwrap_err().reason().as_str(), "OwnershipConflict");
    assert_eq!(lab.get("configmaps", "shared").await["data"]["key"], "web");
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn an_object_that_is_being_deleted_is_made_again_once_it_is_gone() {
    let lab = Lab::new().await;
    lab.sync(&cm("a", "1", &[])).await;
    lab.patch("configmaps", "a", json!({"metadata": {"finalizers": ["example.com/hold"]}})).await;
    lab.remove("configmaps", "a").await;
    let run = lab.spawn_sync(&cm("a", "2", &[]));
    lab.await_waiting("finalizers example.com/hold").await;
    lab.patch("configmaps", "a", json!({"metadata": {"finalizers": null}})).await;
    assert_eq!(names_of(&run.await.unwrap().unwrap().created), ["a"]);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_write_is_retried_while_a_webhook_cannot_be_reached() {
    let lab = Lab::new().await;
    let hook = "webhooks: [{name: a.example.com, admissionReviewVersions: [v1], sideEffects: None,
        clientConfig: {url: 'https://127.0.0.1:1/'}, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}},
        rules: [{operations: [CREATE], apiGroups: [''], apiVersions: [v1], resources: [secrets]}]}]";
    lab.create("test", &object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "$NS", &[], hook))
        .await;
    let probe = json!({"metadata": {"name": "probe"}});
    let refuses = async || send(&lab.admin, "POST", &(lab.path("secrets", "") + "?dryRun=All"), &probe).await.0 == 500;
    eventually("the webhook", refuses).await;
    let secret = object("v1", "Secret", "s", &[], "data: {}");
    assert!(lab.with(&["--apply-timeout=200ms"]).refusal(&secret).await.contains("failed calling webhook"));
    let run = lab.spawn_sync(&secret);
    lab.await_waiting("failed calling webhook").await;
    lab.remove("validatingwebhookconfigurations", "$NS").await;
    assert_eq!(run.await.unwrap().unwrap().created.len(), 1);
}
