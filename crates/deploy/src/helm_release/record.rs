//! One revision of a release, as Helm 3 and 4 store it: gzipped JSON in base64, under the key `release`. No I/O.

use std::io::{BufReader, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::object::Object;
use crate::{Error, ObjectRef, names};

const UNPACKED_LIMIT: u64 = 64 << 20;
const FLUX_LABELS: [&str; 2] = ["helm.toolkit.fluxcd.io/namespace", "helm.toolkit.fluxcd.io/name"];

/// The newest revision of a release. Its values and objects can hold secrets.
pub struct HelmRelease {
    pub name: String,
    pub namespace: String,
    /// Where the records are. Flux keeps them beside its HelmRelease.
    pub storage_namespace: String,
    pub revision: i64,
    /// In Helm's words, such as `deployed`, `failed` or `pending-upgrade`.
    pub status: String,
    pub chart: String,
    pub version: String,
    /// What the user gave, without the chart's defaults.
    pub values: Map<String, Value>,
    /// Neither hooks nor the contents of `crds/` are among them.
    pub objects: Vec<Value>,
    /// The Secrets or ConfigMaps of all its revisions, oldest first.
    pub records: Vec<ObjectRef>,
}

#[derive(Deserialize)]
struct Stored {
    name: String,
    namespace: String,
    version: i64,
    info: Info,
    chart: Chart,
    config: Option<Map<String, Value>>,
    #[serde(default)]
    manifest: String,
}

#[derive(Deserialize)]
struct Info {
    status: String,
}

#[derive(Deserialize)]
struct Chart {
    metadata: ChartMetadata,
}

#[derive(Deserialize)]
struct ChartMetadata {
    name: String,
    version: String,
}

impl HelmRelease {
    /// `record` is a Secret or ConfigMap. No error quotes its content.
    pub(super) fn decode(record: &Value) -> Result<Self, Error> {
        let broken =
            |problem: &str| Error::HelmRecord { record: ObjectRef::of(record).into(), problem: problem.into() };
        let unwrap = |text: &[u8]| BASE64_STANDARD.decode(text).map_err(|_| broken("it is not base64"));
        let mut packed = unwrap(record["data"]["release"].text().as_bytes())?;
        if record.is(names::SECRET) {
            packed = unwrap(&packed)?;
        }
        let stored: Stored = serde_json::from_reader(BufReader::new(GzDecoder::new(&packed[..]).take(UNPACKED_LIMIT)))
            .map_err(|_| broken("it is not a gzipped release of at most 64 MiB"))?;
        let documents = davit_yaml::parse(stored.manifest.as_bytes(), &Default::default()).ok();
        let objects = documents.and_then(|all| all.iter().map(|document| document.to_json().ok()).collect());
        let mut objects: Vec<Value> = objects.ok_or_else(|| broken("its manifest is not YAML"))?;
        objects.retain(Value::is_object);
        let mut release = Self {
            name: stored.name,
            namespace: stored.namespace,
            storage_namespace: record.namespace().into(),
            revision: stored.version,
            status: stored.info.status,
            chart: stored.chart.metadata.name,
            version: stored.chart.metadata.version,
            values: stored.config.unwrap_or_default(),
            objects,
            records: Vec::new(),
        };
        // Flux ends the version of a chart from an OCIRepository with twelve digits of its digest.
        if let Some((version, digest)) = release.version.split_once('+').filter(|_| release.flux_owner().is_some())
            && digest.len() == 12
            && digest.bytes().all(|digit| digit.is_ascii_hexdigit())
        {
            release.version = version.to_owned();
        }
        Ok(release)
    }

    /// The namespace and name of the HelmRelease, if Flux's helm-controller made this revision.
    pub fn flux_owner(&self) -> Option<(&str, &str)> {
        self.objects.iter().find_map(|object| object.label(FLUX_LABELS[0]).zip(object.label(FLUX_LABELS[1])))
    }

    /// The objects as the chart gave them.
    pub fn objects_without_flux(&self) -> Vec<Value> {
        let mut objects = self.objects.clone();
        for object in &mut objects {
            FLUX_LABELS.iter().for_each(|label| _ = crate::object::take(object, crate::object::LABELS, label));
        }
        objects
    }

    pub fn is_deployed(&self) -> bool {
        self.status == "deployed"
    }

    /// Helm is in the middle of changing it, or was when it was cut off.
    pub fn is_busy(&self) -> bool {
        self.status.starts_with("pending-") || self.status == "uninstalling"
    }
}

impl std::fmt::Debug for HelmRelease {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("HelmRelease")
            .field("name", &self.name)
            .field("revision", &self.revision)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::write::GzEncoder;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::json;

    use super::*;

    fn record(kind: &str, content: &[u8]) -> Value {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(content).unwrap();
        let once = BASE64_STANDARD.encode(encoder.finish().unwrap());
        let release = if kind == "Secret" { BASE64_STANDARD.encode(once) } else { once };
        json!({"apiVersion": "v1", "kind": kind, "metadata": {"namespace": "flux", "name": "r"}, "data": {"release": release}})
    }

    fn release(manifest: &str) -> Vec<u8> {
        let chart = json!({"metadata": {"name": "db", "version": "1.2.3"}, "templates": [{"name": "a"}]});
        let info = json!({"status": "deployed"});
        let release = json!({"name": "web", "namespace": "team", "version": 7, "info": info, "chart": chart, "manifest": manifest});
        release.to_string().into()
    }

    #[test]
    fn a_record_is_read_from_a_secret_or_a_config_map() {
        let labels = "{helm.toolkit.fluxcd.io/name: hr, helm.toolkit.fluxcd.io/namespace: flux, a: b}";
        let manifest = format!("---\n# Source: a\n---\nkind: Service\nmetadata: {{name: a, labels: {labels}}}\n");
        for kind in ["Secret", "ConfigMap"] {
            let found = HelmRelease::decode(&record(kind, &release(&manifest))).unwrap();
            assert_eq!([&found.namespace, &found.storage_namespace, &found.version], ["team", "flux", "1.2.3"]);
            assert_eq!((found.revision, found.flux_owner()), (7, Some(("flux", "hr"))));
            let plain = json!({"kind": "Service", "metadata": {"name": "a", "labels": {"a": "b"}}});
            assert_eq!(found.objects_without_flux(), [plain]);
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_broken_record_is_refused_without_its_content(noise in "[a-z:{\\[\"' \n-]{0,30}", is_manifest: bool) {
            let text = format!("{{hunter2{noise}");
            let content = if is_manifest { release(&text) } else { text.into() };
            let error = HelmRelease::decode(&record("Secret", &content)).unwrap_err().to_string();
            prop_assert!(error.contains("Secret flux/r") && !error.contains("hunter2"), "{error}");
        }
    }
}
