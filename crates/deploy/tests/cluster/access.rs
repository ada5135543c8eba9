use crate::harness::*;

const RULES: &str = "[{apiGroups: ['', apps], resources: [configmaps, services, deployments], verbs: [get, list, create, update, patch, delete]}]";

async fn lifecycle(lab: &Lab) {
    let yaml = cm("a", "1", &[]) + &deployment(&[], "replicas: 0,", "");
    lab.sync(&(yaml.clone() + &service(&[], ""))).await;
    lab.remove("configmaps", "web.app").await;
    assert_eq!(names_of(&lab.sync(&yaml).await.deleted), ["web"]);
    lab.wire.take();
    lab.sync(&yaml).await;
    assert_eq!(lab.wire.take_writes(), [""; 0]);
    let secret = lab.try_sync(&object("v1", "Secret", "s", &[], "data: {}")).await.unwrap_err();
    assert_eq!((secret.reason().as_str(), secret.status_code()), ("Forbidden", Some(403)));
    assert_eq!(lab.delete().await.deleted.len(), 2);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn an_account_with_only_namespaced_rights_works() {
    let mut lab = Lab::new().await;
    lab.restrict(RULES, false).await;
    lifecycle(&lab).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn an_observer_that_may_not_watch_falls_back_to_reading() {
    let mut lab = Lab::new().await;
    lab.restrict(RULES, true).await;
    lifecycle(&lab).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn an_observer_with_namespaced_rights_watches_the_namespace() {
    let mut lab = Lab::new().await;
    lab.restrict(&RULES.replace("list,", "list, watch,"), true).await;
    lab.sync(&cm("a", "1", &[])).await;
    assert!(lab.is_settled());
    lab.remove("configmaps", "a").await;
    eventually("on_change", async || lab.changes() == 1).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_broken_api_service_harms_only_its_users() {
    let lab = Lab::new().await;
    let spec = "spec: {group: $NS.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1,
        insecureSkipTLSVerify: true, service: {namespace: $NS, name: absent}}";
    lab.create("test", &object("apiregistration.k8s.io/v1", "APIService", "v1.$NS.example.com", &[], spec)).await;
    let_watches_catch_up().await;
    // It holds up every namespace deletion in the cluster, so it goes before anything is asserted.
    let (unrelated, user) =
        (lab.try_sync(&cm("a", "1", &[])).await, lab.app("user").try_sync(&widget("w", &[], "")).await);
    let (versions, deleted) = (lab.target.cluster.api_versions().await, lab.try_delete(&[]).await);
    lab.remove("apiservices", "v1.$NS.example.com").await;
    assert_eq!((unrelated.unwrap().created.len(), deleted.unwrap().deleted.len()), (1, 1));
    assert!(user.unwrap_err().to_string().contains("Widget"));
    assert!(versions.unwrap().contains(&"apps/v1".to_owned()));
    assert!(lab.target.cluster.version().await.unwrap().starts_with("1."));
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_prune_stops_at_a_kind_whose_api_is_down_unless_told_to_go_on() {
    let lab = Lab::new().await;
    lab.sync(&(crd() + &widget("w", &[], "") + &cm("a", "1", &[]))).await;
    eventually("its APIService", async || lab.has("apiservices", "v1.$NS.example.com").await).await;
    let spec = serde_json::json!({"insecureSkipTLSVerify": true, "service": {"namespace": lab.ns, "name": "absent"}});
    lab.patch("apiservices", "v1.$NS.example.com", serde_json::json!({"metadata": {"labels": null}, "spec": spec}))
        .await;
    let path = lab.path("widgets", "w");
    eventually("the API to fail", async || send(&lab.admin, "GET", &path, &().into()).await.0 == 503).await;
    let stopped = lab.try_sync(&crd()).await;
    let went_on = lab.with(&["--dangerous-ignore-failing-api-services=true"]).try_sync(&crd()).await;
    lab.remove("apiservices", "v1.$NS.example.com").await;
    assert_eq!(stopped.unwrap_err().status_code(), Some(503));
    let went_on = went_on.unwrap();
    assert_eq!((names_of(&went_on.deleted), went_on.warnings.len()), (vec!["a"], 1));

    eventually("the API to return", async || send(&lab.admin, "GET", &path, &().into()).await.0 == 200).await;
    assert_eq!(names_of(&lab.sync(&crd()).await.deleted), ["w"]);
    lab.delete().await;
}
