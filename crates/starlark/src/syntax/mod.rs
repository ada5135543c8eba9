//! From source text to a resolved syntax tree.

pub(crate) mod ast;
mod expression;
mod lexer;
mod literal;
mod resolve;
mod statement;

use std::sync::Arc;

use crate::Result;

/// Code to compile, assembled from the pieces of a file.
#[derive(Default)]
pub struct Source {
    text: Vec<u8>,
    /// For each line of `text`, the line of the file.
    lines: Vec<u32>,
    hooks: Vec<HookSite>,
}

#[derive(Clone, Copy)]
struct HookSite {
    offset: usize,
    id: u32,
    group: u8,
}

impl Source {
    /// Adds code that starts on `line` of the file, and ends its last line.
    ///
    /// As in ytt, each line loses its indentation, even inside a string, unless it follows a backslash.
    pub fn code(&mut self, code: &[u8], line: u32) {
        for (offset, text) in code.split(|byte| *byte == b'\n').enumerate() {
            let text = text.strip_suffix(b"\r").unwrap_or(text);
            let is_continuation = self.text.ends_with(b"\\\n");
            self.text.extend_from_slice(if is_continuation { text } else { text.trim_ascii_start() });
            self.text.push(b'\n');
            self.lines.push(line.saturating_add(offset as u32));
        }
    }

    /// Adds a statement that passes `arguments`, written as in a call, to [`Host::hook`](crate::Host::hook).
    ///
    /// A function's first hook with a `group` above 0 makes it collect: see [`Host::begin`](crate::Host::begin).
    pub fn hook(&mut self, id: u32, group: u8, arguments: &[u8], line: u32) {
        self.hooks.push(HookSite { offset: self.text.len(), id, group });
        self.text.push(b'$');
        if arguments.is_empty() {
            return self.code(b"", line);
        }
        self.text.push(b'(');
        self.code(arguments, line);
        self.text.pop();
        self.text.extend_from_slice(b")\n");
    }

    /// Bytes of code so far.
    pub fn size(&self) -> usize {
        self.text.len()
    }
}

/// A compiled file.
pub struct Program {
    pub(crate) source: u32,
    pub(crate) top_level: Arc<ast::Function>,
    pub(crate) globals: Vec<ast::Global>,
}

impl Program {
    /// Bytes of syntax tree that one byte of source can need.
    pub const BYTES_PER_SOURCE_BYTE: usize = 32;

    /// `id` names the file in each [`Frame`](crate::Frame). `max_depth` bounds nesting.
    pub fn compile(source: &Source, id: u32, max_depth: usize) -> Result<Self> {
        let compile = || {
            let mut top_level = statement::Parser::new(source, max_depth)?.file()?;
            let globals = resolve::file(&mut top_level)?;
            Ok(Self { source: id, top_level: Arc::new(top_level), globals })
        };
        compile().map_err(|error: crate::Error| {
            error.or_hint("check the Starlark syntax here, and for an open bracket or quote above").in_frame("", id, 0)
        })
    }
}
