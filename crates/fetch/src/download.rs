//! Downloading a URL and reading it into a value, neither of them twice.

use std::sync::Arc;

use reqwest::StatusCode;
use reqwest::header::{ETAG, HeaderValue, IF_NONE_MATCH};
use sha2::{Digest, Sha256};

use crate::cache::InFlight;
use crate::error::Cause;
use crate::net::{Remote, expect_ok};
use crate::settings::Settings;
use crate::shared::Shared;

pub(crate) type Checksum = [u8; 32];

/// What a download is read into.
pub(crate) trait Downloadable: Clone + Send + Sync + 'static {
    /// Its name in messages.
    const WHAT: &'static str;

    fn read(body: Vec<u8>, checksum: Checksum, remote: &Remote, settings: &Settings) -> Result<Self, Cause>;

    /// Roughly the memory that it holds.
    fn footprint(&self) -> usize;
}

#[derive(Clone)]
struct Copy<V> {
    value: V,
    checksum: Checksum,
    /// `Last-Modified` is not used: it misses a change within one second, and a return to an older file.
    etag: Option<HeaderValue>,
}

type Key = (Remote, Option<Checksum>);

pub(crate) struct Downloads<V> {
    shared: Arc<Shared>,
    flights: InFlight<Key, Result<V, Cause>>,
}

impl<V: Downloadable> Downloads<V> {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self { flights: shared.era.flights(), shared }
    }

    /// With an `expected` SHA-256, a cached copy costs no request.
    pub(crate) async fn get(&self, remote: Remote, expected: Option<Checksum>) -> Result<V, Cause> {
        let key = (remote, expected);
        self.flights.share(key.clone(), Box::pin(self.refresh(&key))).await
    }

    async fn refresh(&self, key: &Key) -> Result<V, Cause> {
        let (Shared { settings, network, store, .. }, (remote, expected)) = (&*self.shared, key.clone());
        let cached: Option<Copy<V>> = store.get(key);
        let mut request = remote.get();
        match &cached {
            Some(copy) if expected.is_some() => return Ok(copy.value.clone()),
            Some(Copy { etag: Some(etag), .. }) => drop(request.headers.insert(IF_NONE_MATCH, etag.clone())),
            _ => {}
        }
        let response = network.send(&request).await?;
        if let Some(copy) = cached.as_ref().filter(|_| response.status() == StatusCode::NOT_MODIFIED) {
            return Ok(copy.value.clone());
        }
        let response = expect_ok(response, V::WHAT)?;
        // Copied, so that the cache does not hold on to the connection's buffer.
        let etag = response.headers().get(ETAG).and_then(|etag| HeaderValue::from_bytes(etag.as_bytes()).ok());
        let body = network.read(response, "download", settings.max_download_bytes).await?;
        let shared = self.shared.clone();
        let copy = crate::off_thread(move || {
            let checksum = checksum_of(V::WHAT, &body, expected)?;
            let value = match cached.filter(|copy| copy.checksum == checksum) {
                Some(copy) => copy.value,
                None => V::read(body, checksum, &remote, &shared.settings)?,
            };
            Ok(Copy { value, checksum, etag })
        })
        .await?;
        store.put(key, &copy, copy.value.footprint() + copy.etag.as_ref().map_or(0, HeaderValue::len));
        Ok(copy.value)
    }
}

/// Fails if it is not the `expected` one.
pub(crate) fn checksum_of(what: &'static str, body: &[u8], expected: Option<Checksum>) -> Result<Checksum, Cause> {
    let checksum: Checksum = Sha256::digest(body).into();
    if let Some(expected) = expected.filter(|expected| *expected != checksum) {
        let [expected, actual] = [expected, checksum].map(|sum| format!("sha256:{}", hex::encode(sum)));
        return Err(Cause::DigestMismatch { what, expected, actual });
    }
    Ok(checksum)
}

pub(crate) fn parse_checksum(text: &str) -> Option<Checksum> {
    hex::decode(text.trim().trim_start_matches("sha256:")).ok()?.try_into().ok()
}
