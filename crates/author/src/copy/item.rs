//! What a copy moves.

use std::io::Read;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use serde_json::Value;

use super::layers::Layers;
use crate::files::Allowance;
use crate::registry::{BUNDLE_LABEL, CHART_CONFIG, Manifest};
use crate::{Author, Error, Result, lock};

/// An image with its config, or an index with what it lists.
#[derive(Clone)]
pub(super) struct Artifact {
    /// Where it was found.
    pub(super) repository: String,
    pub(super) manifest: Manifest,
    pub(super) config: Bytes,
    pub(super) children: Vec<Artifact>,
}

#[derive(Clone)]
pub(super) struct Item {
    pub(super) artifact: Artifact,
    pub(super) role: Role,
    /// As a lock names it, which is not where it was found if its bundle had been copied before.
    pub(super) original: String,
    /// For a bundle, the images in its lock.
    pub(super) lock: Option<Vec<String>>,
    /// The path of its repository below the destination. It is empty for a bundle and all that locks name.
    pub(super) below: String,
    /// Whether the copy made it, so that no registry knows of it.
    pub(super) is_made: bool,
}

#[derive(Clone, PartialEq)]
pub(super) enum Role {
    Root {
        tag: Option<String>,
    },
    /// A lock names it.
    Content,
    /// A chart, or an image that one names. An install finds it by its path, and by its tag or digest.
    Named {
        tag: Option<String>,
    },
    /// Signatures and the like, which are found by a tag made from their subject's digest.
    Attachment {
        tag: String,
    },
}

impl Artifact {
    pub(super) fn reference(&self) -> String {
        format!("{}@{}", self.repository, self.manifest.digest)
    }

    /// Itself and all below it, each after those that it lists.
    fn bottom_up(&self) -> Vec<&Self> {
        self.children.iter().flat_map(Self::bottom_up).chain([self]).collect()
    }

    pub(super) fn is_chart(&self) -> bool {
        self.manifest.config.as_ref().is_some_and(|config| config.media_type == CHART_CONFIG)
    }

    fn is_bundle(&self) -> bool {
        let config: Value = serde_json::from_slice(&self.config).unwrap_or_default();
        !config["config"]["Labels"][BUNDLE_LABEL].is_null()
    }
}

impl Item {
    pub(super) fn new(artifact: Artifact, role: Role) -> Self {
        Self { original: artifact.reference(), artifact, role, lock: None, below: String::new(), is_made: false }
    }

    pub(super) fn is_attachment(&self) -> bool {
        matches!(self.role, Role::Attachment { .. })
    }

    pub(super) fn repository_below(&self, destination: &str) -> String {
        if self.below.is_empty() { destination.to_owned() } else { format!("{destination}/{}", self.below) }
    }

    pub(super) fn artifacts(&self) -> Vec<&Artifact> {
        self.artifact.bottom_up()
    }
}

impl Author {
    pub(super) async fn item(&self, artifact: Artifact, role: Role, original: String, layers: &Layers) -> Result<Item> {
        let mut lock = None;
        if artifact.is_bundle() && !matches!(role, Role::Named { .. }) {
            let images = self.locked_images(&artifact, layers).await;
            lock = Some(images.map_err(|error| error.within(format!("bundle {}", artifact.reference())))?);
        }
        Ok(Item { original, lock, ..Item::new(artifact, role) })
    }

    async fn locked_images(&self, bundle: &Artifact, layers: &Layers) -> Result<Vec<String>> {
        let limits = davit_fetch::Settings::default();
        for layer in bundle.manifest.layers.iter().rev() {
            if layer.size > limits.max_download_bytes {
                return Err(Error::new(format!(
                    "a layer exceeds the limit of {} MiB",
                    limits.max_download_bytes >> 20
                )));
            }
            let content = layers.get(self, &bundle.repository, layer, &|_| ()).await?.to_bytes()?;
            let plain: Box<dyn Read> = if content.starts_with(&[0x1f, 0x8b]) {
                Box::new(MultiGzDecoder::new(&content[..]))
            } else {
                Box::new(&content[..])
            };
            let mut archive = tar::Archive::new(plain.take(2 * limits.max_unpacked_bytes));
            for entry in archive.entries().map_err(Error::new)? {
                let entry = entry.map_err(Error::new)?;
                if davit_fetch::clean_path(&String::from_utf8_lossy(&entry.path_bytes())).as_deref() == Some(lock::PATH)
                {
                    let entries = lock::parse(&Allowance::new().read(entry, lock::PATH.as_ref())?)?;
                    return Ok(entries.into_iter().map(|entry| entry.image).collect());
                }
            }
        }
        Err(Error::new(format!("it has no {}", lock::PATH)))
    }
}
