//! Images of one layer, made so that the same files always give the same digest.

use std::collections::BTreeSet;
use std::io::{self, Write};

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tar::{EntryType, Header};

use super::manifest::{DOCKER_IMAGE, Descriptor, Manifest, digest_of};
use crate::files::Files;
use crate::{Error, Result};

pub(crate) const BUNDLE_LABEL: &str = "dev.carvel.imgpkg.bundle";
const CONFIG: &str = "application/vnd.docker.container.image.v1+json";
const LAYER: &str = "application/vnd.docker.image.rootfs.diff.tar.gzip";

pub(crate) struct Built {
    pub(crate) manifest: Manifest,
    /// The config comes first.
    pub(crate) blobs: Vec<Bytes>,
}

impl Built {
    pub(crate) fn bundle(files: &Files) -> Result<Self> {
        let bundle = Self::new(files, &json!({"Labels": {BUNDLE_LABEL: "true"}}))?;
        let limit = davit_fetch::Settings::default().max_download_bytes;
        if bundle.blobs.iter().map(|blob| blob.len() as u64).sum::<u64>() > limit {
            return Err(Error::new(format!("the bundle exceeds the {} MiB that an install downloads", limit >> 20)));
        }
        Ok(bundle)
    }

    pub(crate) fn plain(files: &Files) -> Result<Self> {
        Self::new(files, &json!({}))
    }

    fn new(files: &Files, settings: &Value) -> Result<Self> {
        let packed = archive(files).and_then(|archive| {
            let mut layer = GzEncoder::new(Vec::new(), Compression::default());
            layer.write_all(&archive)?;
            Ok((digest_of(&archive), layer.finish()?))
        });
        let (diff_id, layer) = packed.map_err(|error| Error::new(error).within("packing the files"))?;
        let rootfs = json!({"type": "layers", "diff_ids": [diff_id]});
        let config = json!({"architecture": "", "os": "", "config": settings, "rootfs": rootfs}).to_string();
        let manifest = Manifest::from_json(&json!({
            "schemaVersion": 2,
            "mediaType": DOCKER_IMAGE,
            "config": Descriptor::of(CONFIG, config.as_bytes()),
            "layers": [Descriptor::of(LAYER, &layer)],
        }))?;
        Ok(Self { manifest, blobs: vec![config.into(), layer.into()] })
    }
}

/// Sorted, with no times, owners or modes of the machine that it was made on.
fn archive(files: &Files) -> io::Result<Vec<u8>> {
    let header = |kind, mode, size: usize| {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(size as u64);
        header.set_mtime(0);
        header.set_uid(0);
        header.set_gid(0);
        header
    };
    let (mut archive, mut directories) = (tar::Builder::new(Vec::new()), BTreeSet::new());
    for (path, content) in files {
        for directory in path.match_indices('/').map(|(end, _)| &path[..end]).filter(|it| directories.insert(*it)) {
            archive.append_data(&mut header(EntryType::Directory, 0o700, 0), directory, io::empty())?;
        }
        archive.append_data(&mut header(EntryType::Regular, 0o600, content.len()), path, &content[..])?;
    }
    archive.into_inner()
}
