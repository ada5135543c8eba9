//! Decrypting one file, and checking its MAC.
//!
//! A value counts as encrypted if it opens at its place. The file's own rules on suffixes and patterns are not needed
//! for that, and nothing authenticates them; a value that was moved or changed fails the MAC either way.

use std::iter::Peekable;

use davit_yaml::{Comment, Node, ParseOptions, Text, Value};
use sha2::{Digest, Sha256, Sha512};

use super::cipher::{Cipher, Sealed};
use super::data_key::DataKey;
use super::keys::Keys;
use super::write::Writer;
use crate::Error;
use crate::budget::Budget;

const METADATA: &str = "sops";

pub(super) fn data_key(text: &[u8], keys: &Keys, budget: &mut Budget) -> Result<DataKey, Error> {
    budget.work(text.len() / 16)?;
    let stream = davit_yaml::parse_stream(text, &ParseOptions::default(), &budget.yaml_limits())?;
    let first = stream.documents.iter().find(|document| !document.value.is_null());
    DataKey::read(metadata(first.map(|document| &document.value))?, keys)
}

fn metadata(first_document: Option<&Value>) -> Result<&Value, Error> {
    let found = first_document.and_then(|document| document.get(METADATA));
    found.ok_or_else(|| Error::invalid("it has no `sops` entry, so it is not encrypted"))
}

pub(super) fn decrypt(text: &[u8], cipher: Cipher, budget: &mut Budget) -> Result<String, Error> {
    budget.work(text.len() / 16)?;
    let stream = davit_yaml::parse_stream(text, &ParseOptions::default(), &budget.yaml_limits())?;
    let documents: Vec<_> = stream.documents.iter().filter(|document| !document.value.is_null()).collect();
    let metadata = metadata(documents.first().map(|document| &document.value))?;

    let mut reader = Reader {
        cipher,
        mac: Sha512::new(),
        mac_only_encrypted: metadata.get("mac_only_encrypted") == Some(&Value::Bool(true)),
        comments: stream.comments.iter().peekable(),
        last_place: String::new(),
        out: Writer::default(),
        budget,
    };
    if reader.mac_only_encrypted {
        reader.mac.update(Sha256::digest("sops"));
    }
    for (index, document) in documents.iter().enumerate() {
        let Value::Mapping(entries) = &document.value else {
            return Err(Error::invalid("a document is not a mapping"));
        };
        reader.out.start_document();
        for entry in entries.iter().filter(|entry| entry.key.as_str() != Some(METADATA)) {
            reader.entry(entry, "", 0)?;
        }
        reader.comments_before(documents.get(index + 1).map_or(u32::MAX, |next| next.origin.line), "", 0)?;
        reader.out.end_document();
    }
    reader.check_mac(metadata)
}

struct Reader<'a> {
    cipher: Cipher,
    mac: Sha512,
    mac_only_encrypted: bool,
    comments: Peekable<std::slice::Iter<'a, Comment>>,
    /// Of the last value, since a comment below it may belong to the same collection.
    last_place: String,
    out: Writer,
    budget: &'a mut Budget,
}

