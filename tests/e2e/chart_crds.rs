//! A chart's `crds/` and its notes.

use crate::cli::{exits, operator};
use crate::harness::*;
use crate::hooks::{chart, hook, pod, start};
use crate::keeping::{crd, custom};

/// A CRD whose objects have these fields under `spec`, in one version.
fn widgets(t: &Tenant, version: &str, fields: &[&str]) -> Value {
    let fields: serde_json::Map<_, _> = fields.iter().map(|it| (it.to_string(), json!({"type": "string"}))).collect();
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
    let version = json!({"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    merged(crd(t, "Widget"), json!({"spec": {"versions": [version]}}))
}

fn with_files(files: Value, spec: Value) -> Value {
    let mut spec = spec;
    let paths = &mut spec["fetch"][0]["inline"]["paths"];
    *paths = merged(paths.clone(), files);
    spec
}

fn fields(t: &Tenant) -> Vec<String> {
    let live = t.get(&crd(t, "Widget")).unwrap();
    let schema = &live["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    schema["properties"]["spec"]["properties"].as_object().unwrap().keys().cloned().collect()
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn crds_go_first_are_upgraded_safely_and_are_never_deleted() {
    let (t, kubelet) = start("crds-life");
    let spec = |version, crd: Option<Value>, objects: &[Value]| {
        let files = json!({"crds/widgets.yaml": crd.map(|crd| crd.to_string())});
        merged(with_files(files, chart(version, objects)), json!({"onFailure": "Rollback"}))
    };
    let widget = |name, spec: Value| merged(custom(&t, "Widget", name), json!({"spec": spec}));
    let objects = [hook(widget("early", json!({"a": "1"})), "pre-install"), widget("own", json!({"a": "1"}))];
    let app = t.succeeded(&t.app("web", spec("1", Some(widgets(&t, "v1", &["a", "old"])), &objects)));
    assert!(t.get(&custom(&t, "Widget", "early")).is_some());
    t.delete(&custom(&t, "Widget", "early"));

    let newer = widgets(&t, "v1", &["a", "b"]);
    t.succeeded(&t.app("web", spec("2", Some(newer.clone()), &[widget("own", json!({"b": "2"}))])));
    assert_eq!(fields(&t), ["a", "b"]);
    assert_eq!(t.get(&custom(&t, "Widget", "own")).unwrap()["spec"], json!({"b": "2"}));
    t.remove(&newer);
    t.wait(&custom(&t, "Widget", "own"), "to be made again", |_| true);

    t.says(&t.app("web", spec("3", Some(widgets(&t, "v2", &["a"])), &[])), "UnsafeCRDChange", &["version v1"]);
    kubelet.fail("check");
    let failing = [hook(pod("check"), "post-upgrade")];
    t.says(&t.app("web", spec("4", Some(widgets(&t, "v1", &["a", "b", "c"])), &failing)), "RolledBack", &[]);
    assert_eq!(fields(&t), ["a", "b", "c"]);
    t.succeeded(&t.app("web", spec("5", None, &[])));
    t.remove(&app);
    assert_eq!(fields(&t), ["a", "b", "c"]);
    t.delete(&newer);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn two_charts_share_a_crd_and_an_older_one_takes_nothing_from_it() {
    let t = Tenant::new("crds-shared");
    let desk = operator(&t, &t.namespace);
    // Such a chart has no ordinary object at all.
    let spec = |fields: &[&str]| {
        let files = json!({"crds/w.yaml": widgets(&t, "v1", fields).to_string(), "templates/all.yaml": null});
        with_files(files, chart("1", &[]))
    };
    let [one, two] = ["one", "two"].map(|name| t.app(name, spec(&["a", "b"]))).map(|app| t.succeeded(&app));
    let older = t.succeeded(&t.app("older", spec(&["a"])));
    assert_mentions(older["status"]["deploy"]["stderr"].as_str().unwrap(), &["stays as it is", "v1.spec.b"]);
    assert_eq!(fields(&t), ["a", "b"]);

    let pending = t.app("two", merged(spec(&["a", "b", "c"]), json!({"approval": "Manual"})));
    assert_eq!(t.says(&pending, "AwaitingApproval", &[])["status"]["pendingPlan"]["update"], 1);
    assert_mentions(&exits(&desk, 0, "davit approve two --yes"), &["@@ update CustomResourceDefinition", " c:"]);
    t.synced(&t.edit(&one, json!({"spec": {"syncPeriod": "1s"}})), 2);
    [one, two, older].iter().for_each(|app| t.remove(app));
    assert_eq!(fields(&t), ["a", "b", "c"]);
    t.delete(&crd(&t, "Widget"));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_crd_that_was_an_ordinary_object_leaves_the_inventory_and_stays() {
    let t = Tenant::new("crds-former");
    let definition = widgets(&t, "v1", &["a"]);
    let app = t.succeeded(&t.app("web", chart("1", std::slice::from_ref(&definition))));
    let uid = t.get(&definition).unwrap()["metadata"]["uid"].clone();
    t.succeeded(&t.app("web", with_files(json!({"crds/w.yaml": definition.to_string()}), chart("2", &[]))));
    t.remove(&app);
    assert_eq!(t.get(&definition).unwrap()["metadata"]["uid"], uid);
    t.delete(&definition);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn notes_are_shown_to_those_who_may_read_secrets_and_are_in_no_status() {
    let t = Tenant::new("chart-notes");
    let desk = operator(&t, &t.namespace);
    let notes = "Log in with {{ .Values.note | upper }}.";
    let repository = ChartRepository::of(&[Chart::web("1.0.0").with("templates/NOTES.txt", notes)]);
    let install = t.succeeded(&t.install_chart(&repository.url(), "1.0.0", json!({})));
    assert_mentions(&exits(&desk, 0, "davit status web"), &["Notes:\nLog in with PLAIN."]);
    assert_mentions(&exits(&desk, 0, "davit install web --set note=hunter2"), &["Notes:\nLog in with HUNTER2."]);
    let public = json!([t.get(&install), t.find("App", "web"), t.runs("web"), t.find("ConfigMap", "web.app")]);
    assert!(!public.to_string().contains("Log in"));

    desk.run(
        "kubectl create serviceaccount viewer && kubectl create rolebinding v --clusterrole view --serviceaccount \
              $(kubectl config view --minify -o 'jsonpath={..namespace}'):viewer",
    );
    desk.run("kubectl config set-credentials viewer --token $(kubectl create token viewer)");
    desk.run("kubectl config set-context --current --user viewer");
    let said = exits(&desk, 0, "davit status web");
    assert!(said.contains("notes are not shown") && !said.contains("HUNTER2"), "{said}");
}
