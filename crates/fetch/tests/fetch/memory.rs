//! Fetches that share a memory budget.

use std::time::Duration;

use davit_fetch::Fetcher;
use davit_fetch::memory::Pool;
use serde_json::json;

use crate::support::images::{Image, layer};
use crate::support::mock::{Mock, Reply};
use crate::support::programs::have;
use crate::support::repository::Repository;
use crate::support::web::Web;
use crate::support::{assert_fails, fetcher, fetcher_with, files, image, step};

const KIB: usize = 1 << 10;

fn within(bytes: usize) -> (Pool, Fetcher) {
    let pool = Pool::new(bytes);
    (pool.clone(), fetcher_with(|settings| settings.memory = pool))
}

async fn until(holds: impl Fn() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(90), wait).await.unwrap();
}

#[tokio::test]
async fn content_counts_once_for_as_long_as_it_is_used_and_small_fetches_pass_those_that_wait() {
    let (registry, (pool, fetcher)) = (Mock::start().await, within(1000 * KIB));
    for (name, size) in [("a:1", 600 * KIB), ("b:1", 600 * KIB), ("small:1", 1)] {
        registry.push(name, &Image::of(&[("f", &name[..1].repeat(size))]));
    }
    let first = image(&fetcher, &registry.url("a:1")).await.unwrap();
    let tree = image(&fetcher, &registry.url("a:1")).await.unwrap().tree().clone();
    assert_eq!(pool.usage().0 / KIB, 600);

    let (other, url) = (fetcher.clone(), registry.url("b:1"));
    let second = tokio::spawn(async move { image(&other, &url).await });
    until(|| pool.usage().1 == 1).await;
    assert_eq!(files(&image(&fetcher, &registry.url("small:1")).await.unwrap()), ["f=s"]);
    drop(first);
    assert_eq!(pool.usage().1, 1);
    drop(tree);
    assert_eq!(second.await.unwrap().unwrap().tree().file("f").unwrap().content().len(), 600 * KIB);
    assert_eq!(pool.usage(), (0, 0));
}

#[tokio::test]
#[ignore = "needs git: run hack/test"]
async fn each_source_is_held_to_the_budget() {
    if !have(&["git"]) {
        return;
    }
    let (web, registry, (pool, fetcher)) = (Web::start(), Mock::start().await, within(4096 * KIB));
    let large = "x".repeat(3100 * KIB);
    registry.push("web:1", &Image::of(&[("f", &large)]));
    Repository::new(&web, "web").commit(&[("f", &large)]);
    web.write("plain", &large);
    web.write("web.tgz", layer(&[("web/Chart.yaml", &large)]));
    web.write("index.yaml", "apiVersion: v1\nentries: {web: [{version: 1.0.0, urls: [web.tgz]}]}");
    web.write("wordy/index.yaml", format!("apiVersion: v1\nnote: {large}"));
    for (kind, source) in [
        ("image", json!({"url": registry.url("web:1")})),
        ("git", json!({"url": web.url("web"), "ref": "main"})),
        ("http", json!({"url": web.url("plain")})),
        ("http", json!({"url": web.url("web.tgz")})),
        ("helmChart", json!({"name": "web", "repository": {"url": web.origin}})),
        ("helmChart", json!({"name": "web", "repository": {"url": web.url("wordy")}})),
    ] {
        assert_fails(step(&fetcher, kind, source, &[]).await, "the controller's budget allows it 3 MiB");
    }
    until(|| pool.usage() == (0, 0)).await;
}

#[tokio::test]
async fn an_index_with_no_etag_is_followed_and_its_size_is_limited() {
    let (server, fetcher) = (Mock::start().await, fetcher());
    let source = json!({"name": "web", "repository": {"url": format!("http://{}", server.host)}});
    server.store("/web.tgz", Reply::ok(layer(&[("web/Chart.yaml", "")])));
    for (version, reads) in [("1.0.0", 1), ("1.0.0", 1), ("2.0.0", 2)] {
        let index = format!("apiVersion: v1\nentries:\n  web: [{{version: {version}, urls: [web.tgz]}}]");
        server.store("/index.yaml", Reply::ok(index));
        assert!(step(&fetcher, "helmChart", source.clone(), &[]).await.unwrap().lock_config().contains(version));
        assert_eq!(server.take_lines().iter().filter(|line| line.ends_with("index.yaml")).count(), reads);
    }
    let strict = fetcher_with(|settings| settings.max_download_bytes = 20);
    assert_fails(step(&strict, "helmChart", source.clone(), &[]).await, "exceeds the size limit of 20 bytes");

    // What has arrived by then is a whole index, which must not be taken for the file.
    let index = format!("apiVersion: v1\nentries:\n  web: [{{version: 1.0.0, urls: [web.tgz]}}]{}", "\n".repeat(200));
    server.store("/index.yaml", Reply::ok(index).stalling());
    let impatient = fetcher_with(|settings| settings.stall_timeout = Duration::from_millis(300));
    assert_fails(step(&impatient, "helmChart", source, &[]).await, "no progress");
}
