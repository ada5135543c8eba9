//! What a registry says of a chart without sending it: its config is its `Chart.yaml` as JSON.

use davit_model::install::ChartDetails;
use serde::Deserialize;

use super::digest::Digest;
use super::distribution::{MAX_MANIFEST_BYTES, blob_size};
use super::image::{CHART_LAYERS, image_manifest};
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
    let archives = Vec::from_iter(manifest.layers.iter().filter(|it| CHART_LAYERS.contains(&it.media_type.as_str())));
    Ok(ChartDetails {
        digest: digest.to_string(),
        // A second archive would be unpacked too, so the digest of one would not pin the chart.
        archive_digest: if let [archive] = archives[..] { one_line(&archive.digest) } else { String::new() },
        kube_version: config.kube_version.as_deref().map(one_line).unwrap_or_default(),
        advice: config.annotations.and_then(|annotations| annotations.0),
    })
}
