//! Bundles and their locks.

use davit_fetch::Fetched;
use serde_json::{Value, json};

use crate::support::images::{Image, LOCK_HEAD};
use crate::support::mock::{Mock, Reply};
use crate::support::{assert_fails, bundle, fetcher, fetcher_with, image, text};

const ORIGINS: &str = "- resolved:\n    tag: \"1\"\n    url: web:1\n";

/// A bundle in `copy`, whose lock names two images that live in `source`.
struct Copied {
    source: Mock,
    copy: Mock,
    images: [Image; 2],
    digests: Vec<String>,
    lock: String,
    bundle_digest: String,
}

impl Copied {
    async fn new() -> Self {
        let (source, copy) = (Mock::start().await, Mock::start().await);
        let images = [Image::of(&[("a", "")]), Image::of(&[("b", "")])];
        let digests = Vec::from_iter(images.iter().map(|image| source.push("web:1", image)));
        let entries = entries(&source.url("web"), &digests);
        let lock = format!("\u{feff}# locked\n{LOCK_HEAD}images: {entries}\n").replace('\n', "\r\n");
        let bundle_digest = copy.push("all:1", &Image::bundle(&lock));
        Self { source, copy, images, digests, lock, bundle_digest }
    }

    async fn fetch(&self) -> Fetched {
        let fetched = bundle(&fetcher(), &self.copy.url("all:1")).await.unwrap();
        assert_eq!(self.source.take_lines(), [""; 0]);
        fetched
    }

    async fn assert_relocated(&self) {
        let fetched = self.fetch().await;
        let lock = davit_yaml::parse(text(&fetched, ".imgpkg/images.yml").as_bytes(), &Default::default()).unwrap();
        assert_eq!(lock[0].to_json().unwrap()["images"], entries(&self.copy.url("all"), &self.digests));
    }
}

fn entries(repository: &str, digests: &[String]) -> Value {
    let annotations = json!({"kbld.carvel.dev/id": "yes", "kbld.carvel.dev/origins": ORIGINS});
    digests
        .iter()
        .map(|digest| json!({"image": format!("{repository}@{digest}"), "annotations": annotations}))
        .collect()
}

#[tokio::test]
async fn a_locations_image_relocates_the_lock() {
    let copied = Copied::new().await;
    let tag = format!("all:{}.image-locations.imgpkg", copied.bundle_digest.replace(':', "-"));
    copied.copy.push(&tag, &Image::of(&[]));
    copied.assert_relocated().await;
    let as_image = image(&fetcher(), &copied.copy.url("all:1")).await.unwrap();
    assert_eq!(text(&as_image, ".imgpkg/images.yml"), copied.lock);
}

#[tokio::test]
async fn the_lock_moves_only_when_every_image_is_there() {
    let copied = Copied::new().await;
    for image in &copied.images {
        assert_eq!(text(&copied.fetch().await, ".imgpkg/images.yml"), copied.lock);
        copied.copy.push("all:image", image);
    }
    copied.assert_relocated().await;
}

#[tokio::test]
async fn a_cached_bundle_follows_a_copy_that_finishes_later() {
    let copied = Copied::new().await;
    let fetcher = fetcher_with(|settings| settings.relocation_recheck = std::time::Duration::ZERO);
    let pinned = copied.copy.url(&format!("all@{}", copied.bundle_digest));
    let lock = async || text(&bundle(&fetcher, &pinned).await.unwrap(), ".imgpkg/images.yml").to_owned();
    assert_eq!(lock().await, copied.lock);
    copied.images.iter().for_each(|image| drop(copied.copy.push("all:image", image)));
    assert_eq!(lock().await.matches(&copied.copy.url("all@")).count(), 2);
    copied.copy.take_lines();
    assert_eq!(lock().await.matches(&copied.copy.url("all@")).count(), 2);
    assert_eq!(copied.copy.take_lines(), [""; 0]);
}

#[tokio::test]
async fn a_cached_bundle_outlasts_an_outage_of_that_check() {
    let copied = Copied::new().await;
    let fetcher = fetcher_with(|settings| settings.relocation_recheck = std::time::Duration::ZERO);
    let pinned = copied.copy.url(&format!("all@{}", copied.bundle_digest));
    bundle(&fetcher, &pinned).await.unwrap();
    copied.copy.replace(|_| Some(Reply::status(503)));
    assert_eq!(text(&bundle(&fetcher, &pinned).await.unwrap(), ".imgpkg/images.yml"), copied.lock);
}

#[tokio::test]
async fn an_outage_is_not_taken_for_absence() {
    let copied = Copied::new().await;
    copied.copy.replace(|request| request.target.ends_with(".imgpkg").then(|| Reply::status(503)));
    assert_fails(bundle(&fetcher(), &copied.copy.url("all:1")).await, "503 Service Unavailable");
}

#[tokio::test]
async fn a_bundle_needs_its_label_and_a_valid_lock() {
    let registry = Mock::start().await;
    for (pushed, expected) in [
        (Image::of(&[(".imgpkg/images.yml", LOCK_HEAD)]), "The provided image is not a bundle"),
        (Image::bundle("apiVersion: v1\nkind: Other"), "is not an imgpkg.carvel.dev/v1alpha1 ImagesLock"),
        (
            Image::bundle(&format!("{LOCK_HEAD}images: [{{image: 'web:1'}}]")),
            "\"web:1\" is not an image reference with",
        ),
        (Image::bundle(&format!("{LOCK_HEAD}x: {}", "[".repeat(100_000))), ".imgpkg/images.yml: "),
    ] {
        registry.push("web:1", &pushed);
        assert_fails(bundle(&fetcher(), &registry.url("web:1")).await, expected);
    }
    for images in ["", "images:\n", "images: []\n"] {
        registry.push("web:1", &Image::bundle(&format!("---\n{LOCK_HEAD}{images}")));
        assert_eq!(text(&bundle(&fetcher(), &registry.url("web:1")).await.unwrap(), "config/a.yml"), "a: 1");
    }
}

#[tokio::test]
async fn a_repository_of_thousands_of_bundles_relocates() {
    let registry = Mock::start().await;
    let digests = Vec::from_iter((0..5000).map(|n| format!("sha256:{n:064}")));
    let lock = format!("{LOCK_HEAD}images: {}", entries(&registry.url("source"), &digests));
    let digest = registry.push("all:1", &Image::bundle(&lock));
    registry.push(&format!("all:{}.image-locations.imgpkg", digest.replace(':', "-")), &Image::of(&[]));
    let fetched = bundle(&fetcher(), &registry.url("all:1")).await.unwrap();
    assert_eq!(text(&fetched, ".imgpkg/images.yml").matches(&registry.url("all@")).count(), 5000);
}
