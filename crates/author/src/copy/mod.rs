//! `davit package copy`.
//!
//! A source first becomes a list of [`Item`]s: every manifest, but no layer. The destination then takes the layers that
//! it lacks, and the manifests after them. No digest changes.

mod archive;
mod attachments;
mod charts;
mod gather;
mod images;
mod item;
mod layers;
mod survey;
mod upload;

use std::collections::BTreeSet;
use std::path::PathBuf;

use self::item::{Item, Role};
use crate::registry::PROVENANCE;
use crate::{Author, Error, Result, Surroundings, counted, registry};

#[derive(Debug, Clone)]
pub enum Origin {
    /// A package's or a repository's, by tag or digest.
    Bundle(String),
    /// A file of Packages, which becomes a repository.
    Packages(PathBuf),
    Chart {
        /// `REPOSITORY/CHART`.
        address: String,
        /// Or a range, of which the highest is taken.
        version: Option<String>,
    },
    Tar(PathBuf),
}

#[derive(Debug, Clone)]
pub enum Place {
    /// A repository, whose tag replaces the source's.
    Registry(String),
    Tar(PathBuf),
}

#[derive(Debug, Clone)]
pub struct CopyRequest {
    pub from: Origin,
    pub to: Place,
    /// Each is one more render of each chart, whose images come along too.
    pub values_files: Vec<PathBuf>,
    /// More images, which no render shows.
    pub images: Vec<String>,
    /// Takes charts and their images from below the source. No signature of the source covers what lies there.
    pub is_from_copy: bool,
    /// Makes a warning of what cannot be carried.
    pub allow_missing: bool,
    /// Reads the manifests, and writes nothing.
    pub dry_run: bool,
    pub surroundings: Surroundings,
}

/// What a copy took along, by digest: in the new repositories, or for a tar file in the old ones.
#[derive(Debug, Clone)]
pub struct Copied {
    /// Of the bundle, or of the chart as `--chart` takes it.
    pub reference: String,
    pub is_bundle: bool,
    /// The bundles, charts and images beside that bundle.
    pub images: BTreeSet<String>,
}

impl Author {
    pub async fn copy(&self, request: &CopyRequest) -> Result<Copied> {
        if let Place::Registry(destination) = &request.to {
            registry::destination(destination)?;
        }
        let (mut items, layers) = self.gather(request).await?;
        let is_root = |it: &&Item| matches!(it.role, Role::Root { .. }) && it.lock.is_some() == it.below.is_empty();
        let root = items.iter().find(is_root).cloned();
        let root = root.ok_or_else(|| Error::new("the source is not a bundle, as `davit package push` makes"))?;
        // What the user will name arrives last, so an interrupted copy never looks finished.
        items.sort_by_cached_key(|item| (item.below == root.below, item.below.clone()));
        let is_bundle = root.lock.is_some();
        let place = match &request.to {
            Place::Registry(destination) => {
                let destination = registry::destination(destination)?;
                if destination.tag().is_some() && !is_bundle {
                    return Err(Error::new(format!("{destination} cannot have a tag, as a chart's is its version")));
                }
                for group in items.chunk_by(|a, b| a.below == b.below).filter(|_| !request.dry_run) {
                    self.upload(group, &layers, &destination).await?;
                }
                destination.repository()
            }
            Place::Tar(path) => {
                if !request.dry_run {
                    self.write_archive(&items, &layers, path).await?;
                }
                path.display().to_string()
            }
        };
        if request.dry_run {
            items.iter().for_each(|item| self.done(item.artifact.reference()));
        }
        let verb = if request.dry_run { "Would copy" } else { "Copied" };
        self.done(format!("{verb} {} to {place}", summary(&items)));
        let is_moved = matches!(request.to, Place::Registry(_));
        if is_moved && items.iter().any(|item| matches!(item.role, Role::Named { .. })) {
            let field = if is_bundle { "a PackageRepository's spec.copiedTo" } else { "spec.chart.imagesCopiedTo" };
            self.done(format!("For installs to use all of the copy, set {field} to {place}"));
        }
        let pinned = |item: &Item| match is_moved {
            true => format!("{}@{}", item.repository_below(&place), item.artifact.manifest.digest),
            false => item.artifact.reference(),
        };
        let is_content = |item: &&Item| item.role == Role::Content || !item.below.is_empty() && !item.is_attachment();
        let reference =
            if is_moved && !is_bundle { format!("oci://{}", root.repository_below(&place)) } else { pinned(&root) };
        Ok(Copied { reference, is_bundle, images: items.iter().filter(is_content).map(pinned).collect() })
    }
}

fn summary(items: &[Item]) -> String {
    let (attached, content): (Vec<_>, Vec<_>) = items.iter().partition(|item| item.is_attachment());
    let count = |is_of_kind: fn(&Item) -> bool| {
        BTreeSet::from_iter(content.iter().filter(|it| is_of_kind(it)).map(|it| &it.artifact.manifest.digest)).len()
    };
    let kinds = [
        ("bundle", count(|item| item.lock.is_some())),
        ("chart", count(|item| item.artifact.is_chart())),
        ("image", count(|item| item.lock.is_none() && !item.artifact.is_chart())),
    ];
    let kinds = kinds.into_iter().filter(|(kind, count)| *count > 0 || *kind == "image");
    let signed = count(|item| item.artifact.manifest.layers.iter().any(|layer| layer.media_type == PROVENANCE));
    let attached = attached.iter().map(|item| item.artifact.children.len().max(item.artifact.manifest.layers.len()));
    let attached = signed + attached.sum::<usize>();
    let attached = counted(attached, "signature") + if attached == 1 { " or attestation" } else { " or attestations" };
    format!("{} and {attached}", Vec::from_iter(kinds.map(|(kind, count)| counted(count, kind))).join(", "))
}
