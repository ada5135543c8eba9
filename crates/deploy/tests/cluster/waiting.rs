use std::sync::Arc;

use serde_json::json;
use tokio::sync::Semaphore;

use crate::harness::*;

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_wait_says_why_holds_no_slot_and_comes_before_the_prune() {
    let mut lab = Lab::new().await;
    lab.slots = Arc::new(Semaphore::new(1));
    lab.sync(&cm("old", "1", &[])).await;
    let run = lab.spawn_sync(&deployment(&[], "", ""));
    let stuck = json!({"name": "web", "image": "", "imageID": "", "ready": false, "restartCount": 0,
        "state": {"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}}});
    lab.set_pods(1, json!({"containerStatuses": [stuck]})).await;
    lab.await_waiting("container web: ImagePullBackOff: no such image").await;
    lab.await_waiting("web: 0 of 1 replicas are ready; Pod web-").await;
    lab.app("other").sync(&cm("other", "1", &[])).await;
    assert!(lab.has("configmaps", "old").await);
    lab.start_pods(1).await;
    assert_eq!(names_of(&run.await.unwrap().unwrap().deleted), ["old"]);
    assert_eq!(lab.progress.borrow().waiting, None);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_wait_is_woken_by_the_watch_and_lost_readiness_unsettles() {
    let lab = Lab::new().await;
    let yaml = service(&[], "type: LoadBalancer, allocateLoadBalancerNodePorts: false,");
    let run = lab.spawn_sync(&yaml);
    lab.await_waiting("no address yet").await;
    lab.wire.take();
    let_watches_catch_up().await;
    let ingress = |ingress| json!({"status": {"loadBalancer": {"ingress": ingress}}});
    lab.patch("services", "web/status", ingress(json!([{"hostname": "lb.invalid"}]))).await;
    run.await.unwrap().unwrap();
    assert_eq!(lab.wire.take().iter().filter(|request| request.ends_with("services/web")).count(), 1);
    assert!(lab.is_settled());

    lab.patch("services", "web/status", ingress(json!([]))).await;
    eventually("the change to show", async || !lab.is_settled()).await;
    assert_eq!(
        lab.with(&["--wait-timeout=100ms"]).refusal(&yaml).await,
        "timed out after 100ms waiting for Service $NS/web: its load balancer has no address yet"
    );
    assert_eq!(lab.changes(), 0);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_failed_job_fails_the_run() {
    let lab = Lab::new().await;
    let run = lab.spawn_sync(&job(&[], "backoffLimit: 0,", "job:1"));
    lab.set_pods(1, json!({"phase": "Failed"})).await;
    let error = run.await.unwrap().unwrap_err().to_string();
    assert!(error.contains("task failed: BackoffLimitExceeded"), "{error}");
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_stateful_set_a_daemon_set_and_a_pod_are_awaited() {
    let lab = Lab::new().await;
    let workload =
        |kind| deployment(&[], "", "").replace("Deployment", kind).replace("app: web", &format!("app: {kind}"));
    let pod = object("v1", "Pod", "solo", &["deploy-logs: ''"], "spec: {containers: [{name: main, image: a}]}");
    eventually("the default account", async || lab.has("serviceaccounts", "default").await).await;
    let run = lab.spawn_sync(&(workload("StatefulSet") + &workload("DaemonSet") + &pod));
    lab.await_waiting("solo: it is Pending (and 1 more)").await;
    lab.start_pods(2).await;
    let log = run.await.unwrap().unwrap().log;
    assert!(log.contains("ready: StatefulSet") && log.contains("logs of Pod solo, container main:"), "{log}");
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_minimum_of_replicas_is_enough_and_waiting_can_be_switched_off() {
    let lab = Lab::new().await;
    let run =
        lab.spawn_sync(&deployment(&["apps-v1-deployment-wait-minimum-replicas-available: 50%"], "replicas: 3,", ""));
    lab.start_pods(1).await;
    lab.await_waiting("1 of 3").await;
    eventually("three Pods", async || lab.names("pods").await.len() == 3).await;
    lab.start_pods(2).await;
    run.await.unwrap().unwrap();
    lab.sync(&deployment(&["disable-wait: ''"], "replicas: 9,", "")).await;
    lab.wire.take();
    let refusal = lab
        .with(&["--wait-timeout=1500ms"])
        .refusal(&deployment(&["disable-associated-resources-wait: ''"], "replicas: 9,", ""))
        .await;
    assert!(refusal.starts_with("timed out") && !lab.wire.take().iter().any(|request| request.ends_with("/pods")));
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_dropped_wait_makes_way_for_a_newer_spec_or_a_deletion() {
    let lab = Lab::new().await;
    for (spec, waits_for) in [("replicas: 1,", "0 of 1"), ("replicas: 2,", "0 of 2")] {
        let run = lab.spawn_sync(&deployment(&[], spec, ""));
        lab.await_waiting(waits_for).await;
        run.abort();
        assert!(run.await.unwrap_err().is_cancelled());
    }
    assert_eq!(names_of(&lab.delete().await.deleted), ["web"]);
}
