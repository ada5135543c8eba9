//! An update gives what a create would, whatever was there before.

use davit_deploy::Mode;
use serde_json::{Value, json};

use crate::harness::*;
use crate::other_tools::helm_install;

const REPLACE: &[&str] = &["update-strategy: fallback-on-replace"];

pub fn widgets(fields: &str) -> String {
    crd_with("v1", &format!("{{type: object, properties: {{{fields}}}}}"))
}

pub async fn pod_spec(lab: &Lab) -> Value {
    lab.get("deployments", "web").await["spec"]["template"]["spec"].clone()
}

/// Takes a manager's entry away, so that its fields look as if a webhook had set them.
pub async fn forget_manager(lab: &Lab, plural: &str, name: &str, manager: &str) {
    let entries = lab.get(plural, name).await["metadata"]["managedFields"].clone();
    let index = entries.as_array().unwrap().iter().position(|entry| entry["manager"] == manager).unwrap();
    lab.patch(plural, name, json!([{"op": "remove", "path": format!("/metadata/managedFields/{index}")}])).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_null_counts_as_left_out_unless_the_schema_allows_it() {
    let lab = Lab::new().await;
    let list = "{type: array, items: {type: string}}";
    let crd = widgets(&format!(
        "list: {list}, holes: {list}, maybe: {{type: array, nullable: true, items: {{type: string, nullable: true}}}},
         none: {{type: string, nullable: true}}"
    ));
    lab.sync(&(crd.clone() + &widget("w", REPLACE, "list: [a], holes: [a], none: a"))).await;
    let uid = lab.get("widgets", "w").await["metadata"]["uid"].clone();
    let yaml = crd
        + &widget("w", REPLACE, "list: null, holes: [null, b], maybe: [null, b], none: null")
        + &deployment(&[], "replicas: 0,", "args: [a, null], env: [null, {name: A, value: null}],");
    lab.sync(&yaml).await;
    let live = lab.get("widgets", "w").await;
    assert_eq!(live["spec"], json!({"holes": ["b"], "maybe": [null, "b"], "none": null}));
    assert_eq!(live["metadata"]["uid"], uid);
    let container = &pod_spec(&lab).await["containers"][0];
    assert_eq!(json!([container["args"], container["env"]]), json!([["a"], [{"name": "A"}]]));
    lab.delete().await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_replace_deletes_nothing_unless_the_new_object_has_passed_a_dry_run() {
    let lab = Lab::new().await;
    lab.create("test", &service(&[], "type: NodePort,").replace("name: web", "name: other")).await;
    lab.sync(&service(REPLACE, "type: NodePort,")).await;
    let port_of = async |name| lab.get("services", name).await["spec"]["ports"][0]["nodePort"].clone();
    let pinned =
        |spec: &str, port: Value| service(REPLACE, spec).replace("port: 80", &format!("port: 80, nodePort: {port}"));
    let uid = lab.get("services", "web").await["metadata"]["uid"].clone();
    let cases = [
        (pinned("type: NodePort, sessionAffinity: Sticky,", port_of("web").await), "Sticky"),
        (pinned("type: NodePort,", port_of("other").await), "already allocated"),
        (service(REPLACE, "type: [NodePort],"), "cannot update Service $NS/web: json: cannot unmarshal array"),
    ];
    for (yaml, cause) in cases {
        let refusal = lab.refusal(&yaml).await;
        assert!(refusal.contains(cause), "{refusal}");
        assert_eq!(lab.get("services", "web").await["metadata"]["uid"], uid);
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_dropped_account_does_not_live_on_in_its_alias() {
    let lab = Lab::new().await;
    let plain = deployment(&[], "replicas: 0,", "");
    let account = object("v1", "ServiceAccount", "own", &[], "");
    lab.sync(&(account + &plain.replace("containers:", "serviceAccountName: own, containers:"))).await;
    lab.sync(&plain).await;
    let pod = pod_spec(&lab).await;
    assert_eq!(json!([pod["serviceAccountName"], pod["serviceAccount"]]), json!([null, null]));
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn the_types_of_a_network_policy_follow_its_rules() {
    let lab = Lab::new().await;
    for (rules, types) in
        [("", json!(["Ingress"])), ("egress: [{}]", json!(["Ingress", "Egress"])), ("", json!(["Ingress"]))]
    {
        let spec = format!("spec: {{podSelector: {{}}, {rules}}}");
        lab.sync(&object("networking.k8s.io/v1", "NetworkPolicy", "web", &[], &spec)).await;
        assert_eq!(lab.get("networkpolicies", "web").await["spec"]["policyTypes"], types);
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_map_can_be_emptied_and_a_default_is_not_shown_as_going() {
    let lab = Lab::new().await;
    let crd =
        widgets("budget: {type: object, properties: {least: {type: integer}}}, mode: {type: string, default: slow}");
    let yaml = |spec, minimum| crd.clone() + &widget("w", &[], spec) + &deployment(&[], minimum, "");
    lab.sync(&yaml("budget: {least: 1}", "replicas: 0, minReadySeconds: 1,")).await;
    let plan = lab.plan(&yaml("budget: {}", "replicas: 0,"), Mode::Sync).await.unwrap();
    let gone: Vec<_> = plan.diff().lines().filter_map(|line| Some(line.get(5..)?.strip_prefix('-')?.trim())).collect();
    assert_eq!(gone, ["budget:", "least: 1", "minReadySeconds: 1"]);
    lab.execute(plan).await.unwrap();
    assert_eq!(lab.get("widgets", "w").await["spec"], json!({"budget": {}, "mode": "slow"}));
    lab.delete().await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_custom_object_moves_to_a_new_version_in_place() {
    let mut lab = Lab::new().await;
    let mut crd = lab.documents(&widgets("size: {type: integer}, old: {type: integer}")).remove(0);
    lab.sync(&format!("{crd}\n{}", widget("w", &[], "size: 1, old: 1"))).await;
    let uid = lab.get("widgets", "w").await["metadata"]["uid"].clone();
    let mut newer = crd["spec"]["versions"][0].clone();
    newer["name"] = "v2".into();
    newer["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["mode"] =
        json!({"type": "string", "default": "slow"});
    crd["spec"]["versions"][0]["storage"] = false.into();
    crd["spec"]["versions"].as_array_mut().unwrap().push(newer);
    let yaml = |spec| format!("{crd}\n{}", widget("w", &[], spec).replace("com/v1", "com/v2"));
    lab.sync(&yaml("size: 1, old: 1")).await;
    lab.sync(&yaml("size: 2")).await;
    let path = lab.path("widgets", "w").replace("com/v1", "com/v2");
    let live = send(&lab.admin, "GET", &path, &Value::Null).await.1;
    assert_eq!(json!([live["metadata"]["uid"], live["spec"]]), json!([uid, {"size": 2, "mode": "slow"}]));
    lab.assert_idle(&yaml("size: 2")).await;
    send(&lab.admin, "PATCH", &path, &json!({"spec": {"size": 3}})).await;
    eventually("drift", async || !lab.is_settled()).await;
    assert_eq!(lab.repair(&yaml("size: 2")).await.len(), 1);
    lab.delete().await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_port_can_be_listed_under_two_names() {
    let mut lab = Lab::new().await;
    let ports = "ports: [{name: http, containerPort: 8080}, {name: metrics, containerPort: 8080}],
        readinessProbe: {httpGet: {port: http}},";
    let names = async |lab: &Lab| {
        let ports = &pod_spec(lab).await["containers"][0]["ports"];
        json!([ports[0]["name"], ports[1]["name"]])
    };
    for minimum in [1, 2] {
        lab.sync(&deployment(&[], &format!("replicas: 0, minReadySeconds: {minimum},"), ports)).await;
        assert_eq!(names(&lab).await, json!(["http", "metrics"]));
    }
    let yaml = deployment(&[], "replicas: 0, minReadySeconds: 2,", ports);
    lab.assert_idle(&yaml).await;
    lab.patch("deployments", "web", json!([{"op": "remove", "path": "/spec/template/spec/containers/0/ports/1"}]))
        .await;
    eventually("on_change", async || lab.changes() == 1).await;
    assert_eq!(lab.repair(&yaml).await.len(), 1);
    assert_eq!(names(&lab).await, json!(["http", "metrics"]));
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn what_helm_or_another_tool_had_set_goes_when_the_manifest_drops_it() {
    for tool in ["helm", "some-deployer"] {
        let lab = Lab::new().await;
        let yaml = |env: &str| deployment(&[], "replicas: 0,", &format!("env: [{env}],"));
        let first = yaml("{name: A, value: a}, {name: B, value: b}, {name: C, value: c}");
        match tool {
            "helm" => helm_install(&lab, "web", &lab.documents(&first)[0]).await.unwrap(),
            _ => lab.create(tool, &first).await,
        }
        lab.patch_as("tuner", "deployments", "web", json!({"spec": {"minReadySeconds": 3}})).await;
        lab.sync(&yaml("{name: A, value: a}, {name: B, value: b}")).await;
        lab.sync(&yaml("{name: A, value: a}")).await;
        assert_eq!(pod_spec(&lab).await["containers"][0]["env"], json!([{"name": "A", "value": "a"}]));
        assert_eq!(lab.get("deployments", "web").await["spec"]["minReadySeconds"], 3);
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn the_live_count_stays_when_an_autoscaler_takes_over_from_replicas() {
    let lab = Lab::new().await.with(&["--wait=false"]);
    lab.sync(&deployment(&[], "replicas: 4,", "")).await;
    let spec =
        "spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, minReplicas: 4, maxReplicas: 8}";
    lab.sync(&(deployment(&[], "", "") + &object("autoscaling/v2", "HorizontalPodAutoscaler", "web", &[], spec))).await;
    let live = lab.get("deployments", "web").await;
    assert_eq!(json!([live["spec"]["replicas"], live["metadata"]["generation"]]), json!([4, 1]));
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn what_admission_added_at_creation_stays() {
    let lab = Lab::new().await.with(&["--wait=false"]);
    let limits = "spec: {limits: [{type: Container, default: {cpu: 200m}}]}";
    lab.create("test", &object("v1", "LimitRange", "limits", &[], limits)).await;
    eventually("the default account", async || lab.has("serviceaccounts", "default").await).await;
    let yaml = |image: &str| {
        let pod = format!(
            "spec: {{tolerations: [{{key: a, operator: Exists}}], containers: [{{name: web, image: '{image}'}}]}}"
        );
        object("v1", "Pod", "pod", &[], &pod) + &deployment(&[], "replicas: 0,", "").replace("web:1", image)
    };
    lab.sync(&yaml("web:1")).await;
    let init = json!([{"name": "init", "image": "init:1"}]);
    lab.patch_as("webhook", "deployments", "web", json!({"spec": {"template": {"spec": {"initContainers": init}}}}))
        .await;
    forget_manager(&lab, "deployments", "web", "webhook").await;
    let mut expected = lab.get("pods", "pod").await["spec"].clone();
    expected["containers"][0]["image"] = "web".into();
    lab.sync(&yaml("web")).await;
    assert_eq!(lab.get("pods", "pod").await["spec"], expected);
    assert_eq!(pod_spec(&lab).await["initContainers"][0]["image"], "init:1");
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_new_status_costs_no_request_and_a_new_spec_is_not_overwritten_unseen() {
    let lab = Lab::new().await;
    let yaml = |size: u8| crd() + &widget("w", REPLACE, &format!("size: {size}"));
    lab.sync(&yaml(1)).await;
    let uid = lab.get("widgets", "w").await["metadata"]["uid"].clone();
    let changes = [(2, "w/status", json!({"status": {"tick": 1}}), 1), (3, "w", json!({"spec": {"theirs": 1}}), 3)];
    for (size, name, patch, requests) in changes {
        let plan = lab.plan(&yaml(size), Mode::Sync).await.unwrap();
        lab.patch("widgets", name, patch).await;
        lab.wire.take();
        lab.execute(plan).await.unwrap();
        assert_eq!(lab.wire.take().iter().filter(|request| request.ends_with("/w")).count(), requests);
    }
    let live = lab.get("widgets", "w").await;
    assert_eq!(json!([live["metadata"]["uid"], live["spec"]]), json!([uid, {"size": 3, "theirs": 1}]));
    lab.delete().await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_first_install_adopts_a_service_that_holds_its_own_node_port() {
    let lab = Lab::new().await;
    lab.app("warm-up").sync(&service(&[], "").replace("name: web", "name: other")).await;
    lab.create("kubectl-create", &service(&[], "type: NodePort,")).await;
    let port = lab.get("services", "web").await["spec"]["ports"][0]["nodePort"].clone();
    let yaml = service(&[], "type: NodePort,").replace("port: 80", &format!("port: 80, nodePort: {port}"));
    assert_eq!(names_of(&lab.sync(&yaml).await.updated), ["web"]);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn an_account_needs_no_right_to_update() {
    let mut lab = Lab::new().await;
    let verbs = "get, list, create, patch, delete";
    let rules = format!(
        "[{{apiGroups: ['', apps], resources: [services, deployments], verbs: [{verbs}]}},
          {{apiGroups: [''], resources: [configmaps], verbs: [{verbs}, update]}}]"
    );
    lab.restrict(&rules, false).await;
    lab.create("kubectl-create", &service(&[], "type: NodePort,")).await;
    lab.sync(&(deployment(&[], "replicas: 0,", "") + &service(&[], ""))).await;
    let yaml = deployment(&[], "replicas: 0, strategy: {type: Recreate},", "") + &service(&[], "type: NodePort,");
    assert_eq!(lab.sync(&yaml).await.updated.len(), 2);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_write_that_only_removes_a_field_starts_a_new_rollout_for_a_stalled_deployment() {
    let lab = Lab::new().await.with(&["--wait=false"]);
    let spec = "progressDeadlineSeconds: 1,";
    lab.sync(&deployment(&[], spec, "command: [broken],")).await;
    // A Pod that comes late counts as progress.
    let stalled = async || {
        let status = lab.get("deployments", "web").await["status"].clone();
        status["updatedReplicas"] == 1 && status.to_string().contains("ProgressDeadlineExceeded")
    };
    eventually("the deadline", stalled).await;
    let written = async || {
        let entries = lab.get("deployments", "web").await["metadata"]["managedFields"].clone();
        entries.as_array().unwrap().iter().find(|entry| entry["manager"] == "davit").unwrap()["time"].to_string()
    };
    let before = written().await;
    lab.sync(&deployment(&[], spec, "")).await;
    assert!(written().await > before);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_controllers_data_never_makes_way() {
    let lab = Lab::new().await;
    lab.sync(&cm("a", "1", &[])).await;
    lab.patch("configmaps", "a", json!({"binaryData": {"theirs": "YQ=="}})).await;
    assert!(lab.refusal(&cm("a", "1", &[]).replace("key:", "theirs:")).await.contains("duplicate of key"));
    assert_eq!(lab.get("configmaps", "a").await["binaryData"], json!({"theirs": "YQ=="}));
}
