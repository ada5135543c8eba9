//! Finds any number of secret values in a text, in one pass.

use std::collections::HashSet;
use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use serde_json::Value;

const MARK: &str = "<hidden>";
/// Shorter values, such as `true`, would turn up inside any text by chance, so they count only as whole words.
pub(super) const DISTINCTIVE: usize = 6;
/// Shorter values, such as `1`, are words of any text, so they count only where a message quotes them.
pub(super) const WORD: usize = 4;
/// The automaton holds only this much of each value, as it takes far more memory than the text does.
const ANCHOR: usize = DISTINCTIVE;
/// This much of a longer value is taken for the value, cut off.
const TELLING: usize = 24;
/// A value may start this far before the end of another, and is still found.
const OVERLAP: usize = 64;
const MAX_NAME: usize = 253;

/// Which short values to look for.
#[derive(Clone, Copy)]
pub(super) enum Short {
    None,
    Quoted,
    Words,
}

pub(super) struct Matcher {
    /// `None` if the values are too many to search for. Then no text is shown.
    anchors: Option<AhoCorasick>,
    /// Sorted.
    spellings: Vec<String>,
    /// For each anchor, the spellings that start with it.
    groups: Vec<Range<usize>>,
}

impl Matcher {
    pub(super) fn new<'a>(values: impl IntoIterator<Item = &'a str>) -> Self {
        let mut spellings = Vec::new();
        values.into_iter().for_each(|value| spell(value, &mut spellings));
        spellings.retain(|spelling| !spelling.is_empty());
        spellings.sort_unstable();
        spellings.dedup();
        let mut groups: Vec<Range<usize>> = Vec::new();
        for group in spellings.chunk_by(|a, b| anchor(a) == anchor(b)) {
            let start = groups.last().map_or(0, |last| last.end);
            groups.push(start..start + group.len());
        }
        let anchors = groups.iter().map(|group| anchor(&spellings[group.start]));
        let anchors = AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(anchors).ok();
        Self { anchors, spellings, groups }
    }

    /// Replaces each value, except inside one of `names`.
    pub(super) fn hide(&self, text: &str, short: Short, names: &HashSet<String>) -> String {
        let Some(anchors) = &self.anchors else { return MARK.into() };
        let mut hidden: Vec<Range<usize>> = Vec::new();
        for found in anchors.find_overlapping_iter(text) {
            // In a long value that repeats itself, comparing again from each position would take quadratic time.
            let is_deep_inside =
                |last: &Range<usize>| last.start <= found.start() && found.start() + OVERLAP <= last.end;
            if hidden.last().is_some_and(is_deep_inside) {
                continue;
            }
            let Some(length) = self.extent(found.pattern().as_usize(), &text.as_bytes()[found.start()..]) else {
                continue;
            };
            let mut range = found.start()..text.ceil_char_boundary(found.start() + length);
            if !counts(text, &range, short) || names.contains(name_around(text, &range)) {
                continue;
            }
            while let Some(last) = hidden.pop_if(|last| last.end >= range.start) {
                range = last.start.min(range.start)..last.end.max(range.end);
            }
            hidden.push(range);
        }
        let (mut shown, mut done) = (String::with_capacity(text.len()), 0);
        for range in hidden {
            shown.extend([&text[done..range.start], MARK]);
            done = range.end;
        }
        shown + &text[done..]
    }

    /// The length of the spelling of this group that `text` starts with. It is next to where `text` would be sorted in.
    fn extent(&self, group: usize, text: &[u8]) -> Option<usize> {
        let group = &self.spellings[self.groups[group].clone()];
        let at = group.partition_point(|spelling| spelling.as_bytes() < text);
        let common = |spelling: &String| spelling.bytes().zip(text).take_while(|(a, b)| a == *b).count();
        let longest = group.iter().skip(at.saturating_sub(1)).take(2).map(common).max()?;
        let is_whole = |length: usize| group.binary_search_by(|it| it.as_bytes().cmp(&text[..length])).is_ok();
        (1..=longest).rev().find(|length| *length >= TELLING || is_whole(*length))
    }
}

fn anchor(spelling: &str) -> &[u8] {
    &spelling.as_bytes()[..spelling.len().min(ANCHOR)]
}

fn counts(text: &str, range: &Range<usize>, short: Short) -> bool {
    let (before, after) = (&text[..range.start], &text[range.end..]);
    let is_word = !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric);
    match short {
        _ if range.len() >= DISTINCTIVE => true,
        Short::None => false,
        Short::Quoted if range.len() < WORD => {
            is_word
                && (before.ends_with(['"', '\'']) && after.starts_with(['"', '\'', '\\'])
                    || before.ends_with("value: "))
        }
        Short::Quoted | Short::Words => is_word,
    }
}

/// The longest text around `range` that could be the name of an object.
fn name_around<'a>(text: &'a str, range: &Range<usize>) -> &'a str {
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"-.".contains(byte);
    let start = range.start - text[..range.start].bytes().rev().take(MAX_NAME).take_while(is_part).count();
    let end = range.end + text[range.end..].bytes().take(MAX_NAME).take_while(is_part).count();
    &text[start..end]
}

/// Adds the forms that `value` takes in messages and in YAML.
fn spell(value: &str, spellings: &mut Vec<String>) {
    spellings.push(BASE64_STANDARD.encode(value));
    let value = value.trim();
    // Inside a longer text that is encoded, a value starts at one of three offsets, and shares its edge characters.
    for offset in (0..3).filter(|_| value.len() >= WORD) {
        let shifted = [&[0; 2][..offset], value.as_bytes()].concat();
        let own = (offset * 4).div_ceil(3)..shifted.len() * 4 / 3;
        let engines = [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD];
        spellings.extend(engines.iter().map(|engine| engine.encode(&shifted)[own.clone()].to_owned()));
    }
    let lines = value.lines().map(str::trim).filter(|line| line.len() >= 16 && line.len() < value.len());
    for text in lines.chain([value]) {
        let quoted = Value::from(text).to_string();
        let escaped = &quoted[1..quoted.len() - 1];
        let mut forms = vec![
            text.to_owned(),
            escaped.to_owned(),
            // As Go writes JSON, as YAML quotes, and as a message is put on one line.
            escaped.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026"),
            text.replace('\'', "''"),
            text.split_whitespace().collect::<Vec<_>>().join(" "),
        ];
        forms.dedup();
        spellings.append(&mut forms);
    }
}
