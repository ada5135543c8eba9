//! Finding all that a bundle's lock names.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use davit_fetch::Reference;
use futures::{StreamExt, TryStreamExt, stream};

use super::item::{Artifact, Item, Role};
use super::layers::Layers;
use crate::registry::{Manifest, Repository};
use crate::{Author, Error, PARALLEL_REQUESTS, Result};

pub(super) const MAX_ITEMS: usize = 50_000;
const MAX_INDEX_ENTRIES: usize = 1000;
const MAX_INDEX_DEPTH: usize = 4;
const MAX_CONFIG_BYTES: u64 = 8 << 20;

impl Author {
    /// The bundle first, then each level of what its lock names.
    pub(super) async fn survey(&self, bundle: Item) -> Result<Vec<Item>> {
        let mut items = vec![bundle];
        let (mut seen, mut done) = (HashSet::new(), 0);
        while done < items.len() {
            let named = items[done..].iter().flat_map(|item| {
                let beside = (!item.is_made).then_some(&item.artifact.repository);
                item.lock.iter().flatten().map(move |image| (beside.cloned(), image.clone()))
            });
            let wanted: Vec<_> = named.filter(|(_, image)| seen.insert(image.clone())).collect();
            if seen.len() > MAX_ITEMS {
                return Err(Error::new(format!("the bundle exceeds the limit of {MAX_ITEMS} images")));
            }
            let found = stream::iter(wanted).map(|(beside, image)| self.locked_item(beside, image));
            done = items.len();
            items.extend(found.buffered(PARALLEL_REQUESTS).try_collect::<Vec<_>>().await?);
        }
        Ok(items)
    }

    /// The bundle's own repository is asked first, so a copy of a copy needs nothing of the first registry.
    async fn locked_item(&self, beside: Option<String>, image: String) -> Result<Item> {
        let reference: Reference = image.parse()?;
        let (digest, own) = (reference.digest().unwrap_or_default(), reference.repository());
        let mut repository = self.repositories.readable(beside.as_ref().unwrap_or(&own))?;
        let manifest = match repository.find_manifest(digest).await? {
            Some(manifest) => manifest,
            None => {
                repository = self.repositories.readable(&own)?;
                repository.manifest(digest).await?
            }
        };
        self.item(load(&repository, manifest).await?, Role::Content, image, &Layers::Registry(HashMap::new())).await
    }
}

pub(super) async fn load(repository: &Repository, manifest: Manifest) -> Result<Artifact> {
    load_within(repository, manifest, 0, &mut 0).await
}

async fn load_within(
    repository: &Repository,
    manifest: Manifest,
    depth: usize,
    entries: &mut usize,
) -> Result<Artifact> {
    *entries += manifest.children.len();
    let config_size = manifest.config.as_ref().map_or(0, |config| config.size);
    if depth > MAX_INDEX_DEPTH || *entries > MAX_INDEX_ENTRIES || config_size > MAX_CONFIG_BYTES {
        return Err(Error::new(format!(
            "{}@{} exceeds the limits of {MAX_INDEX_ENTRIES} images in {MAX_INDEX_DEPTH} levels, and {} MiB of config",
            repository.name,
            manifest.digest,
            MAX_CONFIG_BYTES >> 20
        )));
    }
    let config = match &manifest.config {
        Some(config) => repository.download(config, &|_| ()).await?.to_bytes()?,
        None => Bytes::new(),
    };
    let mut children = Vec::new();
    for child in &manifest.children {
        let child = repository.manifest(&child.digest).await?;
        children.push(Box::pin(load_within(repository, child, depth + 1, entries)).await?);
    }
    Ok(Artifact { repository: repository.name.clone(), manifest, config, children })
}
