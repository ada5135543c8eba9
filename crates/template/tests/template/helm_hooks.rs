//! What hooks turn into. The end-to-end tests show that a deploy follows it.

use serde_json::{Value, json};

use crate::helm::{chart, helm};
use crate::support::App;

fn object(kind: &str, name: &str, hook: &str, weight: &str) -> Value {
    let version = if kind == "Job" { "batch/v1" } else { "v1" };
    let mut object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}});
    if !hook.is_empty() {
        object["metadata"]["annotations"] = json!({"helm.sh/hook": hook, "helm.sh/hook-weight": weight});
    }
    object
}

fn app(objects: &[Value]) -> Option<App> {
    let text: String = objects.iter().map(|object| format!("---\n{object}\n")).collect();
    let overlay = "#@ load('@ytt:overlay', 'overlay')\n#@overlay/match by=overlay.subset({'kind': 'ConfigMap'})\n---\n\
                   #@overlay/match missing_ok=True\nimmutable: true";
    chart("{}", &[("templates/objects.yaml", &text), ("overlay.yml", overlay)])
}

fn annotation(documents: &Value, name: &str, key: &str) -> Value {
    let mut named = documents.as_array().unwrap().iter().filter(|object| object["metadata"]["name"] == name);
    named.next().unwrap_or_else(|| panic!("no {name}"))["metadata"]["annotations"][key].clone()
}

fn group(documents: &Value, name: &str) -> String {
    annotation(documents, name, "kapp.k14s.io/change-group.helm")
        .as_str()
        .unwrap_or_default()
        .replace("helm.davit.dev/", "")
}

#[tokio::test]
#[ignore = "needs helm: run hack/test"]
async fn test_delete_and_rollback_hooks_are_left_out() {
    let events = ["test", "test-success", "pre-delete", "post-delete, pre-rollback", "post-rollback"];
    let Some(app) = app(&events.map(|events| object("Job", "gone", events, "0"))) else { return };
    let rendered = app.render(&helm(json!({}))).await.unwrap();
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}, "data": {}});
    assert_eq!(rendered.documents().unwrap(), [map]);
    assert!(rendered.log().contains("left out 5 "), "{}", rendered.log());
}

#[tokio::test]
#[ignore = "needs helm: run hack/test"]
async fn hooks_take_turns_by_phase_weight_and_name() {
    let in_order = [
        ("Job", "z", "pre-upgrade", "-5"),
        ("Secret", "y", "pre-install,pre-delete", "heavy"),
        ("Job", "a", "pre-install,post-install", "0"),
        ("Pod", "b", "Pre-Install", "0"),
        ("Job", "c", "pre-install", "9"),
        ("Job", "d", "pre-install", "10"),
        ("Job", "e", "pre-upgrade, post-install", "-9"),
    ];
    let mut objects = in_order.map(|(kind, name, events, weight)| object(kind, name, events, weight)).to_vec();
    objects.push(object("Namespace", "space", "post-install", "99"));
    let Some(app) = app(&objects) else { return };
    let documents = app.documents(&helm(json!({}))).await;
    for (index, (_, name, ..)) in in_order.iter().enumerate() {
        assert_eq!(group(&documents, name), format!("hook-{}", index + 1));
    }
    assert_eq!([group(&documents, "space"), group(&documents, "web")], ["", ""]);
    let rule = |name, number| annotation(&documents, name, &format!("kapp.k14s.io/change-rule.helm-{number}"));
    assert_eq!(rule("e", 1), "upsert after upserting helm.davit.dev/hook-6");
    assert_eq!(rule("e", 2), "upsert after upserting helm.davit.dev/release");
    assert_eq!(rule("d", 2), "upsert before upserting helm.davit.dev/release");
}

#[tokio::test]
#[ignore = "needs helm: run hack/test"]
async fn what_an_early_hook_needs_goes_ahead_of_it() {
    let mut job = object("Job", "migrate", "pre-upgrade", "0");
    let container = json!({"envFrom": [{"secretRef": {"name": "db"}}]});
    job["spec"]["template"]["spec"] = json!({"serviceAccountName": "account", "containers": [container]});
    let mut binding = object("RoleBinding", "binding", "", "");
    binding["subjects"] = json!([{"kind": "ServiceAccount", "name": "account"}]);
    binding["roleRef"] = json!({"kind": "Role", "name": "role"});
    let plain =
        [("Secret", "db"), ("ServiceAccount", "account"), ("Role", "role"), ("Secret", "twice"), ("Secret", "other")];
    let mut objects = plain.map(|(kind, name)| object(kind, name, "", "")).to_vec();
    objects.extend([job, binding, object("Secret", "twice", "pre-install", "0")]);
    let Some(app) = app(&objects) else { return };
    let documents = app.documents(&helm(json!({}))).await;
    for name in ["db", "account", "binding", "role", "twice"] {
        assert_eq!(group(&documents, name), "hook-needs", "{name}");
    }
    assert_eq!(group(&documents, "other"), "");
    assert_eq!(documents.as_array().unwrap().iter().filter(|it| it["metadata"]["name"] == "twice").count(), 1);
}

#[tokio::test]
#[ignore = "needs helm: run hack/test"]
async fn a_job_is_marked_with_the_release_as_the_last_step_leaves_it() {
    let mut once = object("Job", "once", "post-install", "0");
    once["metadata"]["annotations"]["kapp.k14s.io/update-strategy"] = json!("skip");
    let mut unnamed = object("Job", "", "post-install", "0");
    unnamed["metadata"] = json!({"generateName": "seed-", "annotations": unnamed["metadata"]["annotations"]});
    let Some(app) = app(&[object("Job", "job", "pre-install", "0"), once, unnamed]) else { return };
    let release =
        |documents: &Value| annotation(documents, "job", "davit.dev/helm-release").as_str().unwrap().to_owned();

    let plain = app.documents(&helm(json!({}))).await;
    assert_eq!(annotation(&plain, "job", "kapp.k14s.io/update-strategy"), "always-replace");
    assert_eq!(annotation(&plain, "once", "kapp.k14s.io/update-strategy"), "skip");
    assert_eq!(group(&plain, &format!("seed-{}", &release(&plain)[..8])), "hook-3");
    let same = app.documents(&json!([{"helmTemplate": {"name": "unused"}}, {"ytt": {}}, {"kbld": {}}])).await;
    assert_eq!(release(&plain), release(&same));
    let overlaid = app.documents(&json!([{"helmTemplate": {}}, {"ytt": {"paths": ["-", "overlay.yml"]}}])).await;
    assert_ne!(release(&plain), release(&overlaid));
}
