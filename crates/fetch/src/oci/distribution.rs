//! The read side of the OCI distribution API.

use std::collections::{BTreeMap, HashSet};

use oci_client::errors::OciEnvelope;
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
    OciDescriptor, OciImageManifest, OciManifest,
};
use reqwest::header::LINK;
use reqwest::{Method, Response, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::digest::Digest;
use super::reference::is_tag;
use super::session::Session;
use crate::error::{Cause, one_line};
use crate::net::host_of;

const MANIFEST_TYPES: [&str; 4] =
    [IMAGE_MANIFEST_MEDIA_TYPE, IMAGE_MANIFEST_LIST_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE];
pub(super) const MAX_MANIFEST_BYTES: u64 = 4 << 20;
const MAX_LIST_BYTES: u64 = 16 << 20;
const TAGS_PER_PAGE: usize = 1000;
const MAX_LIST_PAGES: usize = 2000;
const MAX_ERROR_BYTES: u64 = 16 << 10;

/// `oci_spec` has these lists too, but refuses the `null` that registries write for an empty one.
#[derive(Deserialize)]
struct TagPage {
    tags: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct ReferrerPage {
    manifests: Option<Vec<Referrer>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Referrer {
    pub(super) digest: String,
    pub(super) artifact_type: Option<String>,
    pub(super) annotations: Option<BTreeMap<String, String>>,
}

impl Session {
    /// The digest that a tag points at now.
    pub(super) async fn resolve_tag(&self, tag: &str) -> Result<Digest, Cause> {
        let head = self.send_for_manifest(Method::HEAD, tag).await?;
        if !matches!(head.status(), StatusCode::METHOD_NOT_ALLOWED | StatusCode::NOT_IMPLEMENTED) {
            let head = self.expect_success(head, &format!("tag {tag}")).await?;
            let stated = head.headers().get("docker-content-digest").and_then(|digest| digest.to_str().ok());
            if let Some(digest) = stated {
                return Digest::parse(digest);
            }
        }
        Digest::sha256(&self.manifest_bytes(tag).await?)
    }

    /// Whether a tag or digest can be read here. An outage is an error, not an answer.
    pub(super) async fn has_manifest(&self, tag_or_digest: &str) -> Result<bool, Cause> {
        let mut response = self.send_for_manifest(Method::HEAD, tag_or_digest).await?;
        if matches!(response.status(), StatusCode::METHOD_NOT_ALLOWED | StatusCode::NOT_IMPLEMENTED) {
            response = self.send_for_manifest(Method::GET, tag_or_digest).await?;
        }
        // Proxying registries say "forbidden" for what they do not have.
        if matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return Ok(false);
        }
        self.expect_success(response, "manifest").await.map(|_| true)
    }

    pub(super) async fn manifest(&self, digest: &Digest) -> Result<OciManifest, Cause> {
        let bytes = self.manifest_bytes(digest.as_str()).await?;
        digest.verify("manifest", &bytes)?;
        // Tried one by one, as the untagged enum would first build the whole JSON tree.
        let image = serde_json::from_slice::<OciImageManifest>(&bytes).ok();
        let says_index = |kind: &str| [OCI_IMAGE_INDEX_MEDIA_TYPE, IMAGE_MANIFEST_LIST_MEDIA_TYPE].contains(&kind);
        if let Some(image) = image.filter(|image| !image.media_type.as_deref().is_some_and(says_index)) {
            return Ok(OciManifest::Image(image));
        }
        serde_json::from_slice(&bytes)
            .map(OciManifest::ImageIndex)
            .map_err(|_| Cause::Malformed(format!("{digest} is not an OCI or Docker schema 2 manifest or index")))
    }

    /// Downloads a blob from this repository, never from the descriptor's `urls`, and checks size and digest.
    pub(super) async fn blob(&self, what: &'static str, descriptor: &OciDescriptor) -> Result<Vec<u8>, Cause> {
        let digest = Digest::parse(&descriptor.digest)?;
        let size = blob_size(descriptor)?;
        let response = self.send(Method::GET, &self.path(&format!("blobs/{digest}")), None).await?;
        let response = self.expect_success(response, &format!("{what} {digest}")).await?;
        let wrong_size =
            || Cause::Malformed(format!("{what} {digest} is not the {size} bytes that the manifest states"));
        let bytes = match self.network.read(response, what, size).await {
            Err(Cause::TooLarge { .. }) => return Err(wrong_size()),
            result => result?,
        };
        let expected = digest.clone();
        let bytes = crate::off_thread(move || expected.verify(what, &bytes).map(|()| bytes)).await?;
        if bytes.len() as u64 == size { Ok(bytes) } else { Err(wrong_size()) }
    }

    /// A manifest or index that is named by a tag, so that nothing vouches for its content.
    pub(super) async fn document<T: DeserializeOwned>(&self, tag: &str) -> Result<T, Cause> {
        let bytes = self.manifest_bytes(tag).await?;
        serde_json::from_slice(&bytes).map_err(|_| Cause::Malformed(format!("tag {tag} is not the expected manifest")))
    }

    pub(super) async fn tags(&self) -> Result<Vec<String>, Cause> {
        let first_page = self.path(&format!("tags/list?n={TAGS_PER_PAGE}"));
        let first = self.expect_success(self.send(Method::GET, &first_page, None).await?, "repository").await?;
        // The `Link` header is optional: after a full page without one, there may be more.
        let after = |pages: &[TagPage]| {
            let mut last_tags = pages.iter().rev().map(|page| page.tags.as_ref()?.get(TAGS_PER_PAGE - 1..));
            let [last] = last_tags.next()?? else { return None };
            let moved_on = last_tags.next().flatten().is_none_or(|before| before.first() != Some(last));
            (moved_on && is_tag(last)).then(|| format!("{first_page}&last={last}"))
        };
        let pages = self.pages("tag list", first, None, after).await?;
        Ok(pages.into_iter().filter_map(|page| page.tags).flatten().filter(|tag| is_tag(tag)).collect())
    }

    /// Empty if the registry has no referrers API, which some say with another status than the specified 404.
    pub(super) async fn referrers(&self, subject: &Digest) -> Result<Vec<Referrer>, Cause> {
        let accept = Some(OCI_IMAGE_INDEX_MEDIA_TYPE);
        let first = self.send(Method::GET, &self.path(&format!("referrers/{subject}")), accept).await?;
        if first.status().is_client_error() || first.status() == StatusCode::NOT_IMPLEMENTED {
            return Ok(Vec::new());
        }
        let first = self.expect_success(first, "list of referrers").await?;
        let pages: Vec<ReferrerPage> = self.pages("list of referrers", first, accept, |_| None).await?;
        Ok(pages.into_iter().filter_map(|page| page.manifests).flatten().collect())
    }

    pub(super) async fn referrers_by_tag(&self, tag: &str) -> Result<Vec<Referrer>, Cause> {
        Ok(self.document::<ReferrerPage>(tag).await?.manifests.unwrap_or_default())
    }

    async fn pages<T: DeserializeOwned>(
        &self,
        what: &'static str,
        mut response: Response,
        accept: Option<&str>,
        without_link: impl Fn(&[T]) -> Option<String>,
    ) -> Result<Vec<T>, Cause> {
        let (mut pages, mut bytes, mut visited) = (Vec::new(), 0, HashSet::new());
        loop {
            let next = next_page(&response);
            let body = self.network.read(response, what, MAX_LIST_BYTES).await?;
            bytes += body.len() as u64;
            if bytes > MAX_LIST_BYTES {
                return Err(Cause::TooLarge { what, limit: MAX_LIST_BYTES });
            }
            let invalid = |_| Cause::Malformed(format!("the {what} is not valid JSON"));
            pages.push(serde_json::from_slice(&body).map_err(invalid)?);
            let Some(path) = next.or_else(|| without_link(&pages)) else { return Ok(pages) };
            if !visited.insert(crate::fingerprint(&path)) || pages.len() == MAX_LIST_PAGES {
                return Err(Cause::Malformed(format!("the {what} repeats or exceeds {MAX_LIST_PAGES} pages")));
            }
            response = self.expect_success(self.send(Method::GET, &path, accept).await?, what).await?;
        }
    }

    pub(super) fn path(&self, rest: &str) -> String {
        format!("/v2/{}/{rest}", self.repository.name)
    }

    async fn send_for_manifest(&self, method: Method, tag_or_digest: &str) -> Result<Response, Cause> {
        self.send(method, &self.path(&format!("manifests/{tag_or_digest}")), Some(&MANIFEST_TYPES.join(","))).await
    }

    async fn manifest_bytes(&self, tag_or_digest: &str) -> Result<Vec<u8>, Cause> {
        let response = self.send_for_manifest(Method::GET, tag_or_digest).await?;
        self.network.read(self.expect_success(response, "manifest").await?, "manifest", MAX_MANIFEST_BYTES).await
    }

    pub(super) async fn expect_success(&self, response: Response, what: &str) -> Result<Response, Cause> {
        let (host, status) = (host_of(response.url()), response.status());
        if status.is_success() {
            return Ok(response);
        }
        if status == StatusCode::UNAUTHORIZED {
            return Err(Cause::Denied(format!("{host} answered {status}")));
        }
        let body = self.network.read(response, "error", MAX_ERROR_BYTES).await.unwrap_or_default();
        let errors = serde_json::from_slice::<OciEnvelope>(&body).map(|envelope| envelope.errors).unwrap_or_default();
        let answer = match errors.first().filter(|error| !error.message.is_empty()) {
            Some(error) => format!("{status}: {}", one_line(&error.message)),
            None => status.to_string(),
        };
        Err(match status {
            StatusCode::FORBIDDEN => Cause::Denied(format!("{host} answered {answer}")),
            StatusCode::NOT_FOUND => Cause::NotFound(format!("{what} not found ({answer})")),
            _ => Cause::Status { host, answer },
        })
    }
}

pub(super) fn blob_size(descriptor: &OciDescriptor) -> Result<u64, Cause> {
    u64::try_from(descriptor.size).map_err(|_| Cause::Malformed("the manifest states a negative size".into()))
}

/// Only the path and query of the link are used, so paging stays on the registry whatever host a proxy wrote there.
fn next_page(response: &Response) -> Option<String> {
    let headers = response.headers().get_all(LINK).iter().filter_map(|header| header.to_str().ok());
    let mut links = headers.flat_map(|header| header.split('<').filter_map(|link| link.split_once('>')));
    let (target, _) = links.find(|(_, parameters)| parameters.replace(['"', ' '], "").contains("rel=next"))?;
    let url = response.url().join(target).ok().filter(|url| url.path().starts_with('/'))?;
    Some(format!("{}?{}", url.path(), url.query().unwrap_or_default()))
}
