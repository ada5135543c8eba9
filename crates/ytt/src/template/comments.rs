//! Which node a comment belongs to, and what the comment says.

use std::collections::BTreeMap;

use davit_starlark::{Error, Result};
use davit_yaml::{Comment, Node, Value as Yaml};

pub(super) enum Directive<'a> {
    /// `#@ code` above a node.
    Code(&'a [u8]),
    /// `#@ expression` after a node.
    Value(&'a [u8]),
    Annotation {
        name: &'a [u8],
        arguments: &'a [u8],
    },
}

/// A comment with the node that it belongs to.
pub(super) struct Attached<'a> {
    pub(super) line: u32,
    pub(super) directive: Directive<'a>,
}

/// The directives of each node, by the node's number in document order. Those below the last node have the
/// number after it.
///
/// A comment after nodes on their line belongs to the last of them, and one on a line of its own to the first node
/// on the next line that has any.
pub(super) fn attach<'a>(
    documents: &[Node],
    comments: &'a [Comment],
    source: u32,
    ignore_unknown: bool,
) -> Result<BTreeMap<usize, Vec<Attached<'a>>>> {
    let mut lines = Vec::new();
    list_lines(documents, &mut lines);
    // What an alias brings keeps the anchor's lines.
    lines.sort_unstable();
    let mut attached: BTreeMap<usize, Vec<Attached>> = BTreeMap::new();
    for Comment { line, text, .. } in comments {
        let after = lines.partition_point(|(node_line, _)| node_line <= line);
        let beside = after.checked_sub(1).map(|at| lines[at]).filter(|(node_line, _)| node_line == line);
        let number = beside.or(lines.get(after).copied()).map_or(lines.len(), |(_, number)| number as usize);
        let directive = match text.split_first() {
            Some((_, rest)) if is_directive(text) => directive(rest, beside.is_some()),
            Some((b'!' | b'@', _)) => continue,
            _ if ignore_unknown => continue,
            _ => {
                return Err(Error::new("a template has a comment that is not ytt's")
                    .with_hint("use '#@' for annotations or code and '#!' for comments, or ignore unknown comments")
                    .in_frame("", source, *line));
            }
        };
        attached.entry(number).or_default().push(Attached { line: *line, directive });
    }
    Ok(attached)
}

/// `#@comment` is only a comment.
pub(super) fn is_directive(text: &[u8]) -> bool {
    text.starts_with(b"@") && text.split(|byte| *byte == b' ').next() != Some(b"@comment")
}

fn list_lines(nodes: &[Node], lines: &mut Vec<(u32, u32)>) {
    for node in nodes {
        lines.push((node.origin.line, lines.len() as u32));
        if let Yaml::Mapping(children) | Yaml::Sequence(children) = &node.value {
            list_lines(children, lines);
        }
    }
}

fn directive(text: &[u8], is_beside_node: bool) -> Directive<'_> {
    let (name, rest) = memchr::memchr(b' ', text).map_or((text, &[][..]), |at| (&text[..at], &text[at + 1..]));
    match name {
        b"" if is_beside_node => Directive::Value(rest),
        b"" | b"template/code" => Directive::Code(rest),
        b"template/value" => Directive::Value(rest),
        _ => Directive::Annotation { name, arguments: rest },
    }
}

/// For `if/end`, `for/end` and their kin: the code without `/end`.
pub(super) fn single_node_block(code: &[u8]) -> Option<Vec<u8>> {
    let code = code.trim_ascii_start();
    ["if", "elif", "else", "for", "def"].iter().find_map(|keyword| {
        let rest = code.strip_prefix(keyword.as_bytes())?.strip_prefix(b"/end")?;
        Some([keyword.as_bytes(), rest].concat())
    })
}
