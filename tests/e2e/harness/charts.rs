//! Publishes test charts, to an HTTP repository and to the test registry.

use std::sync::Mutex;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::*;
use crate::sources_servers::web::Web;

const OCI_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
/// A ConfigMap named after the release. Its `value` is the chart's version and `.Values.note`.
const RELEASE_MAP: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  value: {{ printf "%s %v" .Chart.Version .Values.note | quote }}
  namespace: {{ .Release.Namespace | quote }}
  values: {{ toJson .Values | quote }}
"#;

#[derive(Clone)]
pub struct Chart {
    /// Its `Chart.yaml`.
    pub metadata: Value,
    /// By path from the chart's directory.
    pub files: Files,
}

impl Chart {
    pub fn new(name: &str, version: &str, entries: &[(&str, &str)]) -> Self {
        Self { metadata: json!({"apiVersion": "v2", "name": name, "version": version}), files: files(entries) }
    }

    /// A chart `web` with one ConfigMap, whose value is `<version> plain` unless the value `note` is set.
    pub fn web(version: &str) -> Self {
        Self::new("web", version, &[("values.yaml", "note: plain\n"), ("templates/map.yaml", RELEASE_MAP)])
    }

    /// Adds or replaces a file.
    pub fn with(mut self, path: &str, text: &str) -> Self {
        self.files.retain(|(other, _)| other != path);
        self.files.push((path.to_owned(), text.to_owned()));
        self
    }

    /// Merges fields into its `Chart.yaml`.
    pub fn stating(self, fields: Value) -> Self {
        Self { metadata: merged(self.metadata, fields), ..self }
    }

    fn field(&self, name: &str) -> &str {
        self.metadata[name].as_str().unwrap()
    }

    pub fn archive(&self) -> Vec<u8> {
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for (path, text) in self.files.iter().chain(&[("Chart.yaml".to_owned(), self.metadata.to_string())]) {
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len() as u64);
            header.set_mode(0o644);
            archive.append_data(&mut header, format!("{}/{path}", self.field("name")), text.as_bytes()).unwrap();
        }
        archive.into_inner().unwrap().finish().unwrap()
    }

    /// Pushes it as `helm push` would, and returns the repository: `oci://<registry>/<path>`.
    pub fn push(&self, path: &str) -> String {
        let (base, client) = (format!("http://{}/v2/{path}/{}", registry(), self.field("name")), http());
        let send = |request: reqwest::RequestBuilder| {
            drop(block_on(async { request.send().await }).unwrap().error_for_status().unwrap())
        };
        let blob = |bytes: Vec<u8>, kind: &str| {
            let digest = format!("sha256:{}", hex::encode(Sha256::digest(&bytes)));
            let media_type = format!("application/vnd.cncf.helm.{kind}");
            let descriptor = json!({"mediaType": media_type, "size": bytes.len(), "digest": digest});
            send(client.post(format!("{base}/blobs/uploads/?digest={digest}")).body(bytes));
            descriptor
        };
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": OCI_MANIFEST,
            "config": blob(self.metadata.to_string().into(), "config.v1+json"),
            "layers": [blob(self.archive(), "chart.content.v1.tar+gzip")],
        });
        let tag = self.field("version").replace('+', "_");
        let put = client.put(format!("{base}/manifests/{tag}")).header("Content-Type", OCI_MANIFEST);
        send(put.body(manifest.to_string()));
        format!("oci://{}/{path}", registry())
    }
}

/// An HTTP chart repository.
pub struct ChartRepository {
    pub web: Web,
    entries: Mutex<Value>,
}

impl ChartRepository {
    pub fn of(charts: &[Chart]) -> Self {
        let repository = Self { web: Web::start(), entries: Mutex::new(json!({})) };
        charts.iter().for_each(|chart| repository.publish(chart));
        repository
    }

    pub fn url(&self) -> String {
        self.web.url("charts")
    }

    /// The same, behind the login `alice`, `wonderland`.
    pub fn private_url(&self) -> String {
        self.web.url("private/charts")
    }

    /// Replaces a chart of the same name and version.
    pub fn publish(&self, chart: &Chart) {
        let (name, version, archive) = (chart.field("name"), chart.field("version"), chart.archive());
        let file = format!("{name}-{version}.tgz");
        let place = json!({"urls": [file], "digest": hex::encode(Sha256::digest(&archive))});
        self.web.write(&format!("charts/{file}"), archive);
        let mut entries = self.entries.lock().unwrap();
        let mut versions = entries[name].as_array().cloned().unwrap_or_default();
        versions.retain(|entry| entry["version"] != version);
        versions.insert(0, merged(chart.metadata.clone(), place));
        entries[name] = versions.into();
        // Renamed into place, so that no reader sees half of it.
        self.web.write("index.new", json!({"apiVersion": "v1", "entries": *entries}).to_string());
        std::fs::rename(self.web.root().join("index.new"), self.web.root().join("charts/index.yaml")).unwrap();
    }
}

impl Tenant {
    /// An install of the chart `web`, unless `spec` says otherwise.
    pub fn chart_manifest(&self, name: &str, repository: &str, constraints: &str, spec: Value) -> Value {
        let chart = json!({"repository": repository, "name": "web", "versionSelection": {"constraints": constraints}});
        let spec = merged(json!({"serviceAccountName": "installer", "chart": chart}), spec);
        merged(self.object("PackageInstall", name), json!({"spec": spec}))
    }

    /// Applies an install, named `web`, of the chart `web`.
    #[track_caller]
    pub fn install_chart(&self, repository: &str, constraints: &str, spec: Value) -> Value {
        self.apply(&self.chart_manifest("web", repository, constraints, spec))
    }
}
