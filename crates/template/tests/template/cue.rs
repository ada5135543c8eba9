//! The `cue` step, through the real `cue`.

use serde_json::{Value, json};

use crate::support::{App, has_program};

const PACKAGE: &str = "package web\nin: {name: string, replicas: *1 | int}\n\
                       out: [{kind: \"A\", name: in.name, on: \"yes\"}, {kind: \"B\", replicas: in.replicas}]\n";

fn cue(spec: Value) -> Value {
    json!([{"cue": spec}])
}

#[tokio::test]
#[ignore = "needs cue: run hack/test"]
async fn values_are_unified_at_the_input_and_a_list_becomes_documents() {
    if !has_program("cue") {
        return;
    }
    let app = App::of(&[("web.cue", PACKAGE), ("more.json", r#"{"replicas": 3}"#)]);
    let app = app.secret("s", &[("values", "name: shop"), ("empty", "")]);
    let from = json!([{"secretRef": {"name": "s"}}, {"path": "more.json"}]);
    let steps = cue(json!({"inputExpression": "in:", "outputExpression": "out", "valuesFrom": from}));
    assert_eq!(
        app.documents(&steps).await,
        json!([{"kind": "A", "name": "shop", "on": "yes"}, {"kind": "B", "replicas": 3}])
    );
    let without_values = cue(json!({"inputExpression": "in:", "outputExpression": "out[1]"}));
    assert_eq!(app.documents(&without_values).await, json!([{"kind": "B", "replicas": 1}]));
}

#[tokio::test]
#[ignore = "needs cue: run hack/test"]
async fn paths_name_files_and_packages_and_vendored_imports_work() {
    if !has_program("cue") {
        return;
    }
    let app = App::of(&[
        ("cue.mod/module.cue", "module: \"example.invalid/web\"\nlanguage: version: \"v0.9.0\""),
        ("cue.mod/pkg/example.invalid/lib/lib.cue", "package lib\nvalue: 1"),
        ("app/a.cue", "package a\nimport \"example.invalid/lib\"\na: lib.value"),
        ("app/b.cue", "package b\nb: 2"),
        ("one/c.cue", "package c\nc: 3"),
        ("--help.cue", "d: 4"),
    ]);
    for (path, expected) in [
        ("app:a", json!({"a": 1})),
        ("app/b.cue", json!({"b": 2})),
        ("one/", json!({"c": 3})),
        ("./one/...", json!({"c": 3})),
        ("--help.cue", json!({"d": 4})),
    ] {
        assert_eq!(app.documents(&cue(json!({"paths": [path]}))).await, json!([expected]), "{path}");
    }
    for (path, expected) in [("../x", "leaves the fetched"), ("example.invalid/x@v1", "not among"), ("-", "valuesFrom")]
    {
        app.fails(&cue(json!({"paths": [path]})), expected).await;
    }
    app.fails(&json!([{"ytt": {}}, {"cue": {}}]), "would discard the previous output").await;
}

#[tokio::test]
#[ignore = "needs cue: run hack/test"]
async fn no_module_is_fetched() {
    if !has_program("cue") {
        return;
    }
    let module = "module: \"example.invalid/web\"\nlanguage: version: \"v0.9.0\"\ndeps: \"example.invalid/lib@v0\": v: \"v0.1.0\"";
    let app =
        App::of(&[("cue.mod/module.cue", module), ("a.cue", "package a\nimport \"example.invalid/lib\"\na: lib.a")]);
    let error = app.fails(&cue(json!({})), "example.invalid/lib").await.to_string();
    assert!(!error.contains("http"), "{error}");
}

#[tokio::test]
#[ignore = "needs cue: run hack/test"]
async fn a_conflict_names_the_field_and_file_but_no_secret() {
    if !has_program("cue") {
        return;
    }
    let values = [("v.yml", "{name: shop, replicas: hunter2}")];
    let app = App::of(&[("web.cue", PACKAGE)]).secret("s", &values).config_map("m", &values);
    let steps = |source| cue(json!({"inputExpression": "in:", "valuesFrom": [source]}));
    let error = app.fails(&steps(json!({"secretRef": {"name": "s"}})), "in.replicas").await.to_string();
    assert!(
        error.contains("conflicting values") && error.contains("secret/s/v.yml:1") && !error.contains("hunter2"),
        "{error}"
    );
    app.fails(&steps(json!({"configMapRef": {"name": "m"}})), "hunter2").await;
}
