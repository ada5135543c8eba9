//! Tag selection and indexes.

use davit_api::Inputs;
use davit_fetch::Platform;
use serde_json::{Value, json};

use crate::support::images::Image;
use crate::support::mock::{Mock, Reply};
use crate::support::{assert_fails, fetch, fetcher, files, image};

fn selecting(url: String, semver: Value) -> Value {
    json!([{"image": {"url": url, "tagSelection": {"semver": semver}}}])
}

#[tokio::test]
async fn the_highest_tag_is_chosen_across_pages() {
    let (registry, inputs) = (Mock::start().await, Inputs::default());
    let page = |tags: &[&str]| Reply::ok(json!({"name": "web", "tags": tags}).to_string());
    registry.store(
        "/v2/web/tags/list?n=1000",
        page(&["1.9.0", "latest"]).header("Link", "</v2/web/tags/list?p=2>; rel=\"next\""),
    );
    let links = format!("</first>; rel=\"prev\", <http://{}>; rel=next", registry.url("v2/web/tags/list?p=3"));
    registry.store("/v2/web/tags/list?p=2", page(&["2.0.0-rc.1"]).header("Link", &links));
    registry.store("/v2/web/tags/list?p=3", page(&["v1.10.0"]));
    for (semver, tag) in [
        (json!({}), "v1.10.0"),
        (json!({"constraints": "<1.10.0"}), "1.9.0"),
        (json!({"prereleases": {}}), "2.0.0-rc.1"),
    ] {
        registry.push(&format!("web:{tag}"), &Image::of(&[("tag", tag)]));
        let fetched = fetch(&fetcher(), selecting(registry.url("web"), semver), &inputs).await.unwrap();
        assert_eq!(files(&fetched), [format!("tag={tag}")]);
        assert!(fetched.lock_config().contains(tag));
    }
    let none = selecting(registry.url("web"), json!({"constraints": ">=3.0.0"}));
    assert_fails(fetch(&fetcher(), none, &inputs).await, "of 4 tags, 3 are versions and 2 pass");
    assert_fails(fetch(&fetcher(), selecting(registry.url("web:1"), json!({})), &inputs).await, "must have no tag");

    registry.store("/v2/web/tags/list?p=3", page(&[]).header("Link", "<?p=2>; rel=\"next\""));
    assert_fails(fetch(&fetcher(), selecting(registry.url("web"), json!({})), &inputs).await, "tag list repeats");
}

#[tokio::test]
async fn a_registry_without_head_or_digest_headers_works() {
    let registry = Mock::start().await;
    registry.push("web:1", &Image::of(&[("a", "1")]));
    for status in [200, 405] {
        registry.replace(move |request| (request.method == "HEAD").then(|| Reply::status(status)));
        assert_eq!(files(&image(&fetcher(), &registry.url("web:1")).await.unwrap()), ["a=1"]);
    }
}

#[tokio::test]
async fn an_index_gives_the_same_files_on_any_machine() {
    let registry = Mock::start().await;
    let [arm, amd, attestation] =
        ["arm", "amd", "attestation"].map(|name| registry.push("web:part", &Image::of(&[(name, "")])));
    let index = registry.push("web:1", &Image::index(&[(&arm, "linux/arm64"), (&amd, "linux/amd64")]));
    let fetched = image(&fetcher(), &registry.url("web:1")).await.unwrap();
    assert_eq!(files(&fetched), ["amd="]);
    assert!(fetched.lock_config().contains(&index));

    registry.push("web:2", &Image::index(&[(&attestation, "unknown/unknown"), (&arm, "linux/arm64")]));
    assert_eq!(files(&image(&fetcher(), &registry.url("web:2")).await.unwrap()), ["arm="]);

    let platform: Platform = serde_json::from_value(json!({"os": "linux", "architecture": "arm64"})).unwrap();
    let reference = registry.url("web:1").parse().unwrap();
    assert_eq!(fetcher().select_platform(&reference, &platform).await.unwrap(), Some(arm));
    assert_eq!(fetcher().resolve_digest(&reference).await.unwrap(), index);
}

#[tokio::test]
async fn a_full_page_without_a_link_is_not_taken_for_the_last() {
    let mock = Mock::start().await;
    let page = |tags: Vec<String>| Reply::ok(json!({"tags": tags}).to_string());
    let full = page((1000..2000).map(|patch| format!("1.0.{patch}")).collect());
    mock.store("/v2/web/tags/list?n=1000", full.clone());
    let (web, any) = (mock.url("web").parse().unwrap(), davit_api::VersionSelection::default());
    // The second registry ignores `last`.
    for (next, highest) in [(page(vec!["2.0.0".into()]), "2.0.0"), (full, "1.0.1999")] {
        mock.store("/v2/web/tags/list?n=1000&last=1.0.1999", next);
        assert_eq!(fetcher().select_tag(&web, &any).await.unwrap(), highest);
    }
}

#[tokio::test]
async fn the_media_type_says_whether_a_manifest_is_an_index() {
    let mock = Mock::start().await;
    let listed = mock.push("web:listed", &Image::of(&[("listed", "1")]));
    let mut both = Image::of(&[("own", "1")]);
    both.manifest["manifests"] = Image::index(&[(&listed, "linux/amd64")]).manifest["manifests"].clone();
    both.manifest["mediaType"] = json!("application/vnd.oci.image.index.v1+json");
    mock.push("web:1", &both);
    assert_eq!(files(&image(&fetcher(), &mock.url("web:1")).await.unwrap()), ["listed=1"]);
}
