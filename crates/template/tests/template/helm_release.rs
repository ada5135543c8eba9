//! What a chart is rendered with: its history, capabilities, lookups and values. A list of objects stands in for the cluster.

use std::pin::Pin;
use std::sync::{Arc, Mutex};

use davit_fetch::{File, TreeBuilder};
use davit_model::chart::{History, Lookup};
use davit_model::{Failure, Reason};
use davit_template::{Account, ErrorKind, Reader};
use serde_json::{Value, json};

use crate::helm::{CHART, chart, helm};
use crate::support::App;

/// The namespace `closed` may not be read.
#[derive(Default)]
struct Objects(Mutex<Vec<Value>>);

impl Reader for Objects {
    fn read<'a>(
        &'a self,
        Lookup { kind, namespace, name, .. }: &'a Lookup,
        found: &'a mut (dyn FnMut(Value) -> bool + Send),
    ) -> Pin<Box<dyn Future<Output = Result<(), Failure>> + Send + 'a>> {
        let fits = |object: &Value, key, wanted: &str| wanted.is_empty() || object["metadata"][key] == wanted;
        let all = self.0.lock().unwrap().clone().into_iter();
        let _ = all
            .filter(|it| it["kind"] == *kind && fits(it, "namespace", namespace) && fits(it, "name", name))
            .all(found);
        let refusal = Failure::new(Reason::Forbidden, format!("{name:?} is forbidden in {namespace:?}"));
        Box::pin(std::future::ready(if namespace == "closed" { Err(refusal) } else { Ok(()) }))
    }
}

impl Objects {
    fn set(&self, objects: Value) {
        *self.0.lock().unwrap() = objects.as_array().unwrap().clone();
    }
}

fn connect(app: &mut App) -> Arc<Objects> {
    let objects = Arc::new(Objects::default());
    app.context.kubernetes_version = Some("1.31.2-eks.7".into());
    app.context.group_versions = Some(vec!["v1".into(), "a.io/v1".into()]);
    app.context.group_version_kinds = ["v1/Secret", "v1/ConfigMap", "v1/Pod", "a.io/v1/A"].map(Into::into).into();
    let (reader, app_label) = (objects.clone(), Some("7".into()));
    app.context.account = Some(Account { reader, name: "a".into(), app_label, default_namespace: "team".into() });
    objects
}

fn object(kind: &str, name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": "team"}, "data": data})
}

async fn data(app: &App, step: Value) -> Value {
    let documents = app.documents(&helm(step)).await;
    documents.as_array().unwrap().iter().find(|it| it["metadata"]["name"] == "web").unwrap()["data"].clone()
}

async fn input(app: &App) -> String {
    app.render(&helm(json!({}))).await.unwrap().input_digest().to_owned()
}

