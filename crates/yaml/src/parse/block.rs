//! Collections that are structured by indentation.

use super::Parser;
use super::cursor::is_separator;
use super::node::{Content, Properties};
use crate::{Error, Text, Value, resolve, scan};

const MISPLACED_COLON: &str =
    "mapping values are not allowed here; check the indentation, or quote a string that holds ': '";

/// What comes before a block node.
#[derive(Clone, Copy)]
pub(super) struct Place {
    /// The column of the enclosing collection.
    indent: isize,
    /// A collection may start on the same line, as after `- `.
    compact: bool,
    /// A sequence may stand at the enclosing column, as under a key.
    under_key: bool,
}

impl Place {
    pub(super) const DOCUMENT: Self = Self { indent: -1, compact: false, under_key: false };
}

/// A key that has been read, up to its colon.
struct Key {
    /// `None` for the merge key.
    value: Option<Value>,
    line: u32,
}

impl<'a> Parser<'a> {
    /// `outer` holds the properties from earlier lines.
    pub(super) fn block_node(&mut self, place: Place, outer: Properties<'a>) -> Result<Value, Error> {
        self.skip_to_token()?;
        let (column, line, starts_line) = (self.column(), self.line, self.starts_line());
        let may_open = starts_line || place.compact;
        let is_item = self.at_indicator(b'-');
        let outside = column < place.indent || (column == place.indent && !(is_item && place.under_key));
        if self.at_document_end() || (starts_line && outside) {
            return self.finish(Content::nothing(), outer);
        }
        if may_open && (is_item || self.at_indicator(b'?')) {
            let value = if is_item { self.block_sequence(column)? } else { self.block_mapping(column, None)? };
            return self.finish(Content::Complete(value), outer);
        }
        if may_open && self.word_key().is_some() {
            let mapping = self.block_mapping(column, None)?;
            return self.finish(Content::Complete(mapping), outer);
        }
        let mut own = Properties::default();
        if matches!(self.peek(), b'&' | b'!') {
            own = self.properties()?;
            if matches!(self.peek(), b'\n' | b'#' | 0) {
                return self.block_node(Place { compact: false, ..place }, self.combine(outer, own)?);
            }
        }
        let content = match self.peek() {
            b'|' | b'>' => Content::Quoted(self.block_scalar(place.indent)?),
            _ => self.key_or_value(place.indent, own)?,
        };
        if self.starts_line() || !self.at_indicator(b':') {
            let properties = if outer.is_empty() { own } else { self.combine(outer, own)? };
            return self.finish(content, properties);
        }
        if !may_open || line != self.line {
            return Err(self.syntax(MISPLACED_COLON));
        }
        let key = self.key(content, own)?;
        let mapping = self.block_mapping(column, Some(key))?;
        self.finish(Content::Complete(mapping), outer)
    }

    #[inline]
    fn key_or_value(&mut self, indent: isize, own: Properties<'a>) -> Result<Content, Error> {
        if !own.is_empty() && self.at_indicator(b':') {
            return Ok(Content::nothing());
        }
        let content = self.inline_content(indent, false)?;
        if !self.starts_line() {
            self.skip_blanks();
        }
        Ok(content)
    }

    #[inline]
    fn key(&mut self, content: Content, properties: Properties<'a>) -> Result<Key, Error> {
        let value = if content.is_merge_key() { None } else { Some(self.finish(content, properties)?) };
        self.at += 1;
        Ok(Key { value, line: self.line })
    }

    fn block_sequence(&mut self, indent: isize) -> Result<Value, Error> {
        let start = self.open_collection()?;
        loop {
            let line = self.line;
            self.at += 1;
            let value = self.block_node(Place { indent, compact: true, under_key: false }, Properties::default())?;
            self.add(Value::Null, value, line)?;
            if !self.continues(indent, "did not find expected '-' indicator")? || !self.at_indicator(b'-') {
                return Ok(self.close_sequence(start));
            }
        }
    }

    fn block_mapping(&mut self, indent: isize, mut first: Option<Key>) -> Result<Value, Error> {
        let start = self.open_collection()?;
        loop {
            if first.is_none()
                && let Some(word) = self.word_key()
            {
                let line = self.line;
                self.at += word.len() + 1;
                let value = self.entry_value(indent)?;
                self.add(Value::String(Text::new(word)), value, line)?;
            } else if first.is_none() && self.at_indicator(b'?') {
                self.explicit_entry(indent)?;
            } else {
                let key = match first.take() {
                    Some(key) => key,
                    None => self.next_key(indent)?,
                };
                let value = self.entry_value(indent)?;
                match key.value {
                    Some(name) => self.add(name, value, key.line)?,
                    None => self.merge(&value, key.line)?,
                }
            }
            if !self.continues(indent, "did not find expected key; check the indentation and quotes")? {
                return self.close_mapping(start);
            }
        }
    }

    /// The next key, if it is a plain word. Such a key needs none of the checks that others do.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn word_key(&self) -> Option<&'a [u8]> {
        let word = scan::word(&self.text[self.at..])?;
        let end = self.at + word.len();
        let is_key = self.byte(end) == b':' && is_separator(self.byte(end + 1));
        (is_key && !self.options.strict && resolve::non_string(word).is_none()).then_some(word)
    }

    /// What follows a key's colon. Mostly that is a plain scalar on the same line.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn entry_value(&mut self, indent: isize) -> Result<Value, Error> {
        if self.peek() != b' ' || !self.byte(self.at + 1).is_ascii_alphanumeric() {
            return self.block_node(Place { indent, compact: false, under_key: true }, Properties::default());
        }
        self.at += 1;
        let text = self.plain(indent, false)?;
        if !self.starts_line() && self.at_indicator(b':') {
            return Err(self.syntax(MISPLACED_COLON));
        }
        self.finish(Content::Plain(text), Properties::default())
    }

    fn next_key(&mut self, indent: isize) -> Result<Key, Error> {
        let line = self.line;
        let properties = self.properties()?;
        let content = self.key_or_value(indent, properties)?;
        if line != self.line || !self.at_indicator(b':') {
            return Err(Error::at(crate::ErrorKind::Syntax("could not find expected ':' after a key"), line));
        }
        self.key(content, properties)
    }

    /// `? key`, then perhaps `: value`.
    fn explicit_entry(&mut self, indent: isize) -> Result<(), Error> {
        let (place, line) = (Place { indent, compact: true, under_key: true }, self.line);
        self.at += 1;
        let key = self.block_node(place, Properties::default())?;
        self.skip_to_token()?;
        let mut value = Value::Null;
        if self.starts_line() && self.column() == indent && self.at_indicator(b':') {
            self.at += 1;
            value = self.block_node(place, Properties::default())?;
        }
        self.add(key, value, line)
    }

    /// Whether the next token stands at a collection's column.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn continues(&mut self, indent: isize, problem: &'static str) -> Result<bool, Error> {
        self.skip_to_token()?;
        if self.at_document_end() {
            return Ok(false);
        }
        if !self.starts_line() || self.column() > indent {
            return Err(self.syntax(problem));
        }
        Ok(self.column() == indent)
    }
}
