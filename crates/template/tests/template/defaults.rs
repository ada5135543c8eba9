//! Defaults from the values schema, in each kind of step.

use serde_json::{Value, json};

use crate::helm::{CHART, chart};
use crate::support::{App, LOAD_DATA, has_program};

fn schema() -> Value {
    let port = json!({"properties": {"name": {"type": "string"}, "port": {"type": "integer", "default": 80}}});
    json!({"type": "object", "properties": {
        "mode": {"type": "string", "enum": ["fast", "on"], "default": "on"},
        "debug": {"type": "boolean", "default": true},
        "ratio": {"type": "number", "default": 0.5},
        "replicas": {"type": "integer", "default": 3},
        "note": {"type": "string", "nullable": true, "default": "hello"},
        "db": {"type": "object", "properties": {"pool": {"properties": {"size": {"default": 5}}}, "host": {}}},
        "ports": {"type": "array", "items": port, "default": [{"name": "web"}]},
    }})
}

fn defaults() -> Value {
    json!({"mode": "on", "debug": true, "ratio": 0.5, "replicas": 3, "note": "hello", "db": {"pool": {"size": 5}},
           "ports": [{"name": "web", "port": 80}]})
}

fn defaults_but(changes: Value) -> Value {
    let mut values = defaults();
    values.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    values
}

/// Prints its values, both as they are and as text, which shows the order of keys.
pub fn ytt_app(schema: Value, more: &[(&str, &str)]) -> App {
    let template =
        format!("{LOAD_DATA}#@ load('@ytt:yaml', 'yaml')\ndata: #@ data.values\ntext: #@ yaml.encode(data.values)");
    App { schema, ..App::of(&[&[("app.yml", template.as_str())], more].concat()) }
}

pub fn with_values(kind: &str, values: &Value) -> Value {
    let mut steps = json!([{kind: {"valuesFrom": [{"inline": values}]}}]);
    if kind == "cue" {
        steps[0]["cue"]["inputExpression"] = json!("data:");
    }
    steps
}

async fn seen(app: &App, kind: &str, values: Value) -> Value {
    let rendered = app.render(&with_values(kind, &values)).await.unwrap_or_else(|error| panic!("{kind}: {error}"));
    assert_eq!(rendered.log().lines().find(|line| line.starts_with("values:")), None);
    rendered.documents().unwrap()[0]["data"].clone()
}

fn each_kind() -> Vec<(&'static str, App)> {
    let mut apps = vec![("ytt", ytt_app(schema(), &[]))];
    apps.extend(chart("{{ toJson .Values }}", &[]).map(|app| ("helmTemplate", App { schema: schema(), ..app })));
    apps.extend(
        has_program("cue").then(|| ("cue", App { schema: schema(), ..App::of(&[("a.cue", "package a\ndata: {}")]) })),
    );
    apps
}

#[tokio::test]
#[ignore = "needs cue, helm: run hack/test"]
async fn every_type_is_filled_and_what_is_explicit_stays() {
    for (kind, app) in each_kind() {
        assert_eq!(seen(&app, kind, json!({})).await, defaults(), "{kind}");
        let explicit = json!({"mode": "", "debug": false, "replicas": 0, "note": null, "ports": []});
        let mut values = seen(&app, kind, explicit.clone()).await;
        // To Helm, null means that there is no such key.
        values.as_object_mut().unwrap().entry("note").or_insert(Value::Null);
        assert_eq!(values, defaults_but(explicit), "{kind}");
        let partial = json!({"db": {"host": "h"}, "ports": [{"name": "a"}, {"port": 0}]});
        let whole =
            json!({"db": {"host": "h", "pool": {"size": 5}}, "ports": [{"name": "a", "port": 80}, {"port": 0}]});
        assert_eq!(seen(&app, kind, partial).await, defaults_but(whole), "{kind}");
    }
}

