//! Token authentication, and where credentials may go.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use davit_fetch::ErrorKind;
use serde_json::json;

use crate::support::images::{Image, digest};
use crate::support::mock::{Mock, Reply};
use crate::support::{assert_fails, fetcher, files, image, private_image};

const ALICE: &[(&str, &str)] = &[("username", "alice"), ("password", "wonderland")];
const ALICE_BASIC: &str = "Basic YWxpY2U6d29uZGVybGFuZA==";

/// A registry that takes only the current token, and the service that issues it to Alice.
struct Guarded {
    registry: Mock,
    tokens: Mock,
    current: Arc<AtomicUsize>,
    pinned: String,
}

impl Guarded {
    async fn start(expires_in: u64, open_to_all: bool) -> Self {
        let (registry, tokens, current) = (Mock::start().await, Mock::start().await, Arc::new(AtomicUsize::new(0)));
        let pinned = registry.url(&format!("web@{}", registry.push("web:1", &Image::of(&[("a", "1")]))));
        let challenge = format!("Bearer realm=\"http://{}\",service=\"a, b\"", tokens.url("token?x=1"));
        let (valid, issued) = (current.clone(), current.clone());
        registry.replace(move |request| {
            let accepted = request.authorization == Some(format!("Bearer t{}", valid.load(Ordering::SeqCst)));
            (!accepted).then(|| Reply::status(401).header("WWW-Authenticate", &challenge))
        });
        tokens.replace(move |request| {
            let known =
                request.authorization.as_deref() == Some(ALICE_BASIC) || request.body.contains("refresh_token=a%26b");
            let token =
                json!({"access_token": format!("t{}", issued.load(Ordering::SeqCst)), "expires_in": expires_in});
            Some(if known || open_to_all { Reply::ok(token.to_string()) } else { Reply::status(401).body("hunter2") })
        });
        Self { registry, tokens, current, pinned }
    }
}

#[tokio::test]
async fn a_token_is_reused_until_it_is_rejected() {
    let (Guarded { registry, tokens, current, .. }, fetcher) = (Guarded::start(300, false).await, fetcher());
    let url = registry.url("web:1");
    futures::future::try_join_all((0..100).map(|_| private_image(&fetcher, &url, ALICE))).await.unwrap();
    private_image(&fetcher, &url, ALICE).await.unwrap();
    assert_eq!(tokens.take_lines(), ["GET /token?x=1&scope=repository%3Aweb%3Apull&service=a%2C+b"]);
    assert_eq!(registry.take_lines().len(), 6);

    current.store(1, Ordering::SeqCst);
    assert_eq!(files(&private_image(&fetcher, &url, ALICE).await.unwrap()), ["a=1"]);
    assert_eq!(tokens.take_lines().len(), 1);
}

#[tokio::test]
async fn a_token_covers_the_scope_that_the_challenge_names() {
    let Guarded { registry, tokens, pinned, .. } = Guarded::start(300, false).await;
    let realm = tokens.url("token");
    registry.replace(move |request| {
        let name = if request.target == "/v2/" { "example" } else { "mirror/web" };
        let challenge = format!("Bearer realm=\"http://{realm}\",scope=\"repository:{name}:pull\"");
        (request.authorization.as_deref() != Some("Bearer true"))
            .then(|| Reply::status(401).header("WWW-Authenticate", &challenge))
    });
    tokens.replace(|request| {
        let asked = format!("{} {}", request.target, request.body);
        let token = json!({"token": asked.contains("repository%3Amirror%2Fweb%3Apull").to_string()});
        Some(if asked.contains("example") { Reply::status(403) } else { Reply::ok(token.to_string()) })
    });
    for login in [ALICE, &[("identity-token", "t")], &[]] {
        assert_eq!(files(&private_image(&fetcher(), &pinned, login).await.unwrap()), ["a=1"]);
    }
}

#[tokio::test]
async fn an_expired_token_is_renewed_before_use() {
    let (Guarded { registry, tokens, .. }, fetcher) = (Guarded::start(1, true).await, fetcher());
    image(&fetcher, &registry.url("web:1")).await.unwrap();
    tokio::time::sleep(Duration::from_secs(1)).await;
    let _ = (registry.take_lines(), tokens.take_lines());
    image(&fetcher, &registry.url("web:1")).await.unwrap();
    assert_eq!((tokens.take_lines().len(), registry.take_lines().len()), (1, 1));
}

#[tokio::test]
async fn registry_tokens_and_identity_tokens_work() {
    let Guarded { registry, tokens, pinned, .. } = Guarded::start(300, false).await;
    assert_eq!(files(&private_image(&fetcher(), &pinned, &[("token", "t0")]).await.unwrap()), ["a=1"]);
    assert_fails(private_image(&fetcher(), &pinned, &[("token", "stale")]).await, "access denied with the credentials");
    assert_eq!(tokens.take_lines(), [""; 0]);
    let identity = [("hostname", registry.host.as_str()), ("identity-token", "a&b")];
    assert_eq!(files(&private_image(&fetcher(), &pinned, &identity).await.unwrap()), ["a=1"]);
    assert_eq!(tokens.take_lines(), ["POST /token?x=1"]);
}

