//! A repository's `index.yaml`. It can be tens of megabytes, so it is read as a stream of events, keeping little.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_saphyr::options::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

use crate::download::{Checksum, Downloadable, parse_checksum};
use crate::error::{Cause, one_line};
use crate::net::Remote;
use crate::settings::Settings;

const MAX_NODES: usize = 5_000_000;

#[derive(Clone)]
pub(super) struct Index(Arc<BTreeMap<String, Vec<Entry>>>);

pub(super) struct Entry {
    pub(super) version: String,
    pub(super) url: String,
    pub(super) checksum: Option<Checksum>,
}

#[derive(Deserialize)]
struct IndexFile {
    #[serde(rename = "apiVersion")]
    _api_version: String,
    entries: Option<BTreeMap<String, Option<Vec<Usable>>>>,
}

#[derive(Deserialize)]
struct Listed {
    version: Option<String>,
    urls: Option<Vec<String>>,
    digest: Option<String>,
}

/// As in Helm, an entry that is empty or incomplete is passed over.
#[derive(Deserialize)]
#[serde(from = "Option<Listed>")]
struct Usable(Option<Box<Entry>>);

impl From<Option<Listed>> for Usable {
    fn from(listed: Option<Listed>) -> Self {
        Self(listed.and_then(|Listed { version, urls, digest }| {
            let (url, checksum) = (urls?.into_iter().next()?, digest.as_deref().and_then(parse_checksum));
            Some(Box::new(Entry { version: version?, url, checksum }))
        }))
    }
}

impl Index {
    pub(super) fn versions_of(&self, name: &str) -> Result<&[Entry], Cause> {
        self.0.get(name).map(Vec::as_slice).ok_or_else(|| {
            let names = one_line(&Vec::from_iter(self.0.keys().map(String::as_str)).join(", "));
            Cause::NotFound(format!("the index has no such chart; it has: {names}"))
        })
    }
}

impl Downloadable for Index {
    const WHAT: &'static str = "index.yaml";

    fn read(body: Vec<u8>, _: &Remote, _: &Settings) -> Result<Self, Cause> {
        let body = body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&body);
        // `helm repo index --json` writes JSON, all of which a YAML scanner would buffer as one possible key.
        let file: Result<IndexFile, String> = if body.trim_ascii_start().starts_with(b"{") {
            serde_json::from_slice(body).map_err(|error| error.to_string())
        } else {
            let options = serde_saphyr::options! {
                budget: serde_saphyr::budget! { max_nodes: MAX_NODES, max_events: 2 * MAX_NODES, max_total_scalar_bytes: 4 * body.len() },
                duplicate_keys: DuplicateKeyPolicy::LastWins,
                // Such as a commit's name, 12e34567, as an appVersion.
                non_finite_float_policy: NonFiniteFloatPolicy::AsString,
                ignore_binary_tag_for_string: true,
                with_snippet: false,
            };
            serde_saphyr::from_slice_with_options(body, options).map_err(|error| error.to_string())
        };
        let file =
            file.map_err(|why| Cause::Malformed(format!("index.yaml is not a chart index: {}", one_line(&why))))?;
        let usable = |listed: Option<Vec<Usable>>| listed.into_iter().flatten().filter_map(|it| Some(*it.0?)).collect();
        Ok(Self(Arc::new(file.entries.into_iter().flatten().map(|(name, listed)| (name, usable(listed))).collect())))
    }

    fn footprint(&self) -> usize {
        const OVERHEAD: usize = 128;
        let names = self.0.keys().map(String::len);
        let entries = self.0.values().flatten().map(|entry| entry.version.len() + entry.url.len());
        names.chain(entries).map(|text| text + OVERHEAD).sum()
    }
}
