//! What makes a render happen again.

use std::sync::Arc;

use serde_json::json;

use crate::support::{App, LOAD_DATA, renderer, tree};

#[tokio::test]
async fn only_input_that_the_steps_read_counts() {
    let template = format!("{LOAD_DATA}--- #@ data.values\n");
    let mut app = App::of(&[("a.yml", &template)]).secret("s", &[("used", "a: 1"), ("unused", "")]);
    let downward = json!({"downwardAPI": {"items": [{"name": "ns", "fieldPath": "metadata.namespace"}]}});
    let steps = json!([{"ytt": {"valuesFrom": [{"secretRef": {"name": "s", "key": "used"}}, downward]}}]);
    let first = app.render(&steps).await.unwrap();

    app = app.secret("s", &[("used", "a: 1"), ("unused", "changed")]);
    app.context.name = "another".into();
    app.fetched = tree(&[("a.yml", &template)]);
    assert!(Arc::ptr_eq(&first, &app.render(&steps).await.unwrap()));

    app.context.namespace = "team".into();
    assert_eq!(app.documents(&steps).await, json!([{"a": 1, "ns": "team"}]));
    app = app.secret("s", &[("used", "a: 2")]);
    assert_eq!(app.documents(&steps).await, json!([{"a": 2, "ns": "team"}]));
    app.fetched = tree(&[("a.yml", "b: 1")]);
    assert_eq!(app.documents(&steps).await, json!([{"b": 1}]));
}

#[tokio::test]
async fn the_digest_follows_the_output_alone() {
    let digest =
        async |text| App::of(&[("a.yml", text)]).render(&json!([{"ytt": {}}])).await.unwrap().digest().to_owned();
    // The SHA-256 of `{"a":1,"b":2}` and a line break. Digests are stored, so this may not change.
    assert_eq!(digest("b: 2\na: 1").await, "sha256:e8d38819d39f705646bfb643368eca78f7db476c16471dbc33b941b27326410d");
    assert_eq!(digest("{a: 1, b: 2}\n---\n").await, digest("b: 2\na: 1").await);
    assert_ne!(digest("{a: 1, b: '2'}").await, digest("b: 2\na: 1").await);
}

#[tokio::test(flavor = "multi_thread")]
async fn equal_renders_in_flight_share_one_result_even_with_no_cache() {
    let mut app = App::of(&[("a.yml", "a: #@ len([i for i in range(100000)])")]);
    app.renderer = renderer(|settings| settings.cache_bytes = 0);
    let check = async move {
        let steps = json!([{"ytt": {}}]);
        let (one, other) = tokio::join!(app.render(&steps), app.render(&steps));
        let (one, other) = (one.unwrap(), other.unwrap());
        assert!(Arc::ptr_eq(&one, &other) && !Arc::ptr_eq(&one, &app.render(&steps).await.unwrap()));
    };
    tokio::spawn(check).await.unwrap();
}
