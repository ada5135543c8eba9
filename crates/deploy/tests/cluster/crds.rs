use crate::harness::*;

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_namespace_and_a_crd_come_before_their_objects_even_without_waiting() {
    let lab = Lab::new().await.with(&["--wait=false"]);
    let inner = widget("w", &[], "").replace("name: w", "name: w, namespace: $NS-inner");
    let outcome = lab.sync(&(inner.clone() + &crd() + &object("v1", "Namespace", "$NS-inner", &[], ""))).await;
    assert_eq!(outcome.created.last().unwrap().name, "w");
    // Dropping them while their object stays would delete that object too.
    let outcome = lab.sync(&inner).await;
    assert_eq!(outcome.warnings.len(), 2);
    assert!(lab.has("namespaces", "$NS-inner").await && lab.has("customresourcedefinitions", CRD_NAME).await);
    lab.remove("customresourcedefinitions", CRD_NAME).await;
    eventually("the CRD to go", async || !lab.has("customresourcedefinitions", CRD_NAME).await).await;
    lab.delete().await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_crd_with_other_peoples_objects_is_not_pruned() {
    let lab = Lab::new().await;
    lab.sync(&(crd() + &widget("ours", &[], ""))).await;
    lab.app("user").sync(&widget("theirs", &[], "")).await;
    let outcome = lab.sync(&cm("new", "1", &[])).await;
    assert_eq!(names_of(&outcome.deleted), ["ours"]);
    assert!(outcome.orphaned[0].reason.contains("/theirs"), "{}", outcome.log);
    assert!(lab.has("widgets", "theirs").await);

    let replaced = crd().replace("annotations: {}", "annotations: {kapp.k14s.io/update-strategy: always-replace}");
    assert!(lab.refusal(&replaced).await.contains("cannot be replaced"));
    lab.sync(&(crd() + &widget("ours", &[], ""))).await;
    let outcome = lab.with(&["--dangerous-prune-crds-in-use=true"]).sync(&cm("new", "1", &[])).await;
    assert_eq!(
        outcome.deleted.iter().map(|object| &object.kind).collect::<Vec<_>>(),
        ["Widget", "CustomResourceDefinition"]
    );
    let user = lab.app("user");
    eventually("the kind to be forgotten", async || {
        user.try_sync(&widget("theirs", &[], "")).await.unwrap_err().reason().as_str() == "UnknownKind"
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_stored_version_is_not_dropped() {
    let lab = Lab::new().await;
    lab.sync(&crd()).await;
    lab.wire.take();
    let refusal = lab.refusal(&(crd_with("v2", "{type: object}") + &cm("new", "1", &[]))).await;
    assert!(refusal.contains("would drop version v1"), "{refusal}");
    assert_eq!(lab.wire.take_writes(), [""; 0]);
    assert_eq!(lab.sync(&cm("new", "1", &[])).await.deleted.len(), 1);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_field_that_was_unknown_is_applied_once_the_crd_knows_it() {
    let lab = Lab::new().await;
    let yaml = |fields| {
        crd_with("v1", &format!("{{type: object, properties: {{{fields}}}}}")) + &widget("w", &[], "a: x, b: x")
    };
    assert_eq!(lab.sync(&yaml("a: {type: string}")).await.warnings.len(), 1);
    assert!(lab.sync(&yaml("a: {type: string}, b: {type: string}")).await.warnings.is_empty());
    assert_eq!(lab.get("widgets", "w").await["spec"]["b"], "x");
    lab.delete().await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn unserved_kinds_are_named_and_found_as_soon_as_their_crd_is_there() {
    let lab = Lab::new().await;
    let unserved = async |yaml: &str| {
        let kinds = lab.try_sync(yaml).await.unwrap_err().unserved_kinds();
        kinds.into_iter().map(|kind| kind.kind).collect::<Vec<_>>()
    };
    let (widget, gadget) = (widget("w", &[], ""), object("$NS.example.com/v1", "Gadget", "g", &[], ""));
    assert_eq!(unserved(&(widget.clone() + &gadget)).await, ["Gadget", "Widget"]);
    assert_eq!(unserved(&(widget.clone() + &cm("a", "1", &["update-strategy: misspelt"]))).await, [""; 0]);
    // The second time, discovery has the kind cached when its CRD goes.
    for _ in 0..2 {
        lab.create("test", &crd()).await;
        let established = async || {
            let conditions = lab.get("customresourcedefinitions", CRD_NAME).await["status"]["conditions"].to_string();
            conditions.contains("InitialNamesAccepted")
        };
        eventually("the CRD", established).await;
        assert!(!lab.plan(&widget, davit_deploy::Mode::Sync).await.unwrap().diff().is_empty());
        lab.remove("customresourcedefinitions", CRD_NAME).await;
        let path = format!("/apis/{}.example.com/v1", lab.ns);
        eventually("the kind to go", async || send(&lab.admin, "GET", &path, &().into()).await.0 == 404).await;
        assert_eq!(unserved(&widget).await, ["Widget"]);
    }
}
