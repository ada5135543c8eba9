//! What block and flow context share: anchors, tags, aliases, merge keys and the limits.

use super::Parser;
use super::cursor::is_separator;
use crate::{Error, ErrorKind, Node, Nodes, Text, Value, resolve};

#[derive(Clone, Copy, Default)]
pub(super) struct Properties<'a> {
    anchor: Option<Anchor<'a>>,
    tag: Option<&'a [u8]>,
}

impl Properties<'_> {
    pub(super) fn is_empty(&self) -> bool {
        self.anchor.is_none() && self.tag.is_none()
    }
}

/// An anchor, with the counters as they stood before its node.
#[derive(Clone, Copy)]
struct Anchor<'a> {
    name: &'a [u8],
    weight: usize,
    deepest: usize,
}

pub(super) struct Anchored {
    value: Value,
    weight: usize,
    height: usize,
}

/// A node whose tag is not applied yet.
pub(super) enum Content {
    Plain(Text),
    Quoted(Text),
    Complete(Value),
}

impl Content {
    pub(super) fn nothing() -> Self {
        Self::Plain(Text::default())
    }

    pub(super) fn is_merge_key(&self) -> bool {
        matches!(self, Self::Plain(text) if text.as_bytes() == b"<<")
    }
}

impl<'a> Parser<'a> {
    /// The size of everything read so far, with aliases expanded.
    fn weight(&self) -> usize {
        self.nodes + self.alias_nodes + self.at / 64
    }

