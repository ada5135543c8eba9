//! The text of plain, quoted and block scalars.

use super::Parser;
use super::cursor::is_separator;
use crate::{Error, ErrorKind, Text};

impl<'a> Parser<'a> {
    /// Reads a plain scalar, which goes on over lines that are indented by more than `indent`.
    #[inline(always)]
    pub(super) fn plain(&mut self, indent: isize, in_flow: bool) -> Result<Text, Error> {
        let first = self.plain_line(in_flow);
        self.buffer.clear();
        while let Some(breaks) = self.plain_continues(indent)? {
            let more = self.plain_line(in_flow);
            if more.is_empty() {
                break;
            }
            if self.buffer.is_empty() {
                self.buffer.extend_from_slice(first);
            }
            self.fold(breaks);
            self.buffer.extend_from_slice(more);
        }
        Ok(Text::new(if self.buffer.is_empty() { first } else { &self.buffer }))
    }

    /// Steps over line breaks, and counts them if a plain scalar goes on after them.
    #[inline(always)]
    fn plain_continues(&mut self, indent: isize) -> Result<Option<usize>, Error> {
        let mut breaks = 0;
        while self.peek() == b'\n' {
            self.next_line();
            breaks += 1;
            if self.peek() == b'\t' {
                let indented = self.column() > indent;
                self.skip_blanks();
                if !indented && !matches!(self.peek(), b'\n' | b'#' | 0) {
                    return Err(self.syntax("found a tab character where spaces must indent"));
                }
            }
        }
        let ends =
            breaks == 0 || self.column() <= indent || matches!(self.peek(), b'#' | 0) || self.at_document_marker();
        Ok((!ends).then_some(breaks))
    }

