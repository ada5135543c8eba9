//! Registries that lie, stall, throttle or fail.

use std::time::{Duration, Instant};

use davit_fetch::{ErrorKind, Fetcher, Settings};
use serde_json::json;

use crate::support::images::{Image, digest, tar};
use crate::support::mock::{Mock, Reply};
use crate::support::{assert_fails, fetcher, fetcher_with, files, image};

fn sample() -> Image {
    Image::layered(vec![tar(&[("a", "good")])])
}

#[tokio::test]
async fn every_digest_is_verified() {
    let (registry, fetcher, good) = (Mock::start().await, fetcher(), sample());
    let manifest = good.manifest.to_string().into_bytes();
    for (what, route, bytes) in
        [("manifest", "manifests", &manifest), ("config", "blobs", &good.blobs[0]), ("layer", "blobs", &good.blobs[1])]
    {
        registry.push("web:1", &good);
        let mut altered = bytes.clone();
        altered[bytes.len() / 4] ^= 1;
        registry.store(&format!("/v2/web/{route}/{}", digest(bytes)), Reply::ok(altered));
        let expected =
            format!("image {}: digest mismatch: the {what} should be {}", registry.url("web:1"), digest(bytes));
        assert_eq!(
            assert_fails(image(&fetcher, &registry.url("web:1")).await, &expected).kind(),
            ErrorKind::BadContent
        );
    }
    registry.push("web:1", &good);
    assert_eq!(files(&image(&fetcher, &registry.url("web:1")).await.unwrap()), ["a=good"]);
}

#[tokio::test]
async fn a_manifest_cannot_lie_its_way_past_limits_or_into_urls() {
    let (registry, elsewhere) = (Mock::start().await, Mock::start().await);
    for (change, expected) in [
        (json!({"size": 10}), "is not the 10 bytes that the manifest states"),
        (json!({"size": -1}), "negative size"),
        (json!({"digest": "sha256:../../x"}), "is not a sha256 or sha512 digest"),
        (json!({"digest": digest(b"absent"), "urls": [format!("http://{}", elsewhere.url("x"))]}), "not found"),
    ] {
        let mut lying = sample();
        lying.manifest["layers"][0].as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        registry.push("web:1", &lying);
        assert_fails(image(&fetcher(), &registry.url("web:1")).await, expected);
    }
    assert_eq!(elsewhere.take_lines(), [""; 0]);
    registry.store("/v2/web/manifests/1", Reply::ok(vec![b' '; 5 << 20]));
    assert_fails(image(&fetcher(), &registry.url("web:1")).await, "manifest exceeds the size limit of 4 MiB");
}

#[tokio::test]
async fn a_stall_is_reported_and_not_retried() {
    let (registry, good) = (Mock::start().await, sample());
    registry.push("web:1", &good);
    let layer = format!("/v2/web/blobs/{}", digest(&good.blobs[1]));
    registry.store(&layer, Reply::ok(good.blobs[1].clone()).stalling());
    let impatient = fetcher_with(|settings| settings.stall_timeout = Duration::from_secs(2));
    let error = assert_fails(image(&impatient, &registry.url("web:1")).await, "made no progress for 2s");
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert_eq!(registry.take_requests().iter().filter(|request| request.target == layer).count(), 1);

    let hurried = fetcher_with(|settings| settings.step_timeout = Duration::from_millis(100));
    assert_fails(image(&hurried, &registry.url("web:1")).await, "time limit of 100ms");
}

#[tokio::test]
async fn a_short_retry_after_is_waited_out() {
    let registry = Mock::start().await;
    registry.push("web:1", &sample());
    let mut since = None;
    registry.replace(move |_| match since {
        None => Some(Reply::status(429).header("Retry-After", "1")).inspect(|_| since = Some(Instant::now())),
        Some(since) => (since.elapsed() < Duration::from_secs(1)).then(|| Reply::status(500)),
    });
    assert_eq!(files(&image(&fetcher(), &registry.url("web:1")).await.unwrap()), ["a=good"]);
}

#[tokio::test]
async fn a_long_retry_after_fails_the_run_and_holds_back_later_ones() {
    let (registry, fetcher) = (Mock::start().await, fetcher());
    registry.replace(|_| Some(Reply::status(429).header("Retry-After", "120")));
    for _ in 0..2 {
        let error = assert_fails(image(&fetcher, &registry.url("web:1")).await, "429 Too Many Requests");
        assert!(error.retry_after().unwrap() > Duration::from_secs(60));
    }
    assert_eq!(registry.take_lines().len(), 1);

    registry.replace(|_| Some(Reply::status(429).header("Retry-After", "0")));
    assert_fails(image(&fetcher, &registry.url("other:1")).await, "429 Too Many Requests");
    assert_eq!(registry.take_lines().len(), 4);
}

#[tokio::test]
async fn the_registrys_reason_is_shown_on_one_line() {
    let registry = Mock::start().await;
    let pinned = registry.url(&format!("web@{}", digest(b"absent")));
    assert_eq!(
        assert_fails(image(&fetcher(), &registry.url("web:9")).await, "tag 9 not found").kind(),
        ErrorKind::NotFound
    );
    let body = json!({"errors": [{"code": "UNSUPPORTED", "message": "down for\nrepairs"}]}).to_string();
    registry.replace(move |_| Some(Reply::status(503).body(body.clone())));
    assert_fails(image(&fetcher(), &pinned).await, "answered 503 Service Unavailable: down for repairs");
    registry.replace(|request| Some(Reply::status(307).header("Location", &request.target)));
    assert_fails(image(&fetcher(), &pinned).await, "redirected more than 10 times");
}

#[test]
fn bad_settings_are_refused_up_front() {
    let refusal = |change: fn(&mut Settings)| {
        let mut settings = Settings::default();
        change(&mut settings);
        Fetcher::new(settings).err().unwrap().to_string()
    };
    assert_eq!(refusal(|s| s.ca_certs = "nonsense".into()), "fetch settings: the CA certificates are not valid PEM");
    assert_eq!(
        refusal(|s| s.https_proxy = Some("http://u:pw@[".into())),
        "fetch settings: the HTTPS proxy is not a valid URL"
    );
}
