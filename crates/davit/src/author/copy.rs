//! `davit package copy`.

use std::path::PathBuf;

use clap::ArgGroup;
use davit_author::{Copied, CopyRequest, Origin, Place};
use serde_json::json;

use super::session::{self, ClusterFlags, Format, RegistryFlags};
use crate::terminal::{Exit, print};

/// The code of a program that SIGINT ends.
const INTERRUPTED: u8 = 130;
const IMGPKG: &str = "imgpkg.carvel.dev/v1alpha1";

pub(super) const EXAMPLES: &str =
    "It prints the bundle's reference by digest, or the chart's address. Run it again to finish an interrupted copy to a registry.

Examples:
  davit package copy registry.example.com/packages/catalog:2025.1 --to mirror.example.com/catalog
  davit package copy registry.example.com/packages/catalog:2025.1 --to-tar catalog.tar
  davit package copy --from-tar catalog.tar --to mirror.example.com/catalog
  davit package copy --chart https://charts.example.com/db --version 2.1.0 --values db.yml --to mirror.example.com/charts";

#[derive(clap::Args)]
#[command(group(ArgGroup::new("source").required(true)), group(ArgGroup::new("destination").required(true)))]
#[command(
    override_usage = "davit package copy [OPTIONS] <BUNDLE | --packages FILE | --chart CHART | --from-tar FILE> <--to REPOSITORY | --to-tar FILE>"
)]
pub(crate) struct CopyArgs {
    /// A package's or a repository's bundle, by tag or digest
    #[arg(group = "source")]
    bundle: Option<String>,
    /// A file of Packages, or -. They arrive as a repository
    #[arg(long, value_name = "FILE", group = "source")]
    packages: Option<PathBuf>,
    /// A Helm chart, such as https://charts.example.com/web or oci://example.com/charts/web
    #[arg(long, value_name = "REPOSITORY/CHART", group = "source")]
    chart: Option<String>,
    /// The chart's version, or a range of which the highest is taken [default: the newest release]
    #[arg(long, conflicts_with_all = ["bundle", "packages", "from_tar"])]
    version: Option<String>,
    /// A file from --to-tar, or from imgpkg
    #[arg(long, value_name = "FILE", group = "source",
        conflicts_with_all = ["values", "image", "allow_missing", "with", "kube_version", "api_versions"])]
    from_tar: Option<PathBuf>,
    /// The repository that gets everything, in it or below it. The tag defaults to the source's
    #[arg(long, value_name = "REGISTRY/REPOSITORY[:TAG]", group = "destination")]
    to: Option<String>,
    /// The file that gets everything
    #[arg(long, value_name = "FILE", group = "destination")]
    to_tar: Option<PathBuf>,
    /// Renders each chart once more with these values, and takes those images too
    #[arg(long, short = 'f', value_name = "FILE")]
    values: Vec<PathBuf>,
    /// One more image, which no render shows
    #[arg(long, value_name = "IMAGE")]
    image: Vec<String>,
    /// The source is itself a copy, so charts and their images are taken from below it
    #[arg(long, conflicts_with_all = ["packages", "from_tar"])]
    from_copy: bool,
    /// Only warns of what cannot be carried, such as a git source
    #[arg(long)]
    allow_missing: bool,
    /// Lists what would be copied, and writes nothing
    #[arg(long)]
    dry_run: bool,
    /// Prints a BundleLock, and an ImagesLock of all that came along, in place of the reference
    #[arg(long, short, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    registries: RegistryFlags,
}

impl CopyArgs {
    pub fn run(self) -> crate::Outcome {
        let from = match (self.from_tar, self.packages, self.chart) {
            (Some(path), ..) => Origin::Tar(path),
            (_, Some(path), _) => Origin::Packages(path),
            (.., Some(address)) => Origin::Chart { address, version: self.version },
            _ => Origin::Bundle(self.bundle.unwrap_or_default()),
        };
        let request = CopyRequest {
            from,
            to: self.to_tar.map_or(Place::Registry(self.to.unwrap_or_default()), Place::Tar),
            values_files: self.values,
            images: self.image,
            is_from_copy: self.from_copy,
            allow_missing: self.allow_missing,
            dry_run: self.dry_run,
            surroundings: self.cluster.into(),
        };
        // Dropping the copy removes its unfinished tar file.
        let copied = session::run(self.registries, None, async |author| {
            tokio::select! {
                copied = author.copy(&request) => copied.map(Some),
                _ = tokio::signal::ctrl_c() => Ok(None),
            }
        })?;
        let Copied { reference, is_bundle, images } = copied.ok_or_else(|| Exit::with(INTERRUPTED, "interrupted"))?;
        let Some(format) = self.output else { return Ok(print(reference)?) };
        let images: Vec<_> = images.iter().map(|image| json!({"image": image})).collect();
        let bundle = json!({"apiVersion": IMGPKG, "kind": "BundleLock", "bundle": {"image": reference}});
        let images = json!({"apiVersion": IMGPKG, "kind": "ImagesLock", "images": images});
        format.print(&Vec::from_iter(is_bundle.then_some(bundle).into_iter().chain([images])))
    }
}
