//! One library's run: its schema, then its data values, then its templates, then its overlays.

mod module;
mod supplied;
mod values;

use std::rc::Rc;

use davit_starlark::{Module, Result, Vm, bail};
use davit_yaml::{Node, Nodes, Text, Value as Yaml};

pub(crate) use module::FUNCTIONS;

use self::supplied::Supplied;
use crate::annotation::Annotations;
use crate::convert::{NODE_BYTES, is_omitted};
use crate::input::FileType;
use crate::session::{Place, Session};
use crate::{Input, Options, overlay};

/// A directory of files, with what its user gives it.
#[derive(Clone)]
pub(crate) struct Library {
    root: Rc<str>,
    options: Options,
    /// Schemas and values, in the order that they apply after the library's own.
    supplied: Vec<Rc<Supplied>>,
}

/// What files see as they run.
pub(crate) struct Scope {
    /// Tells this scope's modules from those of another.
    pub(crate) number: usize,
    pub(crate) options: Options,
    pub(crate) values: Yaml,
    /// Schemas and values for private libraries.
    forwarded: Vec<Rc<Supplied>>,
}

pub(crate) struct Rendered {
    /// The key of each is the number of its file.
    pub(crate) documents: Nodes,
    pub(crate) texts: Vec<(usize, Text)>,
    modules: Vec<(usize, Rc<Module>)>,
}

impl Library {
    pub(crate) fn root(vm: &Vm, input: &Input) -> Result<Self> {
        let mut supplied = Vec::new();
        for values in &input.data_values {
            supplied.extend(Supplied::from_input(vm, values, input.options.strict)?);
        }
        Ok(Self { root: "".into(), options: input.options.clone(), supplied })
    }

    fn scope(&self, vm: &Vm, values: Yaml, forwarded: Vec<Rc<Supplied>>) -> Result<Scope> {
        vm.charge_memory(256 + forwarded.len() * 8)?;
        Ok(Scope { number: Session::of(vm)?.new_scope(), options: self.options.clone(), values, forwarded })
    }

    fn place(&self, scope: &Rc<Scope>, file: usize) -> Place {
        Place { scope: scope.clone(), file, root: self.root.clone() }
    }

    pub(crate) fn evaluate(&self, vm: &Vm) -> Result<Rendered> {
        let session = Session::of(vm)?;
        let _level = vm.enter()?;
        let scope = Rc::new(self.data_values(vm)?);
        let (mut documents, mut overlays, mut texts, mut modules) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for index in session.files.below(vm, &self.root)? {
            let (file, place) = (&session.files.all[index], self.place(&scope, index));
            match file.file_type() {
                FileType::Data if !file.is_for_output() => {}
                _ if !file.is_for_output() => {
                    modules.extend(
                        if file.is_module() { session.module(vm, place, None)? } else { None }
                            .map(|module| (index, module)),
                    );
                }
                FileType::TextTemplate | FileType::TextPlain => {
                    texts.push((index, session.run(vm, place)?.0.into_text(vm)?))
                }
                FileType::YamlTemplate | FileType::YamlPlain => {
                    let template = session.template(vm, index, &self.options)?;
                    if template.has_data_values || template.has_schema {
                        continue;
                    }
                    for document in session.run(vm, place)?.0.into_documents() {
                        vm.charge_memory(NODE_BYTES)?;
                        let document = Node { key: Yaml::Int(index as i64), ..document };
                        if Annotations::of(vm, document.origin)?.has(overlay::MATCH) {
                            overlays.push(document);
                        } else if !is_omitted(&document.value) {
                            documents.push(document);
                        }
                    }
                }
                FileType::Starlark | FileType::Data => {
                    bail!("file '{}' is marked for output, but is neither YAML nor text", file.path)
                }
            }
        }
        let mut documents = documents.into();
        overlay::apply_documents(vm, &mut documents, &overlays)?;
        scope.forwarded.iter().try_for_each(|supplied| supplied.check_used())?;
        Ok(Rendered { documents, texts, modules })
    }
}
