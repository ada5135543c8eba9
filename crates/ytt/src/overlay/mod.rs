//! Overlays: each node on the right selects nodes on the left and acts on them.

mod action;
mod expectation;
mod index;
mod matcher;
mod siblings;

use davit_starlark::{Error, Result, Vm, bail};
use davit_yaml::{Node, Nodes, Value as Yaml};

pub(crate) use matcher::FUNCTIONS;

use self::expectation::Expectation;
use self::siblings::Siblings;
use crate::annotation::{at, rewrite};
use crate::convert::{self, NODE_BYTES};
use crate::sharing;

pub(crate) const MATCH: &str = "overlay/match";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Documents,
    Map,
    Array,
}

/// What a level of the overlay hands to the next.
#[derive(Clone, Default)]
struct Context {
    defaults: Expectation,
    depth: usize,
}

/// Applies overlay documents in order.
pub(crate) fn apply_documents(vm: &Vm, left: &mut Nodes, right: &[Node]) -> Result<()> {
    let right = right.iter().map(|node| sharing::detach_node(vm, node)).collect::<Result<Vec<_>>>()?;
    refresh(vm, left)?;
    if !right.is_empty() {
        left.iter().chain(&right).try_for_each(|document| convert::settle(vm, &document.value, 0))?;
    }
    apply_nodes(vm, Kind::Documents, left, &right, &Context::default())?;
    refresh(vm, left)
}

fn refresh(vm: &Vm, documents: &mut Nodes) -> Result<()> {
    if let Yaml::Sequence(fresh) = sharing::refresh(vm, Yaml::Sequence(std::mem::take(documents)))? {
        *documents = fresh;
    }
    Ok(())
}

/// Applies one document to another without matching them first, as data values and schemas are combined.
pub(crate) fn apply_to_document(vm: &Vm, left: &mut Node, right: &Node) -> Result<()> {
    let mut documents = Nodes::from(vec![std::mem::take(left)]);
    let mut siblings = Siblings::new(vm, Kind::Documents, &mut documents)?;
    action::run(vm, &mut siblings, right, Some(vec![0]), &Context::default()).map_err(at(right.origin))?;
    siblings.compact();
    *left = documents.edit().drain(..).next().unwrap_or_default();
    Ok(())
}

fn apply_nodes(vm: &Vm, kind: Kind, left: &mut Nodes, right: &[Node], context: &Context) -> Result<()> {
    let mut siblings = Siblings::new(vm, kind, left)?;
    for node in right {
        action::run(vm, &mut siblings, node, None, context).map_err(|error| {
            let error = error.or_hint("compare this node and its @overlay annotations with the node that it matches");
            at(node.origin)(match kind {
                Kind::Map => error.within(format_args!("map item (key '{}')", convert::quote(&node.key))),
                Kind::Array => error.within("array item"),
                Kind::Documents => error.within("overlay document"),
            })
        })?;
    }
    siblings.compact();
    Ok(())
}

/// Applies the children of `right` to those of `left`. Returns false where `right` has to replace `left` instead.
fn descend(vm: &Vm, left: &mut Yaml, right: &Yaml, context: &Context) -> Result<bool> {
    match (left, right) {
        (Yaml::Mapping(left), Yaml::Mapping(right)) => apply_nodes(vm, Kind::Map, left, right, context)?,
        (Yaml::Sequence(left), Yaml::Sequence(right)) => apply_nodes(vm, Kind::Array, left, right, context)?,
        (left, _) if left.is_null() || right.children().is_none() => return Ok(false),
        (left, _) => return Err(type_conflict(left, right)),
    }
    Ok(true)
}

fn type_conflict(left: &Yaml, right: &Yaml) -> Error {
    Error::new(format!("expected {}, but was {}", convert::type_name(right), convert::type_name(left)))
        .with_hint("only @overlay/replace can put a map or an array in place of another type")
}

/// Merges plain data: maps by key down to `levels`, while anything else replaces.
pub(crate) fn merge_plain(vm: &Vm, left: &mut Yaml, right: &Yaml, levels: usize, depth: usize) -> Result<()> {
    let depth = vm.descend(depth)?;
    let (left, right) = match (left, right) {
        (Yaml::Mapping(left), Yaml::Mapping(right)) => (left, right),
        (left, Yaml::Mapping(_)) if !left.is_null() => bail!("expected map, but was {}", convert::type_name(left)),
        (left, _) => {
            *left = right.clone();
            return Ok(());
        }
    };
    vm.charge_memory((right.len() + if left.is_shared() { left.len() } else { 0 }) * NODE_BYTES)?;
    for node in right.iter() {
        convert::charge_leaf(vm, &node.key)?;
        match left.position(&node.key) {
            Some(found) if levels > 1 && matches!(node.value, Yaml::Mapping(_)) => {
                merge_plain(vm, left.value_mut(found), &node.value, levels - 1, depth).map_err(|error| {
                    at(node.origin)(error.within(format_args!("map item (key '{}')", convert::quote(&node.key))))
                })?;
            }
            _ => left.set(node.clone()),
        }
    }
    Ok(())
}

fn without_overlay_annotations(vm: &Vm, value: Yaml) -> Result<Yaml> {
    let is_overlay = |name: &[u8]| name.starts_with(b"overlay/");
    let stripped = rewrite(vm, &value, 0, &|node, annotations| {
        let has_any = annotations.all().iter().any(|each| is_overlay(&each.name));
        has_any.then(|| Ok((node.value.clone(), annotations.without(vm, is_overlay)?))).transpose()
    })?;
    Ok(stripped.unwrap_or(value))
}
