//! Hooks pass through later steps, and are set apart after the last. The end-to-end tests show how they run.

use davit_api::HookEvent;
use serde_json::{Value, json};

use crate::helm::chart;

fn hook(name: &str, events: &str) -> String {
    let metadata = json!({"name": name, "annotations": {"helm.sh/hook": events}});
    format!("---\n{}\n", json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}))
}

#[tokio::test]
#[ignore = "needs helm: run hack/test"]
async fn later_steps_see_every_hook_and_can_add_one() {
    let hooks = [hook("check", "test"), hook("both", "pre-delete, post-rollback")].concat();
    let overlay = "#@ load('@ytt:overlay', 'overlay')\n#@overlay/match by=overlay.subset({'kind': 'Pod'}), expects=3\n\
                   ---\n#@overlay/match missing_ok=True\nspec: {priority: 1}\n";
    let files = [("templates/hooks.yaml", &hooks[..]), ("a.yml", &hook("added", "test")), ("overlay.yml", overlay)];
    let Some(app) = chart("{}", &files) else { return };
    let steps = json!([{"helmTemplate": {}}, {"ytt": {"paths": ["a.yml", "-", "overlay.yml"]}}]);
    let rendered = app.render(&steps).await.unwrap();
    let (layout, documents) = (rendered.chart().unwrap(), rendered.documents().unwrap());
    let counts: Vec<_> = layout.hook_counts.iter().map(|it| (it.event, it.count)).collect();
    assert_eq!(counts, [(HookEvent::PostRollback, 1), (HookEvent::PreDelete, 1), (HookEvent::Test, 2)]);
    let priorities: Value = documents.iter().map(|it| it["spec"]["priority"].clone()).collect();
    assert_eq!((layout.hooks, priorities), (3, json!([null, 1, 1, 1])));
}

#[tokio::test]
#[ignore = "needs helm: run hack/test"]
async fn only_a_chart_has_hooks() {
    let Some(app) = chart("{}", &[("a.yml", &hook("plain", "test"))]) else { return };
    assert!(app.render(&json!([{"ytt": {"paths": ["a.yml"]}}])).await.unwrap().chart().is_none());
}
