//! A fragment in a variable is one object in ytt: when an overlay changes it in one place, it changes wherever
//! else it was put. Trees here are values, so each node that holds such a fragment is marked with it instead.

use davit_starlark::{Result, Value, Vm};
use davit_yaml::{Node, Origin, Value as Yaml};

use crate::annotation::{Annotation, Annotations, rewrite};
use crate::fragment::Fragment;
use crate::session::Session;

/// No written annotation has this name.
const MARK: &str = "";

/// How much of this a render has needed so far. Most need none, and skip the walks.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Sharing {
    #[default]
    None,
    Marked,
    Changed,
}

/// The annotation for a node whose value is `value`, if that is a fragment.
pub(crate) fn mark(vm: &Vm, value: &Value) -> Result<Option<Annotation>> {
    let Some(fragment) = value.downcast::<Fragment>().filter(|fragment| fragment.value().children().is_some()) else {
        return Ok(None);
    };
    fragment.is_placed.set(true);
    let sharing = &Session::of(vm)?.sharing;
    sharing.set(sharing.get().max(Sharing::Marked));
    Ok(Some(Annotation { name: MARK.into(), args: [value.clone()].into(), origin: Origin::default() }))
}

pub(crate) fn marked_with(annotations: &Annotations) -> Option<&Fragment> {
    annotations.get(MARK)?.args.positional.first()?.downcast()
}

pub(crate) fn change(vm: &Vm, fragment: &Fragment, value: Yaml) -> Result<()> {
    fragment.set_value(value);
    if fragment.is_placed.get() {
        Session::of(vm)?.sharing.set(Sharing::Changed);
    }
    Ok(())
}

/// Brings each marked node up to date with its fragment.
pub(crate) fn refresh(vm: &Vm, value: Yaml) -> Result<Yaml> {
    update(vm, value, Sharing::Changed, true)
}

/// An up-to-date copy that shares nothing.
pub(crate) fn detach(vm: &Vm, value: Yaml) -> Result<Yaml> {
    update(vm, value, Sharing::Marked, false)
}

pub(crate) fn detach_node(vm: &Vm, node: &Node) -> Result<Node> {
    let detached = detach(vm, Yaml::Sequence(vec![node.clone()].into()))?;
    Ok(detached.children().and_then(|nodes| nodes.first()).unwrap_or(node).clone())
}

/// The annotations of a node that no longer holds its fragment.
pub(crate) fn unmarked(vm: &Vm, annotations: &Annotations) -> Result<u32> {
    annotations.without(vm, |name| name == MARK.as_bytes())
}

fn update(vm: &Vm, value: Yaml, needed_from: Sharing, keep_marks: bool) -> Result<Yaml> {
    if Session::of(vm)?.sharing.get() < needed_from {
        return Ok(value);
    }
    let updated = rewrite(vm, &value, 0, &|node, annotations| {
        let Some(fragment) = marked_with(annotations) else { return Ok(None) };
        Ok(Some((fragment.value(), if keep_marks { node.origin.note } else { unmarked(vm, annotations)? })))
    })?;
    Ok(updated.unwrap_or(value))
}