#[tokio::test]
#[ignore = "needs cue, helm: run hack/test"]
async fn writing_a_default_is_the_same_as_leaving_it_out() {
    let pairs = [
        ("", "{replicas: 3, ports: [{port: 80, name: web}], db: {pool: {size: 5}}, debug: true}"),
        ("{x: 1, db: {host: h}}", "{replicas: 3.0, x: 1, db: {host: h, pool: {}}, mode: 'on'}"),
        ("ports: [{name: a, x: 1}]", "ports: [{name: a, port: 80, x: 1}]"),
    ];
    for (kind, mut app) in each_kind() {
        let mut steps = with_values(kind, &Value::Null);
        steps[0][kind]["valuesFrom"] = json!([{"secretRef": {"name": "s"}}]);
        for (short, long) in pairs {
            app = app.secret("s", &[("v", short)]);
            let short = app.render(&steps).await.unwrap();
            app = app.secret("s", &[("v", long)]);
            let long = app.render(&steps).await.unwrap();
            assert_eq!(short.digest(), long.digest(), "{kind}: {:?} {:?}", short.documents(), long.documents());
        }
    }
}

#[tokio::test]
async fn what_ytt_templates_set_wins() {
    let own = "#@data/values\n---\n{replicas: 1, note: null, db: {host: own}, ports: [{name: own}]}";
    let app = ytt_app(schema(), &[("values.yml", own)]);
    let db = json!({"host": "own", "pool": {"size": 5}});
    let expected = json!({"replicas": 1, "note": null, "db": db, "ports": [{"name": "own", "port": 80}]});
    assert_eq!(seen(&app, "ytt", json!({})).await, defaults_but(expected));

    let app = ytt_app(schema(), &[("late.yml", "{replicas: 2, ports: [{name: late}]}")]);
    let from = json!([{"inline": {"ports": [{"name": "early"}]}}, {"path": "late.yml"}]);
    let documents = app.documents(&json!([{"ytt": {"paths": ["app.yml"], "valuesFrom": from}}])).await;
    assert_eq!(documents[0]["data"], defaults_but(json!({"replicas": 2, "ports": [{"name": "late", "port": 80}]})));
}

#[tokio::test]
async fn a_ytt_schema_gets_no_key_that_it_lacks() {
    let app = ytt_app(schema(), &[("schema.yml", "#@data/values-schema\n---\nreplicas: 1\nports:\n- name: ''")]);
    let given = json!({"ports": [{"name": "a"}]});
    assert_eq!(seen(&app, "ytt", given).await, json!({"replicas": 1, "ports": [{"name": "a"}]}));
}

#[tokio::test]
#[ignore = "needs helm: run hack/test"]
async fn what_a_chart_or_its_subcharts_set_wins() {
    let dependency = "{apiVersion: v2, name: web, version: 1.0.0, dependencies: \
                      [{name: sql, version: 1.0.0, alias: db, import-values: [{child: shared, parent: .}]}]}";
    let subchart = [
        ("Chart.yaml", "{apiVersion: v2, name: sql, version: 1.0.0}"),
        ("values.yaml", "{pool: {size: 9}, shared: {ratio: 2}}"),
    ];
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (name, text) in subchart {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        archive.append_data(&mut header, format!("sql/{name}"), text.as_bytes()).unwrap();
    }
    let packed = vec![("charts/sql-1.0.0.tgz".to_owned(), archive.into_inner().unwrap().finish().unwrap())];
    for files in [packed, subchart.map(|(name, text)| (format!("charts/x/{name}"), text.into())).to_vec()] {
        let Some(app) = chart("{{ toJson .Values }}", &[("values.yaml", "replicas: 1"), (CHART.0, dependency)]) else {
            return;
        };
        let mut tree = davit_fetch::TreeBuilder::default();
        app.fetched.tree().files_under("").for_each(|(path, file)| tree.add_file(path.into(), file.clone()));
        files.into_iter().for_each(|(path, content)| tree.add_file(path, davit_fetch::File::new(content)));
        let app = App { schema: schema(), fetched: tree.build().into(), ..app };
        let values = seen(&app, "helmTemplate", json!({})).await;
        let picked = json!([values["replicas"], values["db"]["pool"]["size"], values["ratio"], values["mode"]]);
        assert_eq!(picked, json!([1, 9, 2, "on"]));
    }
}

