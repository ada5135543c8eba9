//! Going through values and their schema side by side, within bounds. A keyword that is malformed, or a `$ref` that
//! leads nowhere, is passed over.

use std::collections::HashMap;

use davit_yaml::Value;
use regex::bytes::{Regex, RegexBuilder};
use serde_json::Value as Json;

use super::slips::Slips;
use super::tree::size;
use super::{IsOpen, Segment};

/// A step is about one node visited.
const MAX_STEPS: usize = 5_000_000;
const MAX_DEPTH: usize = 120;
const PATTERN_STEPS: usize = 10_000;
const PATTERN_BYTES: usize = 128 << 10;

pub(super) struct Problem {
    pub(super) text: String,
    /// The required key that it is about.
    pub(super) missing: Option<Vec<Segment>>,
}

impl From<String> for Problem {
    fn from(text: String) -> Self {
        Self { text, missing: None }
    }
}

pub(super) struct Walk<'a> {
    root: &'a Json,
    steps: usize,
    depth: usize,
    /// By their text, and whether they are built for ASCII alone.
    patterns: HashMap<(&'a str, bool), Option<Regex>>,
    is_open: IsOpen<'a>,
    pub(super) path: Vec<Segment>,
    pub(super) keeps_order: bool,
    /// The schemas whose defaults are being built, so that one that holds itself comes to an end.
    pub(super) building: Vec<&'a Json>,
    /// The schemas of the objects around the place, after `$ref`.
    pub(super) inside: Vec<&'a Json>,
    /// Set inside a `default`, which the package knows nothing of.
    pub(super) in_default: bool,
    /// Set while a value is only tried against a schema: whether it has failed.
    pub(super) trial: Option<bool>,
    pub(super) problems: Vec<Problem>,
    pub(super) slips: Slips,
}

impl<'a> Walk<'a> {
    pub(super) fn new(root: &'a Json, keeps_order: bool, is_open: IsOpen<'a>) -> Self {
        Self {
            root,
            steps: 0,
            depth: 0,
            patterns: HashMap::new(),
            is_open,
            path: Vec::new(),
            keeps_order,
            building: Vec::new(),
            inside: Vec::new(),
            in_default: false,
            trial: None,
            problems: Vec::new(),
            slips: Slips::default(),
        }
    }

    /// False once the work is past its limit. Results mean nothing from then on.
    pub(super) fn spend(&mut self, steps: usize) -> bool {
        self.steps = self.steps.saturating_add(steps);
        !self.is_spent()
    }

    pub(super) fn is_spent(&self) -> bool {
        self.steps > MAX_STEPS
    }

    /// Every recursion goes through here.
    pub(super) fn deeper<T: Default>(&mut self, visit: impl FnOnce(&mut Self) -> T) -> T {
        if !self.spend(if self.depth < MAX_DEPTH { 1 } else { usize::MAX }) {
            return T::default();
        }
        self.depth += 1;
        let result = visit(self);
        self.depth -= 1;
        result
    }

    pub(super) fn at<T: Default>(&mut self, segment: Segment, visit: impl FnOnce(&mut Self) -> T) -> T {
        self.path.push(segment);
        let result = self.deeper(visit);
        self.path.pop();
        result
    }

    pub(super) fn is_open(&mut self, value: Option<&Value>) -> bool {
        let keys = self.path.iter().map(|segment| if let Segment::Key(key) = segment { size(key) } else { 1 });
        self.in_default || (self.spend(keys.sum()) && (self.is_open)(&self.path, value))
    }

    pub(super) fn referent(&mut self, schema: &Json) -> Option<&'a Json> {
        let pointer = schema["$ref"].as_str().and_then(|reference| reference.strip_prefix('#'));
        self.spend(4 + pointer.map_or(0, str::len));
        self.root.pointer(pointer?)
    }

    /// The schema and all that it takes in through `$ref` and `allOf`, each once.
    pub(super) fn parts(&mut self, schema: &'a Json) -> Vec<&'a Json> {
        let (mut parts, mut next) = (vec![schema], 0);
        while let Some(part) = parts.get(next).copied() {
            self.spend(list(&part["required"]).len());
            for more in self.referent(part).into_iter().chain(list(&part["allOf"])) {
                if !self.spend(parts.len()) {
                    return Vec::new();
                }
                if !parts.iter().any(|known| std::ptr::eq(*known, more)) {
                    parts.push(more);
                }
            }
            next += 1;
        }
        if self.is_spent() { Vec::new() } else { parts }
    }

    /// The schemas that name a key, under `properties` and `patternProperties`.
    pub(super) fn declared(&mut self, schema: &'a Json, key: &Value) -> Vec<&'a Json> {
        if !self.spend(size(key)) {
            return Vec::new();
        }
        let name = key.as_str().map_or_else(|| key.to_json().unwrap_or_default().to_string(), str::to_owned);
        let mut found = Vec::from_iter(schema["properties"].get(&name));
        for (pattern, each) in named(&schema["patternProperties"]) {
            found.extend((self.matches(pattern, &name) == Some(true)).then_some(each));
        }
        found
    }

    /// `None` for a pattern that cannot be used.
    pub(super) fn matches(&mut self, pattern: &'a str, text: &str) -> Option<bool> {
        // Unicode classes are huge when repeated, and ASCII text has no need of them.
        let is_ascii = text.is_ascii() && pattern.is_ascii() && !pattern.to_lowercase().contains("\\p");
        let building = if self.patterns.contains_key(&(pattern, is_ascii)) { 0 } else { PATTERN_STEPS };
        if !self.spend(building + pattern.len() + 16 * (text.len() + 1)) {
            return None;
        }
        let build = || {
            let mut builder = RegexBuilder::new(pattern);
            builder.unicode(!is_ascii).size_limit(PATTERN_BYTES).dfa_size_limit(PATTERN_BYTES).build().ok()
        };
        let regex = self.patterns.entry((pattern, is_ascii)).or_insert_with(build);
        regex.as_ref().map(|regex| regex.is_match(text.as_bytes()))
    }
}

pub(super) fn list(keyword: &Json) -> &[Json] {
    keyword.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn named(keyword: &Json) -> impl Iterator<Item = (&str, &Json)> {
    keyword.as_object().into_iter().flatten().map(|(name, schema)| (name.as_str(), schema))
}
