//! What a registry says of a chart without sending it: its config is its `Chart.yaml` as JSON.

use davit_model::install::ChartDetails;
use serde::Deserialize;

use super::digest::Digest;
use super::distribution::{MAX_MANIFEST_BYTES, blob_size};
use super::image::{image_manifest, only_archive};
use super::session::Session;
use crate::error::{Cause, one_line};
use crate::helm::advice::Annotations;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    kube_version: Option<String>,
    annotations: Option<Annotations>,
}

pub(super) async fn details(session: &Session, digest: &Digest) -> Result<ChartDetails, Cause> {
    let manifest = image_manifest(session, digest).await?;
    if blob_size(&manifest.config)? > MAX_MANIFEST_BYTES {
        return Err(Cause::TooLarge { what: "config", limit: MAX_MANIFEST_BYTES });
    }
    // Helm judges the Chart.yaml in the archive, so a chart that another tool pushed with no such config still counts.
    let config = serde_json::from_slice::<Config>(&session.blob("config", &manifest.config).await?).unwrap_or_default();
    Ok(ChartDetails {
        digest: digest.to_string(),
        archive_digest: only_archive(&manifest.layers).map(|archive| one_line(&archive.digest)).unwrap_or_default(),
        kube_version: config.kube_version.as_deref().map(one_line).unwrap_or_default(),
        advice: config.annotations.and_then(|annotations| annotations.0),
    })
}
