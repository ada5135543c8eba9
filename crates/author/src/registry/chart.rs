//! A chart's archive as Helm keeps it in a registry. The same archive always gives the same digest.

use std::io::Read;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use serde_json::{Map, Value, json};

use super::built::Built;
use super::manifest::{Descriptor, Manifest, OCI_IMAGE};
use crate::files::Allowance;
use crate::{Error, Result, documents};

pub(crate) const CHART_CONFIG: &str = "application/vnd.cncf.helm.config.v1+json";
const CONTENT: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
pub(crate) const PROVENANCE: &str = "application/vnd.cncf.helm.chart.provenance.v1.prov";
const TEXT_FIELDS: [&str; 8] =
    ["apiVersion", "name", "description", "type", "home", "icon", "appVersion", "kubeVersion"];

impl Built {
    pub(crate) fn chart(archive: Bytes, provenance: Option<Bytes>, version: &str) -> Result<Self> {
        let about = chart_file(&archive)?;
        // Helm refuses a config with a number where it expects text, which YAML lets a `Chart.yaml` have.
        let texts = |value: &Value| -> Map<String, Value> {
            value.as_object().cloned().into_iter().flatten().filter(|(_, field)| field.is_string()).collect()
        };
        let mut config = texts(&about);
        config.retain(|key, _| TEXT_FIELDS.contains(&key.as_str()));
        config.insert("version".into(), version.into());
        config.insert("annotations".into(), texts(&about["annotations"]).into());
        let config = Bytes::from(Value::Object(config).to_string());
        let layers = Vec::from_iter([(CONTENT, archive)].into_iter().chain(provenance.map(|it| (PROVENANCE, it))));
        let manifest = Manifest::from_json(&json!({
            "schemaVersion": 2,
            "mediaType": OCI_IMAGE,
            "config": Descriptor::of(CHART_CONFIG, &config),
            "layers": Vec::from_iter(layers.iter().map(|(kind, content)| Descriptor::of(kind, content))),
        }))?;
        Ok(Self { manifest, blobs: [config].into_iter().chain(layers.into_iter().map(|(_, it)| it)).collect() })
    }
}

fn chart_file(archive: &[u8]) -> Result<Value> {
    let limit = 2 * davit_fetch::Settings::default().max_unpacked_bytes;
    let unreadable = |error| Error::new(error).within("the chart's archive");
    let mut archive = tar::Archive::new(MultiGzDecoder::new(archive).take(limit));
    for entry in archive.entries().map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let path = davit_fetch::clean_path(&String::from_utf8_lossy(&entry.path_bytes())).unwrap_or_default();
        if path.split_once('/').is_some_and(|(_, name)| name == "Chart.yaml") {
            let about = documents::parse(&Allowance::new().read(entry, path.as_ref())?);
            return Ok(about.map_err(|error| error.within(&path))?.into_iter().next().unwrap_or_default());
        }
    }
    Err(Error::new("the archive is not a chart: no directory in it has Chart.yaml"))
}
