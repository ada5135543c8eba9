//! Choosing and writing a string's style.

use base64::Engine;

use super::Writer;
use crate::scan::{self, any_pair};
use crate::{Error, resolve};

fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Tabs and characters beyond the basic plane are escaped too.
fn is_printable(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{A0}'..='\u{FFFD}') && c != '\u{FEFF}'
}

#[inline]
fn is_visible(byte: u8) -> bool {
    (b' '..=b'~').contains(&byte)
}

/// Whether the text is one short word that reads back as a string.
#[inline]
pub(super) fn is_plain_word(text: &[u8]) -> bool {
    text.len() <= 32
        && scan::word(text).is_some_and(|word| word.len() == text.len())
        && resolve::non_string(text).is_none()
}

/// Whether the text can be a key without `? `.
#[inline]
pub(super) fn fits_key(text: &[u8]) -> bool {
    text.len() <= 128
        && (text.iter().copied().all(is_visible)
            || std::str::from_utf8(text).map_or(text.len() < 52, |text| !text.contains(is_break)))
}

/// Whether these neighbours would start a value or a comment.
#[inline]
fn ends_plain(before: u8, byte: u8) -> bool {
    ((before == b':') & (byte == b' ')) | ((before == b' ') & (byte == b'#'))
}

/// Whether a line can start and end as this one does without quotes.
#[inline]
fn has_plain_ends(text: &[u8]) -> bool {
    !matches!(
        text,
        [
            b' ' | b'#'
                | b','
                | b'['
                | b']'
                | b'{'
                | b'}'
                | b'&'
                | b'*'
                | b'!'
                | b'|'
                | b'>'
                | b'\''
                | b'"'
                | b'%'
                | b'@'
                | b'`',
            ..
        ] | [b'-' | b'?']
            | [b'-' | b'?', b' ', ..]
            | [b'-', b'-', b'-', ..]
            | [b'.', b'.', b'.', ..]
            | [.., b' ' | b':']
    )
}

