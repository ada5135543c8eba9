//! Renders, kept in Secrets so that repair, rollback and approval need no source and memory need not hold them.
//!
//! Format 1 is gzipped JSON, `{"version": 1, "delivery": ..., "documents": [...]}`, split over the key `part` of the
//! Secrets that the App's status lists. It may also have `secretValues`, the text that messages must not quote.
//! The first Secret also holds the key of the App's digests, under `key`.

use std::collections::HashSet;
use std::io::{self, BufReader};
use std::sync::Arc;

use davit_api::{App, AppStatus, StoredRender};
use davit_model::digest::DigestKey;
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
use crate::failure::{Failure, status_code};
use crate::names::{derived_name, is_object_name};
use crate::owned_secrets;
use crate::raw::Raw;
use crate::store::FIELD_MANAGER;

const VERSION: u32 = 1;
const SECRET_TYPE: &str = "davit.dev/render";
const KEY: &str = "part";
const DIGEST_KEY: &str = "key";
/// A Secret holds at most 1 MiB.
const PART_BYTES: usize = 900 * 1024;

#[derive(Debug, PartialEq)]
pub(super) struct Render {
    pub delivery: Delivery,
    pub documents: Vec<Value>,
    /// `None` if the release that stored it kept no account of them.
    pub secret_values: Option<Arc<[String]>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    version: u32,
    delivery: Delivery,
    documents: Vec<Value>,
    secret_values: Option<Arc<[String]>>,
}

fn encode(Render { delivery, documents, secret_values }: Render) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    let envelope = Envelope { version: VERSION, delivery, documents, secret_values };
    io::Write::write_all(&mut encoder, &serde_json::to_vec(&envelope)?)?;
    encoder.finish()
}

fn decode(bytes: &[u8]) -> Option<Render> {
    let Envelope { version, delivery, documents, secret_values } =
        serde_json::from_reader(BufReader::new(GzDecoder::new(bytes))).ok()?;
    (version == VERSION).then_some(Render { delivery, documents, secret_values })
}

