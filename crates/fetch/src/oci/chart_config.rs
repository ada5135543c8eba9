//! What a registry says of a chart without sending it: its config is its `Chart.yaml` as JSON.

use serde::Deserialize;

use super::digest::Digest;
use super::distribution::{MAX_MANIFEST_BYTES, blob_size};
use super::image::image_manifest;
use super::session::Session;
use crate::error::{Cause, one_line};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    kube_version: Option<String>,
}

/// Empty if the chart names none.
pub(super) async fn kube_version(session: &Session, digest: &Digest) -> Result<String, Cause> {
    let manifest = image_manifest(session, digest).await?;
    if blob_size(&manifest.config)? > MAX_MANIFEST_BYTES {
        return Err(Cause::TooLarge { what: "config", limit: MAX_MANIFEST_BYTES });
    }
    // Helm judges the Chart.yaml in the archive, so a chart that another tool pushed with no such config still counts.
    let config = serde_json::from_slice::<Config>(&session.blob("config", &manifest.config).await?).ok();
    Ok(config.and_then(|config| config.kube_version).as_deref().map(one_line).unwrap_or_default())
}
