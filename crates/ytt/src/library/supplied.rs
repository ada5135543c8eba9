//! A document of data values or schema on its way to the library that it is for.

use std::cell::Cell;
use std::rc::Rc;

use davit_starlark::{Error, Quoted, Result, Vm, bail};
use davit_yaml::{Node, Origin, Text, Value as Yaml};

use crate::annotation::{Annotation, Annotations, at};
use crate::convert::{self, NODE_BYTES};
use crate::files::MarkedFile;
use crate::input::ValuesContent;
use crate::session::Session;
use crate::{DataValues, File, overlay, sharing, template};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Schema,
    /// Values that apply as an overlay.
    Values,
    /// Values whose maps merge, down to this many levels.
    PlainValues(usize),
}

#[derive(Clone)]
pub(crate) struct Supplied {
    pub(super) purpose: Purpose,
    document: Node,
    /// What is left of the `@library/ref`, such as `@outer@inner~alias`.
    reference: String,
    /// Applies after what `with_data_values` gives.
    pub(super) is_late: bool,
    is_used: Cell<bool>,
}

impl Supplied {
    pub(super) fn new(purpose: Purpose, document: Node) -> Self {
        Self { purpose, document, reference: String::new(), is_late: false, is_used: Cell::new(false) }
    }

    fn addressed(mut self, reference: Option<&str>, is_late: bool) -> Result<Rc<Self>> {
        if let Some(reference) = reference {
            let is_valid = |part: &str| !part.is_empty() && !part.ends_with('~') && part.matches('~').count() < 2;
            if reference.len() > 4096 || !reference.strip_prefix('@').is_some_and(|rest| rest.split('@').all(is_valid))
            {
                bail!("expected library ref '{}' to look like @path, @~alias or @outer@inner", Quoted(reference));
            }
            self.reference = reference.into();
        }
        Ok(Rc::new(Self { is_late, ..self }))
    }

    pub(super) fn from_file(
        document: Node,
        is_schema: bool,
        marker: &Annotation,
        annotations: &Annotations,
    ) -> Result<Rc<Self>> {
        let reference = match annotations.get("library/ref") {
            Some(found) => Some(found.args.clone().exactly::<1>()?[0].to_text()?.to_string()),
            None => None,
        };
        let [is_late] = if is_schema { [None] } else { marker.keywords(["after_library_module"])? };
        if is_late.is_some() && reference.is_none() {
            bail!("expected after_library_module to be used with @library/ref");
        }
        let is_late = is_late.map_or(Ok(false), |is_late| is_late.to_bool())?;
        Self::new(if is_schema { Purpose::Schema } else { Purpose::Values }, document)
            .addressed(reference.as_deref(), is_late)
    }

    pub(super) fn from_input(vm: &Vm, values: &DataValues, strict: bool) -> Result<Vec<Rc<Self>>> {
        let (documents, levels) = match &values.content {
            ValuesContent::File(file) => (read(vm, file, values.secret, strict, true)?, usize::MAX),
            ValuesContent::Document(value) => (vec![Node::item(value.clone())], usize::MAX),
            ValuesContent::Text { key, text, is_yaml } => {
                let file = File::new(format!("(value of {key})"), text.clone());
                let (value, origin) = if *is_yaml {
                    let mut documents = read(vm, &file, values.secret, strict, false)?;
                    if documents.len() > 1 {
                        bail!("expected the value of '{key}' to be one YAML document");
                    }
                    documents.pop().map(|document| (document.value, document.origin)).unwrap_or_default()
                } else {
                    let source = Session::of(vm)?.register(marked(&file, values.secret));
                    (Yaml::String(Text::new(text)), Origin { source, line: 1, note: 0 })
                };
                let origin = Origin { line: 1, ..origin };
                let nest = |value, name: &str| Yaml::Mapping(vec![Node { key: name.into(), value, origin }].into());
                (vec![Node { origin, ..Node::item(key.rsplit('.').fold(value, nest)) }], key.split('.').count())
            }
        };
        let supply =
            |document| Self::new(Purpose::PlainValues(levels), document).addressed(values.library.as_deref(), true);
        documents.into_iter().filter(|document| !document.value.is_empty()).map(supply).collect()
    }

    pub(super) fn origin(&self) -> Origin {
        self.document.origin
    }

    pub(super) fn is_for_this_library(&self) -> bool {
        self.reference.is_empty()
    }

    /// This document as the private library sees it, if it is addressed to it or through it.
    pub(super) fn deliver(&self, path: &str, alias: &str) -> Option<Rc<Self>> {
        let rest = self.reference.strip_prefix('@')?;
        let (first, rest) = rest.split_at(rest.find('@').unwrap_or(rest.len()));
        let (wanted_path, wanted_alias) = first.split_once('~').unwrap_or((first, ""));
        if !["", path].contains(&wanted_path) || !["", alias].contains(&wanted_alias) {
            return None;
        }
        self.is_used.set(true);
        Some(Rc::new(Self { reference: rest.into(), is_used: Cell::new(false), ..self.clone() }))
    }

    pub(super) fn check_used(&self) -> Result<()> {
        if self.is_used.get() {
            return Ok(());
        }
        let error = Error::new(format!("the data values for library '{}' were not used", Quoted(&self.reference)));
        Err(at(self.origin())(error.with_hint("no template evaluated a library of that path or alias")))
    }

    pub(super) fn settle(&self, vm: &Vm) -> Result<()> {
        convert::settle(vm, &self.document.value, 0)
    }

    /// The first document is taken as it is.
    pub(super) fn apply(&self, vm: &Vm, target: &mut Option<Node>) -> Result<()> {
        let document = sharing::detach_node(vm, &self.document)?;
        match (target, self.purpose) {
            (Some(left), Purpose::PlainValues(levels)) => {
                overlay::merge_plain(vm, &mut left.value, &document.value, levels, 0)
            }
            (Some(left), _) => overlay::apply_to_document(vm, left, &document),
            (target, _) => {
                *target = Some(document);
                Ok(())
            }
        }
    }
}

fn marked(file: &File, secret: bool) -> MarkedFile {
    MarkedFile::new(&File { secret, ..file.clone() })
}

fn last_line(nodes: &[Node]) -> u32 {
    let below = |node: &Node| node.value.children().map_or(0, |children| last_line(children));
    nodes.last().map_or(0, |node| node.origin.line.max(below(node)))
}

fn read(vm: &Vm, file: &File, secret: bool, strict: bool, refuse_code: bool) -> Result<Vec<Node>> {
    let session = Session::of(vm)?;
    let source = session.register(marked(file, secret));
    vm.charge_memory(file.content.len())?;
    let stream = template::parse(&file.content, strict, false, source, &session.limits)?;
    vm.charge_memory(stream.node_count * NODE_BYTES)?;
    // As in ytt, a comment below the last node does not count.
    if let Some(line) =
        template::first_code_line(&stream).filter(|line| refuse_code && *line <= last_line(&stream.documents))
    {
        return Err(Error::new(format!("expected data values file '{}' to be plain YAML, but it has '#@'", file.path))
            .with_hint("remove '#@data/values' and other annotations, or give the file as a template instead")
            .in_frame("", source, line));
    }
    Ok(stream.documents)
}