fn checksum(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The Secrets that a status needs.
pub(super) fn secrets_of(status: &AppStatus) -> impl Iterator<Item = &str> {
    let diff = status.pending_plan.iter().map(|plan| &plan.diff_secret_name).filter(|name| !name.is_empty());
    held(status).flat_map(|render| &render.secrets).chain(diff).map(String::as_str)
}

pub(super) fn held(status: &AppStatus) -> impl Iterator<Item = &StoredRender> {
    [&status.render, &status.last_good_render, &status.pending_render].into_iter().flatten()
}

fn key_in(secret: &Secret) -> Option<DigestKey> {
    Some(DigestKey(secret.data.as_ref()?.get(DIGEST_KEY)?.0.as_slice().try_into().ok()?))
}

/// `None` if no render that the status lists has one.
pub(crate) async fn load_key(
    client: &Client,
    namespace: &str,
    status: &AppStatus,
) -> Result<Option<DigestKey>, Failure> {
    for name in held(status).filter_map(|render| render.secrets.first()) {
        if let Some(key) = read(client, namespace, name).await?.as_ref().and_then(key_in) {
            return Ok(Some(key));
        }
    }
    Ok(None)
}

/// For a render that release 0.1.0 stored.
pub(super) async fn add_key(
    client: &Client,
    namespace: &str,
    stored: &StoredRender,
    key: &DigestKey,
) -> Result<(), Failure> {
    let Some(name) = stored.secrets.first().filter(|name| is_object_name(name)) else { return Ok(()) };
    // Whoever may write a status must not get to change any Secret, and a Secret's type cannot be changed.
    let patch =
        Patch::Merge(serde_json::json!({"type": SECRET_TYPE, "data": {DIGEST_KEY: ByteString(key.0.to_vec())}}));
    let api = Api::<Raw<PartialObjectMeta<Secret>>>::namespaced(client.clone(), namespace);
    match api.patch(name, &PatchParams::default(), &patch).await {
        Err(error) if !matches!(status_code(&error), Some(404 | 422)) => {
            Err(Failure::request(format!("add a key to the render in Secret {name}"), &error))
        }
        _ => Ok(()),
    }
}

async fn read(client: &Client, namespace: &str, name: &str) -> Result<Option<Secret>, Failure> {
    if !is_object_name(name) {
        return Ok(None);
    }
    let secret = Api::<Secret>::namespaced(client.clone(), namespace).get_opt(name).await;
    secret.map_err(|error| Failure::request(format!("read the render in Secret {name}"), &error))
}

/// With the uid in it, a name is nobody else's, not even that of an earlier App of the same name.
fn marker(app: &App) -> String {
    format!("-render-{}-", app.uid().unwrap_or_default().chars().take(8).collect::<String>())
}

fn api(client: &Client, app: &App) -> Api<Raw<PartialObjectMeta<Secret>>> {
    Api::namespaced(client.clone(), &app.namespace().unwrap_or_default())
}

/// Writes into the first slot that is not `taken`. A write that is cut off harms no other render, and is overwritten.
pub(super) async fn store(
    client: &Client,
    app: &App,
    mut record: StoredRender,
    key: &DigestKey,
    taken: &HashSet<&str>,
    render: impl FnOnce() -> Result<Render, Failure> + Send + 'static,
) -> Result<StoredRender, Failure> {
    let bytes = tokio::task::spawn_blocking(move || encode(render()?).map_err(Failure::internal)).await??;
    let name = |slot: char, index: usize| derived_name(&app.name_any(), &format!("{}{slot}{index}", marker(app)));
    let slot = ('a'..='z').find(|slot| !taken.contains(name(*slot, 0).as_str())).unwrap_or('z');
    for (index, part) in bytes.chunks(PART_BYTES).enumerate() {
        let name = name(slot, index);
        let data = [(KEY, part), (DIGEST_KEY, &key.0)];
        write(client, app, &name, if index == 0 { &data } else { &data[..1] }).await?;
        record.secrets.push(name);
    }
    Ok(StoredRender { checksum: key.keyed(&checksum(&bytes)), ..record })
}

/// Stores the full diff of the pending plan, and returns the Secret's name. With the digest beside it, a reader can
/// tell that a newer plan has replaced it.
pub(super) async fn store_diff(client: &Client, app: &App, digest: &str, diff: &str) -> Result<String, Failure> {
    let name = derived_name(&app.name_any(), &format!("{}diff", marker(app)));
    write(client, app, &name, &[("digest", digest.as_bytes()), ("diff", diff.as_bytes())]).await?;
    Ok(name)
}

async fn write(client: &Client, app: &App, name: &str, data: &[(&str, &[u8])]) -> Result<(), Failure> {
    let secret = Secret {
        metadata: owned_secrets::metadata(app, name),
        type_: Some(SECRET_TYPE.to_owned()),
        data: Some(data.iter().map(|(key, bytes)| ((*key).to_owned(), ByteString(bytes.to_vec()))).collect()),
        ..Secret::default()
    };
    let params = PatchParams::apply(FIELD_MANAGER).force();
    let written = api(client, app).patch(name, &params, &Patch::Apply(&secret)).await;
    written.map(drop).map_err(|error| Failure::request(format!("store the render in Secret {name}"), &error))
}

/// The Secrets that hold the App's renders, whether or not its status lists them.
pub(super) async fn stored_names(client: &Client, app: &App) -> Result<Vec<String>, Failure> {
    let params = owned_secrets::selector(app).fields(&format!("type={SECRET_TYPE}"));
    let list = api(client, app).list(&params).await.map_err(|error| Failure::request("list the renders", &error))?;
    Ok(list.iter().map(ResourceExt::name_any).collect())
}

/// Deletes those of these Secrets that `status` does not need.
pub(super) async fn delete_unneeded(
    client: &Client,
    app: &App,
    names: Vec<String>,
    status: &AppStatus,
) -> Result<(), Failure> {
    for name in names {
        // Whoever may write a status must not get to delete any Secret.
        let is_render = is_object_name(&name) && name.contains(&marker(app));
        if is_render
            && secrets_of(status).all(|needed| needed != name)
            && let Err(error) = api(client, app).delete(&name, &DeleteParams::default()).await
            && status_code(&error) != Some(404)
        {
            return Err(Failure::request(format!("delete the render in Secret {name}"), &error));
        }
    }
    Ok(())
}

/// `None` if it is gone or altered. Whoever may write Secrets must not get to deploy as the App's account.
pub(super) async fn load(client: &Client, namespace: &str, stored: &StoredRender) -> Result<Option<Render>, Failure> {
    let (mut bytes, mut key) = (Vec::new(), None);
    for name in &stored.secrets {
        let secret = read(client, namespace, name).await?;
        key = key.or(secret.as_ref().and_then(key_in));
        let Some(part) = secret.and_then(|secret| secret.data?.remove(KEY)) else { return Ok(None) };
        bytes.extend(part.0);
    }
    let expected = stored.checksum.clone();
    let verify = move || {
        let plain = checksum(&bytes);
        let is_intact = plain == expected || key.is_some_and(|key| key.keyed(&plain) == expected);
        let mut render = is_intact.then(|| decode(&bytes))??;
        render.delivery = render.delivery.without_kubeconfig();
        Some(render)
    };
    Ok(tokio::task::spawn_blocking(verify).await?)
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
        let Render { delivery, documents, secret_values } = decode(&bytes).unwrap();
        assert_eq!(secret_values, None);
        assert_eq!(documents, [json!({"kind": "ConfigMap"})]);
        assert_eq!(
            [&delivery.kapp.into_ns, &delivery.default_namespace, delivery.managed_by.as_ref().unwrap()],
            ["a", "b", "c"]
        );
        assert_eq!(decode(&encode(Render { delivery, documents, secret_values }).unwrap()), decode(&bytes));
    }
}
