//! Short digests. They are stored, so they must come out the same in every release. None is 0, which means unknown.

use davit_model::digest::DigestKey;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{ObjectRef, names};

pub(crate) fn of_parts(parts: &[&str]) -> u64 {
    let mut bytes = Vec::with_capacity(128);
    parts.iter().for_each(|part| write_text(&mut bytes, part));
    shorten(&bytes)
}

/// Does not depend on the order of keys.
pub(crate) fn of_json(value: &Value) -> u64 {
    let mut bytes = Vec::with_capacity(1024);
    write_json(&mut bytes, value);
    shorten(&bytes)
}

pub(crate) fn combine(first: u64, second: u64) -> u64 {
    shorten([first.to_be_bytes(), second.to_be_bytes()].as_flattened())
}

/// Whoever reads the inventory must not be able to test guesses of what a Secret holds.
pub(crate) fn keyed(plain: u64, object: &ObjectRef, key: Option<&DigestKey>) -> u64 {
    key.filter(|_| plain != 0 && object.is(names::SECRET))
        .map_or(plain, |key| of_parts(&[&key.keyed(&plain.to_string())]))
}

fn shorten(bytes: &[u8]) -> u64 {
    Sha256::digest(bytes).iter().take(8).fold(0, |sum, byte| sum << 8 | u64::from(*byte)).max(1)
}

fn write_text(out: &mut Vec<u8>, text: &str) {
    out.extend_from_slice(text.as_bytes());
    // Never part of UTF-8, so it ends the text without doubt.
    out.push(0xff);
}

fn write_json(out: &mut Vec<u8>, value: &Value) {
    match value {
        Value::String(text) => {
            out.push(b'"');
            write_text(out, text);
        }
        Value::Array(items) => {
            out.push(b'[');
            items.iter().for_each(|item| write_json(out, item));
            out.push(0xfe);
        }
        Value::Object(map) => {
            let mut entries: Vec<_> = map.iter().collect();
            entries.sort_unstable_by_key(|(key, _)| *key);
            out.push(b'{');
            for (key, item) in entries {
                write_text(out, key);
                write_json(out, item);
            }
            out.push(0xfe);
        }
        scalar => write_text(out, &scalar.to_string()),
    }
}