fn archive(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        tar.append_data(&mut header, format!("top/{path}"), *content).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

#[tokio::test]
#[ignore = "needs helm: run hack/test"]
async fn history_and_capabilities_reach_the_chart_and_are_no_input() {
    let text = "[{{ .Release.Revision }}, {{ .Release.IsInstall }}, {{ .Release.IsUpgrade }}, \
                {{ .Capabilities.KubeVersion.Version }}, {{ .Capabilities.KubeVersion.Minor }}, \
                {{ .Capabilities.APIVersions | sortAlpha | toJson }}]";
    let Some(mut app) = chart(text, &[]) else { return };
    let offline = input(&app).await;
    connect(&mut app);
    let apis = json!(["a.io/v1", "a.io/v1/A", "v1", "v1/ConfigMap", "v1/Pod", "v1/Secret"]);
    assert_eq!(data(&app, json!({})).await, json!([1, true, false, "v1.31.2-eks.7", 31, apis]));
    app.context.history = History::after(6);
    assert_eq!(data(&app, json!({})).await, json!([7, false, true, "v1.31.2-eks.7", 31, apis]));
    assert_eq!(input(&app).await, offline);

    let step = json!({"kubernetesVersion": {"version": "1.20"}, "kubernetesAPIs": {"groupVersions": ["b.io/v1"]}});
    let given = data(&app, step).await;
    let has = |api: &str| given[5].as_array().unwrap().contains(&json!(api));
    assert_eq!((&given[3], [has("b.io/v1"), has("apps/v1"), has("a.io/v1")]), (&json!("v1.20"), [true, true, false]));
}

#[tokio::test]
#[ignore = "needs helm: run hack/test"]
async fn crds_of_subcharts_that_are_on_come_first_and_count_as_served() {
    let crd = |kind: &str| {
        let spec = json!({"group": "b.io", "names": {"kind": kind}, "versions": [{"name": "v2", "served": true}]});
        json!({"kind": "CustomResourceDefinition", "metadata": {"name": kind}, "spec": spec}).to_string()
    };
    let top = "{apiVersion: v2, name: web, version: 1.0.0, dependencies: \
               [{name: one, version: 1.0.0}, {name: two, version: 1.0.0, condition: two.enabled}]}";
    let (one, two) = (crd("One"), format!("{}\n---\n{}", crd("Two"), crd("One")));
    let files = [
        ("Chart.yaml", top),
        ("charts/one/Chart.yaml", "{apiVersion: v2, name: one, version: 1.0.0}"),
        ("charts/one/crds/a.yaml", &one),
        ("charts/two/Chart.yaml", "{apiVersion: v2, name: two, version: 1.0.0}"),
        ("charts/two/crds/a.yaml", &two),
    ];
    let text = "[{{ .Capabilities.APIVersions.Has \"b.io/v2/Two\" }}, {{ lookup \"b.io/v2\" \"One\" \"\" \"\" | dig \"items\" 1 | toJson }}]";
    let Some(mut app) = chart(text, &files) else { return };
    connect(&mut app);
    app.context.history = History::after(1);
    for (is_on, expected) in [(true, json!(["One", "Two", "web"])), (false, json!(["One", "web"]))] {
        let step = json!({"valuesFrom": [{"inline": {"two": {"enabled": is_on}}}]});
        let documents = app.documents(&helm(step.clone())).await;
        let names = documents.as_array().unwrap().iter().map(|it| it["metadata"]["name"].clone());
        assert_eq!((Value::from_iter(names), data(&app, step).await), (expected, json!([is_on, []])));
    }
}

#[tokio::test]
#[ignore = "needs helm: run hack/test"]
async fn a_lookup_finds_what_it_would_under_helm() {
    let calls = [r#""v1" "ConfigMap" "team" "a""#, r#""v1" "ConfigMap" "" """#, r#""v1" "ConfigMap" "team" "none""#];
    let calls = calls.into_iter().chain([r#""v1" "Unknown" "" """#, r#""v1" "Unknown" "team" "a""#]);
    let text = format!("[{}]", calls.map(|call| format!("{{{{ lookup {call} | toJson }}}},")).collect::<String>());
    let Some(mut app) = chart(&text, &[]) else { return };
    assert_eq!(data(&app, json!({})).await, json!([{}, {}, {}, {}, {}]));
    let map = object("ConfigMap", "a", json!({"b": "c"}));
    connect(&mut app).set(json!([map]));
    let list = json!({"apiVersion": "v1", "kind": "ConfigMapList", "metadata": {}, "items": [map]});
    assert_eq!(data(&app, json!({})).await, json!([map, list, {}, {}, {}]));

    let Some(mut app) = chart(r#"{{ lookup "none.io/v1" "A" "" "" }}"#, &[]) else { return };
    connect(&mut app);
    let error = app.render(&helm(json!({}))).await.unwrap_err().to_string();
    assert!(error.contains("could not find the requested resource"), "{error}");
}

#[tokio::test]
#[ignore = "needs helm: run hack/test"]
async fn only_what_others_edit_counts_as_input() {
    let text = r#"[{{ len (lookup "v1" "ConfigMap" "team" "").items }}, {{ len (lookup "v1" "Pod" "team" "").items }},
        {{ len (lookup "v1" "ConfigMap" "team" "web") }}, {{ len (lookup "v1" "Secret" "team" "").items }}]"#;
    let Some(mut app) = chart(text, &[]) else { return };
    let (objects, mut other) = (connect(&mut app), object("ConfigMap", "other", json!({"a": "1"})));
    objects.set(json!([other]));
    let first = app.render(&helm(json!({}))).await.unwrap();
    let spec = serde_json::from_value(json!({"template": helm(json!({}))})).unwrap();
    let receipt = first.receipt();
    let unrendered = async || {
        app.renderer.input_digest(&receipt, &spec, &app.fetched, &app.inputs, &app.context).await.unwrap().unwrap()
    };

    (other["status"], other["metadata"]["resourceVersion"]) = (json!({"beat": 2}), json!("9"));
    let (mut own, mut record) = (object("ConfigMap", "web", json!({})), object("Secret", "render", json!({})));
    own["metadata"]["labels"] = json!({"kapp.k14s.io/app": "7"});
    record["metadata"]["labels"] = json!({"davit.dev/owner-uid": "u"});
    objects.set(json!([other, own, record, object("Pod", "new", json!({}))]));
    assert_eq!(data(&app, json!({})).await, json!([2, 1, 4, 0]));
    assert_eq!([input(&app).await, unrendered().await], [first.input_digest(); 2]);

    other["data"]["a"] = json!("2");
    objects.set(json!([other, own]));
    assert_ne!(input(&app).await, first.input_digest());
    assert_eq!(input(&app).await, unrendered().await);
}

#[tokio::test]
#[ignore = "needs helm: run hack/test"]
async fn a_looked_up_secret_is_secret_and_goes_to_no_other_app() {
    let password = r#"((lookup "v1" "Secret" "team" "db").data.password | b64dec)"#;
    let secret = json!([object("Secret", "db", json!({"password": "aHVudGVyMg=="}))]);
    let Some(mut app) = chart(&format!("[{{{{ {password} }}}}, {{{{ randAlpha 20 }}}}]"), &[]) else { return };
    connect(&mut app).set(secret.clone());
    let rendered = app.render(&helm(json!({}))).await.unwrap();
    assert!(rendered.reads_secrets() && rendered.secret_values().contains(&"hunter2".to_owned()));
    let first = data(&app, json!({})).await;
    assert_eq!((&first[0], &first), (&json!("hunter2"), &data(&app, json!({})).await));
    app.context.uid = "another".into();
    assert_ne!(data(&app, json!({})).await, first);
    connect(&mut app);
    app.render(&helm(json!({}))).await.unwrap_err();

    for (code, expected) in [
        (format!("fail (print \"bad word \" (upper {password}))"), "bad word ***"),
        (format!("lookup \"v1\" \"Secret\" \"closed\" {password}"), "\"***\" is forbidden in \"closed\""),
    ] {
        let Some(mut app) = chart(&format!("{{{{ {code} }}}}"), &[]) else { return };
        connect(&mut app).set(secret.clone());
        let error = app.fails(&helm(json!({})), expected).await;
        assert!(!error.to_string().to_lowercase().contains("hunter2"), "{error}");
        assert_eq!(error.kind() == ErrorKind::Cluster(Reason::Forbidden), code.starts_with("lookup"));
    }
}

#[tokio::test]
#[ignore = "needs helm: run hack/test"]
async fn lookups_are_limited_in_number_and_size() {
    let many = r#"{{ range until 1001 }}{{ $_ := lookup "v1" "Pod" "team" (print "p" .) }}{{ end }}"#;
    for (text, expected) in [(many, "1000 lookups"), (r#"{{ lookup "v1" "ConfigMap" "" "" | len }}"#, "32 MiB")] {
        let Some(mut app) = chart(text, &[]) else { return };
        let large = (text != many).then(|| vec![object("ConfigMap", "a", json!("x".repeat(1 << 20))); 33]);
        connect(&mut app).set(large.unwrap_or_default().into());
        assert_eq!(app.fails(&helm(json!({})), expected).await.kind(), ErrorKind::Limit);
    }
}

#[tokio::test]
#[ignore = "needs helm: run hack/test"]
async fn a_schema_is_enforced_but_for_what_it_keeps_at_a_url() {
    let far = json!({"$ref": "https://example.invalid/k8s.json#/definitions/Probe"});
    let schema = json!({"properties": {"probe": far, "port": {"type": "integer"}}}).to_string();
    let metadata = b"{apiVersion: v2, name: sub, version: 1.0.0}";
    let crd = b"{kind: CustomResourceDefinition, metadata: {name: a}}";
    let sub = archive(&[("Chart.yaml", metadata), ("values.schema.json", schema.as_bytes()), ("crds/a.yml", crd)]);
    let files: [(&str, &[u8]); 4] = [
        (CHART.0, CHART.1.as_bytes()),
        ("values.schema.json", schema.as_bytes()),
        ("charts/sub-1.0.0.tgz", &sub),
        ("templates/a.yaml", b"{kind: A, metadata: {name: web}}"),
    ];
    let (Some(mut app), mut tree) = (chart("{}", &[]), TreeBuilder::default()) else { return };
    files.iter().for_each(|(path, content)| tree.add_file(format!("folder/{path}"), File::new(content.to_vec())));
    tree.add_file("web.tgz".into(), File::new(archive(&files)));
    app.fetched = tree.build().into();
    for path in ["folder", "web.tgz"] {
        let with = |values: Value| helm(json!({"path": path, "valuesFrom": [{"inline": values}]}));
        let rendered = app.render(&with(json!({"probe": 1, "sub": {"probe": 1}}))).await.unwrap();
        assert_eq!(rendered.documents().unwrap().len(), 2);
        assert!(
            rendered.log().contains("charts/sub-1.0.0.tgz/values.schema.json refers to a URL"),
            "{}",
            rendered.log()
        );
        app.fails(&with(json!({"port": "a"})), "/port").await;
        app.fails(&with(json!({"sub": {"port": "a"}})), "/port").await;
    }
}

#[tokio::test]
#[ignore = "needs helm: run hack/test"]
async fn null_removes_a_default() {
    let files = [
        ("values.yaml", "{a: 1, probe: {http: {port: 1}, delay: 2}, sub: {c: 3}}"),
        ("charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}"),
        ("charts/sub/values.yaml", "{c: 0, d: 4, e: 5}"),
    ];
    let Some(app) = chart("{{ toJson .Values }}", &files) else { return };
    let mut app = app.secret("s", &[("1", "a: 9"), ("2", "a: null\nprobe:\n  http:\nsub: {c: ~}")]);
    let step = json!({"valuesFrom": [{"secretRef": {"name": "s"}}, {"inline": {"sub": {"d": null}}}]});
    let mut expected = json!({"probe": {"delay": 2}, "sub": {"e": 5, "global": {}}});
    assert_eq!(data(&app, step.clone()).await, expected);

    let http = json!({"type": "object", "properties": {"port": {"default": 8}}});
    app.schema = json!({"properties": {
        "a": {"type": "integer", "default": 7},
        "f": {"default": 6},
        "probe": {"properties": {"http": http}},
        "sub": {"properties": {"d": {"type": "integer", "default": 7}}},
    }});
    expected["f"] = json!(6);
    assert_eq!(data(&app, step.clone()).await, expected);
    assert_eq!(app.render(&helm(step)).await.unwrap().values_problems(), [""; 0]);
}
