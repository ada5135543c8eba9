//! Collections in brackets and braces.

use super::Parser;
use super::node::{Content, Properties};
use crate::{Error, ErrorKind, Value};

impl<'a> Parser<'a> {
    pub(super) fn flow_collection(&mut self) -> Result<Value, Error> {
        let is_mapping = self.peek() == b'{';
        let (close, problem) = if is_mapping {
            (b'}', "did not find expected ',' or '}'")
        } else {
            (b']', "did not find expected ',' or ']'")
        };
        let (start, first_line) = (self.open_collection()?, self.line);
        self.at += 1;
        loop {
            // ytt places an item on the line of the bracket or comma before it, which decides whose a comment is.
            let item_line = self.line;
            self.skip_in_flow()?;
            if self.at_document_end() {
                return Err(Error::at(ErrorKind::Syntax(problem), first_line));
            }
            if self.peek() == close {
                self.at += 1;
                return if is_mapping { self.close_mapping(start) } else { Ok(self.close_sequence(start)) };
            }
            self.flow_entry(is_mapping, item_line)?;
            match self.peek() {
                b',' => self.at += 1,
                next if next == close || self.at_document_end() => {}
                _ => return Err(self.syntax(problem)),
            }
        }
    }

    fn flow_entry(&mut self, in_mapping: bool, item_line: u32) -> Result<(), Error> {
        let line = self.line;
        let explicit = self.peek() == b'?';
        if explicit {
            self.at += 1;
        }
        let (content, properties) = self.flow_node(explicit)?;
        let is_merge = content.is_merge_key();
        let key = self.finish(content, properties)?;
        let has_value = self.peek() == b':';
        if !in_mapping && !has_value && !explicit {
            return self.add(Value::Null, key, item_line);
        }
        let pair = if in_mapping { None } else { Some(self.open_collection()?) };
        let mut value = Value::Null;
        if has_value {
            self.at += 1;
            let (content, properties) = self.flow_node(true)?;
            value = self.finish(content, properties)?;
        }
        if is_merge {
            self.merge(&value, line)?
        } else {
            self.add(key, value, line)?
        }
        if let Some(start) = pair {
            let mapping = self.close_mapping(start)?;
            self.add(Value::Null, mapping, item_line)?;
        }
        Ok(())
    }

    fn flow_node(&mut self, may_be_empty: bool) -> Result<(Content, Properties<'a>), Error> {
        self.skip_in_flow()?;
        let properties = self.properties()?;
        self.skip_in_flow()?;
        let is_empty = matches!(self.peek(), b',' | b']' | b'}') || self.at_indicator(b':');
        let content = if is_empty && (may_be_empty || !properties.is_empty()) {
            Content::nothing()
        } else {
            self.inline_content(-1, true)?
        };
        self.skip_in_flow()?;
        Ok((content, properties))
    }
}
