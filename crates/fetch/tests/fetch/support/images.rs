//! Building layers and images.

use std::io::Write;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};

pub const LOCK_HEAD: &str = "apiVersion: imgpkg.carvel.dev/v1alpha1\nkind: ImagesLock\n";

pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

/// Writes the name as it is, which the tar crate would refuse for the bad ones.
pub fn header(name: &str, kind: EntryType, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_cksum();
    header
}

/// A name that ends in `/` is a directory, and content that starts with `->` makes a symlink.
pub fn tar(entries: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, content) in entries {
        if let Some(target) = content.strip_prefix("->") {
            archive.append_link(&mut header(name, EntryType::Symlink, 0), name, target).unwrap();
        } else {
            let kind = if name.ends_with('/') { EntryType::Directory } else { EntryType::Regular };
            archive.append(&header(name, kind, content.len() as u64), content.as_bytes()).unwrap();
        }
    }
    archive.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn layer(entries: &[(&str, &str)]) -> Vec<u8> {
    gzip(&tar(entries))
}

pub struct Image {
    pub manifest: Value,
    /// The config, then the layers.
    pub blobs: Vec<Vec<u8>>,
}

impl Image {
    pub fn of(entries: &[(&str, &str)]) -> Self {
        Self::layered(vec![layer(entries)])
    }

    pub fn layered(layers: Vec<Vec<u8>>) -> Self {
        Self::new(json!(null), layers)
    }

    pub fn bundle(lock: &str) -> Self {
        let layer = layer(&[(".", ""), (".imgpkg/images.yml", lock), ("config/a.yml", "a: 1")]);
        Self::new(json!({"dev.carvel.imgpkg.bundle": "true"}), vec![layer])
    }

    fn new(labels: Value, layers: Vec<Vec<u8>>) -> Self {
        let config = json!({"architecture": "", "os": "", "config": {"Labels": labels}}).to_string().into_bytes();
        let describe = |kind: &str, blob: &[u8]| json!({"mediaType": kind, "digest": digest(blob), "size": blob.len()});
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": "application/vnd.oci.image.manifest.v1+json",
            "config": describe("application/vnd.oci.image.config.v1+json", &config),
            "layers": Vec::from_iter(layers.iter().map(|l| describe("application/vnd.oci.image.layer.v1.tar+gzip", l))),
        });
        Self { manifest, blobs: [vec![config], layers].concat() }
    }

    /// Takes each digest with its `os/architecture`.
    pub fn index(entries: &[(&str, &str)]) -> Self {
        let entry = |(digest, platform): &(&str, &str)| {
            let (os, architecture) = platform.split_once('/').unwrap();
            let kind = "application/vnd.oci.image.manifest.v1+json";
            json!({"mediaType": kind, "digest": digest, "size": 1, "platform": {"os": os, "architecture": architecture}})
        };
        Self {
            manifest: json!({"schemaVersion": 2, "manifests": Vec::from_iter(entries.iter().map(entry))}),
            blobs: vec![],
        }
    }
}
