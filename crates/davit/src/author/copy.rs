//! `davit package copy`.

use std::path::PathBuf;

use clap::ArgGroup;
use davit_author::{Copied, CopyRequest, Place};
use serde_json::json;

use super::session::{self, Format, RegistryFlags};
use crate::terminal::{Exit, print};

/// The code of a program that SIGINT ends.
const INTERRUPTED: u8 = 130;
const IMGPKG: &str = "imgpkg.carvel.dev/v1alpha1";

pub(super) const EXAMPLES: &str =
    "It prints the bundle's reference, by digest. Run it again to finish an interrupted copy to a registry.

Examples:
  davit package copy registry.example.com/packages/catalog:2025.1 --to mirror.example.com/catalog
  davit package copy registry.example.com/packages/catalog:2025.1 --to-tar catalog.tar
  davit package copy --from-tar catalog.tar --to mirror.example.com/catalog";

#[derive(clap::Args)]
#[command(group(ArgGroup::new("source").required(true)), group(ArgGroup::new("destination").required(true)))]
#[command(override_usage = "davit package copy [OPTIONS] <BUNDLE | --from-tar FILE> <--to REPOSITORY | --to-tar FILE>")]
pub(crate) struct CopyArgs {
    /// A package's or a repository's bundle, by tag or digest
    #[arg(group = "source")]
    bundle: Option<String>,
    /// A file from --to-tar, or from imgpkg
    #[arg(long, value_name = "FILE", group = "source")]
    from_tar: Option<PathBuf>,
    /// The one repository that gets everything. The tag defaults to the source's
    #[arg(long, value_name = "REGISTRY/REPOSITORY[:TAG]", group = "destination")]
    to: Option<String>,
    /// The file that gets everything
    #[arg(long, value_name = "FILE", group = "destination")]
    to_tar: Option<PathBuf>,
    /// Lists what would be copied, and writes nothing
    #[arg(long)]
    dry_run: bool,
    /// Prints a BundleLock, and an ImagesLock of all that came along, in place of the reference
    #[arg(long, short, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    registries: RegistryFlags,
}

impl CopyArgs {
    pub fn run(self) -> crate::Outcome {
        let place =
            |name: Option<String>, tar: Option<_>| tar.map_or(Place::Registry(name.unwrap_or_default()), Place::Tar);
        let (from, to) = (place(self.bundle, self.from_tar), place(self.to, self.to_tar));
        let request = CopyRequest { from, to, dry_run: self.dry_run };
        // Dropping the copy removes its unfinished tar file.
        let copied = session::run(self.registries, None, async |author| {
            tokio::select! {
                copied = author.copy(&request) => copied.map(Some),
                _ = tokio::signal::ctrl_c() => Ok(None),
            }
        })?;
        let Copied { bundle, images } = copied.ok_or_else(|| Exit::with(INTERRUPTED, "interrupted"))?;
        let Some(format) = self.output else { return Ok(print(bundle)?) };
        let images: Vec<_> = images.iter().map(|image| json!({"image": image})).collect();
        format.print(&[
            json!({"apiVersion": IMGPKG, "kind": "BundleLock", "bundle": {"image": bundle}}),
            json!({"apiVersion": IMGPKG, "kind": "ImagesLock", "images": images}),
        ])
    }
}
