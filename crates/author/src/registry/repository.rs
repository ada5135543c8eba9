//! The distribution API, for one repository.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use davit_fetch::{RepositoryClient, Upload};
use reqwest::header::LOCATION;
use reqwest::{Body, Method, Response, StatusCode};

use super::blob::{Blob, OnBytes};
use super::built::Built;
use super::manifest::{Descriptor, MEDIA_TYPES, Manifest, digest_of, is_digest};
use crate::{Error, Result};

const MAX_MANIFEST_BYTES: u64 = 4 << 20;
const OCTETS: &str = "application/octet-stream";
/// A registry can be silent for long while it stores a large layer.
const UPLOAD_STALL: Duration = Duration::from_secs(180);

pub(crate) struct Repository {
    pub(crate) name: String,
    client: RepositoryClient,
}

impl Repository {
    pub(super) fn new(name: &str, client: RepositoryClient) -> Self {
        Self { name: name.to_owned(), client }
    }

    /// `target` is a tag or a digest, here and below.
    pub(crate) async fn manifest(&self, target: &str) -> Result<Manifest> {
        let response = self.ask_for_manifest(Method::GET, target).await?;
        let what = format!("{} {target}", if is_digest(target) { "manifest" } else { "tag" });
        let response = self.client.expect_success(response, &what).await?;
        let raw = self.client.read(response, "manifest", MAX_MANIFEST_BYTES).await?;
        let manifest = Manifest::parse(raw.into()).map_err(|error| error.within(&self.name))?;
        if target.contains(':') && manifest.digest != target {
            return Err(Error::new(format!("{}: asked for {target}, and got {}", self.name, manifest.digest)));
        }
        Ok(manifest)
    }

    /// It asks with HEAD first, which registries do not count as a pull.
    pub(crate) async fn find_manifest(&self, target: &str) -> Result<Option<Manifest>> {
        let status = self.ask_for_manifest(Method::HEAD, target).await?.status();
        // Proxying registries say "forbidden" for what they do not have.
        if matches!(status, StatusCode::NOT_FOUND | StatusCode::FORBIDDEN) {
            return Ok(None);
        }
        self.manifest(target).await.map(Some)
    }

    pub(crate) async fn has_manifest(&self, target: &str) -> Result<bool> {
        match self.ask_for_manifest(Method::HEAD, target).await? {
            response if response.status() == StatusCode::NOT_FOUND => Ok(false),
            response => Ok(self.client.expect_success(response, &format!("manifest {target}")).await.map(|_| true)?),
        }
    }

    async fn ask_for_manifest(&self, method: Method, target: &str) -> Result<Response> {
        Ok(self.client.send(method, &format!("manifests/{target}"), Some(&MEDIA_TYPES.join(",")), None).await?)
    }

    /// What the referrers API lists, if there is one.
    pub(crate) async fn referrers(&self, subject: &str) -> Result<Vec<String>> {
        Ok(self.client.referrers(subject).await?.into_iter().filter(|digest| is_digest(digest)).collect())
    }

    /// Into a temporary file that has no name, and checked against its digest.
    pub(crate) async fn download(&self, blob: &Descriptor, on_bytes: OnBytes<'_>) -> Result<Blob> {
        let response = self.client.send(Method::GET, &format!("blobs/{}", blob.digest), None, None).await?;
        let mut response = self.client.expect_success(response, &format!("blob {}", blob.digest)).await?;
        let scratch = std::env::temp_dir();
        let (mut file, mut size) = (tempfile::tempfile().map_err(Error::io("write to", &scratch))?, 0);
        while size <= blob.size
            && let Some(chunk) = self.client.chunk(&mut response).await?
        {
            file.write_all(&chunk).map_err(Error::io("write to", &scratch))?;
            size += chunk.len() as u64;
            on_bytes(size);
        }
        let content = Blob::File { file: file.into(), offset: 0, size };
        content.verify(blob).map_err(|error| error.within(&self.name)).map(|()| content)
    }

    /// Any refusal counts as no: the upload that follows will give the reason.
    pub(crate) async fn has_blob(&self, digest: &str) -> Result<bool> {
        Ok(self.client.send(Method::HEAD, &format!("blobs/{digest}"), None, None).await?.status().is_success())
    }

    /// In one request, as not every registry takes chunks.
    pub(crate) async fn put_blob(&self, digest: &str, blob: &Blob, on_bytes: OnBytes<'_>) -> Result<()> {
        let nothing = Blob::Memory(Default::default());
        let started = self.upload(Method::POST, "blobs/uploads/", OCTETS, &nothing, &|_| ()).await?;
        let location = started.headers().get(LOCATION).and_then(|it| started.url().join(it.to_str().ok()?).ok());
        let mut location = location.ok_or_else(|| Error::new(format!("{}: the upload got no Location", self.name)))?;
        location.query_pairs_mut().append_pair("digest", digest);
        self.upload(Method::PUT, location.as_str(), OCTETS, blob, on_bytes).await.map(drop)
    }

    pub(crate) async fn put_manifest(&self, manifest: &Manifest, target: &str) -> Result<()> {
        let (path, content) = (format!("manifests/{target}"), Blob::Memory(manifest.raw.clone()));
        let response = self.upload(Method::PUT, &path, &manifest.media_type, &content, &|_| ()).await?;
        match response.headers().get("docker-content-digest").filter(|stored| **stored != *manifest.digest) {
            Some(stored) => Err(Error::new(format!("{}: it stored {} as {stored:?}", self.name, manifest.digest))),
            None => Ok(()),
        }
    }

    /// Gives the digest that the tag has moved from. A tag that is right is not written, as it may be immutable.
    pub(crate) async fn tag(&self, manifest: &Manifest, tag: &str) -> Result<Option<String>> {
        let before = self.find_manifest(tag).await?.map(|before| before.digest);
        if before.as_ref() == Some(&manifest.digest) {
            return Ok(None);
        }
        self.put_manifest(manifest, tag).await.map(|()| before)
    }

    pub(crate) async fn put_image(&self, image: &Built, tag: &str) -> Result<()> {
        for content in &image.blobs {
            let digest = digest_of(content);
            if !self.has_blob(&digest).await? {
                self.put_blob(&digest, &Blob::Memory(content.clone()), &|_| ()).await?;
            }
        }
        self.tag(&image.manifest, tag).await.map(drop)
    }

    async fn upload(
        &self,
        method: Method,
        target: &str,
        content_type: &str,
        content: &Blob,
        on_bytes: OnBytes<'_>,
    ) -> Result<Response> {
        let sent = Arc::new(AtomicU64::new(0));
        let open = || {
            let (sent, mut total) = (sent.clone(), 0);
            Body::wrap_stream(futures::stream::iter(content.chunks().inspect(move |chunk| {
                total += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
                sent.store(total, Ordering::Relaxed);
            })))
        };
        let upload = Upload { content_type, size: content.size(), open: &open };
        let mut request = Box::pin(self.client.send(method, target, None, Some(upload)));
        let (mut seen, mut moved_at) = (0, Instant::now());
        while moved_at.elapsed() < UPLOAD_STALL {
            if let Ok(response) = tokio::time::timeout(Duration::from_millis(250), &mut request).await {
                return Ok(self.client.expect_success(response?, "the repository").await?);
            }
            if std::mem::replace(&mut seen, sent.load(Ordering::Relaxed)) != seen {
                moved_at = Instant::now();
                on_bytes(seen);
            }
        }
        Err(Error::transient(format!("{}: an upload made no progress for {UPLOAD_STALL:?}", self.name)))
    }
}
