//! Keeping what came from a Secret out of logs and errors. ytt does this for its own messages.

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;

use davit_fetch::{File, Tree};
use davit_yaml::Value;

/// Shorter values, such as `1` or `web`, turn up inside any text by chance.
const MIN_VALUE_BYTES: usize = 4;

/// The files that the chain has read so far.
#[derive(Clone, Default)]
pub(crate) struct Secrecy {
    /// By where the content is in memory, so that a file read twice counts once.
    files: HashMap<usize, File>,
    public: HashMap<usize, File>,
    values: OnceLock<HashSet<String>>,
}

impl Secrecy {
    pub(crate) fn note(&mut self, file: &File) {
        if file.is_secret() {
            self.files.insert(file.content().as_ptr().addr(), file.clone());
            self.values.take();
        } else {
            self.public.insert(file.content().as_ptr().addr(), file.clone());
        }
    }

    pub(crate) fn public_texts(&self) -> impl Iterator<Item = &[u8]> {
        self.public.values().map(|file| &file.content()[..])
    }

    /// The keys in the secret files, which say what a value is for and are not secret themselves.
    pub(crate) fn keys(&self) -> HashSet<String> {
        let parse = |file: &File| davit_yaml::parse(file.content(), &davit_yaml::Limits::default()).ok();
        let mut keys = HashSet::new();
        self.files.values().filter_map(parse).flatten().for_each(|document| collect_keys(&document, &mut keys));
        keys
    }

    /// Whether the stream may hold anything secret.
    pub(crate) fn is_tainted(&self) -> bool {
        !self.files.is_empty()
    }

    /// Whether `text` is part of a Secret or holds a value from one.
    pub(crate) fn exposes(&self, text: &str) -> bool {
        self.files.values().any(|file| holds(file, text)) || self.values().iter().any(|value| text.contains(value))
    }

    /// Every value in the secret files, however short. A file that is not YAML is one value.
    pub(crate) fn scalars(&self) -> HashSet<String> {
        let mut values = HashSet::new();
        for file in self.files.values() {
            match davit_yaml::parse(file.content(), &davit_yaml::Limits::default()) {
                Ok(documents) => documents.iter().for_each(|document| collect_scalars(document, &mut values)),
                Err(_) => values.extend([String::from_utf8_lossy(file.content()).into_owned()]),
            }
        }
        values
    }

    fn values(&self) -> &HashSet<String> {
        self.values.get_or_init(|| {
            let mut values = self.scalars();
            for file in self.files.values() {
                values.extend(String::from_utf8_lossy(file.content()).lines().map(|line| line.trim().to_owned()));
            }
            values.retain(|value| value.len() >= MIN_VALUE_BYTES);
            values
        })
    }
}

/// Whether `text` is written out in a fetched file that is not secret.
pub(crate) fn is_public(text: &str, fetched: &Tree) -> bool {
    fetched.files_under("").any(|(_, file)| !file.is_secret() && holds(file, text))
}

fn holds(file: &File, text: &str) -> bool {
    memchr::memmem::find(file.content(), text.as_bytes()).is_some()
}

fn collect_keys(value: &Value, found: &mut HashSet<String>) {
    for node in value.children().iter().flat_map(|nodes| nodes.iter()) {
        // A mistyped line can turn a value into a key with nothing under it.
        found.extend(node.key.as_str().filter(|_| !node.value.is_null()).map(str::to_owned));
        collect_keys(&node.value, found);
    }
}

fn collect_scalars(value: &Value, found: &mut HashSet<String>) {
    match value {
        Value::String(text) => found.extend([text.to_string_lossy().trim().to_owned()]),
        Value::Int(number) => found.extend([number.to_string()]),
        Value::UInt(number) => found.extend([number.to_string()]),
        Value::Float(number) => found.extend([number.to_string()]),
        Value::Sequence(nodes) | Value::Mapping(nodes) => {
            nodes.iter().for_each(|node| collect_scalars(&node.value, found))
        }
        Value::Null | Value::Bool(_) => {}
    }
}
