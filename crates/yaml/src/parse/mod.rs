//! A recursive-descent reader. It accepts what libyaml does, which is laxer about indentation than YAML 1.2.
//!
//! Inlining into the recursive functions is forced only in an optimised build. Unoptimised, it makes their frames too
//! large for the deepest nesting on a stack of 2 MiB.

mod block;
mod cursor;
mod flow;
mod node;
mod scalar;

use std::borrow::Cow;
use std::collections::HashMap;

use crate::{Error, ErrorKind, Limits, Node, Origin, Text, Value};

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ParseOptions {
    /// Refuse plain scalars that are ambiguous, as `ytt --strict` does.
    pub strict: bool,
    /// Keep every entry of a repeated key. Otherwise the last value takes the first one's place.
    pub keep_duplicate_keys: bool,
    /// Refuse `<<: [*a, *b]`, as ytt does.
    pub refuse_merge_lists: bool,
    /// Copied to each node's [`Origin`].
    pub source: u32,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comment {
    pub line: u32,
    /// What follows the `#`.
    pub text: Text,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stream {
    /// A first document without `---` has line 0.
    pub documents: Vec<Node>,
    pub comments: Vec<Comment>,
    /// Nodes allocated, for a caller that accounts for memory.
    pub node_count: usize,
}

/// Reads every document. An empty one is [`Value::Null`]; aliases and merge keys are expanded.
pub fn parse(text: &[u8], limits: &Limits) -> Result<Vec<Value>, Error> {
    let stream = parse_stream(text, &ParseOptions::default(), limits)?;
    Ok(stream.documents.into_iter().map(|document| document.value).collect())
}

/// Like [`parse`], with options, and with the comments and each document's line.
pub fn parse_stream(text: &[u8], options: &ParseOptions, limits: &Limits) -> Result<Stream, Error> {
    let text = normalise(text)?;
    let mut parser = Parser {
        text: &text,
        at: 0,
        line: 1,
        line_start: 0,
        first_token: 0,
        options,
        limits,
        comments: Vec::new(),
        anchors: HashMap::new(),
        open: Vec::new(),
        buffer: Vec::new(),
        depth: 0,
        deepest: 0,
        nodes: 0,
        alias_nodes: 0,
    };
    let documents = parser.documents()?;
    Ok(Stream { documents, node_count: parser.nodes + parser.comments.len(), comments: parser.comments })
}

/// Checks the encoding, drops a byte order mark and makes every line end with LF.
fn normalise(text: &[u8]) -> Result<Cow<'_, [u8]>, Error> {
    let text = crate::bytes_without_bom(text);
    let unusual = |byte: u8| !(b' '..=b'~').contains(&byte) & (byte != b'\n') & (byte != b'\t');
    // Folding a whole chunk without a branch lets the compiler use vector instructions.
    if !text.chunks(256).any(|chunk| chunk.iter().fold(false, |found, byte| found | unusual(*byte))) {
        return Ok(text.into());
    }
    let fail = |problem, at: usize| {
        Error::at(ErrorKind::Syntax(problem), 1 + memchr::memchr_iter(b'\n', &text[..at]).count() as u32)
    };
    let checked = std::str::from_utf8(text).map_err(|error| fail("the text is not UTF-8", error.valid_up_to()))?;
    for (number, chunk) in text.chunks(256).enumerate() {
        if chunk.iter().fold(false, |found, byte| found | unusual(*byte)) {
            for at in number * 256..number * 256 + chunk.len() {
                if let [0..=8 | 11 | 12 | 14..=31 | 127, ..] | [0xC2, 0x80..=0x84 | 0x86..=0x9F, ..] = text[at..] {
                    return Err(fail("control characters are not allowed", at));
                }
            }
        }
    }
    Ok(if text.contains(&b'\r') {
        checked.replace("\r\n", "\n").replace('\r', "\n").into_bytes().into()
    } else {
        text.into()
    })
}

struct Parser<'a> {
    text: &'a [u8],
    at: usize,
    line: u32,
    line_start: usize,
    /// Where the current line's indentation ends.
    first_token: usize,
    options: &'a ParseOptions,
    limits: &'a Limits,
    comments: Vec<Comment>,
    /// `None` while the anchored node is still being read.
    anchors: HashMap<&'a [u8], Option<node::Anchored>>,
    /// The children of every collection still open, so that each gets one allocation of the right size.
    open: Vec<Node>,
    buffer: Vec<u8>,
    depth: usize,
    deepest: usize,
    nodes: usize,
    alias_nodes: usize,
}

impl Parser<'_> {
    fn documents(&mut self) -> Result<Vec<Node>, Error> {
        let mut documents = Vec::new();
        self.start_line();
        loop {
            self.skip_to_token()?;
            let mut line = 0;
            match self.peek() {
                0 => return Ok(documents),
                b'%' if self.column() == 0 => {
                    self.at = self.line_end();
                    continue;
                }
                b'.' if self.at_document_marker() => {
                    self.at += 3;
                    continue;
                }
                b'-' if self.at_document_marker() => {
                    line = self.line;
                    self.at += 3;
                }
                _ if documents.is_empty() => {}
                _ => return Err(self.syntax("did not find expected <document start>; check the indentation")),
            }
            self.anchors.clear();
            self.count_node()?;
            let value = self.block_node(block::Place::DOCUMENT, node::Properties::default())?;
            documents.push(Node { key: Value::Null, value, origin: self.origin(line) });
        }
    }

    fn origin(&self, line: u32) -> Origin {
        Origin { source: self.options.source, line, note: 0 }
    }

    #[cold]
    fn fail(&self, kind: ErrorKind) -> Error {
        Error::at(kind, self.line)
    }

    #[cold]
    fn syntax(&self, problem: &'static str) -> Error {
        self.fail(ErrorKind::Syntax(problem))
    }
}
