//! A repository's `index.yaml`. It can be tens of megabytes, so it is parsed as it arrives, and little of it is kept.

mod body;
mod parse;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use reqwest::header::{DATE, ETAG, HeaderName, HeaderValue, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use reqwest::{Response, StatusCode};

use crate::cache::InFlight;
use crate::download::Checksum;
use crate::error::{Cause, one_line};
use crate::net::{Remote, expect_ok};
use crate::shared::Shared;

const WHAT: &str = "index.yaml";
/// What a listed version or a chart's name costs beside its text.
const ENTRY_BYTES: usize = 160;
/// For the charts that nobody has asked for yet: some 25,000 versions.
const SPARE_BYTES: usize = 6 << 20;
/// A date does not tell of a return to an older file, so it is not believed for ever.
const DATE_LASTS: Duration = Duration::from_secs(3600);
const NAMES_SHOWN: usize = 100;

/// One version of a chart.
pub(super) struct Entry {
    pub(super) version: String,
    pub(super) url: String,
    pub(super) checksum: Option<Checksum>,
    pub(super) kube_version: String,
    pub(super) advice: Option<Box<davit_model::install::ChartAdvice>>,
}

/// What an index says of one chart.
pub(super) struct Listing {
    pub(super) entries: Arc<[Entry]>,
    pub(super) read_at: Instant,
}

#[derive(Default)]
struct Index {
    charts: BTreeMap<String, Arc<[Entry]>>,
    /// Whether charts were left out for lack of room.
    is_partial: bool,
}

#[derive(Clone)]
struct Cached {
    index: Arc<Index>,
    checksum: Checksum,
    /// The header that asks whether it has changed.
    condition: Option<(HeaderName, HeaderValue)>,
    downloaded_at: Instant,
    confirmed_at: Instant,
}

/// The index, and the name of a chart that has a copy of its own, as the shared one had no room for it.
type Key = (Remote, Option<String>);

pub(super) struct Indexes {
    shared: Arc<Shared>,
    flights: InFlight<Key, Result<Cached, Cause>>,
}

impl Indexes {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { flights: shared.era.flights(), shared }
    }

    /// Asks the server, unless a copy that has the chart was confirmed within `max_age`.
    pub(super) async fn listing(&self, repository: &Remote, chart: &str, max_age: Duration) -> Result<Listing, Cause> {
        let remote = repository.join(WHAT)?;
        let (common, own): (Key, Key) = ((remote.clone(), None), (remote, Some(chart.to_owned())));
        let has_own = self.shared.store.get::<_, Cached>(&own).is_some();
        let mut copy = self.copy(if has_own { &own } else { &common }, chart, max_age).await?;
        if !has_own && copy.index.is_partial && !copy.index.charts.contains_key(chart) {
            copy = self.copy(&own, chart, max_age).await?;
        }
        let entries = copy.index.charts.get(chart).cloned().ok_or_else(|| {
            let names: Vec<_> = copy.index.charts.keys().take(NAMES_SHOWN).map(String::as_str).collect();
            Cause::NotFound(format!("the index has no such chart; it has: {}", one_line(&names.join(", "))))
        })?;
        Ok(Listing { entries, read_at: copy.confirmed_at })
    }

    async fn copy(&self, key: &Key, chart: &str, max_age: Duration) -> Result<Cached, Cause> {
        match self.shared.store.get::<_, Cached>(key) {
            Some(copy) if copy.confirmed_at.elapsed() < max_age && copy.index.charts.contains_key(chart) => Ok(copy),
            _ => self.flights.share(key.clone(), Box::pin(self.refresh(key, chart))).await,
        }
    }

    async fn refresh(&self, key: &Key, chart: &str) -> Result<Cached, Cause> {
        let copy = self.read(key, chart, self.shared.store.get(key)).await?;
        let size = copy.index.footprint() + copy.condition.as_ref().map_or(0, |(_, value)| value.len());
        self.shared.store.put(key, &copy, size);
        Ok(copy)
    }

    async fn read(&self, (remote, own): &Key, chart: &str, cached: Option<Cached>) -> Result<Cached, Cause> {
        let (shared, now) = (&*self.shared, Instant::now());
        let mut request = remote.get();
        request.headers.extend(cached.iter().filter_map(|copy| {
            copy.condition.clone().filter(|(name, _)| *name == IF_NONE_MATCH || now - copy.downloaded_at < DATE_LASTS)
        }));
        let mut response = shared.network.send(&request).await?;
        if let Some(cached) = cached {
            if response.status() == StatusCode::NOT_MODIFIED {
                return Ok(Cached { confirmed_at: now, ..cached });
            }
            // This server did not say whether the index changed. A hash tells, at a small part of the cost of parsing.
            let condition = condition(&response);
            if condition == cached.condition || cached.condition.is_none() {
                let ((), checksum) = body::stream(shared, expect_ok(response, WHAT)?, |_| Ok(())).await?;
                if checksum == cached.checksum {
                    return Ok(Cached { condition, downloaded_at: now, confirmed_at: now, ..cached });
                }
                response = shared.network.send(&remote.get()).await?;
            }
        }
        let (condition, chart, limit) = (condition(&response), chart.to_owned(), shared.settings.max_download_bytes);
        // A chart's own copy keeps a few others, to name in a message.
        let spare = if own.is_some() { 64 << 10 } else { SPARE_BYTES.min(shared.settings.cache_bytes / 8) };
        let parse = move |body: &mut body::Body| parse::index(body, &chart, spare, limit);
        let (index, checksum) = body::stream(shared, expect_ok(response, WHAT)?, parse).await?;
        Ok(Cached { index: Arc::new(index), checksum, condition, downloaded_at: now, confirmed_at: now })
    }
}

/// The value is copied, so that the cache does not hold on to the connection's buffer.
fn condition(response: &Response) -> Option<(HeaderName, HeaderValue)> {
    let headers = response.headers();
    // A file that was written in the second of the reply could change again under the same date.
    let date = headers.get(LAST_MODIFIED).filter(|modified| headers.get(DATE).is_some_and(|now| now != *modified));
    let (name, value) = headers.get(ETAG).map(|it| (IF_NONE_MATCH, it)).or(date.map(|it| (IF_MODIFIED_SINCE, it)))?;
    Some((name, HeaderValue::from_bytes(value.as_bytes()).ok()?))
}

impl Index {
    fn footprint(&self) -> usize {
        let versions = self.charts.values().flat_map(|entries| entries.iter()).map(Entry::footprint);
        self.charts.keys().map(|name| name.len() + ENTRY_BYTES).chain(versions).sum()
    }
}

impl Entry {
    pub(super) fn digest(&self) -> String {
        self.checksum.map(|checksum| format!("sha256:{}", hex::encode(checksum))).unwrap_or_default()
    }

    fn footprint(&self) -> usize {
        self.version.len()
            + self.url.len()
            + self.kube_version.len()
            + super::advice::footprint(self.advice.as_deref())
            + ENTRY_BYTES
    }
}
