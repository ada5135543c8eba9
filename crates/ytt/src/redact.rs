//! Keeps secrets out of messages.
//!
//! A program can compute anything from a secret, so searching a message for the secret is not enough. Instead a
//! word of a message is shown only if it is known to be public: it is written in an input that is not secret, or
//! it is a key, not a value, of a secret one.

use davit_starlark::rewrite_quoted;
use davit_yaml::Value as Yaml;
use foldhash::HashSet;

use crate::Input;
use crate::input::ValuesContent;

const WITHHELD: &str = "<redacted>";
/// Shorter words turn up anywhere, so they could spell out a secret. They need a public neighbour.
const SHORT: usize = 3;

#[derive(Default)]
pub(crate) struct Redactor {
    public: Vec<String>,
    keys: HashSet<String>,
    secret: Vec<String>,
}

/// Where the words of one message turn up in the inputs.
struct Sightings<'a> {
    secret: HashSet<&'a str>,
    public: HashSet<&'a str>,
    /// Neighbours in a public input.
    pairs: HashSet<(&'a str, &'a str)>,
}

fn is_gap(c: char) -> bool {
    c.is_whitespace() || "\"'`,;:.=()[]{}".contains(c)
}

/// Each word with its offset.
fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.split(is_gap)
        .filter(|word| !word.is_empty())
        .map(move |word| (word.as_ptr().addr() - text.as_ptr().addr(), word))
}

impl Redactor {
    /// `None` if no input is secret.
    pub(crate) fn new(input: &Input, limits: &davit_yaml::Limits) -> Option<Self> {
        if !input.files.iter().any(|file| file.secret) && !input.data_values.iter().any(|values| values.secret) {
            return None;
        }
        let mut redactor = Self::default();
        for file in &input.files {
            redactor.public.push(file.path.clone());
            redactor.add_text(&file.content, file.secret, limits);
        }
        for values in &input.data_values {
            match &values.content {
                ValuesContent::File(file) => redactor.add_text(&file.content, values.secret, limits),
                ValuesContent::Document(document) => redactor.add_tree(document, values.secret, 0),
                ValuesContent::Text { key, text, .. } => {
                    redactor.public.push(key.clone());
                    redactor.add_tree(&String::from_utf8_lossy(text).into_owned().into(), values.secret, 0);
                }
            }
        }
        Some(redactor)
    }

    fn add_text(&mut self, text: &[u8], is_secret: bool, limits: &davit_yaml::Limits) {
        match is_secret.then(|| davit_yaml::parse(text, limits)) {
            None => self.public.push(String::from_utf8_lossy(text).replace("\\n", " ")),
            Some(Ok(documents)) => documents.iter().for_each(|document| self.add_tree(document, true, 0)),
            Some(Err(_)) => self.secret.push(String::from_utf8_lossy(text).into_owned()),
        }
    }

    fn add_tree(&mut self, value: &Yaml, is_secret: bool, depth: usize) {
        let scalar = match value {
            Yaml::String(text) => Some(text.to_string()),
            Yaml::Int(number) => Some(number.to_string()),
            _ => None,
        };
        if is_secret {
            self.secret.extend(scalar)
        } else {
            self.public.extend(scalar)
        }
        for node in value.children().iter().flat_map(|nodes| nodes.iter()).filter(|_| depth < 1000) {
            // A mistyped line can turn a value into a key with nothing under it, or one with spaces or a colon.
            let is_name =
                |key: &&str| !node.value.is_null() && key.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c));
            self.keys.extend(node.key.as_str().filter(is_name).map(str::to_owned));
            self.add_tree(&node.value, is_secret, depth + 1);
        }
    }

    /// The message with its quoted parts redacted. The inputs are read once, as no budget covers this work.
    pub(crate) fn redact(&self, message: &str) -> String {
        let spaced = rewrite_quoted(message, |quoted| format!(" {quoted} "));
        let wanted: HashSet<&str> = words(&spaced).map(|(_, word)| word).collect();
        let sightings = self.look_for(&wanted);
        rewrite_quoted(message, |quoted| self.redact_quoted(quoted, &sightings))
    }

    fn look_for<'a>(&'a self, wanted: &HashSet<&'a str>) -> Sightings<'a> {
        let secret: HashSet<&str> = self
            .secret
            .iter()
            .flat_map(|text| words(text))
            .map(|(_, word)| word)
            .filter(|word| wanted.contains(word))
            .collect();
        let (mut public, mut pairs) = (HashSet::default(), HashSet::default());
        for source in self.public.iter().chain(&self.keys) {
            let mut previous = None;
            for (_, word) in words(source) {
                let current = Some(word).filter(|word| wanted.contains(word));
                public.extend(current);
                pairs.extend(previous.zip(current));
                previous = current;
            }
        }
        Sightings { secret, public, pairs }
    }

    fn redact_quoted<'a>(&self, text: &'a str, sightings: &Sightings<'a>) -> String {
        if self.keys.contains(text) {
            return text.into();
        }
        let Sightings { secret, public, pairs } = sightings;
        let found: Vec<_> = words(text).collect();
        let is_pair = |first: Option<usize>| {
            first.and_then(|at| found.get(at..at + 2)).is_some_and(|pair| {
                pairs.contains(&(pair[0].1, pair[1].1))
                    && pair.iter().any(|(_, word)| word.len() >= SHORT && !secret.contains(word))
            })
        };
        let is_shown = |at: usize, word: &str| {
            let stands_alone = word.len() >= SHORT && !word.starts_with(|c: char| c.is_ascii_digit() || c == '-');
            !secret.contains(word)
                && ((stands_alone && public.contains(word)) || is_pair(at.checked_sub(1)) || is_pair(Some(at)))
        };
        let (mut result, mut done) = (String::new(), 0);
        for (at, (offset, word)) in found.iter().enumerate() {
            let shown = is_shown(at, word);
            if shown || !result.ends_with(WITHHELD) {
                result += punctuation(&text[done..*offset]);
                result += if shown { word } else { WITHHELD };
            }
            done = offset + word.len();
        }
        if found.is_empty() && !text.is_empty() { WITHHELD.into() } else { result + punctuation(&text[done..]) }
    }
}

/// A long run of punctuation may be a secret itself.
fn punctuation(gap: &str) -> &str {
    if gap.trim().len() > 3 { " " } else { gap }
}