    #[inline]
    fn plain_line(&mut self, in_flow: bool) -> &'a [u8] {
        let start = self.at;
        loop {
            let rest = &self.text[self.at..];
            let found = if in_flow {
                rest.iter().position(|byte| b"\n:#,[]{}".contains(byte))
            } else {
                memchr::memchr3(b'\n', b':', b'#', rest)
            };
            self.at += found.unwrap_or(rest.len());
            match self.peek() {
                b':' if !is_separator(self.byte(self.at + 1)) => self.at += 1,
                b'#' if self.at == start || !is_separator(self.byte(self.at - 1)) => self.at += 1,
                _ => return self.text[start..self.at].trim_ascii_end(),
            }
        }
    }

    /// One line break reads as a space, and each further one as itself.
    fn fold(&mut self, breaks: usize) {
        match breaks {
            1 => self.buffer.push(b' '),
            _ => self.buffer.extend(std::iter::repeat_n(b'\n', breaks - 1)),
        }
    }

    #[inline(never)]
    pub(super) fn quoted(&mut self) -> Result<Text, Error> {
        let quote = self.peek();
        let escape = if quote == b'"' { b'\\' } else { quote };
        let unclosed = Error::at(ErrorKind::Syntax("a quoted string is not closed"), self.line);
        self.at += 1;
        self.buffer.clear();
        loop {
            let rest = &self.text[self.at..];
            let Some(length) = memchr::memchr3(quote, escape, b'\n', rest) else { return Err(unclosed) };
            let run = &rest[..length];
            self.at += length;
            self.buffer.extend_from_slice(if self.peek() == b'\n' { run.trim_ascii_end() } else { run });
            match (self.peek(), self.byte(self.at + 1)) {
                (b'\'', b'\'') => {
                    self.buffer.push(b'\'');
                    self.at += 2;
                }
                (b'\n', _) | (b'\\', b'\n') => {
                    let joined = self.peek() == b'\\';
                    self.at += usize::from(joined);
                    let mut breaks = 0;
                    while self.peek() == b'\n' {
                        self.next_line();
                        if self.at_document_marker() {
                            return Err(unclosed);
                        }
                        self.skip_blanks();
                        breaks += 1;
                    }
                    if !joined || breaks > 1 {
                        self.fold(breaks);
                    }
                }
                (b'\\', code) => self.escape(code)?,
                _ => {
                    self.at += 1;
                    return Ok(Text::new(&self.buffer));
                }
            }
        }
    }

    fn escape(&mut self, code: u8) -> Result<(), Error> {
        self.at += 2;
        let character = match code {
            b'0' => '\0',
            b'a' => '\x07',
            b'b' => '\x08',
            b't' | b'\t' => '\t',
            b'n' => '\n',
            b'v' => '\x0B',
            b'f' => '\x0C',
            b'r' => '\r',
            b'e' => '\x1B',
            b' ' | b'"' | b'\'' | b'/' | b'\\' => char::from(code),
            b'N' => '\u{85}',
            b'_' => '\u{A0}',
            b'L' => '\u{2028}',
            b'P' => '\u{2029}',
            b'x' => self.code_point(2)?,
            b'u' => self.code_point(4)?,
            b'U' => self.code_point(8)?,
            _ => {
                return Err(self.syntax("found an unknown escape character; double the backslash or use single quotes"));
            }
        };
        self.buffer.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        Ok(())
    }

    fn code_point(&mut self, width: usize) -> Result<char, Error> {
        let number = match self.hexadecimal(width) {
            // JSON writes a character beyond the basic plane as two escapes.
            Some(high @ 0xD800..0xDC00) if self.text[self.at..].starts_with(b"\\u") => {
                self.at += 2;
                let low = self.hexadecimal(4).filter(|low| (0xDC00..0xE000).contains(low));
                low.map(|low| 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00))
            }
            number => number,
        };
        number.and_then(char::from_u32).ok_or_else(|| self.syntax("found an invalid Unicode escape"))
    }

    fn hexadecimal(&mut self, width: usize) -> Option<u32> {
        let digits = self.text.get(self.at..self.at + width)?;
        self.at += width;
        digits.iter().try_fold(0, |sum, digit| Some(sum << 4 | char::from(*digit).to_digit(16)?))
    }

    /// Reads `|` or `>` text, and stops at the first token of the line after it.
    pub(super) fn block_scalar(&mut self, parent: isize) -> Result<Text, Error> {
        let folded = self.peek() == b'>';
        let (chomping, mut indent) = self.block_header(parent)?;
        self.buffer.clear();
        let (mut breaks, mut widest_blank, mut started, mut was_indented) = (0, 0, false, false);
        let mut ends_with_break = false;
        while self.peek() == b'\n' {
            if started && breaks == 0 {
                ends_with_break = true;
            }
            self.next_line();
            let spaces = self.column();
            if self.peek() == b'\n' && indent.is_none_or(|indent| spaces <= indent) {
                widest_blank = widest_blank.max(spaces);
                breaks += 1;
                continue;
            }
            let indent = *indent.get_or_insert(spaces.max(widest_blank).max(parent + 1).max(1));
            if spaces < indent || (spaces == indent && self.peek() == 0) {
                break;
            }
            let end = self.line_end();
            let line = &self.text[self.line_start + indent as usize..end];
            let is_indented = matches!(line.first(), Some(b' ' | b'\t'));
            if started && folded && !is_indented && !was_indented {
                self.fold(breaks + 1);
            } else {
                self.buffer.extend(std::iter::repeat_n(b'\n', breaks + usize::from(started)));
            }
            self.buffer.extend_from_slice(line);
            (self.at, breaks, started, was_indented, ends_with_break) = (end, 0, true, is_indented, false);
        }
        let kept = match chomping {
            Some(b'-') => 0,
            Some(_) => usize::from(ends_with_break) + breaks,
            None => usize::from(ends_with_break),
        };
        self.buffer.extend(std::iter::repeat_n(b'\n', kept));
        Ok(Text::new(&self.buffer))
    }

    /// The chomping indicator and the stated indentation. ytt does not see a comment here, so it is dropped.
    fn block_header(&mut self, parent: isize) -> Result<(Option<u8>, Option<isize>), Error> {
        let (mut chomping, mut indent) = (None, None);
        loop {
            self.at += 1;
            match self.peek() {
                sign @ (b'+' | b'-') if chomping.is_none() => chomping = Some(sign),
                digit @ b'1'..=b'9' if indent.is_none() => indent = Some(parent.max(0) + isize::from(digit - b'0')),
                _ => break,
            }
        }
        self.skip_blanks();
        if !matches!(self.peek(), b'#' | b'\n' | 0) {
            return Err(self.syntax("did not find expected comment or line break after '|' or '>'"));
        }
        self.at = self.line_end();
        Ok((chomping, indent))
    }
}
