//! What people do to deployed objects with kubectl.

use davit_deploy::Mode;
use serde_json::{Value, json};

use crate::harness::*;
use crate::other_tools::kubectl;

const CONTAINER: &str = "/spec/template/spec/containers/0";

async fn run(lab: &Lab, line: &str) {
    kubectl(lab, &Vec::from_iter(line.split(' ')), &Value::Null).await.unwrap();
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn added_fields_are_drift_and_show_in_a_preview() {
    let mut lab = Lab::new().await;
    let yaml = deployment(&[], "replicas: 0,", "env: [{name: A, value: a}],") + &service(&[], "");
    lab.sync(&yaml).await;
    let before = [lab.get("deployments", "web").await, lab.get("services", "web").await];
    run(&lab, r#"patch service web -p {"spec":{"type":"NodePort"}}"#).await;
    eventually("on_change", async || lab.changes() == 1).await;
    run(&lab, "set env deployment/web EXTRA=1").await;
    eventually("on_change", async || lab.changes() == 2).await;
    let command = json!([{"op": "add", "path": format!("{CONTAINER}/command"), "value": ["sleep"]}]);
    lab.patch_as("kubectl-edit", "deployments", "web", command).await;
    eventually("on_change", async || lab.changes() == 3).await;

    let diff = lab.plan(&yaml, Mode::Preview).await.unwrap().preview().await.unwrap().diff;
    let gone: Vec<_> = diff.lines().filter(|line| line.get(5..6) == Some("-")).collect();
    for word in ["sleep", "EXTRA", "type: NodePort"] {
        assert!(gone.iter().any(|line| line.contains(word)), "{diff}");
    }
    let container = "spec.template.spec.containers[name=web]";
    assert_eq!(
        lab.repair(&yaml).await,
        [
            format!(
                "Deployment $NS/web: {container}.command, {container}.env[name=EXTRA] changed by kubectl-edit, kubectl-set"
            ),
            "Service $NS/web: spec.type changed by kubectl-patch".into()
        ]
    );
    assert_eq!(lab.get("deployments", "web").await["spec"], before[0]["spec"]);
    assert_eq!(lab.get("services", "web").await["spec"], before[1]["spec"]);
    lab.assert_idle(&yaml).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn labels_annotations_a_restart_a_scale_and_what_controllers_add_stay() {
    let lab = Lab::new().await.with(&["--wait=false"]);
    lab.sync(&deployment(&[], "", "")).await;
    for line in ["label deploy/web a=b", "annotate deploy/web c=d", "rollout restart deploy/web"] {
        run(&lab, line).await;
    }
    let sidecar = json!([{"op": "add", "path": CONTAINER, "value": {"name": "proxy", "image": "proxy:1"}}]);
    lab.patch_as("injector", "deployments", "web", sidecar).await;
    let_watches_catch_up().await;
    assert_eq!(lab.changes(), 0);
    run(&lab, "scale deploy/web --replicas=0").await;
    let_watches_catch_up().await;
    assert!(!lab.plan(&deployment(&[], "", ""), Mode::Repair).await.unwrap().has_changes());

    let mut expected = lab.get("deployments", "web").await;
    expected["spec"]["minReadySeconds"] = 1.into();
    lab.sync(&deployment(&[], "minReadySeconds: 1,", "")).await;
    let live = lab.get("deployments", "web").await;
    assert_eq!(live["spec"], expected["spec"]);
    assert_eq!([&live["metadata"]["labels"]["a"], &live["metadata"]["annotations"]["c"]], ["b", "d"]);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_rule_keeps_an_added_field_on_purpose() {
    let lab = Lab::new().await;
    let all = "resourceMatchers: [{allMatcher: {}}]";
    let rules = config(&format!(
        "rebaseRules: [{{path: [data, kept], type: copy, sources: [new, existing], {all}}}]\n\
         diffAgainstExistingFieldExclusionRules: [{{path: [data, excluded], {all}}}]"
    ));
    let yaml = |value| cm("a", value, &[]) + &rules;
    lab.sync(&yaml("1")).await;
    lab.patch_as("kubectl-edit", "configmaps", "a", json!({"data": {"kept": "x", "excluded": "x"}})).await;
    eventually("on_change", async || lab.changes() == 1).await;
    assert!(!lab.plan(&yaml("1"), Mode::Repair).await.unwrap().has_changes());
    lab.sync(&yaml("2")).await;
    assert_eq!(lab.get("configmaps", "a").await["data"], json!({"key": "2", "kept": "x"}));
    lab.sync(&cm("a", "2", &[])).await;
    assert_eq!(lab.get("configmaps", "a").await["data"], json!({"key": "2"}));
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn an_edited_list_key_is_put_back_whoever_edited_it() {
    let lab = Lab::new().await;
    let yaml = service(&[], "").replace("port: 80", "name: http, port: 80");
    lab.sync(&yaml).await;
    lab.patch("services", "web", json!({"spec": {"externalIPs": ["192.0.2.1"]}})).await;
    let before = lab.get("services", "web").await["spec"].clone();
    for (count, manager) in [(1, "kubectl-edit"), (2, "dashboard")] {
        let edit = json!([{"op": "replace", "path": "/spec/ports/0/port", "value": 81}]);
        lab.patch_as(manager, "services", "web", edit).await;
        eventually("on_change", async || lab.changes() == count).await;
        let warnings = lab.sync(&yaml).await.warnings.join("\n");
        assert_eq!(warnings.contains("spec.ports[port=81,protocol=TCP]"), manager == "dashboard", "{warnings}");
        assert_eq!(lab.get("services", "web").await["spec"], before);
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn an_addition_inside_a_value_that_is_replaced_whole_is_drift_until_it_is_undone() {
    let lab = Lab::new().await;
    let rules = "spec: {podSelector: {}, ingress: [{ports: [{port: 80}]}]}";
    let yaml = object("networking.k8s.io/v1", "NetworkPolicy", "web", &[], rules);
    lab.sync(&yaml).await;
    let path = "/spec/ingress/0/ports/0/endPort";
    lab.patch_as("kubectl-edit", "networkpolicies", "web", json!([{"op": "add", "path": path, "value": 90}])).await;
    eventually("on_change", async || lab.changes() == 1).await;
    assert_eq!(lab.plan(&yaml, Mode::Repair).await.unwrap().drift()[0].fields, ["spec.ingress"]);
    lab.patch_as("kubectl-edit", "networkpolicies", "web", json!([{"op": "remove", "path": path}])).await;
    assert_eq!(lab.plan(&yaml, Mode::Repair).await.unwrap().drift(), []);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_removed_false_is_drift_and_one_that_the_server_never_stored_is_not() {
    let lab = Lab::new().await;
    let yaml = deployment(
        &[],
        "replicas: 0, paused: false,",
        "tty: false, securityContext: {allowPrivilegeEscalation: false},",
    );
    lab.sync(&yaml).await;
    let removal = json!([{"op": "remove", "path": format!("{CONTAINER}/securityContext")}]);
    lab.patch_as("kubectl-edit", "deployments", "web", removal).await;
    eventually("on_change", async || lab.changes() == 1).await;
    assert_eq!(
        lab.repair(&yaml).await,
        ["Deployment $NS/web: spec.template.spec.containers[name=web].securityContext changed"]
    );
    let live = lab.get("deployments", "web").await;
    assert_eq!(live.pointer(CONTAINER).unwrap()["securityContext"], json!({"allowPrivilegeEscalation": false}));
}
