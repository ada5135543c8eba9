//! The render in force, kept in Secrets so that repair needs no source and memory need not hold it.
//!
//! Format 1 is gzipped JSON, `{"version": 1, "delivery": ..., "documents": [...]}`, split over the key `part` of the
//! Secrets that the App's status lists.

use std::io::{self, BufReader};

use davit_api::{App, StoredRender};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::core::PartialObjectMeta;
use kube::{Api, Client, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::effective::Delivery;
use crate::failure::Failure;
use crate::names::derived_name;
use crate::owned_secrets;
use crate::store::FIELD_MANAGER;

const VERSION: u32 = 1;
const SECRET_TYPE: &str = "davit.dev/render";
const KEY: &str = "part";
/// A Secret holds at most 1 MiB.
const PART_BYTES: usize = 900 * 1024;

#[derive(Debug, PartialEq)]
pub(super) struct Render {
    pub delivery: Delivery,
    pub documents: Vec<Value>,
}

#[derive(Serialize, Deserialize)]
struct Envelope {
    version: u32,
    delivery: Delivery,
    documents: Vec<Value>,
}

fn encode(Render { delivery, documents }: Render) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    io::Write::write_all(&mut encoder, &serde_json::to_vec(&Envelope { version: VERSION, delivery, documents })?)?;
    encoder.finish()
}

fn decode(bytes: &[u8]) -> Option<Render> {
    let Envelope { version, delivery, documents } =
        serde_json::from_reader(BufReader::new(GzDecoder::new(bytes))).ok()?;
    (version == VERSION).then_some(Render { delivery, documents })
}

fn checksum(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Overwrites `previous`. If that is cut off, the checksum no longer fits and the next sync stores it again.
pub(super) async fn store(
    client: &Client,
    app: &App,
    digest: &str,
    previous: Option<&StoredRender>,
    render: impl FnOnce() -> Result<Render, Failure> + Send + 'static,
) -> Result<StoredRender, Failure> {
    let bytes = tokio::task::spawn_blocking(move || encode(render()?).map_err(Failure::internal)).await??;
    let api = Api::<PartialObjectMeta<Secret>>::namespaced(client.clone(), &app.namespace().unwrap_or_default());
    // With the uid in it, the name is nobody else's, not even that of an earlier App of the same name.
    let uid: String = app.uid().unwrap_or_default().chars().take(8).collect();
    let mut secrets = Vec::new();
    for (index, part) in bytes.chunks(PART_BYTES).enumerate() {
        let name = derived_name(&app.name_any(), &format!("-render-{uid}-{index}"));
        let secret = Secret {
            metadata: owned_secrets::metadata(app, &name),
            type_: Some(SECRET_TYPE.to_owned()),
            data: Some([(KEY.to_owned(), ByteString(part.to_vec()))].into()),
            ..Secret::default()
        };
        let written = api.patch(&name, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(&secret)).await;
        written.map_err(|error| Failure::request(format!("store the render in Secret {name}"), &error))?;
        secrets.push(name);
    }
    for index in secrets.len()..previous.map_or(0, |previous| previous.secrets.len()) {
        // One that stays is deleted with the App.
        let _ = api
            .delete(&derived_name(&app.name_any(), &format!("-render-{uid}-{index}")), &DeleteParams::default())
            .await;
    }
    Ok(StoredRender { digest: digest.to_owned(), applied: false, checksum: checksum(&bytes), secrets })
}

/// `None` if it is gone or altered. Whoever may write Secrets must not get to deploy as the App's account.
pub(super) async fn load(client: &Client, namespace: &str, stored: &StoredRender) -> Result<Option<Render>, Failure> {
    let api = Api::<Secret>::namespaced(client.clone(), namespace);
    let mut bytes = Vec::new();
    for name in stored.secrets.iter().filter(|name| crate::names::is_object_name(name)) {
        let secret = api.get_opt(name).await;
        let secret = secret.map_err(|error| Failure::request(format!("read the render in Secret {name}"), &error))?;
        let Some(part) = secret.and_then(|secret| secret.data?.remove(KEY)) else { return Ok(None) };
        bytes.extend(part.0);
    }
    let expected = stored.checksum.clone();
    Ok(tokio::task::spawn_blocking(move || (checksum(&bytes) == expected).then(|| decode(&bytes))?).await?)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use serde_json::json;

    use super::*;

    #[test]
    fn format_1_opens() {
        let json = r#"{"version":1,"documents":[{"kind":"ConfigMap"}],
            "delivery":{"kapp":{"intoNs":"a"},"defaultNamespace":"b","managedBy":"c","cluster":null}}"#;
        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        encoder.write_all(json.as_bytes()).unwrap();
        let bytes = encoder.finish().unwrap();
        let Render { delivery, documents } = decode(&bytes).unwrap();
        assert_eq!(documents, [json!({"kind": "ConfigMap"})]);
        assert_eq!(
            [&delivery.kapp.into_ns, &delivery.default_namespace, delivery.managed_by.as_ref().unwrap()],
            ["a", "b", "c"]
        );
        assert_eq!(decode(&encode(Render { delivery, documents }).unwrap()), decode(&bytes));
    }
}