#[tokio::test]
async fn cached_content_is_for_its_own_credentials_only() {
    let (Guarded { pinned, registry, .. }, fetcher) = (Guarded::start(300, false).await, fetcher());
    let wrong = [("username", "alice"), ("password", "hunter2")];
    let (alice, mallory) =
        tokio::join!(private_image(&fetcher, &pinned, ALICE), private_image(&fetcher, &pinned, &wrong));
    assert!(alice.is_ok() && mallory.is_err());
    let error = assert_fails(private_image(&fetcher, &pinned, &wrong).await, "credentials in Secret \"pull\"");
    assert!(error.kind() == ErrorKind::Denied && !error.to_string().contains("hunter2"));
    assert_fails(image(&fetcher, &pinned).await, "the step has no secretRef");
    let placeholder = private_image(&fetcher, &pinned, &[(".dockerconfigjson", r#"{"auths":{}}"#)]).await;
    assert_fails(placeholder, &format!("Secret \"pull\" has no credentials for {}", registry.host));
}

#[tokio::test]
async fn a_redirect_carries_no_credentials_and_cannot_ask_for_them() {
    let (registry, storage, pushed) = (Mock::start().await, Mock::start().await, Image::of(&[("a", "1")]));
    registry.push("web:1", &pushed);
    storage.push("web:1", &pushed);
    let layer = format!("/v2/web/blobs/{}", digest(&pushed.blobs[1]));
    registry.store(&layer, Reply::status(307).header("Location", "/moved"));
    registry.store("/moved", Reply::status(302).header("Location", &format!("http://{}{layer}", storage.host)));
    assert_eq!(files(&private_image(&fetcher(), &registry.url("web:1"), ALICE).await.unwrap()), ["a=1"]);
    assert_eq!(registry.take_requests().last().unwrap().authorization.as_deref(), Some(ALICE_BASIC));

    let challenge = format!("Bearer realm=\"http://{}\"", storage.url("token"));
    storage.replace(move |_| Some(Reply::status(401).header("WWW-Authenticate", &challenge)));
    assert_fails(private_image(&fetcher(), &registry.url("web:1"), ALICE).await, "401 Unauthorized");
    let seen = storage.take_requests();
    assert!(seen.len() == 3 && seen.iter().all(|request| request.authorization.is_none()), "{seen:?}");
}

#[tokio::test]
async fn the_challenge_of_a_host_that_is_redirected_to_is_answered_anonymously() {
    let (Guarded { registry, pinned, .. }, storage) = (Guarded::start(300, false).await, Mock::start().await);
    let layer = Image::of(&[("a", "1")]).blobs.remove(1);
    let redirect = Reply::status(307).header("Location", &format!("http://{}", storage.url("blob?signed=1")));
    registry.store(&format!("/v2/web/blobs/{}", digest(&layer)), redirect);
    let challenge = format!("Bearer realm=\"http://{}\",scope=\"repository:store:pull\"", storage.url("token"));
    storage.replace(move |request| {
        Some(match request.authorization.as_deref() {
            _ if request.target.starts_with("/token") => Reply::ok(r#"{"token": "anybody"}"#),
            Some("Bearer anybody") => Reply::ok(layer.clone()),
            _ => Reply::status(401).header("WWW-Authenticate", &challenge),
        })
    });
    assert_eq!(files(&private_image(&fetcher(), &pinned, ALICE).await.unwrap()), ["a=1"]);
    let seen = storage.take_requests();
    assert_eq!(
        Vec::from_iter(seen.iter().map(|request| (request.target.as_str(), request.authorization.as_deref()))),
        [
            ("/blob?signed=1", None),
            ("/token?scope=repository%3Astore%3Apull", None),
            ("/blob?signed=1", Some("Bearer anybody"))
        ]
    );
}

#[tokio::test]
async fn an_identity_token_falls_back_to_get_where_there_is_no_oauth() {
    let Guarded { tokens, pinned, .. } = Guarded::start(300, false).await;
    // The second is `<token>:t`.
    let (with_login, alone) = ([ALICE, &[("identity-token", "t")]].concat(), vec![("identity-token", "t")]);
    for (status, login, accepted) in [
        (404, &with_login, Some(ALICE_BASIC)),
        (404, &alone, Some("Basic PHRva2VuPjp0")),
        (405, &vec![("username", "alice"), ("identity-token", "wonderland")], Some(ALICE_BASIC)),
        (404, &alone, None),
    ] {
        tokens.replace(move |request| {
            Some(match request.method.as_str() {
                "POST" => Reply::status(status),
                _ if request.authorization.as_deref() == accepted => Reply::ok(r#"{"token": "t0"}"#),
                _ => Reply::status(401),
            })
        });
        assert_eq!(files(&private_image(&fetcher(), &pinned, login).await.unwrap()), ["a=1"]);
        assert_eq!(
            tokens.take_lines()[..2],
            ["POST /token?x=1", "GET /token?x=1&scope=repository%3Aweb%3Apull&service=a%2C+b"]
        );
    }
    tokens.replace(|_| Some(Reply::status(401)));
    assert_fails(private_image(&fetcher(), &pinned, &with_login).await, "access denied");
    assert_eq!(tokens.take_lines(), ["POST /token?x=1"]);
}

#[tokio::test]
async fn an_identity_token_is_not_redirected() {
    let (Guarded { tokens, pinned, .. }, elsewhere) = (Guarded::start(300, false).await, Mock::start().await);
    let target = format!("http://{}", elsewhere.url("token"));
    tokens.replace(move |_| Some(Reply::status(307).header("Location", &target)));
    assert_fails(private_image(&fetcher(), &pinned, &[("identity-token", "a&b")]).await, "refused to send credentials");
    assert_eq!(elsewhere.take_lines(), [""; 0]);
}
