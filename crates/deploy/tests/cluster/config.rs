use serde_json::json;

use crate::harness::*;

const WIDGETS: &str = "resourceMatchers: [{apiGroupKindMatcher: {apiGroup: $NS.example.com, kind: Widget}}]";

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_rebase_rule_lets_the_live_value_win() {
    let lab = Lab::new().await.with(&["--wait=false"]);
    let rules = config(
        "rebaseRules: [{path: [spec, replicas], type: copy, sources: [existing, new], resourceMatchers: [{allMatcher: {}}]}]",
    );
    let yaml = |spec: &str| deployment(&[], spec, "") + &rules;
    let replicas = async || lab.get("deployments", "web").await["spec"]["replicas"].clone();
    lab.sync(&yaml("replicas: 2,")).await;
    lab.sync(&yaml("replicas: 3,")).await;
    assert_eq!(replicas().await, 2);
    lab.patch("deployments", "web/scale", json!({"spec": {"replicas": 0}})).await;
    let_watches_catch_up().await;
    assert!(!lab.plan(&yaml("replicas: 3,"), davit_deploy::Mode::Repair).await.unwrap().has_changes());
    lab.sync(&yaml("replicas: 3, minReadySeconds: 1,")).await;
    assert_eq!(replicas().await, 0);
    lab.sync(&deployment(&[], "replicas: 3, minReadySeconds: 1,", "")).await;
    assert_eq!(replicas().await, 3);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn rebase_rules_with_patterns_removal_and_ytt() {
    let lab = Lab::new().await;
    let rules = config(&format!(
        r#"rebaseRules:
- {{paths: [[spec, list, {{allIndexes: true}}, token], [spec, {{regex: ^live}}]], type: copy, sources: [existing, new], {WIDGETS}}}
- {{path: [spec, once], type: remove, {WIDGETS}}}
- {WIDGETS}
  ytt:
    overlayContractV1:
      overlay.yml: |
        #@ load("@ytt:data", "data")
        #@ load("@ytt:overlay", "overlay")
        #@overlay/match by=overlay.all
        ---
        spec:
          high: #@ max(data.values.existing.spec.high, data.values.new.spec.high)"#
    ));
    let yaml = |n: u8| {
        crd()
            + &widget("w", &[], &format!("list: [{{id: {n}, token: none}}], liveOne: {n}, once: 1, high: {n}"))
            + &rules
    };
    lab.sync(&yaml(1)).await;
    lab.patch("widgets", "w", json!({"spec": {"list": [{"id": 1, "token": "issued"}], "liveOne": 7, "high": 5}})).await;
    lab.sync(&yaml(2)).await;
    assert_eq!(
        lab.get("widgets", "w").await["spec"],
        json!({"list": [{"id": 2, "token": "issued"}], "liveOne": 7, "high": 5})
    );
    lab.delete().await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn injected_bundles_and_pull_secrets_are_left_to_their_controllers() {
    let lab = Lab::new().await;
    let hook = "webhooks: [{name: a.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: 'https://127.0.0.1:1/', caBundle: Cg==}}]";
    let yaml = object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "$NS", &[], hook)
        + "---\n{apiVersion: v1, kind: Secret, type: kubernetes.io/dockerconfigjson, data: {.dockerconfigjson: e30K},
             metadata: {name: pull, annotations: {secretgen.carvel.dev/image-pull-secret: ''}}}";
    lab.sync(&yaml).await;
    let inject = json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "YWJj"}]);
    lab.patch("validatingwebhookconfigurations", "$NS", inject).await;
    lab.patch("secrets", "pull", json!({"data": {".dockerconfigjson": "eyJhIjoxfQ=="}})).await;
    let_watches_catch_up().await;
    assert!(lab.repair(&yaml).await.is_empty());
    assert_eq!(lab.sync(&(yaml + "\n" + &config("additionalLabels: {team: a}"))).await.updated.len(), 2);
    assert_eq!(
        lab.get("validatingwebhookconfigurations", "$NS").await["webhooks"][0]["clientConfig"]["caBundle"],
        "YWJj"
    );
    assert_eq!(lab.get("secrets", "pull").await["data"][".dockerconfigjson"], "eyJhIjoxfQ==");
    lab.delete().await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn wait_rules_by_condition_unblock_succeed_and_fail() {
    let lab = Lab::new().await;
    let rules = config(&format!(
        "waitRules: [{{{WIDGETS}, conditionMatchers: [{{type: Up, status: 'True', success: true}},
           {{type: Up, status: 'False', failure: true}}, {{type: Up, status: Unknown, unblockChanges: true}}]}}]
