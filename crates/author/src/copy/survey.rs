//! Finding all that a bundle in a registry needs.

use std::collections::HashSet;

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
    /// The bundle first, then each level of what its lock names, then their attachments.
    pub(super) async fn survey(&self, bundle: &Reference) -> Result<Vec<Item>> {
        self.doing(format!("Reading {bundle}"));
        let repository = self.repositories.readable(&bundle.repository())?;
        let tag = bundle.tag().or(bundle.digest().is_none().then_some("latest"));
        let root = load(&repository, repository.manifest(bundle.digest().or(tag).unwrap_or_default()).await?).await?;
        let (role, original) = (Role::Root { tag: tag.map(str::to_owned) }, root.reference());
        let mut items = vec![self.item(root, role, original, &Layers::Registry).await?];
        let (mut seen, mut done) = (HashSet::new(), 0);
        while done < items.len() {
            let named = items[done..].iter().flat_map(|item| {
                item.lock.iter().flatten().map(|image| (item.artifact.repository.clone(), image.clone()))
            });
            let wanted: Vec<_> = named.filter(|(_, image)| seen.insert(image.clone())).collect();
            if seen.len() > MAX_ITEMS {
                return Err(Error::new(format!("{bundle} exceeds the limit of {MAX_ITEMS} images")));
            }
            let found = stream::iter(wanted).map(|(beside, image)| self.locked_item(beside, image));
            done = items.len();
            items.extend(found.buffered(PARALLEL_REQUESTS).try_collect::<Vec<_>>().await?);
        }
        if items.first().is_some_and(|root| root.lock.is_some()) {
            self.doing("Looking for signatures");
            items.extend(self.attachments(&items).await?);
        }
        Ok(items)
    }

    /// The bundle's own repository is asked first, so a copy of a copy needs nothing of the first registry.
    async fn locked_item(&self, beside: String, image: String) -> Result<Item> {
        let reference: Reference = image.parse()?;
        let (digest, mut repository) = (reference.digest().unwrap_or_default(), self.repositories.readable(&beside)?);
        let manifest = match repository.find_manifest(digest).await? {
            Some(manifest) => manifest,
            None => {
                repository = self.repositories.readable(&reference.repository())?;
                repository.manifest(digest).await?
            }
        };
        self.item(load(&repository, manifest).await?, Role::Content, image, &Layers::Registry).await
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
