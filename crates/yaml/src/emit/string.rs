//! Choosing and writing a string's style.

use base64::Engine;

use super::Writer;
use crate::{Error, resolve};

fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Tabs and characters beyond the basic plane are escaped too.
fn is_printable(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{A0}'..='\u{FFFD}') && c != '\u{FEFF}'
}

/// Whether every byte is printable ASCII or `also`. Without a branch, this compiles to vector instructions.
#[inline]
fn is_ascii_or(text: &[u8], also: u8) -> bool {
    text.iter().fold(true, |all, byte| all & ((b' '..=b'~').contains(byte) | (*byte == also)))
}

#[inline]
fn has_pair(text: &[u8], first: u8, second: u8) -> bool {
    text.iter().zip(text.iter().skip(1)).fold(false, |found, (a, b)| found | ((*a == first) & (*b == second)))
}

/// Whether the text can be a key without `? `.
#[inline]
pub(super) fn fits_key(text: &[u8]) -> bool {
    text.len() <= 128
        && (is_ascii_or(text, b' ')
            || std::str::from_utf8(text).map_or(text.len() < 52, |text| !text.contains(is_break)))
}

/// Whether one printable line reads back as the same text without quotes.
#[inline]
fn fits_plain(text: &[u8]) -> bool {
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
    ) && !has_pair(text, b':', b' ')
        && !has_pair(text, b' ', b'#')
}

impl Writer<'_> {
    pub(super) fn string(&mut self, text: &[u8], indent: usize) -> Result<(), Error> {
        self.admit(text.len(), 0)?;
        let is_word = |byte: &u8| byte.is_ascii_alphanumeric() | matches!(byte, b'-' | b'.' | b'/' | b'_');
        if text.len() < 32 && text.first().is_some_and(u8::is_ascii_alphabetic) && text.iter().all(is_word) {
            if resolve::non_string(text).is_none() {
                self.out.extend_from_slice(text);
                return Ok(());
            }
        } else if is_ascii_or(text, b'\n') && !text.is_empty() {
            if text.contains(&b'\n') {
                if !text.ends_with(b" ") && !has_pair(text, b' ', b'\n') {
                    return self.ascii_literal(text, indent);
                }
            } else if fits_plain(text) && !resolve::needs_quotes(text) {
                self.out.extend_from_slice(text);
                return Ok(());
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
        if resolve::needs_quotes(text.as_bytes())
            || !text.chars().all(is_printable)
            || (has_breaks && pairs().any(|(a, b)| a == ' ' && is_break(b)))
        {
            return self.double_quoted(text);
        }
        if text.contains('\n') {
            if text.ends_with(' ') {
                return self.double_quoted(text);
            }
            self.literal_header(text.chars());
            return self.lines(text, indent, true);
        }
        if !has_breaks && fits_plain(text.as_bytes()) {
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

    fn double_quoted(&mut self, text: &str) -> Result<(), Error> {
        // After a leading byte order mark, ytt escapes every character.
        let escape_all = text.starts_with('\u{FEFF}');
        self.out.push(b'"');
        for c in text.chars() {
            if !escape_all && is_printable(c) && !is_break(c) && c != '"' && c != '\\' {
                self.out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
                continue;
            }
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
