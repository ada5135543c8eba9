//! Annotations with their evaluated arguments. A node holds a handle to its own, which keeps trees plain data.

use std::rc::Rc;

use davit_starlark::{Args, Error, Quoted, Result, Value, Vm, bail};
use davit_yaml::{Node, Origin, Text, Value as Yaml};

use crate::convert::NODE_BYTES;
use crate::session::Session;

#[derive(Clone)]
pub(crate) struct Annotation {
    pub(crate) name: Text,
    pub(crate) args: Args,
    pub(crate) origin: Origin,
}

impl Annotation {
    /// The keyword arguments of these names. Any other is an error.
    pub(crate) fn keywords<const N: usize>(&self, names: [&str; N]) -> Result<[Option<&Value>; N]> {
        let mut found = [None; N];
        for (key, value) in &self.args.named {
            let Some(at) = names.iter().position(|name| name.as_bytes() == key.as_bytes()) else {
                bail!(
                    "unknown @{} keyword argument '{}'; expected one of: {}",
                    self.name,
                    Quoted(key),
                    names.join(", ")
                );
            };
            found[at] = Some(value);
        }
        Ok(found)
    }
}

/// The annotations of one node.
#[derive(Clone, Default)]
pub(crate) struct Annotations(Option<Rc<[Annotation]>>);

impl Annotations {
    pub(crate) fn of(vm: &Vm, origin: Origin) -> Result<Self> {
        let Some(at) = origin.note.checked_sub(1) else { return Ok(Self(None)) };
        let found = Self(Session::of(vm)?.annotations.borrow().get(at as usize).cloned());
        vm.charge_steps(found.all().len()).map(|()| found)
    }

    /// Stores annotations, and returns the handle for [`Origin::note`].
    pub(crate) fn store(vm: &Vm, annotations: Vec<Annotation>) -> Result<u32> {
        if annotations.is_empty() {
            return Ok(0);
        }
        let values: usize =
            annotations.iter().map(|each| 8 + each.args.positional.len() + 2 * each.args.named.len()).sum();
        vm.charge_memory(values * size_of::<Value>())?;
        let mut stored = Session::of(vm)?.annotations.borrow_mut();
        stored.push(annotations.into());
        Ok(stored.len() as u32)
    }

    /// Stores these annotations apart from those of some names.
    pub(crate) fn without(&self, vm: &Vm, is_dropped: impl Fn(&[u8]) -> bool) -> Result<u32> {
        Self::store(vm, self.all().iter().filter(|each| !is_dropped(&each.name)).cloned().collect())
    }

    pub(crate) fn all(&self) -> &[Annotation] {
        self.0.as_deref().unwrap_or_default()
    }

    /// Of a repeated annotation, the last one counts.
    pub(crate) fn get(&self, name: &str) -> Option<&Annotation> {
        self.all().iter().rfind(|annotation| annotation.name.as_bytes() == name.as_bytes())
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }
}

/// Adds the place of a node to an error.
pub(crate) fn at(origin: Origin) -> impl Fn(Error) -> Error {
    move |error| if origin.line == 0 { error } else { error.in_frame("", origin.source, origin.line) }
}

/// A new value and new annotations for a node, if it is to change.
type Rewriter<'a> = dyn Fn(&Node, &Annotations) -> Result<Option<(Yaml, u32)>> + 'a;

/// Offers each annotated node below `value` to `change`, and copies only what leads to one that changed.
pub(crate) fn rewrite(vm: &Vm, value: &Yaml, depth: usize, change: &Rewriter) -> Result<Option<Yaml>> {
    let depth = vm.descend(depth)?;
    let mut result = None;
    for (position, node) in value.children().iter().flat_map(|nodes| nodes.iter()).enumerate() {
        let own = if node.origin.note == 0 { None } else { change(node, &Annotations::of(vm, node.origin)?)? };
        let below = rewrite(vm, own.as_ref().map_or(&node.value, |(value, _)| value), depth, change)?;
        let (new_value, note) = match (own, below) {
            (None, None) => continue,
            (None, Some(below)) => (below, node.origin.note),
            (Some((own, note)), below) => (below.unwrap_or(own), note),
        };
        let Some(nodes) = result.get_or_insert_with(|| value.clone()).children_mut() else { break };
        vm.charge_memory(if nodes.is_shared() { nodes.len() * NODE_BYTES } else { 0 })?;
        nodes.origin_mut(position).note = note;
        *nodes.value_mut(position) = new_value;
    }
    Ok(result)
}
