//! The `helmTemplate` step, through the real `helm`.

use serde_json::{Value, json};

use crate::support::{App, has_program};

pub const CHART: (&str, &str) = ("Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");

/// A chart whose one ConfigMap holds `data`, or `None` without helm.
pub fn chart(data: &str, more: &[(&str, &str)]) -> Option<App> {
    let template = format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: web}}\ndata: {data}\n");
    let mut app = App::of(&[&[CHART, ("templates/map.yaml", &template)], more].concat());
    (app.context.name, app.context.namespace) = ("shop".into(), "team".into());
    has_program("helm").then_some(app)
}

pub fn helm(spec: Value) -> Value {
    json!([{"helmTemplate": spec}])
}

#[tokio::test]
#[ignore = "needs helm: run hack/test"]
async fn the_release_is_named_after_the_app_unless_the_step_says_otherwise() {
    let crd = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a.example.com}}";
    let Some(app) = chart("{at: '{{ .Release.Namespace }}/{{ .Release.Name }}'}", &[("crds/a.yaml", crd)]) else {
        return;
    };
    let documents = app.documents(&helm(json!({}))).await;
    assert_eq!(documents.as_array().unwrap().len(), 2);
    assert_eq!(documents[0]["kind"], "CustomResourceDefinition");
    assert_eq!(documents[1]["data"]["at"], "team/shop");
    assert_eq!(app.documents(&helm(json!({"name": "a", "namespace": "b"}))).await[1]["data"]["at"], "b/a");
}

#[tokio::test]
#[ignore = "needs helm: run hack/test"]
async fn values_of_every_form_apply_in_order() {
    let files = [
        ("values.yaml", "{a: chart, b: chart, c: chart, d: chart, e: chart, f: chart, g: chart}"),
        ("more/1,2.yml", "\u{feff}d: path\r\ne: path\r\n"),
        ("made.yml", "f: #@ 'ye' + 's'\n---\ng: second"),
    ];
    let Some(app) = chart("{{ toJson .Values }}", &files) else { return };
    let app = app.secret("s", &[("1", "{b: first, c: secret}"), ("2", "b: secret"), ("3", "# nothing")]);
    let app = app.config_map("m", &[("values", "{c: map, d: map}")]);
    let downward = json!({"downwardAPI": {"items": [{"name": "e", "fieldPath": "metadata.name"}]}});
    let from = json!([{"secretRef": {"name": "s"}}, {"configMapRef": {"name": "m"}}, {"path": "more"}, downward, {"path": "-"}]);
    let steps = json!([{"ytt": {"paths": ["made.yml"]}}, {"helmTemplate": {"valuesFrom": from}}]);
    let expected =
        json!({"a": "chart", "b": "secret", "c": "map", "d": "path", "e": "shop", "f": "yes", "g": "second"});
    assert_eq!(app.documents(&steps).await[0]["data"], expected);
}

#[tokio::test]
#[ignore = "needs helm: run hack/test"]
async fn capabilities_come_from_the_cluster_or_the_step() {
    let has = |api: &str| format!("{{{{ .Capabilities.APIVersions.Has \"{api}\" }}}}");
    let data = format!(
        "['{{{{ .Capabilities.KubeVersion.Version }}}}', {}, {}, {}]",
        has("a.io/v1"),
        has("a.io/v1/A"),
        has("b.io/v1")
    );
    let Some(mut app) = chart(&data, &[]) else { return };
    app.context.kubernetes_version = Some("v1.29.4-gke.100".into());
    app.context.group_versions = Some(vec!["v1".into(), "a.io/v1".into()]);
    app.context.group_version_kinds = vec!["a.io/v1/A".into()];
    let live = helm(json!({"kubernetesVersion": {}, "kubernetesAPIs": {}}));
    assert_eq!(app.documents(&live).await[0]["data"], json!(["v1.29.4", true, true, false]));
    let given =
        helm(json!({"kubernetesVersion": {"version": "1.20.1"}, "kubernetesAPIs": {"groupVersions": ["b.io/v1"]}}));
    assert_eq!(app.documents(&given).await[0]["data"], json!(["v1.20.1", false, false, true]));
    app.context.kubernetes_version = Some("1.30.0".into());
    assert_eq!(app.documents(&live).await[0]["data"][0], "v1.30.0");
}

#[tokio::test]
#[ignore = "needs helm: run hack/test"]
async fn bad_steps_say_why_and_no_text_becomes_a_flag() {
    let Some(app) = chart("{a: '{{ required \"set the host\" .Values.host }}'}", &[]) else { return };
    for (spec, expected) in [
        (json!({}), "map.yaml:4:14): set the host"),
        (json!({"name": "--help"}), "release name"),
        (json!({"path": "templates"}), "neither a directory with a Chart.yaml"),
        (json!({"path": "../.."}), "leaves the fetched files"),
        (json!({"path": "oci://example.invalid/web"}), "not among the fetched files"),
        (json!({"kubernetesVersion": {"version": "--debug"}}), "invalid kube version"),
        (json!({"kubernetesAPIs": {"groupVersions": ["a,b"]}}), "is not a group/version"),
        (json!({"valuesFrom": [{"path": "-"}]}), "this step is first"),
    ] {
        app.fails(&helm(spec), expected).await;
    }
}

#[tokio::test]
#[ignore = "needs helm: run hack/test"]
async fn random_output_stays_while_the_render_is_cached() {
    let Some(app) = chart("{password: '{{ randAlphaNum 20 }}'}", &[]) else { return };
    let first = app.documents(&helm(json!({}))).await;
    assert_eq!(first, app.documents(&helm(json!({}))).await);
    assert_ne!(first, app.documents(&helm(json!({"name": "other"}))).await);
}

#[tokio::test]
#[ignore = "needs helm: run hack/test"]
async fn errors_and_warnings_withhold_secrets_in_any_encoding() {
    let steps = helm(json!({"valuesFrom": [{"secretRef": {"name": "s"}}]}));
    for code in [".Values.pw", "(b64enc .Values.pw)", "(upper .Values.pw)", "(toJson .Values)", "(toYaml .Values)"] {
        let Some(app) = chart(&format!("{{{{ fail (print \"bad password \" {code}) }}}}"), &[]) else { return };
        let app = app.secret("s", &[("values.yml", "{pw: hunter2, pin: 77, signs: '%&', name: web}")]);
        let error = app.fails(&steps, "templates/map.yaml:4:9): bad password").await.to_string();
        assert!(["hunter2", "HUNTER2", "aHVudGVyMg", "77", "%&"].iter().all(|text| !error.contains(text)), "{error}");
    }
    let Some(app) = chart("{}", &[("values.yaml", "pw: {nested: 1}")]) else { return };
    let app = app.secret("s", &[("values.yml", "pw: hunter2")]);
    assert!(!app.render(&steps).await.unwrap().log().contains("hunter2"));
    let error = app.secret("s", &[("values.yml", "pw: [hunter2")]).fails(&steps, "secret/s/values.yml").await;
    assert!(!error.to_string().contains("hunter2"));
}
