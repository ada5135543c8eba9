//! Downloading and unpacking one image.

use futures::{StreamExt, TryStreamExt, stream};
use oci_client::manifest::{OciDescriptor, OciImageManifest, OciManifest};

use super::digest::Digest;
use super::distribution::{MAX_MANIFEST_BYTES, blob_size};
use super::platform::content_entry;
use super::session::Session;
use super::{Flavor, bundle, layers};
use crate::archive::Unpacker;
use crate::error::Cause;
use crate::settings::Settings;
use crate::tree::Tree;

const CHART_LAYERS: [&str; 2] = ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];
const MAX_INDEX_DEPTH: usize = 4;
const MAX_LAYERS: usize = 256;
const PARALLEL_LAYERS: usize = 4;

pub(super) async fn pull(
    session: &Session,
    digest: &Digest,
    flavor: Flavor,
    settings: &Settings,
) -> Result<Tree, Cause> {
    let mut manifest = image_manifest(session, digest).await?;
    if flavor == Flavor::Chart {
        // A chart can have a second layer, with its provenance.
        manifest.layers.retain(|layer| CHART_LAYERS.contains(&layer.media_type.as_str()));
        if manifest.layers.is_empty() {
            return Err(Cause::Invalid(format!("the image is not a chart: it has no {} layer", CHART_LAYERS[0])));
        }
    }
    check_sizes(&manifest, settings)?;
    let config = session.blob("config", &manifest.config).await?;
    if flavor == Flavor::Bundle {
        bundle::check_label(&config)?;
    }
    let downloads = stream::iter(manifest.layers).map(|layer| async move { session.blob("layer", &layer).await });
    let blobs = downloads.buffered(PARALLEL_LAYERS).try_collect().await?;
    let unpacker = Unpacker::new(settings);
    let tree = crate::off_thread(move || layers::flatten(blobs, unpacker)).await?;
    match flavor {
        Flavor::Image | Flavor::Chart => Ok(tree),
        Flavor::Bundle => bundle::relocate(session, digest, tree).await,
    }
}

pub(super) async fn image_manifest(session: &Session, digest: &Digest) -> Result<OciImageManifest, Cause> {
    let mut digest = digest.clone();
    for _ in 0..=MAX_INDEX_DEPTH {
        match session.manifest(&digest).await? {
            OciManifest::Image(manifest) => return Ok(manifest),
            OciManifest::ImageIndex(index) => {
                let empty = || Cause::Malformed(format!("index {digest} lists no image"));
                digest = Digest::parse(&content_entry(&index.manifests).ok_or_else(empty)?.digest)?;
            }
        }
    }
    Err(Cause::Malformed(format!("indexes are nested more than {MAX_INDEX_DEPTH} deep")))
}

/// No blob is read past its stated size, so this bounds the download before it starts.
fn check_sizes(manifest: &OciImageManifest, settings: &Settings) -> Result<(), Cause> {
    if manifest.layers.len() > MAX_LAYERS {
        return Err(Cause::Malformed(format!("the image exceeds the limit of {MAX_LAYERS} layers")));
    }
    let mut total = blob_size(&manifest.config)?;
    if total > MAX_MANIFEST_BYTES {
        return Err(Cause::TooLarge { what: "config", limit: MAX_MANIFEST_BYTES });
    }
    for layer in &manifest.layers {
        total = total.saturating_add(blob_size(layer)?);
    }
    if total > settings.max_download_bytes {
        return Err(Cause::TooLarge { what: "download", limit: settings.max_download_bytes });
    }
    Ok(())
}

/// `None` unless a chart has exactly one. A second would be unpacked too, so no pin or signature of the first covers it.
pub(super) fn only_archive(layers: &[OciDescriptor]) -> Option<&OciDescriptor> {
    let mut archives = layers.iter().filter(|layer| CHART_LAYERS.contains(&layer.media_type.as_str()));
    archives.next().filter(|_| archives.next().is_none())
}
