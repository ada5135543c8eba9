//! Moving through the text. A zero byte stands for its end, as the text holds none.

use super::{Comment, Parser};
use crate::{Error, Text, scan};

#[inline]
pub(super) fn is_separator(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | 0)
}

impl Parser<'_> {
    #[inline]
    pub(super) fn byte(&self, at: usize) -> u8 {
        self.text.get(at).copied().unwrap_or(0)
    }

    #[inline]
    pub(super) fn peek(&self) -> u8 {
        self.byte(self.at)
    }

    #[inline]
    pub(super) fn column(&self) -> isize {
        (self.at - self.line_start) as isize
    }

    #[inline]
    pub(super) fn starts_line(&self) -> bool {
        self.at == self.first_token
    }

    #[inline]
    pub(super) fn at_indicator(&self, indicator: u8) -> bool {
        self.peek() == indicator && is_separator(self.byte(self.at + 1))
    }

    #[inline]
    pub(super) fn at_document_marker(&self) -> bool {
        self.at == self.line_start
            && matches!(self.text.get(self.at..self.at + 3), Some(b"---" | b"..."))
            && is_separator(self.byte(self.at + 3))
    }

    #[inline]
    pub(super) fn at_document_end(&self) -> bool {
        self.at >= self.text.len() || (self.at == self.line_start && (self.at_document_marker() || self.peek() == b'%'))
    }

    #[inline]
    pub(super) fn line_end(&self) -> usize {
        memchr::memchr(b'\n', &self.text[self.at..]).map_or(self.text.len(), |offset| self.at + offset)
    }

    /// Steps over a line break and the next line's indentation.
    #[inline]
    pub(super) fn next_line(&mut self) {
        self.at += 1;
        self.line = self.line.saturating_add(1);
        self.start_line();
    }

    #[inline]
    pub(super) fn start_line(&mut self) {
        self.line_start = self.at;
        self.at += scan::leading_spaces(&self.text[self.at..]);
        self.first_token = self.at;
    }

    #[inline]
    pub(super) fn skip_blanks(&mut self) {
        while matches!(self.peek(), b' ' | b'\t') {
            self.at += 1;
        }
    }

    /// Skips blanks, line breaks and comments in block context, where a tab cannot indent.
    #[inline(always)]
    pub(super) fn skip_to_token(&mut self) -> Result<(), Error> {
        if !matches!(self.peek(), b' ' | b'\t' | b'\n' | b'#') {
            return Ok(());
        }
        let (start, line) = (self.at, self.line);
        self.skip_in_flow()?;
        if (line != self.line || start == self.first_token) && !self.starts_line() && self.peek() != 0 {
            return Err(self.syntax("found a tab character where spaces must indent"));
        }
        Ok(())
    }

    #[inline]
    pub(super) fn skip_in_flow(&mut self) -> Result<(), Error> {
        loop {
            match self.peek() {
                b' ' | b'\t' => self.at += 1,
                b'\n' => self.next_line(),
                b'#' => self.comment()?,
                _ => return Ok(()),
            }
        }
    }

    #[inline(never)]
    fn comment(&mut self) -> Result<(), Error> {
        let end = self.line_end();
        self.comments.push(Comment { line: self.line, text: Text::new(&self.text[self.at + 1..end]) });
        self.at = end;
        if self.comments.len() > self.limits.nodes {
            return Err(self.fail(crate::ErrorKind::Nodes(self.limits.nodes)));
        }
        Ok(())
    }
}
