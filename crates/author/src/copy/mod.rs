//! `davit package copy`.
//!
//! A source, registry or tar file, first becomes a list of [`Item`]s: every manifest, but no layer. The destination
//! then takes the layers that it lacks, and the manifests after them. No digest changes.

mod archive;
mod attachments;
mod item;
mod layers;
mod survey;
mod upload;

use std::collections::BTreeSet;
use std::path::PathBuf;

use self::item::{Item, Role};
use self::layers::Layers;
use crate::{Author, Error, Result, counted, registry};

#[derive(Debug, Clone)]
pub enum Place {
    /// As a source, a bundle by tag or digest. As a destination, a repository, whose tag replaces the source's.
    Registry(String),
    Tar(PathBuf),
}

#[derive(Debug, Clone)]
pub struct CopyRequest {
    pub from: Place,
    pub to: Place,
    /// Reads the manifests, and writes nothing.
    pub dry_run: bool,
}

/// What a copy took along, by digest: in the new repository, or for a tar file in the old ones.
#[derive(Debug, Clone)]
pub struct Copied {
    pub bundle: String,
    /// The images and bundles that its lock names, and those that theirs do.
    pub images: BTreeSet<String>,
}

impl Author {
    pub async fn copy(&self, request: &CopyRequest) -> Result<Copied> {
        if let Place::Registry(destination) = &request.to {
            registry::destination(destination)?;
        }
        let (items, layers) = match &request.from {
            Place::Registry(bundle) => (self.survey(&registry::explicit(bundle)?).await?, Layers::Registry),
            Place::Tar(path) => self.read_archive(path).await.map_err(|error| error.within(path.display()))?,
        };
        let root = items.iter().find(|item| matches!(item.role, Role::Root { .. }) && item.lock.is_some());
        let root = root.ok_or_else(|| Error::new("the source is not a bundle, as `davit package push` makes"))?;
        if items.iter().flat_map(Item::artifacts).flat_map(|it| &it.manifest.layers).any(|layer| layer.is_foreign()) {
            self.warn("some layers may not be passed on, so nodes will get those from their makers");
        }
        let (pinned, place) = match &request.to {
            Place::Registry(destination) => {
                let destination = registry::destination(destination)?;
                if !request.dry_run {
                    self.upload(&items, &layers, &destination).await?;
                }
                (format!("{}@{}", destination.repository(), root.artifact.manifest.digest), destination.repository())
            }
            Place::Tar(path) => {
                if !request.dry_run {
                    self.write_archive(&items, &layers, path).await?;
                }
                (root.artifact.reference(), path.display().to_string())
            }
        };
        if request.dry_run {
            items.iter().for_each(|item| self.done(item.artifact.reference()));
        }
        let verb = if request.dry_run { "Would copy" } else { "Copied" };
        self.done(format!("{verb} {} to {place}", summary(&items)));
        let is_moved = matches!(request.to, Place::Registry(_));
        let image = |item: &Item| match is_moved {
            true => format!("{place}@{}", item.artifact.manifest.digest),
            false => item.artifact.reference(),
        };
        Ok(Copied { bundle: pinned, images: items.iter().filter(|it| it.role == Role::Content).map(image).collect() })
    }
}

fn summary(items: &[Item]) -> String {
    let bundles = items.iter().filter(|item| item.lock.is_some()).count();
    let images = items.iter().filter(|item| item.lock.is_none() && item.role == Role::Content).count();
    let attached = items.iter().filter(|item| matches!(item.role, Role::Attachment { .. }));
    let attached = attached.map(|item| item.artifact.children.len().max(item.artifact.manifest.layers.len())).sum();
    let attached = counted(attached, "signature") + if attached == 1 { " or attestation" } else { " or attestations" };
    format!("{}, {} and {attached}", counted(bundles, "bundle"), counted(images, "image"))
}
