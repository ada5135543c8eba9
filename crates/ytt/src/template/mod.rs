//! Templates. A file compiles to its code, with a hook statement where each piece of content stands.

mod builder;
mod comments;
mod text;
mod yaml;

use std::sync::Arc;

use davit_starlark::{Program, Result, Source, Vm};
use davit_yaml::{Node, Origin, ParseOptions, Stream, Text};

pub(crate) use builder::{Builder, Replacement};

use crate::Options;
use crate::convert::{NODE_BYTES, yaml_error};
use crate::input::FileType;

/// The hook groups, which decide what a function returns.
const YAML_CONTENT: u8 = 1;
const TEXT_CONTENT: u8 = 2;

/// What decides how a file compiles, besides its content.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Dialect {
    file_type: FileType,
    strict: bool,
    ignore_unknown_comments: bool,
}

impl Dialect {
    pub(crate) fn new(file_type: FileType, options: &Options) -> Self {
        Self { file_type, strict: options.strict, ignore_unknown_comments: options.ignore_unknown_comments }
    }
}

/// A compiled file. It is immutable, so renders on any thread share it.
#[derive(Default)]
pub(crate) struct Template {
    pub(crate) source: u32,
    /// `None` for a file without code.
    pub(crate) program: Option<Arc<Program>>,
    /// What a file without code holds.
    documents: Vec<Node>,
    text: Text,
    hooks: Vec<Hook>,
    collections: Vec<Collection>,
    pub(crate) has_data_values: bool,
    pub(crate) has_schema: bool,
    /// About the memory that this takes.
    pub(crate) bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Documents,
    Map,
    Array,
}

/// A collection whose children are added one by one.
struct Collection {
    parent: Option<u32>,
    kind: Kind,
}

enum Hook {
    /// Gives the next node an annotation.
    Annotate(Text, Origin),
    /// Adds a node to a collection.
    Add {
        parent: u32,
        node: Node,
        value: NodeValue,
    },
    /// Makes its argument the value of the node just added.
    SetValue,
    /// Starts the text of a templated key or value.
    BeginText,
    /// Makes that text the next node's key.
    TextAsKey,
    Literal(Text),
    /// `(@= ... @)`
    Print,
}

enum NodeValue {
    /// As written, shared with the template however large it is.
    Static,
    /// This collection, which later hooks fill.
    Open(u32),

    /// The text since `BeginText`.
    Text,
}

struct Compiler<'a> {
    vm: &'a Vm,
    code: Source,
    template: Template,
}

impl Compiler<'_> {
    fn hook(&mut self, hook: Hook, arguments: &[u8], line: u32) -> Result<()> {
        let group = if let Hook::Literal(_) | Hook::Print = hook { TEXT_CONTENT } else { YAML_CONTENT };
        self.code.hook(self.template.hooks.len() as u32, group, arguments, line);
        self.template.hooks.push(hook);
        self.template.bytes += 2 * size_of::<Hook>();
        self.vm.check_memory(self.template.bytes)
    }

    /// A hook with one argument, which may be a tuple without parentheses.
    fn value_hook(&mut self, hook: Hook, expression: &[u8], line: u32) -> Result<()> {
        self.hook(hook, &[b"(", expression, b")"].concat(), line)
    }

    fn finish(mut self) -> Result<Template> {
        let most = self.code.size().saturating_mul(Program::BYTES_PER_SOURCE_BYTE);
        self.vm.check_memory(self.template.bytes.saturating_add(most))?;
        self.template.bytes += most / 3;
        self.template.program =
            Some(Arc::new(Program::compile(&self.code, self.template.source, self.vm.budget().depth)?));
        Ok(self.template)
    }
}

pub(crate) fn compile(
    vm: &Vm,
    content: &[u8],
    dialect: Dialect,
    source: u32,
    limits: &davit_yaml::Limits,
) -> Result<Template> {
    let template = Template { source, bytes: 512 + content.len(), ..Template::default() };
    vm.check_memory(template.bytes.saturating_mul(4))?;
    let mut compiler = Compiler { vm, code: Source::default(), template };
    let unmarked = davit_yaml::bytes_without_bom(content);
    match dialect.file_type {
        FileType::Starlark => compiler.code.code(unmarked, 1),
        FileType::TextTemplate => compiler.text(content, 1)?,
        FileType::TextPlain | FileType::Data => return Ok(Template { text: Text::new(content), ..compiler.template }),
        FileType::YamlTemplate | FileType::YamlPlain => {
            let may_have_code =
                dialect.file_type == FileType::YamlTemplate && memchr::memmem::find(content, b"#@").is_some();
            vm.expect_memory(davit_yaml::parsed_bytes(content, limits))?;
            let mut stream = parse(content, dialect.strict, may_have_code, source, limits)?;
            compiler.template.bytes += stream.node_count * NODE_BYTES;
            if !may_have_code || first_code_line(&stream).is_none() {
                if may_have_code {
                    stream = parse(content, dialect.strict, false, source, limits)?;
                }
                return Ok(Template { documents: stream.documents, ..compiler.template });
            }
            compiler.yaml(stream, dialect)?;
        }
    }
    compiler.finish()
}

/// The line of the first comment that is code or an annotation.
pub(crate) fn first_code_line(stream: &Stream) -> Option<u32> {
    stream.comments.iter().find(|comment| comments::is_directive(&comment.text)).map(|comment| comment.line)
}

pub(crate) fn parse(
    content: &[u8],
    strict: bool,
    keep_duplicate_keys: bool,
    source: u32,
    limits: &davit_yaml::Limits,
) -> Result<Stream> {
    let mut options = ParseOptions::default();
    (options.strict, options.keep_duplicate_keys, options.source) = (strict, keep_duplicate_keys, source);
    options.refuse_merge_lists = true;
    davit_yaml::parse_stream(content, &options, limits)
        .map_err(|error| yaml_error(&error).in_frame("", source, error.line().unwrap_or(1)))
}
