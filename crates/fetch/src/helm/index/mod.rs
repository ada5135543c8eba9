//! A repository's `index.yaml`. It can be tens of megabytes, so it is parsed as it arrives, and one chart is kept.

mod body;
mod parse;

use std::sync::Arc;

use reqwest::header::{ETAG, HeaderValue, IF_NONE_MATCH};
use reqwest::{Response, StatusCode};

use crate::cache::InFlight;
use crate::download::Checksum;
use crate::error::{Cause, one_line};
use crate::net::{Remote, expect_ok};
use crate::shared::Shared;

const WHAT: &str = "index.yaml";
/// What a listed version or a chart's name costs beside its text.
const ENTRY_BYTES: usize = 128;

/// One version of a chart.
pub(super) struct Entry {
    pub(super) version: String,
    pub(super) url: String,
    pub(super) checksum: Option<Checksum>,
}

/// What an index says of one chart.
#[derive(Default)]
pub(super) struct Listing {
    versions: Option<Vec<Entry>>,
    /// The first of the other charts, for a message.
    others: Vec<String>,
}

#[derive(Clone)]
struct Cached {
    listing: Arc<Listing>,
    checksum: Checksum,
    etag: Option<HeaderValue>,
}

/// The index, and the chart's name.
type Key = (Remote, String);

pub(super) struct Indexes {
    shared: Arc<Shared>,
    flights: InFlight<Key, Result<Arc<Listing>, Cause>>,
}

impl Indexes {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, flights: InFlight::default() }
    }

    pub(super) async fn listing(&self, repository: &Remote, chart: &str) -> Result<Arc<Listing>, Cause> {
        let key = (repository.join(WHAT)?, chart.to_owned());
        self.flights.share(key.clone(), Box::pin(self.refresh(&key))).await
    }

    async fn refresh(&self, key: &Key) -> Result<Arc<Listing>, Cause> {
        let (shared, (remote, chart)) = (&*self.shared, key.clone());
        let cached: Option<Cached> = shared.store.get(key);
        let mut request = remote.get();
        request.headers.extend(cached.iter().filter_map(|cached| Some((IF_NONE_MATCH, cached.etag.clone()?))));
        let mut response = shared.network.send(&request).await?;
        if let Some(cached) = cached {
            if response.status() == StatusCode::NOT_MODIFIED {
                return Ok(cached.listing);
            }
            // This server cannot say whether the index changed. A hash tells, at a small part of the cost of parsing.
            if etag(&response) == cached.etag {
                let ((), checksum) = body::stream(shared, expect_ok(response, WHAT)?, |_| Ok(())).await?;
                if checksum == cached.checksum {
                    return Ok(cached.listing);
                }
                response = shared.network.send(&remote.get()).await?;
            }
        }
        let (etag, limit) = (etag(&response), shared.settings.max_download_bytes);
        let parse = move |body: &mut body::Body| parse::listing(body, &chart, limit);
        let (listing, checksum) = body::stream(shared, expect_ok(response, WHAT)?, parse).await?;
        let size = listing.footprint() + etag.as_ref().map_or(0, HeaderValue::len);
        let cached = Cached { listing: Arc::new(listing), checksum, etag };
        shared.store.put(key, &cached, size);
        Ok(cached.listing)
    }
}

/// Copied, so that the cache does not hold on to the connection's buffer.
fn etag(response: &Response) -> Option<HeaderValue> {
    HeaderValue::from_bytes(response.headers().get(ETAG)?.as_bytes()).ok()
}

impl Listing {
    pub(super) fn versions(&self) -> Result<&[Entry], Cause> {
        self.versions.as_deref().ok_or_else(|| {
            Cause::NotFound(format!("the index has no such chart; it has: {}", one_line(&self.others.join(", "))))
        })
    }

    fn footprint(&self) -> usize {
        let names = self.others.iter().map(|name| name.len() + ENTRY_BYTES);
        names.chain(self.versions.iter().flatten().map(Entry::footprint)).sum()
    }
}

impl Entry {
    fn footprint(&self) -> usize {
        self.version.len() + self.url.len() + ENTRY_BYTES
    }
}
