//! Whose credentials kbld's look-ups use, and who gets the answers.

use serde_json::{Value, json};

use crate::images::Image;
use crate::mock::{Mock, Reply};
use crate::support::App;

const ALICE: &str = "Basic YWxpY2U6d29uZGVybGFuZA==";

/// An App with the same files and renderer, and Alice's login with `password` for `host`.
fn tenant(app: &App, host: &str, password: &str) -> App {
    let same = App { renderer: app.renderer.clone(), fetched: app.fetched.clone(), ..App::of(&[]) };
    same.secret("pull", &[("hostname", host), ("username", "alice"), ("password", password)])
}

fn steps() -> Value {
    json!([{"kbld": {"secretRefs": [{"name": "pull"}]}}])
}

#[tokio::test]
async fn an_answer_is_only_for_credentials_that_get_it_themselves() {
    let registry = Mock::start().await;
    registry.replace(|request| (request.authorization.as_deref() != Some(ALICE)).then(|| Reply::status(401)));
    let arm = registry.push("web:arm", &Image::of(&[("a", "1")]));
    let index = registry.push("web:1", &Image::index(&[(&arm, "linux/arm64")]));
    let web = registry.url("web");
    // What a digest gives never changes, so the second of these is not asked again on each sync.
    let by_platform = format!(
        "image: app\n---\napiVersion: kbld.k14s.io/v1alpha1\nkind: Config\noverrides:\n\
         - {{image: app, newImage: '{web}@{index}', platformSelection: {{os: linux, architecture: arm64}}}}"
    );
    for (file, digest) in [(format!("image: {web}:1"), &index), (by_platform, &arm)] {
        let (anonymous, steps) = (App::of(&[("a.yml", &file)]), steps());
        let [alice, mallory] = ["wonderland", "hunter2"].map(|password| tenant(&anonymous, &registry.host, password));
        let (first, second) = tokio::join!(alice.render(&steps), mallory.render(&steps));
        assert_eq!(first.unwrap().documents().unwrap()[0]["image"], format!("{web}@{digest}"));
        assert!(second.is_err());
        mallory.fails(&steps, "access denied with the App's pull secrets").await;
        anonymous.fails(&json!([{"kbld": {}}]), "no pull secret").await;
        assert_eq!(alice.documents(&steps).await[0]["image"], format!("{web}@{digest}"));
    }
}

#[tokio::test]
async fn a_public_image_needs_no_login_and_gets_no_other_hosts() {
    let (public, other) = (Mock::start().await, Mock::start().await);
    let pinned = public.url(&format!("web@{}", public.push("web:1", &Image::of(&[("a", "1")]))));
    public.replace(|request| request.authorization.as_ref().map(|_| Reply::status(401)));
    let app = App::of(&[("a.yml", &format!("image: {}", public.url("web:1")))]);
    assert_eq!(tenant(&app, &other.host, "wonderland").documents(&steps()).await[0]["image"], pinned);
    assert_eq!(public.take_lines(), ["HEAD /v2/web/manifests/1"]);
    assert_eq!(tenant(&app, &public.host, "expired").documents(&steps()).await[0]["image"], pinned);
}
