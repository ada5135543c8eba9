//! Reads the versions in an index in YAML or JSON: all of one chart, and of the others as many as there is room for.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufReader, Read};

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_saphyr::options::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

use super::{ENTRY_BYTES, Entry, Index};
use crate::download::parse_checksum;
use crate::error::{Cause, one_line};
use crate::helm::advice::Annotations;
use crate::memory;

const MAX_NODES: usize = 5_000_000;
/// The parser keeps what has an anchor until the end.
const MAX_ANCHORED_NODES: usize = 100_000;
const MAX_ANCHORED_BYTES: usize = 4 << 20;
/// How far to look for the first character that is not blank.
const HEAD_BYTES: u64 = 4 << 10;
/// What the parser may hold for each byte of the version that it is in.
const BYTES_PER_BYTE: usize = 16;

/// `spare` is the memory for other charts than `chart`, and `limit` the most bytes that `body` can have.
pub(super) fn index(mut body: impl Read, chart: &str, spare: usize, limit: u64) -> Result<Index, Cause> {
    let malformed = |why: String| Cause::Malformed(format!("index.yaml is not a chart index: {}", one_line(&why)));
    let mut head = Vec::new();
    body.by_ref().take(HEAD_BYTES).read_to_end(&mut head).map_err(|error| malformed(error.to_string()))?;
    let head = davit_yaml::bytes_without_bom(&head);
    let (unfinished, spare) = (&Cell::new(0), &Cell::new(Some(spare)));
    let (text, search) = (Charged { text: head.chain(body), unfinished, most: 0 }, Search { chart, unfinished, spare });
    // `helm repo index --json` writes JSON, all of which a YAML scanner would buffer as one possible key.
    if head.trim_ascii_start().starts_with(b"{") {
        let mut json = serde_json::Deserializer::from_reader(BufReader::new(text));
        let index = json.deserialize_map(Top(search)).and_then(|index| json.end().map(|()| index));
        return index.map_err(|error| malformed(error.to_string()));
    }
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_total_scalar_bytes: usize::try_from(limit.saturating_mul(4)).unwrap_or(usize::MAX),
            max_reader_input_bytes: None,
            max_recorded_anchor_events: MAX_ANCHORED_NODES,
            max_recorded_anchor_bytes: MAX_ANCHORED_BYTES,
        },
        // To let the last of two keys win, the library would buffer the whole mapping. The visitors do that instead.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        // Such as a commit's name, 12e34567, as an appVersion.
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        ignore_binary_tag_for_string: true,
        emit_comments: false,
        with_snippet: false,
    };
    serde_saphyr::with_deserializer_from_reader_with_options(text, options, |yaml| yaml.deserialize_map(Top(search)))
        .map_err(|error| malformed(error.to_string()))
}

/// Charges for the longest stretch of text in which no version ended, since the parser may hold all of that.
struct Charged<'a, R> {
    text: R,
    unfinished: &'a Cell<usize>,
    most: usize,
}

impl<R: Read> Read for Charged<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.text.read(buffer)?;
        self.unfinished.update(|bytes| bytes + count);
        let more = self.unfinished.get().saturating_sub(self.most);
        self.most += more;
        memory::charge(more * BYTES_PER_BYTE).map(|()| count).map_err(io::Error::other)
    }
}

#[derive(Clone, Copy)]
struct Search<'a> {
    chart: &'a str,
    /// The bytes read since the last version ended.
    unfinished: &'a Cell<usize>,
    /// The bytes left for other charts. `None` once one did not fit.
    spare: &'a Cell<Option<usize>>,
}

impl Search<'_> {
    fn spend(self, bytes: usize) {
        self.spare.update(|left| left?.checked_sub(bytes));
    }

    fn has_room(self) -> bool {
        self.spare.get().is_some()
    }
}

/// The top of the file.
struct Top<'a>(Search<'a>);

impl<'de> Visitor<'de> for Top<'_> {
    type Value = Index;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a mapping with apiVersion and entries")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Index, A::Error> {
        let (mut index, mut api_version) = (Index::default(), None);
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "apiVersion" => api_version = Some(map.next_value::<String>()?),
                "entries" => index = map.next_value_seed(Nullable(Charts(self.0)))?,
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        api_version.map(|_| index).ok_or_else(|| de::Error::missing_field("apiVersion"))
    }
}

/// The value of `entries`.
struct Charts<'a>(Search<'a>);

impl<'de> DeserializeSeed<'de> for Charts<'_> {
    type Value = Index;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Index, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Charts<'_> {
    type Value = Index;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a mapping from names to lists of versions")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Index, A::Error> {
        let mut index = Index::default();
        while let Some(name) = map.next_key::<String>()? {
            // The parser remembers the keys of a mapping.
            memory::charge(2 * name.len() + ENTRY_BYTES).map_err(de::Error::custom)?;
            let is_wanted = name == self.0.chart;
            self.0.spend(name.len() + ENTRY_BYTES);
            let versions = map.next_value_seed(Nullable(Versions { search: self.0, is_wanted }))?;
            if is_wanted || self.0.has_room() {
                index.charts.insert(name, versions.into());
            } else {
                index.charts.remove(&name);
                index.is_partial = true;
            }
        }
        Ok(index)
    }
}

