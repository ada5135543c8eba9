//! Working out a library's schema and data values.

use std::rc::Rc;

use davit_starlark::{Error, Result, Vm};
use davit_yaml::{Node, Value as Yaml};

use super::supplied::{Purpose, Supplied};
use super::{Library, Scope};
use crate::annotation::{Annotations, at};
use crate::input::FileType;
use crate::schema::{self, Type};
use crate::session::Session;

const VALUES: &str = "data/values";
const SCHEMA: &str = "data/values-schema";

type Documents = Vec<Rc<Supplied>>;

impl Library {
    /// The documents of one kind from the library's files and then from its user: those for the library itself,
    /// and those for its private libraries.
    fn gather(&self, vm: &Vm, is_schema: bool, forwarded: Documents) -> Result<(Documents, Documents)> {
        let session = Session::of(vm)?;
        let scope = Rc::new(self.scope(vm, Yaml::Mapping(Default::default()), forwarded)?);
        let name = if is_schema { SCHEMA } else { VALUES };
        let mut found = Vec::new();
        for index in session.files.below(vm, &self.root)? {
            if session.files.all[index].file_type() != FileType::YamlTemplate || session.files.all[index].is_module() {
                continue;
            }
            // Faulty code in a file that declares no values matters only if that file is rendered.
            let content = &session.files.all[index].content;
            vm.charge_copy(content.len())?;
            // UTF-16 hides its annotations, and the first template that misses its values would get the blame.
            let is_wide = session.files.all[index].is_for_output() && content.iter().take(4).any(|byte| *byte == 0);
            if !is_wide && memchr::memmem::find(content, VALUES.as_bytes()).is_none() {
                continue;
            }
            let template = session.template(vm, index, &self.options)?;
            if !if is_schema { template.has_schema } else { template.has_data_values } {
                continue;
            }
            for document in session.run(vm, self.place(&scope, index))?.0.into_documents() {
                let (annotations, origin) = (Annotations::of(vm, document.origin)?, document.origin);
                if annotations.all().iter().filter(|each| each.name.as_bytes() == name.as_bytes()).count() > 1 {
                    return Err(at(origin)(Error::new(format!("@{name} may be used only once on a document"))));
                }
                match annotations.get(name) {
                    Some(marker) => {
                        found.push(Supplied::from_file(document, is_schema, marker, &annotations).map_err(at(origin))?)
                    }
                    None if document.value.is_empty() => {}
                    None => {
                        let path = &session.files.all[index].path;
                        return Err(at(origin)(Error::new(format!(
                            "expected file '{path}' to have only @{name} documents"
                        ))));
                    }
                }
            }
        }
        found.extend(
            self.supplied.iter().filter(|supplied| (supplied.purpose == Purpose::Schema) == is_schema).cloned(),
        );
        Ok(found.into_iter().partition(|supplied| supplied.is_for_this_library()))
    }

    /// The schema if there is one, and the schema documents for private libraries.
    pub(crate) fn schema(&self, vm: &Vm) -> Result<(Option<Type>, Documents)> {
        let (own, forwarded) = self.gather(vm, true, Vec::new())?;
        let mut document = None;
        own.iter()
            .try_for_each(|supplied| supplied.settle(vm).and_then(|()| supplied.apply(vm, &mut document)))
            .map_err(|error| error.within("overlaying schemas"))?;
        Ok((document.map(|document| Type::of_document(vm, &document)).transpose()?, forwarded))
    }

    /// The scope that the library's templates run in.
    pub(crate) fn data_values(&self, vm: &Vm) -> Result<Scope> {
        let _level = vm.enter()?;
        let (schema, mut forwarded) = self.schema(vm)?;
        let (own, more) = self.gather(vm, false, forwarded.clone())?;
        forwarded.extend(more);
        let mut document =
            schema.as_ref().map(|schema| Node { origin: schema.origin, ..Node::item(schema.default.clone()) });
        if schema.is_some() || own.len() > 1 {
            own.iter().try_for_each(|supplied| supplied.settle(vm))?;
        }
        for supplied in own {
            supplied.apply(vm, &mut document).map_err(|error| error.within("overlaying data values"))?;
            if let (Some(schema), Some(document)) = (&schema, &mut document) {
                schema::conform(vm, schema, &mut document.value, supplied.origin())?;
            }
        }
        let document = document.unwrap_or_else(|| Node::item(Yaml::Mapping(Default::default())));
        if !self.options.skip_validation {
            schema::validate(vm, schema.as_ref(), &document)?;
        }
        self.scope(vm, document.value, forwarded)
    }
}
