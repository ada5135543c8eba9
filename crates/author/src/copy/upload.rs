//! Writing a copy to one repository, with the tags and the record of locations that imgpkg leaves.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use davit_fetch::Reference;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::attachments::merged;
use super::item::{Item, Role};
use super::layers::{self, Layers, Meter, PARALLEL_LAYERS, with_retries};
use crate::registry::{Blob, Built, Repository, digest_tag};
use crate::{Author, Error, PARALLEL_REQUESTS, Result, counted, documents};

impl Author {
    /// A bundle arrives after its images and the tag last, so an interrupted copy never looks finished. All
    /// `items` go to the same repository.
    pub(super) async fn upload(&self, items: &[Item], layers: &Layers, destination: &Reference) -> Result<()> {
        let locations = locations(items)?;
        let Some(first) = items.first() else { return Ok(()) };
        let to = &*self.repositories.writable(&first.repository_below(&destination.repository()))?;
        self.upload_blobs(items, layers, to).await?;

        self.doing("Writing manifests");
        let (attachments, content): (Vec<_>, Vec<_>) = items.iter().partition(|it| it.is_attachment());
        let content = BTreeMap::from_iter(content.into_iter().map(|item| (&item.artifact.manifest.digest, item)));
        let (bundles, images): (Vec<_>, Vec<_>) = content.into_values().partition(|item| item.lock.is_some());
        for group in [images, bundles] {
            for_each(group, PARALLEL_REQUESTS, async |item| put_item(to, item).await).await?;
        }
        // One at a time, as two can add to the same tag.
        for_each(attachments, 1, async |item| put_item(to, item).await).await?;
        for_each(&locations, PARALLEL_REQUESTS, async |(tag, image)| {
            if to.find_manifest(tag).await?.is_none() {
                to.put_image(image, &digest_tag(&image.manifest.digest, ".imgpkg")).await?;
                to.put_manifest(&image.manifest, tag).await?;
            }
            Ok(())
        })
        .await?;
        for Item { role, artifact, .. } in items {
            let tag = match role {
                Role::Root { tag } => destination.tag().or(tag.as_deref()),
                Role::Named { tag } => tag.as_deref(),
                Role::Content | Role::Attachment { .. } => None,
            };
            if let Some(tag) = tag
                && let Some(before) = to.tag(&artifact.manifest, tag).await?
            {
                self.done(format!("{}:{tag} was {before}, which stays for those who pinned it", to.name));
            }
        }
        Ok(())
    }

    async fn upload_blobs(&self, items: &[Item], layers: &Layers, to: &Repository) -> Result<()> {
        let wanted = layers::distinct(items);
        self.doing(format!("Copying {} to {}", counted(wanted.len(), "layer"), to.name));
        let meter = Meter::new(self, &wanted);
        for_each(wanted, PARALLEL_LAYERS, async |(from, layer)| {
            let gauge = meter.gauge();
            if !to.has_blob(&layer.digest).await? {
                // A layer from a registry moves twice, down and up, and each counts for half.
                let moves = if matches!(layers, Layers::Registry(_)) { 2 } else { 1 };
                let blob = layers.get(self, from, layer, &|bytes| gauge(bytes / 2)).await?;
                let on_bytes = |bytes: u64| gauge(layer.size - layer.size.saturating_sub(bytes) / moves);
                with_retries(|| to.put_blob(&layer.digest, &blob, &on_bytes)).await?;
            }
            gauge(layer.size);
            Ok(())
        })
        .await?;
        let artifacts = items.iter().flat_map(Item::artifacts);
        let configs =
            BTreeMap::from_iter(artifacts.filter_map(|it| Some((&it.manifest.config.as_ref()?.digest, &it.config))));
        for_each(configs, PARALLEL_REQUESTS, async |(digest, content)| match to.has_blob(digest).await? {
            true => Ok(()),
            false => to.put_blob(digest, &Blob::Memory(content.clone()), &|_| ()).await,
        })
        .await
    }
}

async fn for_each<T>(
    all: impl IntoIterator<Item = T>,
    at_once: usize,
    work: impl AsyncFn(T) -> Result<()>,
) -> Result<()> {
    stream::iter(all).map(|one| work(one)).buffer_unordered(at_once).try_collect().await
}

async fn put_item(to: &Repository, item: &Item) -> Result<()> {
    let own = &item.artifact.manifest;
    for manifest in item.artifacts().into_iter().map(|it| &it.manifest).filter(|it| it.digest != own.digest) {
        to.tag(manifest, &manifest.digest).await?;
    }
    // A tag on everything keeps a registry from collecting it.
    to.tag(own, &digest_tag(&own.digest, ".imgpkg")).await?;
    match &item.role {
        Role::Attachment { tag } => to.put_image(&merged(to.find_manifest(tag).await?, own)?, tag).await,
        _ => Ok(()),
    }
}

/// For each bundle, by its tag, the image that tells a puller that all in its lock is here.
fn locations(items: &[Item]) -> Result<BTreeMap<String, Built>> {
    let is_bundle: HashMap<_, _> = items.iter().map(|it| (&*it.artifact.manifest.digest, it.lock.is_some())).collect();
    let location = |image: &String| {
        let found = image.split_once('@').and_then(|(_, digest)| is_bundle.get(digest));
        let is_bundle = found.ok_or_else(|| Error::new(format!("the source lacks {image}, which a lock names")))?;
        Ok(json!({"image": image, "isBundle": is_bundle}))
    };
    let mut records = BTreeMap::new();
    for (bundle, lock) in items.iter().filter_map(|item| Some((&item.artifact.manifest.digest, item.lock.as_ref()?))) {
        let images: Vec<_> = BTreeSet::from_iter(lock).into_iter().map(location).collect::<Result<_>>()?;
        let record = json!({"apiVersion": "imgpkg.carvel.dev/v1alpha1", "kind": "ImageLocations", "images": images});
        let files = [("image-locations.yml".to_owned(), format!("---\n{}", documents::to_yaml(&[record])?).into())];
        records.insert(digest_tag(bundle, ".image-locations.imgpkg"), Built::plain(&files.into())?);
    }
    Ok(records)
}
