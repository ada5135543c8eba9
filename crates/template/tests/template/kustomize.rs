//! The `kustomize` step, with the real program.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::{App, has_program};

const MAP: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {a: 'yes', b: '012', c: '<<', d: '='}}";

fn patches(list: Value) -> Value {
    json!({"kustomize": {"patches": list}})
}

#[tokio::test]
#[ignore = "needs kustomize: run hack/test"]
async fn builds_an_overlay_and_then_patches_it() {
    if !has_program("kustomize") {
        return;
    }
    let app = App::of(&[
        ("base/kustomization.yaml", "\u{feff}# The base.\r\n---\r\nresources: [map.yaml]\r\n"),
        ("base/map.yaml", MAP),
        ("live/Kustomization", "{namePrefix: live-, resources: [../base]}"),
        ("more/map.yml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: more}}"),
    ]);
    let built = app.documents(&json!([{"kustomize": {"path": "live"}}])).await;
    let data = json!({"a": "yes", "b": "012", "c": "<<", "d": "="});
    assert_eq!(
        built,
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "live-web"}, "data": data}])
    );

    let patch = json!([{"patch": "- {op: remove, path: /data/a}", "target": {"name": "live-w.*"}}]);
    let steps = json!([{"ytt": {"paths": ["more"]}}, {"kustomize": {"path": "./live/", "patches": patch}}]);
    let both = app.documents(&steps).await;
    assert_eq!([&both[0]["metadata"]["name"], &both[1]["metadata"]["name"]], ["live-more", "live-web"]);
    assert_eq!(both[1]["data"], json!({"b": "012", "c": "<<", "d": "="}));
    app.fails(&json!([{"kustomize": {}}]), "kustomize: path \".\" has no kustomization.yaml").await;
    app.fails(&json!([{"kustomize": {"path": "-"}}]), "this step is first").await;
}

#[tokio::test]
#[ignore = "needs kustomize: run hack/test"]
async fn patches_reach_repeated_names_unnamed_objects_and_lists() {
    if !has_program("kustomize") {
        return;
    }
    let job =
        |metadata: Value, n| json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"x": n}});
    let config = json!({"apiVersion": "kapp.k14s.io/v1alpha1", "kind": "Config", "minimumRequiredVersion": "0.1.0"});
    let names = [json!({"name": "z"}), json!({"generateName": "a-"}), json!({"name": "z"})];
    let list =
        json!({"apiVersion": "v1", "kind": "List", "items": [job(names[1].clone(), 2), job(names[2].clone(), 3)]});
    let app = App::of(&[("a.yml", &format!("{config}\n---\n{}\n---\n{list}", job(names[0].clone(), 1)))]);
    let all = json!({"patch": "{kind: Job, metadata: {name: any}, spec: {suspend: true}}", "target": {"kind": "Job"}});
    let mut expected = Vec::from_iter(names.into_iter().zip(1..).map(|(metadata, n)| job(metadata, n)));
    expected.iter_mut().for_each(|job| job["spec"]["suspend"] = true.into());
    expected.push(config);
    assert_eq!(app.documents(&json!([{"ytt": {}}, patches(json!([all]))])).await, json!(expected));
}

#[tokio::test]
#[ignore = "needs kustomize: run hack/test"]
async fn a_patch_that_does_not_fit_says_why_and_quotes_no_secret() {
    if !has_program("kustomize") {
        return;
    }
    let app = App::of(&[("a.yml", "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {key: hunter2}}")]);
    let secret = |rest: &str| format!("apiVersion: v1\nkind: Secret\n{rest}");
    for (patch, expected) in [
        (json!({"patch": secret("metadata: {name: absent}")}), "no resource matches strategic merge patch"),
        (json!({"patch": "- {op: remove, path: /nope}", "target": {"kind": "Secret"}}), "/nope"),
        (json!({"patch": secret("metadata: {name: db}\nstringData: {key: {a: b}}")}), "wrong node kind"),
        (json!({"patch": " "}), "patches[0].patch is empty"),
    ] {
        let error = app.fails(&json!([{"ytt": {}}, patches(json!([patch]))]), expected).await;
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs kustomize: run hack/test"]
async fn nothing_but_the_fetched_files_is_read_or_run() {
    if !has_program("kustomize") {
        return;
    }
    let (server, outside) = (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::NamedTempFile::new().unwrap());
    server.set_nonblocking(true).unwrap();
    let (url, outside) = (format!("http://{}/a.yaml", server.local_addr().unwrap()), outside.path().display());
    let plugin = "apiVersion: example.com/v1\nkind: Mine\nmetadata:\n  name: a\n  annotations:\n    \
                  config.kubernetes.io/function: 'exec: {path: ./run}'";
    for (kustomization, expected) in [
        (format!("resources: ['{url}']"), "inner/kustomization.yaml: resources[0] is remote"),
        (format!("components: ['{url}//a?ref=v1']"), "components[0] is remote"),
        ("resources: [../..]".to_owned(), "resources[0] is not among the fetched files"),
        (format!("patches: [{{path: '{url}'}}]"), "kustomize: "),
        (format!("configMapGenerator: [{{name: a, files: ['{outside}']}}]"), "kustomize: "),
        ("generators: [plugin.yaml]".to_owned(), "plugin"),
        ("helmCharts: [{name: web}]".to_owned(), "put a helmTemplate step ahead"),
    ] {
        let files = [
            ("kustomization.yaml", "resources: [inner]"),
            ("inner/kustomization.yaml", &kustomization),
            ("inner/plugin.yaml", plugin),
        ];
        App::of(&files).fails(&json!([{"kustomize": {}}]), expected).await;
    }
    assert!(server.accept().is_err());
}
