//! The format in which renders are kept, and reading them back.
//!
//! Format 1 is gzipped JSON, `{"version": 1, "delivery": ..., "documents": [...]}`, split over the key `part` of the
//! Secrets that the App's status lists. It may also have `secretValues`, the text that messages must not quote, and
//! `recipe`, the spec that gave it, and `chart`, with a chart's `crds`, `hooks` and `notes`, which are not among the
//! documents. The first Secret also holds the key of the App's digests, under `key`.

use std::io::{BufReader, Write};
use std::sync::Arc;

use davit_api::{App, AppStatus, Inputs, StoredRender};
use davit_deploy::Target;
use davit_model::chart::has_chart;
use davit_model::defaults::Delivery;
use davit_model::digest::DigestKey;
use davit_model::install::package_version;
use davit_model::names::is_object_name;
use davit_model::recipe::Recipe;
use davit_model::{Failure, takeover};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::ChartRequest;
use crate::parts::StoredChart;
use crate::render::{Documents, Render};
use crate::request::RenderRequest;

const VERSION: u32 = 1;
pub const PART: &str = "part";
pub const DIGEST_KEY: &str = "key";
/// A Secret holds at most 1 MiB.
pub const PART_BYTES: usize = 900 * 1024;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    version: u32,
    delivery: Delivery,
    documents: Vec<Value>,
    secret_values: Option<Arc<[String]>>,
    recipe: Option<Arc<Recipe>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    chart: Option<StoredChart>,
}

fn pack(envelope: &Envelope) -> std::io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&serde_json::to_vec(envelope)?)?;
    encoder.finish()
}

fn unpack(bytes: &[u8]) -> Option<Envelope> {
    let envelope: Envelope = serde_json::from_reader(BufReader::new(GzDecoder::new(bytes))).ok()?;
    (envelope.version == VERSION).then_some(envelope)
}

pub async fn encode(render: Render) -> Result<Vec<u8>, Failure> {
    let encode = move || {
        let ((documents, chart), secret_values) = (render.parts()?, render.secret_values());
        let Render { delivery, recipe, .. } = render;
        pack(&Envelope { version: VERSION, delivery, documents, secret_values, recipe, chart })
            .map_err(Failure::internal)
    };
    tokio::task::spawn_blocking(encode).await.map_err(Failure::internal)?
}

pub fn checksum(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The renders that a status lists.
pub fn held(status: &AppStatus) -> impl Iterator<Item = &StoredRender> {
    [&status.render, &status.last_good_render, &status.pending_render].into_iter().flatten()
}

async fn read(client: &Client, namespace: &str, name: &str) -> Result<Option<Secret>, Failure> {
    if !is_object_name(name) {
        return Ok(None);
    }
    let secret = Api::<Secret>::namespaced(client.clone(), namespace).get_opt(name).await;
    secret.map_err(|error| Failure::request(format!("read the render in Secret {name}"), &error))
}

fn key_in(secret: &Secret) -> Option<DigestKey> {
    Some(DigestKey(secret.data.as_ref()?.get(DIGEST_KEY)?.0.as_slice().try_into().ok()?))
}

/// `None` if no render that the status lists has the key that the status was written with.
pub async fn load_key(client: &Client, namespace: &str, status: &AppStatus) -> Result<Option<DigestKey>, Failure> {
    let fits = |key: &DigestKey| status.digest_key_id.is_empty() || status.digest_key_id == key.id();
    for name in held(status).filter_map(|render| render.secrets.first()) {
        if let Some(key) = read(client, namespace, name).await?.as_ref().and_then(key_in).filter(fits) {
            return Ok(Some(key));
        }
    }
    Ok(None)
}

/// `None` if it is gone or altered. Whoever may write Secrets must not get to deploy as the App's account.
pub async fn load(client: &Client, namespace: &str, record: &StoredRender) -> Result<Option<Render>, Failure> {
    let (mut bytes, mut key) = (Vec::new(), None);
    for name in &record.secrets {
        let secret = read(client, namespace, name).await?;
        key = key.or(secret.as_ref().and_then(key_in));
        let Some(part) = secret.and_then(|secret| secret.data?.remove(PART)) else { return Ok(None) };
        bytes.extend(part.0);
    }
    let record = record.clone();
    let open = move || {
        let plain = checksum(&bytes);
        let is_intact = plain == record.checksum || key.is_some_and(|key| key.keyed(&plain) == record.checksum);
        let Envelope { delivery, documents, secret_values, recipe, chart, .. } =
            is_intact.then(|| unpack(&bytes))??;
        let documents = Documents::Loaded((documents, chart).into(), secret_values);
        Some(Render { is_proven: record.applied, record, delivery: delivery.without_kubeconfig(), recipe, documents })
    };
    tokio::task::spawn_blocking(open).await.map_err(Failure::internal)
}

/// For a command that shows what the controller would do. A caller who may not read the App's key cannot compare
/// values, and takes them to be the ones that the App was taken over with.
pub async fn request_for(client: &Client, app: App, inputs: Inputs, target: &Target) -> RenderRequest {
    let mut status = app.status.clone().unwrap_or_default();
    let key = load_key(client, &app.namespace().unwrap_or_default(), &status).await.ok().flatten();
    let mut taken_over = takeover::found(&status, package_version(&app)).or(status.taken_over.clone());
    taken_over.iter_mut().filter(|_| key.is_none()).for_each(|taken_over| taken_over.values_digest.clear());
    // With no key the digests are plain or lost, and any key will do to compare them.
    let key = key.unwrap_or(DigestKey([0; 32]));
    key.migrate(&mut status);
    RenderRequest {
        chart: has_chart(&app.spec).then(|| ChartRequest::new(target.clone(), &status, false)),
        app: app.into(),
        inputs,
        key,
        taken_over,
        spec_digest: String::new(),
        input_versions: String::new(),
    }
}

/// The render in force, if the controller would keep it in place of `render`, and if `client` may read it. The two
/// differ where templates give random output.
pub async fn kept(client: &Client, request: &RenderRequest, render: &Render) -> Option<Render> {
    let (app, offer) = (&request.app, Some(render.offer()).filter(|offer| !offer.is_repeatable)?);
    let mut status = app.status.clone()?;
    request.key.migrate(&mut status);
    render.migrate_digests(&mut status, request);
    let in_force =
        app.status.as_ref()?.render.as_ref().filter(|_| status.render.is_some_and(|it| offer.matches(&it)))?;
    load(client, app.metadata.namespace.as_ref()?, in_force).await.ok()?
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn format_1_opens() {
        let json = r#"{"version":1,"documents":[{"kind":"ConfigMap"}],
            "delivery":{"kapp":{"intoNs":"a"},"defaultNamespace":"b","managedBy":"c","cluster":null}}"#;
        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        encoder.write_all(json.as_bytes()).unwrap();
        let envelope = unpack(&encoder.finish().unwrap()).unwrap();
        let Envelope { delivery, documents, secret_values, recipe, .. } = &envelope;
        assert_eq!((secret_values, recipe), (&None, &None));
        assert_eq!(*documents, [json!({"kind": "ConfigMap"})]);
        assert_eq!(
            [&delivery.kapp.into_ns, &delivery.default_namespace, delivery.managed_by.as_ref().unwrap()],
            ["a", "b", "c"]
        );
        assert_eq!(unpack(&pack(&envelope).unwrap()), Some(envelope));
    }
}
