//! What an update keeps of the fields that admission and controllers added.

use davit_deploy::Mode;
use serde_json::{Value, json};

use crate::harness::*;
use crate::updates::{forget_manager, pod_spec, widgets};

/// Leaves the changes of `patch` with no manager, as a webhook does.
async fn admit(lab: &Lab, plural: &str, name: &str, patch: Value) {
    lab.patch_as("webhook", plural, name, patch).await;
    forget_manager(lab, plural, name, "webhook").await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_pod_with_empty_lists_keeps_what_admission_put_into_them() {
    let mut lab = Lab::new().await.with(&["--wait=false"]);
    eventually("the default account", async || lab.has("serviceaccounts", "default").await).await;
    let yaml = |label: &str| {
        let spec = "spec: {volumes: [], tolerations: [], containers: [{name: web, image: 'web:1', volumeMounts: []}]}";
        object("v1", "Pod", "pod", &[], spec).replace("name: pod,", &format!("name: pod, labels: {{step: {label}}},"))
    };
    lab.sync(&yaml("a")).await;
    let spec = lab.get("pods", "pod").await["spec"].clone();
    assert!(spec["volumes"][0].is_object(), "{spec}");
    for label in ["b", "c"] {
        lab.sync(&yaml(label)).await;
        assert_eq!(lab.get("pods", "pod").await["spec"], spec);
    }
    lab.assert_idle(&yaml("c")).await;
    lab.patch("pods", "pod", json!({"metadata": {"labels": {"step": "x"}}})).await;
    eventually("drift", async || !lab.is_settled()).await;
    assert_eq!(lab.repair(&yaml("c")).await, ["Pod $NS/pod: metadata.labels.step changed by someone"]);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_list_or_map_that_admission_started_is_shared_with_the_manifest() {
    let lab = Lab::new().await;
    let yaml = |pod: &str, container: &str, annotations: &str| {
        deployment(&[], "replicas: 0,", container)
            .replace("containers:", &format!("{pod} containers:"))
            .replace("{labels:", &format!("{{annotations: {{{annotations}}}, labels:"))
    };
    lab.sync(&yaml("", "env: [],", "")).await;
    let (proxy, volume) = (json!({"name": "PROXY", "value": "p"}), json!({"name": "certs", "emptyDir": {}}));
    let sidecar = json!({"name": "side", "image": "side:1", "volumeMounts": [{"name": "certs", "mountPath": "/c"}]});
    let additions = [
        ("spec/containers/0/env", json!([proxy])),
        ("spec/containers/-", sidecar),
        ("spec/volumes", json!([volume])),
        ("metadata/annotations", json!({"injected": "yes"})),
    ];
    let add = |(path, value)| json!({"op": "add", "path": format!("/spec/template/{path}"), "value": value});
    admit(&lab, "deployments", "web", additions.into_iter().map(add).collect()).await;

    let (own_env, own_volume) = (json!({"name": "A"}), json!({"name": "own", "emptyDir": {}}));
    let full = yaml("volumes: [{name: own, emptyDir: {}}],", "env: [{name: A}],", "own: x");
    let empty = yaml("volumes: [],", "env: [],", "");
    let steps = [(&empty, false), (&empty, false), (&full, true), (&full, true), (&empty, false)];
    for (step, (yaml, has_own)) in steps.into_iter().enumerate() {
        let outcome = lab.sync(&yaml.replace("web:1", &format!("web:2.{step}"))).await;
        assert_eq!(outcome.warnings, [""; 0]);
        let (pod, count) = (pod_spec(&lab).await, 1 + usize::from(has_own));
        assert_eq!(pod["containers"][0]["env"], json!([&proxy, &own_env][..count]), "{step}");
        assert_eq!(pod["volumes"], json!([&volume, &own_volume][..count]), "{step}");
        assert_eq!(pod["containers"][1]["name"], "side");
        let annotations = &lab.get("deployments", "web").await["spec"]["template"]["metadata"]["annotations"];
        assert!(annotations["injected"] == "yes" && annotations["own"].is_string() == has_own, "{annotations}");
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn the_schema_says_which_lists_of_a_custom_kind_are_shared() {
    let lab = Lab::new().await;
    let items = "type: array, items: {type: object, required: [id], properties: {id: {type: string}}}";
    let crd = widgets(&format!(
        "whole: {{{items}}}, keyed: {{{items}, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [id]}},
         map: {{type: object, additionalProperties: {{type: string}}}}, size: {{type: integer}}"
    ));
    let yaml = |spec| crd.clone() + &widget("w", &[], spec);
    lab.sync(&yaml("size: 1")).await;
    let theirs = json!([{"id": "theirs"}]);
    admit(&lab, "widgets", "w", json!({"spec": {"whole": theirs, "keyed": theirs, "map": {"theirs": "x"}}})).await;
    lab.sync(&yaml("whole: [{id: own}], keyed: [{id: own}], map: {own: x}")).await;
    let both = json!([{"id": "theirs"}, {"id": "own"}]);
    let expected = json!({"whole": [{"id": "own"}], "keyed": both, "map": {"theirs": "x", "own": "x"}});
    assert_eq!(lab.get("widgets", "w").await["spec"], expected);
    lab.sync(&yaml("whole: [], keyed: [], map: {}")).await;
    assert_eq!(lab.get("widgets", "w").await["spec"], json!({"whole": [], "keyed": theirs, "map": {"theirs": "x"}}));
    lab.delete().await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn only_the_fields_that_are_in_the_way_are_removed_and_a_warning_names_them() {
    let lab = Lab::new().await;
    let fields = ["a", "b", "c", "volumeId", "x", "z"].map(|name| format!("{name}: {{type: string}}")).join(", ");
    let rules = "[{rule: '!has(self.a) || !has(self.b) && !has(self.c)'}, {rule: '!has(self.x) || has(self.z)'}]";
    let crd = crd_with("v1", &format!("{{type: object, properties: {{{fields}}}, x-kubernetes-validations: {rules}}}"));
    lab.create("test", &crd).await;
    eventually("the CRD", async || lab.has("widgets", "").await).await;
    for (theirs, removed) in [(json!({"b": "1"}), "spec.b"), (json!({"b": "1", "c": "1"}), "spec.b, spec.c")] {
        lab.sync(&widget("w", &[], "")).await;
        lab.patch_as("operator", "widgets", "w", json!({"spec": {"volumeId": "v", "x": "1", "z": "1"}})).await;
        lab.patch_as("operator", "widgets", "w", json!({"spec": theirs})).await;
        let yaml = widget("w", &[], "a: own");
        lab.plan(&yaml, Mode::Preview).await.unwrap().preview().await.unwrap();
        let warnings = lab.sync(&yaml).await.warnings.join("\n");
        assert!(warnings.ends_with(&format!("does not go with: {removed}")), "{warnings}");
        assert_eq!(lab.get("widgets", "w").await["spec"], json!({"a": "own", "volumeId": "v", "x": "1", "z": "1"}));
    }
    let before = lab.get("widgets", "w").await;
    assert!(lab.refusal(&widget("w", &[], "a: own, b: own")).await.contains("failed rule"));
    assert_eq!(lab.get("widgets", "w").await, before);
    lab.remove("customresourcedefinitions", CRD_NAME).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn the_live_count_of_a_custom_kind_makes_way_for_its_alternative() {
    let lab = Lab::new().await;
    let schema = "{type: object, properties: {replicas: {type: integer}, auto: {type: boolean}, id: {type: string}},
        x-kubernetes-validations: [{rule: '!(has(self.replicas) && has(self.auto))'}]}";
    let yaml = |spec| crd_with("v1", schema) + &widget("w", &[], spec);
    lab.sync(&yaml("replicas: 3")).await;
    lab.patch_as("operator", "widgets", "w", json!({"spec": {"id": "v"}})).await;
    lab.sync(&yaml("")).await;
    assert_eq!(lab.get("widgets", "w").await["spec"], json!({"replicas": 3, "id": "v"}));
    lab.sync(&yaml("auto: true")).await;
    assert_eq!(lab.get("widgets", "w").await["spec"], json!({"auto": true, "id": "v"}));
    lab.delete().await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_default_that_arrived_later_follows_the_schema() {
    for may_read_crds in [true, false] {
        let mut lab = Lab::new().await;
        let plain = "size: {type: integer}, id: {type: string}";
        lab.create("test", &widgets(plain)).await;
        eventually("the CRD", async || lab.has("widgets", "").await).await;
        if !may_read_crds {
            lab.restrict("[{apiGroups: ['', $NS.example.com], resources: ['*'], verbs: ['*']}]", false).await;
        }
        lab.sync(&widget("w", &[], "size: 1")).await;
        lab.wire.take();
        lab.sync(&widget("w", &[], "size: 2")).await;
        assert!(!lab.wire.take().iter().any(|request| request.contains("customresourcedefinitions")));
        admit(&lab, "widgets", "w", json!({"spec": {"id": "v"}})).await;
        for (size, default) in [(3, "older"), (4, "newer")] {
            let fields = format!("{plain}, mode: {{type: string, default: {default}}}");
            let spec = lab.documents(&widgets(&fields))[0]["spec"].clone();
            lab.patch("customresourcedefinitions", CRD_NAME, json!({"spec": spec})).await;
            let published = format!("/openapi/v3/apis/{}.example.com/v1", lab.ns);
            let (trial, other) = (lab.path("widgets", "") + "?dryRun=All", lab.documents(&widget("x", &[], "")));
            let is_served = async || {
                send(&lab.admin, "POST", &trial, &other[0]).await.1["spec"]["mode"] == default
                    && send(&lab.admin, "GET", &published, &Value::Null).await.1.to_string().contains(default)
            };
            eventually("the new default", is_served).await;
            lab.sync(&widget("w", &[], &format!("size: {size}"))).await;
            assert_eq!(lab.get("widgets", "w").await["spec"], json!({"size": size, "id": "v", "mode": default}));
        }
        lab.remove("customresourcedefinitions", CRD_NAME).await;
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn many_other_managers_are_no_drift() {
    let mut lab = Lab::new().await;
    let yaml = deployment(&[], "replicas: 0,", "env: [{name: A, value: a}],");
    lab.sync(&yaml).await;
    for round in 0..2 {
        for tool in (0..11).map(|index| format!("tool-{round}-{index}")) {
            lab.patch_as(&tool, "deployments", "web", json!({"metadata": {"annotations": {&tool: "x"}}})).await;
        }
        lab.restart();
        assert_eq!(lab.repair(&yaml).await, [""; 0]);
    }
}
