//! Nothing from a Secret reaches an error or the log, however far down the chain it is.

use serde_json::{Value, json};

use crate::support::{App, DIGEST, LOAD_DATA};

const PASSWORD: &str = "hunter2";
const PASSWORD_BASE64: &str = "aHVudGVyMg";

fn app(template: &str, second: &str) -> App {
    let template = format!("{LOAD_DATA}#@ load('@ytt:base64', 'base64')\n#@ pw = data.values.pw\n{template}\n");
    App::of(&[("first.yml", &template), ("second.yml", second)]).secret("values", &[("values.yml", "pw: hunter2")])
}

fn steps(second: Value) -> Value {
    json!([{"ytt": {"paths": ["first.yml"], "valuesFrom": [{"secretRef": {"name": "values"}}]}}, second])
}

#[track_caller]
fn assert_clean(text: impl ToString) {
    let text = text.to_string();
    assert!(!text.contains(PASSWORD) && !text.contains(PASSWORD_BASE64), "{text}");
}

#[tokio::test]
async fn ytt_withholds_secrets_in_its_own_step_and_in_later_ones() {
    assert_clean(app("a: #@ int(pw)", "").fails(&steps(json!({"kbld": {}})), "first.yml:4").await);
    let fail_on_stream = "#@ load('@ytt:overlay', 'overlay')\n#@overlay/match by=overlay.all\n---\n\
                          #@overlay/replace via=lambda old, _: int(old)\na: 0";
    let later = steps(json!({"ytt": {"paths": ["-", "second.yml"]}}));
    assert_clean(app("a: #@ base64.encode(pw)", fail_on_stream).fails(&later, "ytt (step 2)").await);
    assert_clean(app("#@ print(pw)\na: 1", "").render(&steps(json!({"kbld": {}}))).await.unwrap().log());
}

#[tokio::test]
async fn a_fetched_secret_file_is_not_quoted() {
    for content in ["a: hunter2: [", "a: #@ int('hunter2')"] {
        assert_clean(App::of(&[("secret.yml", content)]).fails(&json!([{"ytt": {}}]), "secret.yml:1").await);
    }
    let config = "{apiVersion: kbld.k14s.io/v1alpha1, kind: Config, overrides: hunter2}";
    for content in ["a: hunter2: [", "image: hunter2!", config] {
        assert_clean(App::of(&[("secret.yml", content)]).fails(&json!([{"kbld": {}}]), "kbld: ").await);
    }
}

#[tokio::test]
async fn kbld_withholds_images_that_a_secret_set() {
    let kbld = steps(json!({"kbld": {}}));
    assert_clean(app("image: #@ base64.encode(pw)", "").fails(&kbld, "an image that a Secret may have set").await);
    let template = format!("a:\n  image: #@ 'r.example/' + pw + '@{DIGEST}'\nb:\n  image: r.example/public@{DIGEST}");
    let rendered = app(&template, "").render(&kbld).await.unwrap();
    assert_clean(rendered.log());
    assert_clean(format!("{rendered:?}"));
    assert!(rendered.log().contains("resolve | final: r.example/public@"), "{}", rendered.log());
}
