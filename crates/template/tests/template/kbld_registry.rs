//! kbld's look-ups, against a real registry.

use std::sync::Arc;

use davit_template::ErrorKind;
use serde_json::json;

use crate::kbld::annotation;
use crate::support::{App, Registry};

#[tokio::test]
#[ignore = "needs crane: run hack/test"]
async fn a_tag_is_checked_on_every_render() {
    let Some(mut registry) = Registry::start() else { return };
    let (web, steps) = (format!("{}/web", registry.host), json!([{"kbld": {}}]));
    let app = App::of(&[("a.yml", &format!("image: {web}"))]);
    assert_eq!(app.fails(&steps, "tag latest not found").await.kind(), ErrorKind::Registry);

    let old = registry.push("web", "linux/amd64");
    let first = app.render(&steps).await.unwrap();
    let object = &first.documents().unwrap()[0];
    assert_eq!(object["image"], old);
    assert_eq!(
        annotation(object),
        format!("- origins:\n  - resolved:\n      tag: latest\n      url: {web}\n  url: {old}\n")
    );
    assert_eq!(first.log(), format!("resolve | final: {web} -> {old}\n"));
    assert!(Arc::ptr_eq(&first, &app.render(&steps).await.unwrap()));

    let new = registry.push("web", "linux/arm64");
    let second = app.render(&steps).await.unwrap();
    assert_eq!(second.documents().unwrap()[0]["image"], new);
    assert!(Arc::ptr_eq(&second, &app.render(&steps).await.unwrap()));

    registry.stop();
    app.fails(&steps, &format!("kbld: cannot resolve \"{web}\": connection to")).await;
}

#[tokio::test]
#[ignore = "needs crane: run hack/test"]
async fn tags_and_platforms_are_selected() {
    let Some(registry) = Registry::start() else { return };
    let web = format!("{}/web", registry.host);
    let (amd, arm) = (registry.push("web:1.0.0", "linux/amd64"), registry.push("web:2.0.0", "linux/arm64/v8"));
    let index = registry.crane("index append -m @/web:1.0.0 -m @/web:2.0.0 -t @/web:1.10.0");
    let app = |selection: &str| {
        let config = "apiVersion: kbld.k14s.io/v1alpha1\nkind: Config";
        App::of(&[(
            "a.yml",
            &format!("image: app\n---\n{config}\noverrides: [{{image: app, newImage: '{web}', {selection}}}]"),
        )])
    };
    let (steps, below_two) = (json!([{"kbld": {}}]), "tagSelection: {semver: {constraints: <2.0.0}}");
    assert_eq!(app(below_two).documents(&steps).await[0]["image"], index);

    let out =
        app(&format!("{below_two}, platformSelection: {{os: linux, architecture: arm64}}")).documents(&steps).await;
    let expected = format!(
        "- origins:\n  - resolved:\n      tag: 1.10.0\n      url: {web}:1.10.0\n  \
         - platformSelected:\n      architecture: arm64\n      index: {index}\n      os: linux\n  url: {arm}\n"
    );
    assert_eq!((&out[0]["image"], annotation(&out[0])), (&json!(arm), expected.as_str()));

    let not_an_index =
        "tagSelection: {semver: {constraints: 1.0.0}}, platformSelection: {os: plan9, architecture: arm}";
    assert_eq!(app(not_an_index).documents(&steps).await[0]["image"], amd);
    let absent = format!("{below_two}, platformSelection: {{os: plan9, architecture: arm}}");
    app(&absent).fails(&steps, "no image for the selected platform plan9/arm").await;
}

#[tokio::test]
#[ignore = "needs crane: run hack/test"]
async fn a_failed_look_up_does_not_quote_a_secret() {
    let Some(registry) = Registry::start() else { return };
    let app = App::of(&[("secret.yml", &format!("image: {}/web:hunter2", registry.host))]);
    let error = app.fails(&json!([{"kbld": {}}]), "its registry does not have it").await;
    assert!(!error.to_string().contains("hunter2"));
}
