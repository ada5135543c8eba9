//! `valuesFrom`.

use davit_api::TemplateStep;
use davit_template::{ErrorKind, cluster_needs};
use serde_json::{Value, json};

use crate::support::{App, LOAD_DATA};

fn echo() -> App {
    let template = format!("{LOAD_DATA}--- #@ data.values\n");
    App::of(&[("echo.yml", &template), ("more/1.yml", "a: file"), ("more/2.yaml", "b: [file]"), ("more/3.txt", "c: 1")])
}

fn from(sources: Value) -> Value {
    json!([{"ytt": {"paths": ["echo.yml"], "valuesFrom": sources}}])
}

#[tokio::test]
async fn later_sources_and_keys_override_earlier_ones() {
    let app = echo()
        .secret("s", &[("1", "{a: one, b: [1, 2], m: {p: 1}}"), ("2.json", r#"{"a": "two"}"#)])
        .config_map("c", &[("values", "{b: [3], m: {q: 2}}")]);
    let (secret, map) = (json!({"secretRef": {"name": "s"}}), json!({"configMapRef": {"name": "c"}}));
    assert_eq!(
        app.documents(&from(json!([secret, map]))).await,
        json!([{"a": "two", "b": [3], "m": {"p": 1, "q": 2}}])
    );
    assert_eq!(
        app.documents(&from(json!([{"secretRef": {"name": "s", "key": "2.json"}}]))).await,
        json!([{"a": "two"}])
    );
    assert_eq!(app.documents(&from(json!([secret, {"path": "more/1.yml"}]))).await[0]["a"], "file");
    assert_eq!(app.documents(&from(json!([{"path": "more"}]))).await, json!([{"a": "file", "b": ["file"]}]));
    let piped = json!([{"ytt": {"paths": ["more/2.yaml"]}}, from(json!([{"path": "-"}]))[0]]);
    assert_eq!(app.documents(&piped).await, json!([{"b": ["file"]}]));
}

#[tokio::test]
async fn a_bad_source_is_named() {
    let app = echo().secret("s", &[("values.yml", "a: 1\nb: [")]);
    let missing = app.fails(&from(json!([{"secretRef": {"name": "other"}}])), "ytt: Secret \"other\" not found").await;
    assert_eq!(missing.kind(), ErrorKind::MissingInput);
    for (source, expected) in [
        (json!({"secretRef": {"name": "s", "key": "k"}}), "has no key \"k\""),
        (json!({"secretRef": {"name": "s"}}), "secret/s/values.yml"),
        (json!({"path": "../x"}), "valuesFrom: path \"../x\" leaves"),
        (json!({}), "exactly one of"),
        (json!({"downwardAPI": {"items": [{"name": "a"}]}}), "item \"a\": set exactly one of"),
        (json!({"downwardAPI": {"items": [{"name": "a.", "fieldPath": "metadata.name"}]}}), "the name must be"),
        (json!({"downwardAPI": {"items": [{"name": "a", "fieldPath": "spec.paused"}]}}), "is not metadata.name"),
        (json!({"downwardAPI": {"items": [{"name": "a", "fieldPath": "metadata.labels['x']"}]}}), "no entry \"x\""),
        (json!({"downwardAPI": {"items": [{"name": "a", "kubernetesVersion": {}}]}}), "version is not known"),
    ] {
        app.fails(&from(json!([source])), expected).await;
    }
}

#[tokio::test]
async fn several_bad_values_put_the_first_on_the_first_line() {
    let app = App::of(&[("echo.yml", "#@data/values-schema\n---\nport: 80\nname: x")]);
    let app = app.secret("s", &[("v", "port: hunter2\nnme: x")]);
    let error = app.fails(&from(json!([{"secretRef": {"name": "s"}}])), "expected integer").await.to_string();
    assert!(error.lines().next().unwrap().ends_with("(and 1 more)") && error.contains("nme"), "{error}");
    assert!(!error.contains("hunter2"));
}

#[tokio::test]
async fn the_downward_api_gives_metadata_and_versions() {
    let mut app = echo();
    let context = &mut app.context;
    (context.name, context.namespace, context.uid) = ("123".into(), "team".into(), "u-1".into());
    context.labels.insert("on".into(), "true".into());
    context.annotations.insert("example.com/owner".into(), "me".into());
    context.kubernetes_version = Some("v1.34.3-gke.100+x".into());
    context.group_versions = Some(vec!["v1".into(), "apps/v1".into()]);
    context.controller_version = "0.53.0".into();
    let items = json!([
        {"name": "app.name", "fieldPath": "metadata.name"},
        {"name": "app.ns", "fieldPath": "{.metadata.namespace}"},
        {"name": "a\\.b", "fieldPath": "metadata.uid"},
        {"name": "labels", "fieldPath": "metadata.labels"},
        {"name": "owner.plain", "fieldPath": "metadata.annotations['example.com/owner']"},
        {"name": "owner.escaped", "fieldPath": "metadata.annotations['example\\.com/owner']"},
        {"name": "owner.dotted", "fieldPath": "metadata.annotations.example\\.com/owner"},
        {"name": "live.cluster", "kubernetesVersion": {}},
        {"name": "live.controller", "kappControllerVersion": {}},
        {"name": "live.apis", "kubernetesAPIs": {}},
        {"name": "given.cluster", "kubernetesVersion": {"version": "1.20"}},
        {"name": "given.controller", "kappControllerVersion": {"version": "0.1.0"}},
        {"name": "given.apis", "kubernetesAPIs": {"groupVersions": ["x/v1"]}},
    ]);
    let expected = json!([{
        "app": {"name": "123", "ns": "team"},
        "a.b": "u-1",
        "labels": {"on": "true"},
        "owner": {"plain": "me", "escaped": "me", "dotted": "me"},
        "live": {"cluster": "1.34.3", "controller": "0.53.0", "apis": ["apps/v1", "v1"]},
        "given": {"cluster": "1.20", "controller": "0.1.0", "apis": ["x/v1"]},
    }]);
    assert_eq!(app.documents(&from(json!([{"downwardAPI": {"items": items}}]))).await, expected);
}

#[test]
fn the_cluster_is_needed_only_for_what_is_not_given() {
    let needs = |item: Value| {
        let steps: Vec<TemplateStep> =
            serde_json::from_value(from(json!([{"downwardAPI": {"items": [item]}}]))).unwrap();
        let needs = cluster_needs(&steps);
        (needs.version, needs.apis)
    };
    assert_eq!(needs(json!({"kubernetesVersion": {}})), (true, false));
    assert_eq!(needs(json!({"kubernetesAPIs": {}})), (false, true));
    assert_eq!(needs(json!({"kubernetesVersion": {"version": "1.30.0"}})), (false, false));
    assert_eq!(needs(json!({"kappControllerVersion": {}})), (false, false));
}
