//! Block-style YAML, byte for byte as ytt writes it.

mod json;
mod string;

use std::io::Write;

pub use json::{JsonStyle, to_json_text};

use crate::{Error, ErrorKind, Limits, Node, Value, format_float};

/// Writes the documents with `---` between them. Empty ones are written too: see [`Value::is_empty`].
pub fn to_yaml<'a>(documents: impl IntoIterator<Item = &'a Value>, limits: &Limits) -> Result<String, Error> {
    let mut writer = Writer { out: Vec::new(), limits };
    for document in documents {
        if !writer.out.is_empty() {
            writer.out.extend_from_slice(b"---\n");
        }
        writer.node(document, if has_children(document) { 0 } else { 2 }, 0)?;
        writer.end_line();
    }
    writer.finish()
}

struct Writer<'a> {
    out: Vec<u8>,
    limits: &'a Limits,
}

fn has_children(value: &Value) -> bool {
    value.children().is_some_and(|children| !children.is_empty())
}

/// Whether it can stand without `? `.
fn is_simple_key(key: &Value) -> bool {
    match key {
        Value::String(text) => string::fits_key(text),
        _ => !has_children(key),
    }
}

impl Writer<'_> {
    /// Checks the limits before `bytes` more are written at `depth`.
    #[inline]
    fn admit(&self, bytes: usize, depth: usize) -> Result<(), Error> {
        if depth > self.limits.depth {
            return Err(ErrorKind::Depth(self.limits.depth).into());
        }
        if self.out.len().saturating_add(bytes) > self.limits.output_bytes {
            return Err(ErrorKind::Output(self.limits.output_bytes).into());
        }
        Ok(())
    }

    fn finish(self) -> Result<String, Error> {
        self.admit(0, 0)?;
        String::from_utf8(self.out).map_err(|_| ErrorKind::Syntax("the text is not UTF-8").into())
    }

    #[inline]
    fn end_line(&mut self) {
        if self.out.last() != Some(&b'\n') {
            self.out.push(b'\n');
        }
    }

    #[inline]
    fn spaces(&mut self, count: usize) {
        self.out.resize(self.out.len() + count, b' ');
    }

    #[inline]
    fn new_line(&mut self, indent: usize) {
        // A block scalar can end with a Unicode line separator, which serves as the break.
        if !matches!(self.out[..], [.., 0xE2, 0x80, 0xA8 | 0xA9]) {
            self.end_line();
        }
        self.spaces(indent);
    }

    fn display(&mut self, value: impl std::fmt::Display) {
        // Writing to a vector cannot fail.
        let _ = write!(self.out, "{value}");
    }

    /// Writes `value` from the current column; its further lines start at `indent`.
    fn node(&mut self, value: &Value, indent: usize, depth: usize) -> Result<(), Error> {
        self.admit(0, depth)?;
        match value {
            Value::Null => self.out.extend_from_slice(b"null"),
            Value::Bool(value) => self.out.extend_from_slice(if *value { b"true" } else { b"false" }),
            Value::Int(value) => self.display(value),
            Value::UInt(value) => self.display(value),
            Value::Float(value) if value.is_nan() => self.display(".nan"),
            Value::Float(value) if value.is_infinite() => self.display(if *value > 0.0 { ".inf" } else { "-.inf" }),
            Value::Float(value) => self.display(format_float(*value, None)),
            Value::String(text) => self.string(text, indent)?,
            Value::Sequence(items) if items.is_empty() => self.out.extend_from_slice(b"[]"),
            Value::Mapping(entries) if entries.is_empty() => self.out.extend_from_slice(b"{}"),
            Value::Sequence(nodes) | Value::Mapping(nodes) => {
                for (position, node) in nodes.iter().enumerate() {
                    if position > 0 {
                        self.new_line(indent);
                    }
                    if let Value::Mapping(_) = value {
                        self.entry(node, indent, depth + 1)?;
                    } else {
                        self.out.extend_from_slice(b"- ");
                        self.node(&node.value, indent + 2, depth + 1)?;
                    }
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn entry(&mut self, entry: &Node, indent: usize, depth: usize) -> Result<(), Error> {
        match &entry.key {
            Value::String(text) if string::is_plain_word(text) => {
                self.admit(text.len(), depth)?;
                self.out.extend_from_slice(text);
            }
            key if is_simple_key(key) => self.node(key, indent + 2, depth)?,
            key => {
                self.out.extend_from_slice(b"? ");
                self.node(key, indent + 2, depth)?;
                self.new_line(indent);
                self.out.extend_from_slice(b": ");
                return self.node(&entry.value, indent + 2, depth);
            }
        }
        if !has_children(&entry.value) {
            self.out.extend_from_slice(b": ");
            return self.node(&entry.value, indent + 2, depth);
        }
        let indent = if let Value::Mapping(_) = entry.value { indent + 2 } else { indent };
        self.out.extend_from_slice(b":\n");
        self.spaces(indent);
        self.node(&entry.value, indent, depth)
    }
}