/// The list of one chart.
struct Versions<'a> {
    search: Search<'a>,
    is_wanted: bool,
}

impl<'de> DeserializeSeed<'de> for Versions<'_> {
    type Value = Vec<Entry>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Vec<Entry>, D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for Versions<'_> {
    type Value = Vec<Entry>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of versions")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<Entry>, A::Error> {
        let mut versions = Vec::new();
        loop {
            let next = match self.is_wanted || self.search.has_room() {
                true => list.next_element::<Option<Listed>>()?.map(|listed| listed?.usable()),
                false => list.next_element::<IgnoredAny>()?.map(|_| None),
            };
            let Some(entry) = next else { return Ok(versions) };
            let size = entry.as_ref().map_or(0, Entry::footprint);
            memory::charge(size).map_err(de::Error::custom)?;
            self.search.spend(if self.is_wanted { 0 } else { size });
            versions.extend(entry);
            self.search.unfinished.set(0);
        }
    }
}

/// One version, as it is written.
#[derive(Default)]
struct Listed {
    version: Option<String>,
    urls: Option<Vec<String>>,
    digest: Option<String>,
    kube_version: Option<String>,
    annotations: Option<Annotations>,
}

impl Listed {
    /// As in Helm, an entry that is empty or incomplete is passed over.
    fn usable(self) -> Option<Entry> {
        let checksum = self.digest.as_deref().and_then(parse_checksum);
        let kube_version = self.kube_version.as_deref().map(one_line).unwrap_or_default();
        let advice = self.annotations.and_then(|annotations| annotations.0);
        Some(Entry { version: self.version?, url: self.urls?.into_iter().next()?, checksum, kube_version, advice })
    }
}

/// Not derived, as that would refuse a key that is written twice.
impl<'de> Deserialize<'de> for Listed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Listed {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a version of a chart")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "version" => self.version = map.next_value()?,
                "urls" => self.urls = map.next_value()?,
                "kubeVersion" => self.kube_version = map.next_value()?,
                "annotations" => self.annotations = map.next_value()?,
                "digest" => self.digest = map.next_value()?,
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(self)
    }
}

/// Reads null as the empty value.
struct Nullable<S>(S);

impl<'de, S: DeserializeSeed<'de, Value: Default>> DeserializeSeed<'de> for Nullable<S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        deserializer.deserialize_option(self)
    }
}

impl<'de, S: DeserializeSeed<'de, Value: Default>> Visitor<'de> for Nullable<S> {
    type Value = S::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a collection or null")
    }

    fn visit_none<E>(self) -> Result<S::Value, E> {
        Ok(S::Value::default())
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        self.0.deserialize(deserializer)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::json;

    use super::*;

    fn versions(text: impl Read) -> Result<Vec<String>, Cause> {
        let index = index(text, "web", 1000, 1 << 20)?;
        let entries = index.charts.get("web").ok_or(Cause::NotFound(String::new()))?;
        Ok(entries.iter().map(|entry| format!("{} {}", entry.version, entry.url)).collect())
    }

    #[test]
    fn anchors_of_other_charts_merges_and_repeated_keys_count() {
        let text = "entries:\n  web: [{version: 0.0.1, urls: [old]}]\n  db:\n  - &db {version: 1.0.0, urls: &u [a]}\n  2048: ~\n  \
                    web:\n  - {<<: *db, version: 2.0.0}\n  - {version: 0.0.2, version: 3.0.0, urls: *u}\napiVersion: v1\n";
        assert_eq!(versions(text.as_bytes()).unwrap(), ["2.0.0 a", "3.0.0 a"]);
    }

    #[test]
    fn an_index_that_is_broken_after_the_chart_is_refused() {
        let start = r#"{"apiVersion": "v1", "entries": {"web": [{"version": "1.0.0", "urls": ["a"]}]"#;
        for text in [start.to_owned(), format!("{start}}}}} x"), format!("---\n{start}")] {
            assert!(matches!(versions(text.as_bytes()), Err(Cause::Malformed(_))), "{text}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 64, failure_persistence: None, ..Config::default() })]

        #[test]
        fn yaml_and_json_give_the_versions_of_the_one_chart(
            charts in prop::collection::btree_map("web|web2|db|[a-z]{1,4}", prop::collection::vec(("[0-9]\\.[0-9]{1,2}", "\\PC{0,30}"), 0..4), 0..6),
        ) {
            let entry = |(version, text): &(String, String)| json!({"version": version, "urls": [text], "description": format!("{text}\n  web:\n")});
            let entries: serde_json::Map<_, _> = charts.iter().map(|(name, all)| (name.clone(), all.iter().map(entry).collect())).collect();
            let index = json!({"apiVersion": "v1", "entries": entries});
            let expected = charts.get("web").map(|all| Vec::from_iter(all.iter().map(|(version, url)| format!("{version} {url}"))));
            let yaml = davit_yaml::to_yaml([&(&index).into()], &Default::default()).unwrap();
            for text in [index.to_string(), format!("\u{feff}\n{index:#}"), yaml] {
                prop_assert_eq!(&versions(text.as_bytes()).ok(), &expected, "{}", text);
            }
        }
    }
}
