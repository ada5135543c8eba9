use davit_deploy::leftovers;
use serde_json::json;

use crate::harness::*;

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn an_app_that_made_nothing_goes_at_once() {
    let lab = Lab::new().await;
    assert!(lab.delete().await.deleted.is_empty());
    assert_eq!(lab.wire.take_writes(), [""; 0]);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_copy_of_the_labels_is_neither_deleted_nor_awaited() {
    let lab = Lab::new().await;
    lab.sync(&cm("a", "1", &[])).await;
    let metadata = lab.get("configmaps", "a").await["metadata"].clone();
    let copy = |name: &str, annotations| {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": metadata["labels"], "annotations": annotations}}).to_string()
    };
    lab.create("test", &copy("echo", metadata["annotations"].clone())).await;
    lab.create("test", &copy("claim", json!({"kapp.k14s.io/owned-for-deletion": ""}))).await;
    lab.remove("configmaps", "web.app").await;
    assert!(lab.sync(&cm("a", "1", &[])).await.deleted.is_empty());
    assert_eq!(
        lab.try_delete(&["--wait-ignored=true", "--wait-timeout=100ms"]).await.unwrap_err().reason().as_str(),
        "WaitTimedOut"
    );
    lab.delete().await;
    assert_eq!(lab.names("configmaps").await, ["echo"]);
    assert_eq!(names_of(&lab.try_delete(&["--apply-ignored=true"]).await.unwrap().deleted), ["echo"]);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn an_operator_outlives_its_custom_objects_and_the_state_goes_last() {
    let lab = Lab::new().await;
    lab.sync(&(crd() + &widget("w", &[], "") + &deployment(&[], "replicas: 0,", ""))).await;
    lab.patch("widgets", "w", json!({"metadata": {"finalizers": ["example.com/hold"]}})).await;
    let deleting = lab.clone();
    let run = tokio::spawn(async move { deleting.delete().await });
    lab.await_waiting("example.com/hold").await;
    assert!(lab.has("deployments", "web").await && lab.has("configmaps", "web.app").await);
    lab.patch("widgets", "w", json!({"metadata": {"finalizers": null}})).await;
    assert_eq!(run.await.unwrap().deleted.len(), 3);
    assert_eq!(lab.names("configmaps").await, [""; 0]);
    assert_eq!(lab.changes(), 0);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn leftovers_are_what_remains_outside_terminating_namespaces() {
    let lab = Lab::new().await;
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "$NS", &[], "rules: []");
    let footprint =
        lab.sync(&(cm("a", "1", &[]) + &cm("kept", "1", &["delete-strategy: orphan"]) + &role)).await.footprint;
    let left = async || leftovers(&lab.target.cluster, &footprint).await.unwrap();
    assert_eq!(names_of(&left().await), ["a", &lab.ns]);
    lab.remove("namespaces", "$NS").await;
    assert_eq!(names_of(&left().await), [&lab.ns]);
    lab.delete().await;
    assert!(left().await.is_empty());
}