impl Writer<'_> {
    #[inline]
    pub(super) fn string(&mut self, text: &[u8], indent: usize) -> Result<(), Error> {
        self.admit(text.len(), 0)?;
        if !is_plain_word(text) {
            return self.phrase(text, indent);
        }
        self.out.extend_from_slice(text);
        Ok(())
    }

    /// ASCII is written here, in few passes.
    fn phrase(&mut self, text: &[u8], indent: usize) -> Result<(), Error> {
        if resolve::needs_quotes(text) {
            return self.double_quoted(&String::from_utf8_lossy(text));
        }
        if has_plain_ends(text) && !any_pair(text, |before, byte| !is_visible(byte) | ends_plain(before, byte)) {
            self.out.extend_from_slice(text);
            return Ok(());
        }
        if !any_pair(text, |before, byte| !is_visible(byte) & ((byte != b'\n') | (before == b' '))) {
            if memchr::memchr(b'\n', text).is_none() {
                self.single_quoted(text);
                return Ok(());
            }
            if !text.ends_with(b" ") {
                return self.ascii_literal(text, indent);
            }
        }
        match std::str::from_utf8(text) {
            Ok(text) => self.unusual_string(text, indent),
            Err(_) => self.binary(text, indent),
        }
    }

    fn unusual_string(&mut self, text: &str, indent: usize) -> Result<(), Error> {
        let pairs = || text.chars().zip(text.chars().skip(1));
        let has_breaks = text.contains(is_break);
        if !text.chars().all(is_printable) || (has_breaks && pairs().any(|(a, b)| a == ' ' && is_break(b))) {
            return self.double_quoted(text);
        }
        if text.contains('\n') {
            if text.ends_with(' ') {
                return self.double_quoted(text);
            }
            self.literal_header(text.chars());
            return self.lines(text, indent, true);
        }
        if !has_breaks && has_plain_ends(text.as_bytes()) && !any_pair(text.as_bytes(), ends_plain) {
            self.out.extend_from_slice(text.as_bytes());
        } else if has_breaks && pairs().any(|(a, b)| is_break(a) && b == ' ') {
            self.double_quoted(text)?;
        } else {
            self.out.push(b'\'');
            self.lines(&text.replace('\'', "''"), indent, false)?;
            self.out.push(b'\'');
        }
        Ok(())
    }

    fn single_quoted(&mut self, mut line: &[u8]) {
        self.out.push(b'\'');
        while let Some(at) = memchr::memchr(b'\'', line) {
            self.out.extend_from_slice(&line[..=at]);
            self.out.push(b'\'');
            line = &line[at + 1..];
        }
        self.out.extend_from_slice(line);
        self.out.push(b'\'');
    }

    fn literal_header(&mut self, text: impl DoubleEndedIterator<Item = char> + Clone) {
        self.out.push(b'|');
        if text.clone().next().is_some_and(|first| first == ' ' || is_break(first)) {
            self.out.push(b'2');
        }
        let mut backwards = text.rev();
        if !backwards.next().is_some_and(is_break) {
            self.out.push(b'-');
        } else if backwards.next().is_none_or(is_break) {
            self.out.push(b'+');
        }
        self.out.push(b'\n');
    }

    fn ascii_literal(&mut self, mut text: &[u8], indent: usize) -> Result<(), Error> {
        self.literal_header(text.iter().map(|byte| char::from(*byte)));
        while !text.is_empty() {
            let line;
            (line, text) = text.split_at(memchr::memchr(b'\n', text).map_or(text.len(), |at| at + 1));
            if line != b"\n" {
                self.admit(indent, 0)?;
                self.spaces(indent);
            }
            self.out.extend_from_slice(line);
        }
        Ok(())
    }

    fn lines(&mut self, text: &str, indent: usize, indent_first: bool) -> Result<(), Error> {
        for (number, line) in text.split_inclusive(is_break).enumerate() {
            if (indent_first || number > 0) && !line.starts_with(is_break) {
                self.admit(indent, 0)?;
                self.spaces(indent);
            }
            self.out.extend_from_slice(line.as_bytes());
        }
        Ok(())
    }

    fn double_quoted(&mut self, mut text: &str) -> Result<(), Error> {
        // After a leading byte order mark, ytt escapes every character.
        let escape_all = text.starts_with('\u{FEFF}');
        let is_escaped = |c: char| escape_all || !is_printable(c) || is_break(c) || c == '"' || c == '\\';
        self.out.push(b'"');
        while let Some((at, c)) = text.char_indices().find(|(_, c)| is_escaped(*c)) {
            self.out.extend_from_slice(&text.as_bytes()[..at]);
            text = &text[at + c.len_utf8()..];
            self.admit(0, 0)?;
            self.out.push(b'\\');
            match c {
                '\0' => self.out.push(b'0'),
                '\x07'..='\r' => self.out.push(b"abtnvfr"[c as usize - 7]),
                '\x1B' => self.out.push(b'e'),
                '"' | '\\' => self.out.push(c as u8),
                '\u{85}' => self.out.push(b'N'),
                '\u{A0}' => self.out.push(b'_'),
                '\u{2028}' => self.out.push(b'L'),
                '\u{2029}' => self.out.push(b'P'),
                ..='\u{FF}' => self.display(format_args!("x{:02X}", c as u32)),
                '\u{100}'..='\u{FFFF}' => self.display(format_args!("u{:04X}", c as u32)),
                _ => self.display(format_args!("U{:08X}", c as u32)),
            }
        }
        self.out.extend_from_slice(text.as_bytes());
        self.out.push(b'"');
        Ok(())
    }

    fn binary(&mut self, bytes: &[u8], indent: usize) -> Result<(), Error> {
        const WIDTH: usize = 70;
        let encoded = base64::prelude::BASE64_STANDARD.encode(bytes).into_bytes();
        self.out.extend_from_slice(b"!!binary ");
        if encoded.len() < WIDTH {
            self.out.extend(encoded);
            return Ok(());
        }
        let lines: Vec<u8> = encoded.chunks(WIDTH).flat_map(|line| line.iter().chain(b"\n")).copied().collect();
        self.ascii_literal(&lines, indent)
    }
}
