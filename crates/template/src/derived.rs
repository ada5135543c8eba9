//! Finds the text in a render that may have been computed from a Secret.
//!
//! No step says what it did with a value. So text counts as public only if its words are written in a public input.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use crate::Image;
use crate::secrecy::Secrecy;

/// Shorter words turn up in any input, and hiding them would leave no message readable.
const MIN_WORD_BYTES: usize = 4;
/// This many words in a row, each of one or two bytes, may be a secret that is spelled out.
const SPELLED_OUT: usize = 6;

/// The text of the documents seen so far.
#[derive(Default)]
pub(crate) struct Output {
    lines: HashSet<String>,
    /// Of objects. Steps add to them what they learn of the App, and they are shown in any case.
    names: HashSet<String>,
}

impl Output {
    pub(crate) fn add(&mut self, document: &Value) {
        let names = ["name", "namespace"].into_iter().filter_map(|key| document["metadata"][key].as_str());
        self.names.extend(names.filter(|name| is_lower_case_name(name)).map(str::to_owned));
        let is_secret = document["kind"] == "Secret" && document["apiVersion"] == "v1";
        let mut pending = vec![(document, is_secret)];
        while let Some((value, is_secret)) = pending.pop() {
            match value {
                Value::Object(map) => {
                    for (key, child) in map {
                        // Whoever deploys hides a Secret's own data. kbld's annotation only repeats the images.
                        if !(is_secret && key == "data" || key == "kbld.k14s.io/images") {
                            self.add_text(key);
                            pending.push((child, false));
                        }
                    }
                }
                Value::Array(items) => pending.extend(items.iter().map(|item| (item, false))),
                Value::String(text) => self.add_text(text),
                Value::Number(number) => self.add_text(&number.to_string()),
                Value::Null | Value::Bool(_) => {}
            }
        }
    }

    fn add_text(&mut self, text: &str) {
        for line in text.lines().map(str::trim) {
            if !self.lines.contains(line) {
                self.lines.insert(line.to_owned());
            }
        }
    }

    /// The values of the secret files, and the lines and words of the output that no public input accounts for.
    pub(crate) fn secret_values(&self, secrecy: &Secrecy, images: &[Image]) -> Vec<String> {
        let mut unknown: HashSet<&[u8]> = self.lines.iter().flat_map(|line| words(line.as_bytes())).collect();
        let keys = secrecy.keys();
        let digests = images.iter().filter_map(|image| Some(image.url.split_once('@')?.1));
        let texts = self.names.iter().chain(&keys).map(String::as_str).chain(digests).map(str::as_bytes);
        for word in texts.chain(secrecy.public_texts()).flat_map(words) {
            unknown.remove(word);
        }
        let mut values: BTreeSet<String> = secrecy.scalars().into_iter().collect();
        for line in &self.lines {
            let all: Vec<_> = words(line.as_bytes()).collect();
            let spelled_out = all.windows(SPELLED_OUT).any(|run| run.iter().all(|word| word.len() <= 2));
            let own: Vec<_> = all.into_iter().filter(|word| unknown.contains(word)).collect();
            if spelled_out || !own.is_empty() {
                let long = own.into_iter().filter(|word| word.len() >= MIN_WORD_BYTES);
                values.extend(long.map(|word| String::from_utf8_lossy(word).into_owned()).chain([line.clone()]));
            }
        }
        values.into_iter().collect()
    }
}

fn is_lower_case_name(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-.".contains(&byte))
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}