#[tokio::test]
#[ignore = "needs cue: run hack/test"]
async fn cue_gets_only_what_it_leaves_open() {
    if !has_program("cue") {
        return;
    }
    let fields = "replicas: *1 | int, mode: string, debug: false, note?: string, ports: [...{name: string, port: int}]";
    let expected =
        json!({"replicas": 1, "mode": "on", "debug": false, "note": "hello", "ports": [{"name": "web", "port": 80}]});
    let closed = format!("package a\n#Values: {{{fields}}}\ndata: #Values");
    assert_eq!(seen(&App { schema: schema(), ..App::of(&[("a.cue", &closed)]) }, "cue", json!({})).await, expected);

    let at_top = App { schema: schema(), ..App::of(&[("a.cue", &format!("package a\n{fields}"))]) };
    assert_eq!(at_top.documents(&json!([{"cue": {}}])).await[0], defaults_but(expected));
}

#[tokio::test]
async fn defaults_go_only_to_steps_that_values_go_to() {
    let app = ytt_app(json!({"properties": {"a": {"default": 1}}}), &[]);
    let later = |from: Value| json!([{"ytt": {}}, {"ytt": {"paths": ["app.yml"], "valuesFrom": from}}]);
    assert_eq!(app.documents(&later(json!([]))).await[0]["data"], json!({}));
    assert_eq!(app.documents(&later(json!([{"inline": {"b": 2}}]))).await[0]["data"], json!({"a": 1, "b": 2}));
}

#[tokio::test]
async fn references_are_followed_and_sloppy_defaults_are_not() {
    let schema = json!({
        "definitions": {"node": {"properties": {"size": {"default": 1}, "next": {"$ref": "#/definitions/node"}}}},
        "allOf": [{"properties": {"joined": {"default": true}}}],
        "properties": {
            "tree": {"$ref": "#/definitions/node"},
            "byName": {"additionalProperties": {"properties": {"port": {"default": 80}}}},
            "wrongType": {"type": "boolean", "default": "false"},
            "wrongNull": {"type": "string", "default": null},
            "tls": {"required": ["cert"], "properties": {"port": {"default": 443}}},
            "lost": {"$ref": "#/nowhere"},
        },
    });
    assert_eq!(
        seen(&ytt_app(schema, &[]), "ytt", json!({"byName": {"a": {}}})).await,
        json!({"joined": true, "tree": {"size": 1}, "byName": {"a": {"port": 80}}})
    );
}

#[tokio::test]
async fn a_package_that_fails_with_the_defaults_is_rendered_without() {
    let picky = format!("{LOAD_DATA}#@ if hasattr(data.values, 'note'):\n#@   fail('no notes')\n#@ end\n");
    let rendered = ytt_app(schema(), &[("picky.yml", &picky)]).render(&json!([{"ytt": {}}])).await.unwrap();
    assert_eq!(rendered.documents().unwrap()[0]["data"], json!({}));
    assert!(rendered.log().contains("defaults are left out") && rendered.log().contains("no notes"));
}

#[tokio::test]
async fn a_list_that_gains_a_default_stays_secret() {
    let leak = format!("{LOAD_DATA}#@ fail(data.values.ports[0].name + str(data.values.ports[0].port))");
    let app = ytt_app(schema(), &[("leak.yml", &leak)]).secret("s", &[("v", "ports: [{name: hunter2}]")]);
    let error = app.fails(&json!([{"ytt": {"valuesFrom": [{"secretRef": {"name": "s"}}]}}]), "leak.yml").await;
    assert!(!error.to_string().contains("hunter2"), "{error}");
}
