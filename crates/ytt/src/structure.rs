//! Structs, and the modules and helper objects that are built like them.

use std::cell::OnceCell;
use std::rc::Rc;

use davit_starlark::{Dict, Native, Object, Result, Value, Vm, bail};
use davit_yaml::{Nodes, Text, Value as Yaml};

use crate::convert::{self, to_fragment};

pub(crate) enum Role {
    Data,
    Module(Text),
    /// An object of this type name, which cannot be encoded.
    Helper(&'static str),
}

pub(crate) struct Struct {
    role: Role,
    /// Made into fields on first use, so a file pays only for the data values that it reads.
    source: Option<Nodes>,
    fields: OnceCell<Rc<Dict>>,
}

impl Struct {
    pub(crate) fn make(vm: &Vm, role: Role, fields: impl IntoIterator<Item = (Text, Value)>) -> Result<Value> {
        let fields = Dict::from_entries(vm, fields.into_iter().map(|(name, value)| (Value::String(name), value)))?;
        Ok(Value::Object(Rc::new(Self { role, source: None, fields: fields.into() })))
    }

    /// Each function under the last part of its name, bound to `receiver` unless that is `None`; then `more`.
    pub(crate) fn of_functions(
        vm: &Vm,
        role: Role,
        functions: &'static [Native],
        receiver: &Value,
        more: Vec<(&'static str, Value)>,
    ) -> Result<Value> {
        let members = functions.iter().map(|native| {
            let name = native.name.rsplit('.').next().unwrap_or_default();
            (name, if receiver.is_none() { Value::Native(native) } else { native.bind(receiver.clone()) })
        });
        Self::make(vm, role, members.chain(more).map(|(name, value)| (name.into(), value)))
    }

    pub(crate) fn is_data(&self) -> bool {
        matches!(self.role, Role::Data)
    }

    fn is_module(&self) -> bool {
        matches!(self.role, Role::Module(_))
    }

    fn fields(&self, vm: &Vm) -> Result<&Dict> {
        if let Some(fields) = self.fields.get() {
            return Ok(fields);
        }
        let fields = Dict::new(vm)?;
        for entry in self.source.iter().flat_map(|entries| entries.iter()) {
            let Yaml::String(name) = &entry.key else {
                bail!("expected struct key {} to be a string; quote it", convert::quote(&entry.key));
            };
            fields.fill(vm, Value::String(name.clone()), to_struct(vm, &entry.value, 0)?)?;
        }
        Ok(self.fields.get_or_init(|| fields))
    }
}

/// Maps as structs and arrays as lists.
pub(crate) fn to_struct(vm: &Vm, value: &Yaml, depth: usize) -> Result<Value> {
    let depth = vm.descend(depth)?;
    match value {
        Yaml::Sequence(items) => {
            vm.list(items.iter().map(|item| to_struct(vm, &item.value, depth)).collect::<Result<_>>()?)
        }
        Yaml::Mapping(entries) => Ok(Value::Object(Rc::new(Struct {
            role: Role::Data,
            source: Some(entries.clone()),
            fields: OnceCell::new(),
        }))),
        _ => Ok(to_fragment(value)),
    }
}

impl Object for Struct {
    fn type_name(&self) -> &'static str {
        match self.role {
            Role::Data => "struct",
            Role::Module(_) => "module",
            Role::Helper(name) => name,
        }
    }

    fn repr(&self) -> String {
        match &self.role {
            Role::Module(name) => format!("<module \"{name:.1024}\">"),
            _ => "struct(...)".into(),
        }
    }

    fn length(&self) -> Option<usize> {
        let length =
            self.fields.get().map(|fields| fields.length()).or(self.source.as_ref().map(|entries| entries.len()));
        length.filter(|_| !self.is_module())
    }

    fn attribute(&self, vm: &Vm, name: &Text) -> Result<Option<Value>> {
        self.fields(vm)?.get(vm, &Value::String(name.clone()))
    }

    fn attribute_names(&self, vm: &Vm) -> Result<Vec<Value>> {
        Ok(self.fields(vm)?.keys().collect())
    }

    fn get(&self, vm: &Vm, key: &Value) -> Result<Option<Value>> {
        if self.is_module() {
            bail!("a module cannot be indexed");
        }
        self.attribute(vm, key.to_text()?)
    }

    fn elements(&self, vm: &Vm) -> Result<Vec<Value>> {
        if self.is_module() {
            bail!("module value is not iterable");
        }
        self.attribute_names(vm)
    }

    fn entries(&self, vm: &Vm) -> Result<Option<Vec<(Value, Value)>>> {
        Ok(if self.is_module() { None } else { Some(self.fields(vm)?.entries().collect()) })
    }
}
