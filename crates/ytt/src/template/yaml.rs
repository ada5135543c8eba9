//! Compiling a YAML template. Only nodes on the way to a directive become hooks; any other subtree is one hook.

use std::collections::BTreeMap;

use davit_starlark::{Error, Result};
use davit_yaml::{Node, Origin, Stream, Text, Value as Yaml};

use super::comments::{self, Attached, Directive};
use super::{Collection, Compiler, Dialect, Hook, Kind, NodeValue, text};

const TEXT_TEMPLATED: &[u8] = b"yaml/text-templated-strings";

/// The walk over nodes in document order.
struct Walk<'a> {
    directives: BTreeMap<usize, Vec<Attached<'a>>>,
    /// The number of the next node.
    next: usize,
}

/// What a node's directives add to it.
#[derive(Default)]
struct Extras<'a> {
    value: Option<&'a Attached<'a>>,
    /// The line of a `for/end` or the like.
    block: Option<u32>,
    has_templated_text: bool,
}

fn templated(value: &Yaml, is_on: bool) -> Option<&Text> {
    match value {
        Yaml::String(text) if is_on && text::has_code(text) => Some(text),
        _ => None,
    }
}

/// Whether code might replace the node before it, which then cannot be inside a static subtree.
fn may_replace(directives: &[Attached]) -> bool {
    let calls_replace = |code| memchr::memmem::find(code, b"template.replace").is_some();
    directives.iter().any(|attached| matches!(attached.directive, Directive::Code(code) if calls_replace(code)))
}

/// Counts the nodes below a value; `None` if one needs work at run time even without a directive.
fn count_static(value: &Yaml, has_templated_text: bool) -> Option<usize> {
    let Some(nodes) = value.children() else { return templated(value, has_templated_text).is_none().then_some(0) };
    if matches!(value, Yaml::Mapping(_)) && nodes.has_duplicate_keys() {
        return None;
    }
    let below = |node: &Node| match templated(&node.key, has_templated_text) {
        Some(_) => None,
        None => Some(1 + count_static(&node.value, has_templated_text)?),
    };
    nodes.iter().map(below).sum()
}

impl Compiler<'_> {
    pub(super) fn yaml(&mut self, stream: Stream, dialect: Dialect) -> Result<()> {
        let source = self.template.source;
        let directives =
            comments::attach(&stream.documents, &stream.comments, source, dialect.ignore_unknown_comments)?;
        let mut walk = Walk { directives, next: 0 };
        self.template.collections.push(Collection { parent: None, kind: Kind::Documents });
        stream.documents.iter().try_for_each(|document| self.node(&mut walk, document, 0, false))?;
        // Comments at the end of the file belong to an empty document.
        let Some(trailing) = walk.directives.get(&walk.next) else { return Ok(()) };
        if trailing.iter().all(|attached| matches!(attached.directive, Directive::Code(code) if comments::single_node_block(code).is_none())) {
            return self.directives(trailing, Kind::Documents).map(drop);
        }
        let origin = Origin { source, line: trailing.last().map_or(0, |attached| attached.line), note: 0 };
        self.node(&mut walk, &Node { origin, ..Node::default() }, 0, false)
    }

    fn fail(&self, message: &str, line: u32) -> Error {
        Error::new(message).in_frame("", self.template.source, line)
    }

    fn node(&mut self, walk: &mut Walk, node: &Node, parent: u32, has_templated_text: bool) -> Result<()> {
        let line = node.origin.line.max(1);
        let directives = walk.directives.remove(&walk.next).unwrap_or_default();
        walk.next += 1;
        let extras = self.directives(&directives, self.template.collections[parent as usize].kind)?;
        let has_templated_text = has_templated_text || extras.has_templated_text;
        if let Some(key) = templated(&node.key, has_templated_text) {
            self.hook(Hook::BeginText, b"", line)?;
            self.text(key, line)?;
            self.hook(Hook::TextAsKey, b"", line)?;
        }
        let add = |value| Hook::Add { parent, node: node.clone(), value };
        let static_below = count_static(&node.value, has_templated_text)
            .filter(|count| walk.directives.range(walk.next..walk.next + count).next().is_none())
            .filter(|count| {
                *count == 0 || !walk.directives.get(&(walk.next + count)).is_some_and(|next| may_replace(next))
            });
        if let Some(Attached { line, directive: Directive::Value(expression) }) = extras.value {
            if !node.value.is_null() {
                let error =
                    self.fail("expected a YAML node to have either a computed or a YAML value, but found both", *line);
                return Err(error.with_hint("put code that is not the value on a line of its own"));
            }
            self.hook(add(NodeValue::Static), b"", *line)?;
            self.value_hook(Hook::SetValue, expression, *line)?;
        } else if let Some(count) = static_below {
            walk.next += count;
            self.hook(add(NodeValue::Static), b"", line)?;
        } else if let Some(children) = node.value.children() {
            let id = self.template.collections.len() as u32;
            let kind = if let Yaml::Mapping(_) = node.value { Kind::Map } else { Kind::Array };
            self.template.collections.push(Collection { parent: Some(parent), kind });
            self.hook(add(NodeValue::Open(id)), b"", line)?;
            children.iter().try_for_each(|child| self.node(walk, child, id, has_templated_text))?;
        } else if let Yaml::String(value) = &node.value {
            self.hook(Hook::BeginText, b"", line)?;
            // Text with line breaks is most likely a block scalar, which starts below its key.
            self.text(value, line + u32::from(value.contains(&b'\n')))?;
            self.hook(add(NodeValue::Text), b"", line)?;
        }
        if let Some(line) = extras.block {
            self.code.code(b"end", line);
        }
        Ok(())
    }

    /// Compiles the code above a node, and then its annotations.
    fn directives<'a>(&mut self, directives: &'a [Attached<'a>], parent: Kind) -> Result<Extras<'a>> {
        let mut extras = Extras::default();
        for attached in directives {
            match attached.directive {
                Directive::Code(_) if extras.block.is_some() => {
                    let error = self.fail("unexpected code after use of '*/end', expected a YAML node", attached.line);
                    return Err(error.with_hint("to enclose more than one node, close the block with '#@ end' instead"));
                }
                Directive::Code(code) => {
                    let opening = comments::single_node_block(code);
                    self.code.code(opening.as_deref().unwrap_or(code), attached.line);
                    extras.block = opening.map(|_| attached.line);
                }
                Directive::Value(_) => extras.value = Some(attached),
                Directive::Annotation { .. } => {}
            }
        }
        for Attached { line, directive } in directives {
            let Directive::Annotation { name, arguments } = *directive else { continue };
            extras.has_templated_text |= name == TEXT_TEMPLATED;
            self.template.has_data_values |= name == b"data/values";
            self.template.has_schema |= name == b"data/values-schema";
            if parent != Kind::Documents && matches!(name, b"data/values" | b"data/values-schema") {
                let error = self.fail("only a document can be annotated as data values or their schema", *line);
                return Err(error.with_hint("put '---' on the line below the annotation"));
            }
            let origin = Origin { source: self.template.source, line: *line, note: 0 };
            self.hook(Hook::Annotate(Text::new(name), origin), arguments, *line)?;
        }
        Ok(extras)
    }
}
