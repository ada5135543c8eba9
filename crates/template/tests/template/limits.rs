//! Input that would take too much.

use davit_template::ErrorKind;
use serde_json::json;

use crate::support::{App, renderer};

const CONFIG: &str = "apiVersion: kbld.k14s.io/v1alpha1\nkind: Config";

async fn assert_stopped(step: &str, input: &str, expected: &str) {
    let mut app = App::of(&[("a.yml", input)]);
    app.renderer = renderer(|settings| (settings.limits.steps, settings.limits.memory_bytes) = (500_000, 16 << 20));
    assert_eq!(app.fails(&json!([{step: {}}]), expected).await.kind(), ErrorKind::Limit);
}

#[tokio::test]
async fn both_steps_refuse_deep_and_exploding_yaml() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 10].join(","));
    let aliases = format!("a0: &a0 x\n{}", String::from_iter((1..=7).map(level)));
    for step in ["ytt", "kbld"] {
        assert_stopped(step, &aliases, "alias").await;
        assert_stopped(step, &"[".repeat(100_000), "depth").await;
        assert_stopped(step, &format!("a: {}{}", "[".repeat(130), "]".repeat(130)), "depth limit of 120").await;
    }
}

#[tokio::test]
async fn the_deepest_document_allowed_can_be_read_back() {
    let app = App::of(&[("a.yml", &format!("a: {}1{}", "[".repeat(119), "]".repeat(119)))]);
    assert_eq!(app.documents(&json!([{"ytt": {}}, {"kbld": {}}])).await.to_string().matches('[').count(), 120);
}

#[tokio::test]
async fn a_secret_cannot_be_listed_into_gigabytes() {
    let app = App::of(&[]).secret("s", &[("values.yml", &"#".repeat(1 << 20))]);
    let step = json!({"ytt": {"valuesFrom": vec![json!({"secretRef": {"name": "s"}}); 10]}});
    app.fails(&json!(vec![&step; 100]), "ytt (step 2): values and inline files exceed the size limit of 16 MiB").await;
    app.fails(&json!(vec![&step; 101]), "the steps exceed the limit of 100").await;
}

#[tokio::test]
async fn a_runaway_template_is_stopped() {
    assert_stopped("ytt", "#@ for i in range(1000000000):\n#@ for j in range(1000000000):\n#@ end\n#@ end\n", "step")
        .await;
}

#[tokio::test]
async fn kbld_cannot_be_made_to_multiply() {
    let many = |item: &str, count| format!("[{}]", vec![item; count].join(","));
    let rules = format!("a: {}\n---\n{CONFIG}\nkeys: {}", many("x", 1000), many("k", 1000));
    assert_stopped("kbld", &rules, "limit of 500000 steps").await;
    let new_image = "x".repeat(100_000);
    let config = format!("{CONFIG}\noverrides: [{{image: a, newImage: {new_image}, preresolved: true}}]");
    assert_stopped("kbld", &format!("a: {}\n---\n{config}", many("{image: a}", 1000)), "memory limit").await;
    let tags = Vec::from_iter((0..1001).map(|tag| json!({"image": format!("r.invalid/a:{tag}")})));
    assert_stopped("kbld", &json!({"a": tags}).to_string(), "images to look up exceed").await;
}