changeGroupBindings: [{{name: 'all-{{kind}}', {WIDGETS}}}]
changeRuleBindings: [{{rules: [upsert after upserting all-Widget], resourceMatchers: [{{andMatcher: {{matchers: [
  {{hasNamespaceMatcher: {{}}}}, {{notMatcher: {{matcher: {{customResourceMatcher: {{}}}}}}}}]}}}}]}}]"
    ));
    let yaml = crd() + &widget("w", &[], "") + &cm("after", "1", &[]) + &rules;
    let set = async |status: &str| {
        lab.patch(
            "widgets",
            "w/status",
            json!({"status": {"conditions": [{"type": "Up", "status": status, "reason": "Why"}]}}),
        )
        .await;
    };
    lab.sync(&cm("old", "1", &[])).await;
    let run = lab.spawn_sync(&yaml);
    lab.await_waiting("no condition Up yet").await;
    assert!(!lab.has("configmaps", "after").await);
    set("Unknown").await;
    eventually("the unblocked change", async || lab.has("configmaps", "after").await).await;
    let_watches_catch_up().await;
    assert!(lab.has("configmaps", "old").await);
    set("True").await;
    assert_eq!(names_of(&run.await.unwrap().unwrap().deleted), ["old"]);
    set("False").await;
    eventually("the change to show", async || !lab.is_settled()).await;
    assert_eq!(lab.refusal(&yaml).await, "Widget $NS/w failed: Up is False (Why)");
    lab.delete().await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_starlark_wait_rule_in_a_labelled_config_map() {
    let lab = Lab::new().await;
    let rules = r#"
apiVersion: kapp.k14s.io/v1alpha1
kind: Config
waitRules:
- resourceMatchers: [{hasAnnotationMatcher: {keys: [kapp.k14s.io/test]}}]
  ytt:
    funcContractV1:
      resource.star: |
        def is_done(resource):
          state = getattr(resource.data, "state", "none")
          return {"done": state != "none", "successful": state == "good", "message": "state is " + state}
        end
"#;
    let holder = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"config.yml": rules},
        "metadata": {"name": "rules", "labels": {"kapp.k14s.io/config": ""}}});
    let run = lab.spawn_sync(&format!("{holder}\n{}", cm("a", "1", &["test: ''"])));
    lab.await_waiting("state is none").await;
    lab.patch("configmaps", "a", json!({"data": {"state": "good"}})).await;
    assert_eq!(run.await.unwrap().unwrap().created.len(), 2);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn label_mask_and_exclusion_rules() {
    let lab = Lab::new().await.with(&["--diff-changes=true"]);
    let rules = config(&format!(
        "additionalLabels: {{team: blue}}
ownershipLabelRules: [{{path: [spec, pods, labels], {WIDGETS}}}]
labelScopingRules: [{{path: [spec, selector], {WIDGETS}}}, {{path: [spec, absent], {WIDGETS}}}]
diffMaskRules: [{{path: [spec, pin], {WIDGETS}}}]
diffAgainstExistingFieldExclusionRules: [{{path: [spec, loose], {WIDGETS}}}]"
    ));
    let yaml = crd() + &widget("w", &[], "selector: {a: b}, pin: p-4711, loose: 1") + &rules;
    let outcome = lab.sync(&yaml).await;
    assert!(outcome.log.contains("pin: (hidden)") && !outcome.log.contains("4711"), "{}", outcome.log);
    let spec = lab.get("widgets", "w").await["spec"].clone();
    assert_eq!(spec["selector"], json!({"a": "b", APP_LABEL: outcome.footprint.label_value}));
    assert_eq!((&spec["pods"]["labels"]["team"], &spec["absent"]), (&json!("blue"), &json!(null)));
    lab.patch("widgets", "w", json!({"spec": {"loose": 2}})).await;
    let_watches_catch_up().await;
    assert!(!lab.sync(&yaml).await.changed_anything());
    lab.delete().await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_field_left_out_of_the_last_applied_diff_is_not_drift_and_a_newer_kapp_cannot_be_required() {
    let mut lab = Lab::new().await;
    let rules =
        "diffAgainstLastAppliedFieldExclusionRules: [{path: [data, key], resourceMatchers: [{allMatcher: {}}]}]";
    let yaml = cm("a", "1", &[]) + &config(&format!("minimumRequiredVersion: 0.65.1\n{rules}"));
    lab.sync(&yaml).await;
    lab.patch("configmaps", "a", serde_json::json!({"data": {"key": "2"}})).await;
    lab.restart();
    lab.wire.take();
    assert_eq!(lab.repair(&yaml).await, [""; 0]);
    assert!(!lab.wire.take_writes().iter().any(|write| write.ends_with("/a")));
    lab.patch("configmaps", "a", serde_json::json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "x"}}}))
        .await;
    lab.restart();
    assert_eq!(lab.repair(&yaml).await.len(), 1);
    assert_eq!(lab.get("configmaps", "a").await["data"]["key"], "2");
    assert!(lab.refusal(&yaml.replace("0.65.1", "0.99.0")).await.contains("0.99.0"));
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn no_key_of_a_config_is_ignored_in_silence() {
    let lab = Lab::new().await;
    let cases = [
        ("waitRule: []", "unknown field waitRule"),
        ("waitRules: [{}, {conditionMatchers: [{sucess: true}]}]", "waitRules[1].conditionMatchers[0].sucess"),
        ("waitRules: [{ytt: {overlayContractV1: {}}}]", "waitRules[0].ytt.overlayContractV1"),
        ("waitRules: [{ytt: {funcContractV1: {resource.star: x}}, conditionMatchers: []}]", "has a function"),
        ("rebaseRules: [{paths: [[{index: 0, last: true}]], type: remove}]", "rebaseRules[0].paths[0][0].last"),
        ("rebaseRules: [{path: [a], type: remove, sources: [new]}]", "rebaseRules[0].sources"),
        (
            "diffMaskRules: [{resourceMatchers: [{notMatcher: {matcher: {apiGroupKindMatcher: {group: a}}}}]}]",
            "notMatcher.matcher.apiGroupKindMatcher.group",
        ),
        ("templateRules: [{affectedResources: {objectReferences: [{key: a}]}}]", "objectReferences[0].key"),
        ("preflightRules: [{name: CRDUpgradeSafety}]", "no preflight checks"),
    ];
    for (rules, place) in cases {
        let warnings = lab.sync(&(cm("a", "1", &[]) + &config(rules))).await.warnings;
        assert!(matches!(&warnings[..], [only] if only.contains(place)), "{rules}: {warnings:?}");
    }
    // kapp reads keys in any case, and a label's key is the package's own.
    let rules = "AdditionalLabels: {Path: a}\nWaitRules: [{resourcematchers: [{AnyMatcher: {}}]}]";
    assert_eq!(lab.sync(&(cm("a", "1", &[]) + &config(rules))).await.warnings, [""; 0]);
    assert_eq!(lab.get("configmaps", "a").await["metadata"]["labels"]["Path"], "a");
}
