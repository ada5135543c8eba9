//! Pushes images and bundles to the test registry.

use std::io::Write;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::block_on;

const MANIFEST: &str = "application/vnd.docker.distribution.manifest.v2+json";
const LOCK: &str = ".imgpkg/images.yml";

pub type Files = Vec<(String, String)>;

pub fn registry() -> String {
    std::env::var("REGISTRY").expect("these tests need a registry: run hack/test")
}

pub fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

pub fn files(entries: &[(&str, &str)]) -> Files {
    entries.iter().map(|(path, text)| (path.to_string(), text.to_string())).collect()
}

/// The files under `root/dir`, by their path from `root`.
pub fn read_files(root: &Path, dir: &str) -> Files {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(root.join(dir)).unwrap().map(Result::unwrap) {
        let path = format!("{dir}/{}", entry.file_name().to_str().unwrap());
        match entry.path().is_dir() {
            true => found.extend(read_files(root, &path)),
            false => found.push((path, String::from_utf8_lossy(&std::fs::read(entry.path()).unwrap()).into())),
        }
    }
    found
}

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

/// `target` is `repository:tag`. Returns the reference by digest.
pub fn push_image(target: &str, files: &Files, labels: Value) -> String {
    let (repository, tag) = target.split_once(':').unwrap();
    let (base, client) = (format!("http://{}/v2/{repository}", registry()), http());
    let send = |request: reqwest::RequestBuilder| {
        drop(block_on(async { request.send().await }).unwrap().error_for_status().unwrap())
    };
    let blob = |bytes: Vec<u8>, media_type: &str| {
        let descriptor = json!({"mediaType": media_type, "size": bytes.len(), "digest": digest(&bytes)});
        send(client.post(format!("{base}/blobs/uploads/?digest={}", digest(&bytes))).body(bytes));
        descriptor
    };
    let mut archive = tar::Builder::new(Vec::new());
    for (path, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o600);
        archive.append_data(&mut header, path, text.as_bytes()).unwrap();
    }
    let archive = archive.into_inner().unwrap();
    let mut layer = GzEncoder::new(Vec::new(), Compression::fast());
    layer.write_all(&archive).unwrap();
    let config = json!({"config": {"Labels": labels}, "rootfs": {"type": "layers", "diff_ids": [digest(&archive)]}});
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": blob(config.to_string().into(), "application/vnd.docker.container.image.v1+json"),
        "layers": [blob(layer.finish().unwrap(), "application/vnd.docker.image.rootfs.diff.tar.gzip")],
    })
    .to_string();
    send(client.put(format!("{base}/manifests/{tag}")).header("Content-Type", MANIFEST).body(manifest.clone()));
    format!("{}/{repository}@{}", registry(), digest(manifest.as_bytes()))
}

/// Adds an empty images lock if `files` has none.
pub fn push_bundle(target: &str, files: &Files) -> String {
    let mut files = files.clone();
    if !files.iter().any(|(path, _)| path == LOCK) {
        files.push(images_lock(&[]));
    }
    push_image(target, &files, json!({"dev.carvel.imgpkg.bundle": "true"}))
}

/// Maps each name in the templates to a reference by digest.
pub fn images_lock(images: &[(&str, &str)]) -> (String, String) {
    let entry = |(name, image): &(&str, &str)| json!({"image": image, "annotations": {"kbld.carvel.dev/id": name}});
    let images: Vec<_> = images.iter().map(entry).collect();
    (
        LOCK.to_owned(),
        json!({"apiVersion": "imgpkg.carvel.dev/v1alpha1", "kind": "ImagesLock", "images": images}).to_string(),
    )
}
