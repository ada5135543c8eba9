use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;

use davit_starlark::{Object, Result, Value, Vm};
use davit_yaml::{Node, Value as Yaml};

use crate::convert::{charge_leaf, to_passing_yaml, to_value};

/// YAML as a value in code. It is null when a function added no node.
pub(crate) struct Fragment {
    value: RefCell<Yaml>,
    /// Some node is [marked](crate::sharing) with it.
    pub(crate) is_placed: Cell<bool>,
    /// The value is a sequence of documents.
    pub(crate) is_documents: bool,
}

impl Fragment {
    pub(crate) fn wrap(value: Yaml, is_documents: bool) -> Value {
        Value::Object(Rc::new(Self { value: value.into(), is_placed: Cell::new(false), is_documents }))
    }

    pub(crate) fn value(&self) -> Yaml {
        self.value.borrow().clone()
    }

    pub(crate) fn set_value(&self, value: Yaml) {
        self.value.replace(value);
    }

    fn nodes(&self) -> Ref<'_, [Node]> {
        Ref::map(self.value.borrow(), |value| value.children().map_or(&[][..], |nodes| nodes))
    }
}

impl Object for Fragment {
    fn type_name(&self) -> &'static str {
        "yamlfragment"
    }

    fn repr(&self) -> String {
        let kind = match self.value() {
            _ if self.is_documents => "*yamlmeta.DocumentSet",
            Yaml::Mapping(_) => "*yamlmeta.Map",
            Yaml::Sequence(_) => "*yamlmeta.Array",
            _ => "<nil>",
        };
        format!("yamlfragment({kind})")
    }

    fn length(&self) -> Option<usize> {
        Some(self.nodes().len())
    }

    fn is_comparable(&self) -> bool {
        false
    }

    fn get(&self, vm: &Vm, key: &Value) -> Result<Option<Value>> {
        let value = self.value();
        let found = match (&value, key) {
            (Yaml::Mapping(entries), _) => {
                let key = to_passing_yaml(vm, key)?;
                charge_leaf(vm, &key)?;
                entries.lookup(&key)
            }
            (Yaml::Sequence(items), Value::Int(at)) => {
                usize::try_from(*at).ok().and_then(|at| Some(&items.get(at)?.value))
            }
            _ => None,
        };
        found.map(|value| to_value(vm, value, 0)).transpose()
    }

    fn elements(&self, vm: &Vm) -> Result<Vec<Value>> {
        let is_mapping = matches!(self.value(), Yaml::Mapping(_));
        self.nodes().iter().map(|node| to_value(vm, if is_mapping { &node.key } else { &node.value }, 0)).collect()
    }

    fn entries(&self, vm: &Vm) -> Result<Option<Vec<(Value, Value)>>> {
        let nodes = self.nodes();
        let entries = nodes.iter().map(|node| Ok((to_value(vm, &node.key, 0)?, to_value(vm, &node.value, 0)?)));
        (!matches!(self.value(), Yaml::Sequence(_))).then(|| entries.collect()).transpose()
    }
}
