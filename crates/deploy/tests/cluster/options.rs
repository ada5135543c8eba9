use davit_deploy::{Options, Scope, inspect};

use crate::harness::*;

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn into_ns_and_map_ns() {
    let lab = Lab::new().await;
    let elsewhere = cm("a, namespace: elsewhere", "1", &[]);
    lab.with(&[&format!("--into-ns={}", lab.ns)]).sync(&elsewhere).await;
    let mapped = lab.with(&[&format!("--map-ns=elsewhere={}", lab.ns)]);
    assert!(!mapped.sync(&elsewhere).await.changed_anything() && lab.has("configmaps", "a").await);
    assert_eq!(
        mapped.refusal(&cm("b, namespace: other", "1", &[])).await,
        "ConfigMap other/b: mapNs has no entry for other"
    );
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_diff_run_shows_only_real_changes_and_makes_none() {
    let lab = Lab::new().await;
    let yaml = |image| {
        deployment(&[], "replicas: 0,", "resources: {limits: {cpu: 2000m}}, ports: [{containerPort: 80}],")
            .replace("web:1", image)
    };
    lab.sync(&yaml("web:1")).await;
    lab.wire.take();
    let log = lab
        .with(&["--diff-run=true", "--diff-changes=true", "--diff-context=0", "--diff-line-numbers=false"])
        .sync(&yaml("web:2"))
        .await
        .log;
    let expected = "@@ update Deployment $NS/web @@\n-       - image: web:1\n+       - image: web:2\nwould update Deployment $NS/web\nplan: 1 to update\n";
    assert_eq!(log.replace(&lab.ns, "$NS"), expected);
    lab.try_delete(&["--diff-run=true"]).await.unwrap();
    assert_eq!(lab.wire.take_writes(), [""; 0]);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn patch_and_filters_narrow_a_run_and_an_empty_list_can_be_allowed() {
    let lab = Lab::new().await;
    lab.sync(&(cm("a", "1", &[]) + &cm("b", "1", &[]))).await;
    lab.with(&["--patch=true"]).sync(&cm("c", "1", &[])).await;
    let outcome = lab.with(&["--filter-name=a,d*"]).sync(&(cm("b", "2", &[]) + &cm("dd", "1", &[]))).await;
    assert_eq!(
        (names_of(&outcome.created), outcome.updated.len(), names_of(&outcome.deleted)),
        (vec!["dd"], 0, vec!["a"])
    );
    assert!(lab.try_delete(&["--filter-age=1h+"]).await.unwrap().deleted.is_empty());
    lab.try_delete(&[r#"--filter={"not":{"resource":{"names":["b"]}}}"#]).await.unwrap();
    assert_eq!(lab.names("configmaps").await, ["b", "web.app"]);
    assert_eq!(names_of(&lab.with(&["--dangerous-allow-empty-list-of-resources=true"]).sync("").await.deleted), ["b"]);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn change_records_and_state_labels_are_written_when_asked_for() {
    let lab = Lab::new().await.with(&["--app-changes-max-to-keep=2", "--labels=team=blue"]);
    for value in ["1", "2", "3", "3"] {
        lab.sync(&cm("a", value, &[])).await;
    }
    assert_eq!(lab.names("configmaps").await.iter().filter(|name| name.starts_with("web.app-change-")).count(), 2);
    assert_eq!(lab.get("configmaps", "web.app").await["metadata"]["labels"]["team"], "blue");
    assert!(lab.with(&["--labels=team=red"]).refusal(&cm("a", "3", &[])).await.contains("cannot change"));
    lab.delete().await;
    assert_eq!(lab.names("configmaps").await, [""; 0]);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn independent_changes_can_go_on_after_an_error() {
    let lab = Lab::new().await.with(&["--exit-early-on-apply-error=false", "--apply-concurrency=1"]);
    let error =
        lab.try_sync(&(cm("Bad", "1", &[]) + &cm("Worse", "1", &[]) + &cm("good", "1", &[]))).await.unwrap_err();
    assert_eq!(error.to_string().lines().count(), 2);
    assert!(lab.has("configmaps", "good").await);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn inspect_lists_objects_and_their_offspring() {
    let lab = Lab::new().await.with(&["--wait=false"]);
    lab.sync(&(cm("a", "1", &[]) + &deployment(&[], "", ""))).await;
    eventually("a Pod", async || lab.names("pods").await.len() == 1).await;
    let show =
        async |raw: &[&str]| inspect(&lab.target(), &Options::from_raw(Scope::Inspect, raw).unwrap()).await.unwrap();
    let expected = "KIND        OWNER    STATE\nConfigMap   app      ok\nDeployment  app      ongoing\nReplicaSet  cluster  ok\nPod         cluster  ongoing\n";
    assert_eq!(show(&["--column=kind,Owner,state"]).await, expected);
    assert!(show(&["--tree=true"]).await.contains("  L web-"));
    assert_eq!(show(&["--json=true", "--column=name", "--filter-kind=ConfigMap"]).await, "{\"name\":\"a\"}\n");
    assert!(show(&["--status=true"]).await.contains("phase: Pending"));
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn filters_by_namespace_and_by_several_parts() {
    let lab = Lab::new().await;
    let yaml = cm("a", "1", &[]) + &cm("b", "1", &[]) + &object("v1", "Secret", "a", &[], "");
    for (filter, created) in [
        ("ns=$NS", 3),
        ("ns=other", 0),
        ("kind-name=ConfigMap/a,Secret/a", 2),
        ("kind-ns=Secret/$NS", 1),
        ("kind-ns-name=ConfigMap/$NS/*", 2),
    ] {
        let option = format!("--filter-{}", filter.replace("$NS", &lab.ns));
        assert_eq!(lab.with(&[&option]).sync(&yaml).await.created.len(), created, "{filter}");
        lab.delete().await;
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_default_update_strategy_yields_to_the_annotation() {
    let lab = Lab::new().await.with(&["--apply-default-update-strategy=skip", "--diff-summary=false"]);
    let yaml = |value| cm("a", value, &[]) + &cm("b", value, &["update-strategy: always-replace"]);
    lab.sync(&yaml("1")).await;
    assert_eq!(lab.sync(&yaml("2")).await.log, format!("replaced ConfigMap {}/b\n", lab.ns));
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn options_with_no_meaning_here_are_accepted() {
    let idle = "--wait-check-interval=1h --wait-concurrency=1 --kube-api-qps=0.001 --kube-api-burst=1 \
        --diff-anchored=true --diff-against-last-applied=false --debug=true --tty=false --json=true --column=name";
    let (lab, idle): (_, Vec<_>) = (Lab::new().await, idle.split_whitespace().collect());
    let log = lab.with(&idle).sync(&cm("a", "1", &[])).await.log;
    assert_eq!(log, format!("plan: 1 to create\ncreated ConfigMap {}/a\n", lab.ns));
    assert_eq!(lab.try_delete(&idle).await.unwrap().deleted.len(), 1);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_search_can_be_kept_to_known_namespaces() {
    let lab = Lab::new().await;
    lab.sync(&service(&[], "")).await;
    for scoped in [true, false] {
        lab.remove("configmaps", "web.app").await;
        lab.wire.take();
        let option = format!("--dangerous-scope-to-fallback-allowed-namespaces={scoped}");
        assert!(!lab.with(&[&option]).sync(&service(&[], "")).await.changed_anything());
        assert_eq!(lab.wire.take().contains(&"GET /api/v1/services".into()), !scoped);
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn waits_can_go_on_after_one_fails_and_logs_follow_the_options() {
    let lab = Lab::new().await;
    let pod = |name, annotations: &[&str]| {
        object("v1", "Pod", name, annotations, "spec: {containers: [{name: one, image: a}, {name: two, image: a}]}")
    };
    eventually("the default account", async || lab.has("serviceaccounts", "default").await).await;
    let yaml = pod("a", &[]) + &pod("b", &["deploy-logs-container-names: two"]);
    let run = lab.with(&["--exit-early-on-wait-error=false", "--logs-all=true"]).spawn_sync(&yaml);
    lab.await_waiting("(and 1 more)").await;
    lab.set_pods(1, serde_json::json!({"phase": "Failed"})).await;
    lab.await_waiting("/b: it is Pending").await;
    lab.patch("pods", "b/status", serde_json::json!({"status": {"phase": "Succeeded"}})).await;
    assert_eq!(run.await.unwrap().unwrap_err().reason().as_str(), "ObjectFailed");
    let log = lab.progress.borrow().log.clone();
    let logged: Vec<_> = log.lines().filter_map(|line| line.strip_prefix("logs of Pod ")).collect();
    assert_eq!(logged, ["a, container one:", "a, container two:", "b, container two:"]);
    assert!(log.contains("ready: Pod"), "{log}");
}
