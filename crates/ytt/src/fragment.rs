use std::rc::Rc;

use davit_starlark::{Object, Result, Value, Vm};
use davit_yaml::{Node, Value as Yaml};

use crate::convert::{charge_leaf, to_fragment, to_passing_yaml};

/// YAML as a value in code. It is null when a function added no node.
pub(crate) struct Fragment {
    pub(crate) value: Yaml,
    /// The value is a sequence of documents.
    pub(crate) is_documents: bool,
}

impl Fragment {
    pub(crate) fn wrap(value: Yaml, is_documents: bool) -> Value {
        Value::Object(Rc::new(Self { value, is_documents }))
    }

    fn nodes(&self) -> &[Node] {
        self.value.children().map_or(&[], |nodes| nodes)
    }
}

impl Object for Fragment {
    fn type_name(&self) -> &'static str {
        "yamlfragment"
    }

    fn repr(&self) -> String {
        let kind = match self.value {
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
        let found = match (&self.value, key) {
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
        Ok(found.map(to_fragment))
    }

    fn elements(&self, _: &Vm) -> Result<Vec<Value>> {
        let is_mapping = matches!(self.value, Yaml::Mapping(_));
        Ok(self.nodes().iter().map(|node| to_fragment(if is_mapping { &node.key } else { &node.value })).collect())
    }

    fn entries(&self, _: &Vm) -> Result<Option<Vec<(Value, Value)>>> {
        let entries = self.nodes().iter().map(|node| (to_fragment(&node.key), to_fragment(&node.value)));
        Ok((!matches!(self.value, Yaml::Sequence(_))).then(|| entries.collect()))
    }
}
