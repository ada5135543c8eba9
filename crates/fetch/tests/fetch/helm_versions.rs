//! What listing a chart's versions, and fetching one by its digest, ask of a repository.

use std::time::Duration;

use davit_api::{HelmChartSource, Inputs};
use davit_fetch::Fetcher;
use serde_json::{Value, json};

use crate::support::images::{digest, layer};
use crate::support::mock::{Mock, Reply};
use crate::support::web::Web;
use crate::support::{assert_fails, fetcher, fetcher_with, step};

fn source(url: &str, name: &str, version: &str) -> Value {
    json!({"name": name, "version": version, "repository": {"url": url}})
}

async fn versions(fetcher: &Fetcher, source: Value, max_age: Duration) -> Vec<String> {
    let source: HelmChartSource = serde_json::from_value(source).unwrap();
    let listed = fetcher.chart_versions(&source, &Inputs::default(), max_age).await.unwrap();
    listed.versions.into_iter().map(|listed| listed.version).collect()
}

fn index(entries: &Value) -> String {
    json!({"apiVersion": "v1", "entries": entries}).to_string()
}

#[tokio::test]
async fn charts_share_a_reading_and_those_past_the_room_get_their_own() {
    let many = |count| Vec::from_iter((0..count).map(|n| json!({"version": format!("1.{n}.0"), "urls": ["a.tgz"]})));
    let (web, fetcher) = (Web::start(), fetcher_with(|settings| settings.cache_bytes = 1 << 20));
    web.write("index.yaml", index(&json!({"a": many(2), "b": many(3), "c": many(2000), "d": many(4)})));
    let hour = Duration::from_secs(3600);
    for (name, max_age, count, requests) in [
        ("a", hour, 2, &["200"][..]),
        ("b", hour, 3, &[]),
        ("b", Duration::ZERO, 3, &["304"]),
        ("c", hour, 2000, &["304", "200"]),
        ("d", hour, 4, &["304", "200"]),
        ("d", Duration::ZERO, 4, &["304"]),
    ] {
        assert_eq!(versions(&fetcher, source(&web.origin, name, ""), max_age).await.len(), count);
        assert_eq!(Vec::from_iter(web.take_log().iter().map(|line| &line[..3])), requests, "{name}");
    }
}

#[tokio::test]
async fn a_date_asks_for_changes_unless_it_is_that_of_the_reply() {
    const NOW: &str = "Tue, 06 Jan 2026 10:00:05 GMT";
    let (server, fetcher) = (Mock::start().await, fetcher());
    let (url, text) =
        (format!("http://{}", server.host), index(&json!({"web": [{"version": "1.0.0", "urls": ["a"]}]})));
    let earlier = "Tue, 06 Jan 2026 10:00:00 GMT";
    for (modified, asked) in [(NOW, None), (NOW, None), (earlier, None), (earlier, Some(earlier))] {
        let reply = if asked.is_some() { Reply::status(304) } else { Reply::ok(text.clone()) };
        server.store("/index.yaml", reply.header("Date", NOW).header("Last-Modified", modified));
        assert_eq!(versions(&fetcher, source(&url, "web", ""), Duration::ZERO).await, ["1.0.0"]);
        let requests = server.take_requests();
        assert_eq!(Vec::from_iter(requests.iter().map(|request| request.if_modified_since.as_deref())), [asked]);
    }
}

#[tokio::test]
async fn a_digest_is_checked_and_then_costs_no_request() {
    let (web, fetcher, archive) = (Web::start(), fetcher(), layer(&[("web/Chart.yaml", "")]));
    let pinned = |version: &str, digest: &str| json!({"name": "web", "version": version, "digest": digest, "repository": {"url": web.origin}});
    let (right, wrong) = (digest(&archive), digest(b"other"));
    web.write("web.tgz", archive);
    web.write("index.yaml", index(&json!({"web": [{"version": "v1.0", "urls": ["web.tgz"], "digest": right}]})));
    for requests in [2, 0] {
        step(&fetcher, "helmChart", pinned("v1.0", &right), &[]).await.unwrap();
        assert_eq!(web.take_log().len(), requests);
    }
    assert_fails(step(&fetcher, "helmChart", pinned("v1.0", &wrong), &[]).await, "v1.0 no longer has the digest");
    assert_fails(step(&fetcher, "helmChart", pinned("1.x", &right), &[]).await, "needs a version that is no range");
    assert_fails(step(&fetcher, "helmChart", pinned("v1.0", "abc"), &[]).await, "digest must be");
}

#[tokio::test]
async fn a_registry_that_lists_nothing_still_serves_one_version() {
    let (registry, fetcher) = (Mock::start().await, fetcher());
    let url = format!("oci://{}/charts", registry.host);
    assert_eq!(versions(&fetcher, source(&url, "web", "1.2.3"), Duration::ZERO).await, ["1.2.3"]);
    let range = serde_json::from_value(source(&url, "web", "1.x")).unwrap();
    assert!(fetcher.chart_versions(&range, &Inputs::default(), Duration::ZERO).await.is_err());
}