    /// Reads an anchor and a tag, if they are next on this line.
    #[inline]
    pub(super) fn properties(&mut self) -> Result<Properties<'a>, Error> {
        let mut found = Properties::default();
        loop {
            match self.peek() {
                b'&' if found.anchor.is_none() => {
                    let name = self.anchor_name()?;
                    self.anchors.insert(name, None);
                    let deepest = std::mem::replace(&mut self.deepest, self.depth);
                    found.anchor = Some(Anchor { name, weight: self.weight(), deepest });
                }
                b'!' if found.tag.is_none() => {
                    let start = self.at;
                    while !is_separator(self.peek()) {
                        self.at += 1;
                    }
                    found.tag = Some(&self.text[start..self.at]);
                }
                _ => return Ok(found),
            }
            self.skip_blanks();
        }
    }

    /// Joins properties that were written on separate lines.
    pub(super) fn combine(&self, a: Properties<'a>, b: Properties<'a>) -> Result<Properties<'a>, Error> {
        if a.anchor.is_some() && b.anchor.is_some() || a.tag.is_some() && b.tag.is_some() {
            return Err(self.syntax("a node has two anchors or two tags"));
        }
        Ok(Properties { anchor: a.anchor.or(b.anchor), tag: a.tag.or(b.tag) })
    }

    fn anchor_name(&mut self) -> Result<&'a [u8], Error> {
        self.at += 1;
        let start = self.at;
        while self.peek().is_ascii_alphanumeric() || matches!(self.peek(), b'_' | b'-') {
            self.at += 1;
        }
        if start == self.at || !(is_separator(self.peek()) || b"?:,]}%@`".contains(&self.peek())) {
            return Err(self.syntax(
                "an anchor's name takes letters, digits, '-' and '_'; quote a string that starts with '*' or '&'",
            ));
        }
        Ok(&self.text[start..self.at])
    }

    fn alias(&mut self) -> Result<Value, Error> {
        let name = self.anchor_name()?;
        let (value, weight, height) = match self.anchors.get(name) {
            Some(Some(anchored)) => (anchored.value.clone(), anchored.weight, anchored.height),
            Some(None) => return Err(self.syntax("an anchor's value contains itself")),
            None => return Err(self.syntax("unknown anchor; quote a string that starts with '*'")),
        };
        self.alias_nodes = self.alias_nodes.saturating_add(weight);
        if self.alias_nodes > self.limits.alias_nodes {
            return Err(self.fail(ErrorKind::Aliases(self.limits.alias_nodes)));
        }
        self.reach(self.depth + height)?;
        Ok(value)
    }

    /// An alias, a flow collection, or a scalar other than a block scalar.
    #[inline]
    pub(super) fn inline_content(&mut self, indent: isize, in_flow: bool) -> Result<Content, Error> {
        match self.peek() {
            b'*' => self.alias().map(Content::Complete),
            b'[' | b'{' => self.flow_collection().map(Content::Complete),
            b'"' | b'\'' => self.quoted().map(Content::Quoted),
            b',' | b']' | b'}' | b'&' | b'!' | b'|' | b'>' | b'%' | b'@' | b'`' | 0 => {
                Err(self.syntax("found a character that cannot start a value; quote the string"))
            }
            b'-' | b'?' | b':' if is_separator(self.byte(self.at + 1)) => {
                Err(self.syntax("a sequence item or mapping entry is not allowed here"))
            }
            _ => self.plain(indent, in_flow).map(Content::Plain),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn finish(&mut self, content: Content, properties: Properties<'a>) -> Result<Value, Error> {
        match content {
            _ if !properties.is_empty() || self.options.strict => self.apply(content, properties),
            Content::Complete(value) => Ok(value),
            Content::Quoted(text) => Ok(Value::String(text)),
            Content::Plain(text) => Ok(resolve::non_string(&text).unwrap_or(Value::String(text))),
        }
    }

    #[cold]
    fn apply(&mut self, content: Content, properties: Properties<'a>) -> Result<Value, Error> {
        let value = match (content, properties.tag) {
            (Content::Complete(value), _) => value,
            (Content::Plain(text) | Content::Quoted(text), Some(tag)) => {
                resolve::tagged(tag, text).map_err(|kind| self.fail(kind))?
            }
            (Content::Quoted(text), None) => Value::String(text),
            (Content::Plain(text), None) => {
                let value = resolve::non_string(&text);
                if self.options.strict {
                    resolve::check_strict(&text, value.as_ref())
                        .map_err(|kind| Error::at(kind, self.content_line()))?;
                }
                value.unwrap_or(Value::String(text))
            }
        };
        if let Some(anchor) = properties.anchor {
            let (weight, height) = (1 + self.weight() - anchor.weight, self.deepest.saturating_sub(self.depth));
            self.anchors.insert(anchor.name, Some(Anchored { value: value.clone(), weight, height }));
            self.deepest = self.deepest.max(anchor.deepest);
        }
        Ok(value)
    }

    /// The line of the last scalar: reading a plain one runs on to the next token.
    fn content_line(&self) -> u32 {
        let gap = self.text[..self.at].iter().rev().take_while(|byte| byte.is_ascii_whitespace());
        self.line.saturating_sub(gap.filter(|byte| **byte == b'\n').count() as u32)
    }

    #[inline]
    fn reach(&mut self, depth: usize) -> Result<(), Error> {
        self.deepest = self.deepest.max(depth);
        if depth > self.limits.depth { Err(self.fail(ErrorKind::Depth(self.limits.depth))) } else { Ok(()) }
    }

    #[inline]
    pub(super) fn count_node(&mut self) -> Result<(), Error> {
        self.nodes += 1;
        if self.nodes > self.limits.nodes { Err(self.fail(ErrorKind::Nodes(self.limits.nodes))) } else { Ok(()) }
    }

    /// Starts a collection, and returns what closes it.
    #[inline]
    pub(super) fn open_collection(&mut self) -> Result<usize, Error> {
        self.depth += 1;
        self.reach(self.depth)?;
        Ok(self.open.len())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn add(&mut self, key: Value, value: Value, line: u32) -> Result<(), Error> {
        self.count_node()?;
        self.open.push(Node { key, value, origin: self.origin(line) });
        Ok(())
    }

    /// Adds the entries that `<<` brings, in its place.
    pub(super) fn merge(&mut self, value: &Value, line: u32) -> Result<(), Error> {
        let refused = Error::at(ErrorKind::Syntax("the merge key '<<' needs a mapping"), line);
        match value {
            Value::Mapping(entries) => self.open.extend_from_slice(entries),
            Value::Sequence(items) if !self.options.refuse_merge_lists => {
                for item in items.iter().rev() {
                    let Value::Mapping(entries) = &item.value else { return Err(refused) };
                    self.open.extend_from_slice(entries);
                }
            }
            _ => return Err(refused),
        }
        Ok(())
    }

    #[inline]
    pub(super) fn close_sequence(&mut self, start: usize) -> Value {
        self.depth -= 1;
        Value::Sequence(self.open.split_off(start).into())
    }

    #[inline]
    pub(super) fn close_mapping(&mut self, start: usize) -> Result<Value, Error> {
        self.depth -= 1;
        let mut entries = Nodes::from(self.open.split_off(start));
        // Such keys all hash alike, so many of them would take quadratic time.
        if entries.len() > 64 && entries.iter().filter(|entry| entry.key.children().is_some()).count() > 64 {
            return Err(self.syntax("a mapping has more than 64 keys that are themselves collections"));
        }
        if !self.options.keep_duplicate_keys && entries.has_duplicate_keys() {
            std::mem::take(entries.edit()).into_iter().for_each(|entry| entries.set(entry));
        }
        Ok(Value::Mapping(entries))
    }
}
