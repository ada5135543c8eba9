//! Git LFS: pointers, the batch API and basic transfers.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::json;

use super::address::{Access, Address};
use super::ssh::Ssh;
use super::usage::Usage;
use crate::error::{Cause, one_line};
use crate::net::{Network, Remote, Request, expect_ok};
use crate::oci::Digest;
use crate::shared::Shared;
use crate::tree::File;

const MEDIA_TYPE: &str = "application/vnd.git-lfs+json";
const MAX_POINTER_BYTES: usize = 1024;
const MAX_ANSWER_BYTES: u64 = 4 << 20;
const OBJECTS_PER_BATCH: usize = 100;
const PARALLEL_DOWNLOADS: usize = 4;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Pointer {
    oid: String,
    size: usize,
}

/// A URL, and the headers that it needs.
#[derive(Deserialize)]
struct Action {
    href: String,
    header: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct Batch {
    objects: Vec<Offer>,
}

#[derive(Deserialize)]
struct Offer {
    oid: String,
    actions: Option<Actions>,
    error: Option<Problem>,
}

#[derive(Deserialize)]
struct Actions {
    download: Option<Action>,
}

#[derive(Deserialize)]
struct Problem {
    message: String,
}

impl Pointer {
    pub(super) fn parse(content: &[u8]) -> Option<Self> {
        let text = str::from_utf8(Some(content).filter(|content| content.len() < MAX_POINTER_BYTES)?).ok()?;
        let field = |key: &str| text.lines().find_map(|line| line.strip_prefix(key));
        (text.lines().next()? == "version https://git-lfs.github.com/spec/v1").then_some(())?;
        let oid = field("oid ").filter(|oid| Digest::parse(oid).is_ok())?.strip_prefix("sha256:")?;
        Some(Self { oid: oid.to_owned(), size: field("size ")?.parse().ok()? })
    }
}

/// The real content for each path.
pub(super) async fn download(
    shared: &Shared,
    access: &Access,
    configured_url: Option<&str>,
    pointers: Vec<(String, Pointer)>,
    usage: &Usage,
) -> Result<Vec<(String, File)>, Cause> {
    let unique = Vec::from_iter(BTreeSet::from_iter(pointers.iter().map(|(_, pointer)| pointer.clone())));
    unique.iter().try_for_each(|pointer| usage.downloaded.count(pointer.size))?;
    pointers.iter().try_for_each(|(_, pointer)| usage.file_bytes.charge(pointer.size))?;
    let network = &*shared.network;
    let (server, login) = endpoint(network, access, configured_url).await?;
    let mut files = HashMap::new();
    for batch in unique.chunks(OBJECTS_PER_BATCH) {
        let mut offers = ask(network, &server, login.as_ref(), batch).await?;
        let transfers = batch.iter().map(|it| transfer(network, &server, it.clone(), offers.remove(&it.oid)));
        let transfers: Vec<_> = transfers.collect();
        files.extend(stream::iter(transfers).buffered(PARALLEL_DOWNLOADS).try_collect::<Vec<_>>().await?);
    }
    Ok(pointers.into_iter().filter_map(|(path, pointer)| Some((path, files.get(&pointer)?.clone()))).collect())
}

/// The LFS server, and what an SSH server gave for logging in there.
async fn endpoint(network: &Network, access: &Access, url: Option<&str>) -> Result<(Remote, Option<Action>), Cause> {
    let address = match url {
        Some(url) => access.of_submodule(url)?.address,
        None => access.address.clone(),
    };
    match address {
        Address::Http(remote) if url.is_some() => Ok((remote, None)),
        Address::Http(mut remote) => {
            let path = remote.url.path().trim_end_matches('/');
            remote.url.set_path(&format!("{}.git/info/lfs", path.strip_suffix(".git").unwrap_or(path)));
            Ok((remote, None))
        }
        Address::Ssh(address) => {
            let (mut ssh, first) =
                Ssh::run(network, &address, &access.keys, ("git-lfs-authenticate", "download")).await?;
            let mut answer = first.to_vec();
            while let Some(chunk) = ssh.chunk().await?.filter(|_| (answer.len() as u64) < MAX_ANSWER_BYTES) {
                answer.extend_from_slice(&chunk);
            }
            let login: Action = serde_json::from_slice(&answer).map_err(|_| unexpected())?;
            Ok((Remote::parse(&login.href, None)?, Some(login)))
        }
    }
}

async fn ask(
    network: &Network,
    server: &Remote,
    login: Option<&Action>,
    pointers: &[Pointer],
) -> Result<HashMap<String, Offer>, Cause> {
    let objects = Vec::from_iter(pointers.iter().map(|pointer| json!({"oid": pointer.oid, "size": pointer.size})));
    let body = Some(json!({"operation": "download", "transfers": ["basic"], "objects": objects}).to_string().into());
    let mut request =
        Request { method: Method::POST, accept: Some(MEDIA_TYPE), body, ..server.join("objects/batch")?.get() };
    request.headers.insert(CONTENT_TYPE, HeaderValue::from_static(MEDIA_TYPE));
    if let Some(login) = login {
        login.add_headers(&mut request)?;
    }
    let response = expect_ok(network.send(&request).await?, "server")?;
    let answer = network.read(response, "batch answer", MAX_ANSWER_BYTES).await?;
    let batch: Batch = serde_json::from_slice(&answer).map_err(|_| unexpected())?;
    Ok(batch.objects.into_iter().map(|offer| (offer.oid.clone(), offer)).collect())
}

async fn transfer(
    network: &Network,
    server: &Remote,
    pointer: Pointer,
    offer: Option<Offer>,
) -> Result<(Pointer, File), Cause> {
    let Offer { oid, actions, error } = offer.ok_or_else(unexpected)?;
    let action = actions.and_then(|actions| actions.download).ok_or_else(|| {
        let why = error.map(|problem| one_line(&problem.message)).unwrap_or_default();
        Cause::NotFound(format!("object {oid} is not available: {why}"))
    })?;
    let mut request = server.join(&action.href)?.get();
    action.add_headers(&mut request)?;
    let response = expect_ok(network.send(&request).await?, "object")?;
    let content = network.read(response, "object", pointer.size as u64).await?;
    crate::off_thread(move || {
        Digest::parse(&format!("sha256:{oid}"))?.verify("object", &content)?;
        Ok((pointer, File::new(content.into_boxed_slice())))
    })
    .await
}

impl Action {
    fn add_headers(&self, request: &mut Request<'_>) -> Result<(), Cause> {
        for (name, value) in self.header.iter().flatten() {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, mut value) = header.ok_or_else(unexpected)?;
            value.set_sensitive(true);
            if name == AUTHORIZATION {
                request.authorization = Some(value);
            } else {
                request.headers.try_insert(name, value).map_err(|_| unexpected())?;
            }
        }
        Ok(())
    }
}

fn unexpected() -> Cause {
    Cause::Malformed("the server's answer is not what the LFS API specifies".into())
}
