//! What a fetch costs the registry.

use crate::support::images::{Image, LOCK_HEAD};
use crate::support::mock::{Mock, Reply};
use crate::support::{assert_fails, bundle, fetcher, fetcher_with, files, image};

#[tokio::test(flavor = "multi_thread")]
async fn a_hundred_concurrent_installs_share_one_download() {
    let registry = Mock::start().await;
    let lock = format!("{LOCK_HEAD}images: [{{image: '{}@sha256:{}'}}]", registry.url("other"), "0".repeat(64));
    let digest = registry.push("web:1", &Image::bundle(&lock));
    for (url, requests) in [(registry.url("web:1"), 6), (registry.url(&format!("web@{digest}")), 5)] {
        let fetcher = fetcher();
        let all = async move { futures::future::try_join_all((0..100).map(|_| bundle(&fetcher, &url))).await };
        assert_eq!(tokio::spawn(all).await.unwrap().unwrap().len(), 100);
        assert_eq!(registry.take_lines().len(), requests);
    }
}

#[tokio::test]
async fn a_tag_costs_one_check_and_a_digest_nothing() {
    let (registry, fetcher) = (Mock::start().await, fetcher());
    let digest = registry.push("web:1", &Image::of(&[("a", "old")]));
    image(&fetcher, &registry.url("web:1")).await.unwrap();
    registry.take_lines();
    for _ in 0..5 {
        image(&fetcher, &registry.url("web:1")).await.unwrap();
        image(&fetcher, &registry.url(&format!("web:ignored@{digest}"))).await.unwrap();
        assert_eq!(registry.take_lines(), ["HEAD /v2/web/manifests/1"]);
    }
    registry.push("web:1", &Image::of(&[("a", "new")]));
    assert_eq!(files(&image(&fetcher, &registry.url("web:1")).await.unwrap()), ["a=new"]);

    registry.replace(|_| Some(Reply::status(503)));
    assert_eq!(files(&image(&fetcher, &registry.url(&format!("web@{digest}"))).await.unwrap()), ["a=old"]);
}

#[tokio::test]
async fn a_digest_is_not_served_from_another_repository() {
    let (registry, fetcher) = (Mock::start().await, fetcher());
    let digest = registry.push("web:1", &Image::of(&[("a", "1")]));
    image(&fetcher, &registry.url("web:1")).await.unwrap();
    assert_fails(image(&fetcher, &registry.url(&format!("other@{digest}"))).await, "manifest not found");
}

#[tokio::test]
async fn the_cache_stays_within_its_size() {
    let (registry, fetcher) = (Mock::start().await, fetcher_with(|settings| settings.cache_bytes = 15_000));
    let [a, b] = ["a", "b"].map(|fill| registry.push("web:1", &Image::of(&[("f", &fill.repeat(10_000))])));
    for (digest, requests) in [(&a, 3), (&a, 0), (&b, 3), (&a, 3)] {
        image(&fetcher, &registry.url(&format!("web@{digest}"))).await.unwrap();
        assert_eq!(registry.take_lines().len(), requests);
    }
}