impl Reader<'_> {
    fn entry(&mut self, entry: &Node, parent: &str, depth: usize) -> Result<(), Error> {
        let not_text = || Error::invalid(format!("line {}: a key is not a string", entry.origin.line));
        let key = entry.key.as_str().ok_or_else(not_text)?;
        let place = format!("{parent}{key}:");
        self.comments_before(entry.origin.line + 1, &place, depth)?;
        self.budget.allocate(key.len() + 2 * depth)?;
        self.out.key(key, depth);
        self.value(&entry.value, &place, depth)
    }

    fn item(&mut self, item: &Node, place: &str, depth: usize) -> Result<(), Error> {
        self.comments_before(item.origin.line + 1, place, depth)?;
        // sops stores a comment in a list as an item.
        let comment = item.value.as_str().and_then(Sealed::parse).filter(|sealed| sealed.kind == "comment");
        if let Some(text) = comment.and_then(|sealed| self.cipher.open(&sealed, place)) {
            self.out.comment(&text, depth);
            return self.budget.allocate(text.len() + 2 * depth);
        }
        self.budget.allocate(2 * depth)?;
        self.out.item(depth);
        self.value(&item.value, place, depth)
    }

    fn value(&mut self, value: &Value, place: &str, depth: usize) -> Result<(), Error> {
        self.budget.work(1 + place.len() / 16)?;
        place.clone_into(&mut self.last_place);
        let written = self.out.values();
        match value {
            Value::Mapping(entries) => entries.iter().try_for_each(|entry| self.entry(entry, place, depth + 1))?,
            Value::Sequence(items) => items.iter().try_for_each(|item| self.item(item, place, depth + 1))?,
            scalar => return self.scalar(scalar, place),
        }
        if self.out.values() == written {
            self.out.empty(matches!(value, Value::Mapping(_)), depth + 1);
        }
        Ok(())
    }

    fn scalar(&mut self, stored: &Value, place: &str) -> Result<(), Error> {
        if let Value::String(text) = stored {
            self.budget.allocate(text.len())?;
        }
        let sealed = stored.as_str().and_then(Sealed::parse);
        let opened = sealed.and_then(|sealed| Some((sealed.kind, self.cipher.open(&sealed, place)?)));
        let value = match &opened {
            Some((kind, plain)) => typed(kind, plain).ok_or_else(|| Error::invalid("a value does not fit its type"))?,
            None => stored.clone(),
        };
        if opened.is_some() || !self.mac_only_encrypted {
            match &value {
                Value::String(text) => self.mac.update(text.as_bytes()),
                Value::Bool(flag) => self.mac.update(if *flag { "True" } else { "False" }),
                Value::Int(number) => self.mac.update(number.to_string()),
                Value::UInt(number) => self.mac.update(number.to_string()),
                Value::Float(number) if number.is_infinite() => {
                    self.mac.update(if *number > 0.0 { "+Inf" } else { "-Inf" })
                }
                Value::Float(number) => self.mac.update(number.to_string()),
                _ => {}
            }
        }
        self.out.scalar(&value)
    }

    /// Comments are kept for ytt's annotations. The MAC does not cover them.
    fn comments_before(&mut self, line: u32, next_place: &str, depth: usize) -> Result<(), Error> {
        while let Some(comment) = self.comments.next_if(|comment| comment.line < line) {
            let Some(sealed) = comment.text.as_str().and_then(|text| Sealed::parse(text.trim())) else {
                self.budget.allocate(comment.text.len() + 2 * depth)?;
                self.out.comment(&comment.text, depth);
                continue;
            };
            // The layout does not say which collection a comment was in, so each around it is tried.
            for place in [":"].into_iter().chain(enclosing(next_place)).chain(enclosing(&self.last_place)) {
                self.budget.work(1 + (place.len() + comment.text.len()) / 16)?;
                if let Some(text) = self.cipher.open(&sealed, place) {
                    self.budget.allocate(text.len() + 2 * depth)?;
                    self.out.comment(&text, depth);
                    break;
                }
            }
        }
        Ok(())
    }

    fn check_mac(self, metadata: &Value) -> Result<String, Error> {
        let field = |name| metadata.get(name).and_then(Value::as_str);
        let sealed = field("mac").and_then(Sealed::parse).ok_or_else(|| Error::invalid("it has no MAC"))?;
        let stored = self.cipher.open(&sealed, field("lastmodified").unwrap_or_default());
        if stored != Some(hex::encode_upper(self.mac.finalize()).into_bytes()) {
            return Err(Error::invalid("the MAC does not match: the file was changed after sops encrypted it"));
        }
        Ok(self.out.finish())
    }
}

fn enclosing(place: &str) -> impl Iterator<Item = &str> {
    place.rmatch_indices(':').map(|(colon, _)| &place[..=colon])
}

fn typed(kind: &str, plain: &[u8]) -> Option<Value> {
    let text = || std::str::from_utf8(plain).ok();
    match kind {
        "str" | "bytes" | "time" => Some(Value::String(Text::new(plain))),
        "int" => text()?.parse().map(Value::Int).or(text()?.parse().map(Value::UInt)).ok(),
        "float" => text()?.parse().map(Value::Float).ok(),
        "bool" => text()?.to_lowercase().parse().map(Value::Bool).ok(),
        _ => None,
    }
}
