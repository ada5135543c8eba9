//! What one overlay node does.

use davit_starlark::{Error, Quoted, Result, Value, Vm, bail};
use davit_yaml::{Node, Value as Yaml};

use super::matcher::{Matcher, is_subset};
use super::siblings::Siblings;
use super::{Context, Kind, MATCH, descend};
use crate::annotation::{Annotation, Annotations, at};
use crate::convert::{self, to_fragment, to_yaml};
use crate::sharing;

const ACTIONS: [&str; 6] =
    ["overlay/merge", "overlay/remove", "overlay/replace", "overlay/insert", "overlay/append", "overlay/assert"];

/// `targets` are the nodes to act on, where they are not to be matched.
pub(super) fn run(
    vm: &Vm,
    left: &mut Siblings,
    right: &Node,
    targets: Option<Vec<usize>>,
    outer: &Context,
) -> Result<()> {
    let annotations = Annotations::of(vm, right.origin)?;
    let mut actions = ACTIONS.iter().filter_map(|name| annotations.get(name));
    let (action, None) = (actions.next(), actions.next()) else { bail!("expected to find only one overlay operation") };
    let name = action.map_or(&b"overlay/merge"[..], |action| &action.name);
    match name {
        b"overlay/insert" | b"overlay/append" if left.kind == Kind::Map => {
            bail!("a map item cannot be inserted or appended; add one with @overlay/match missing_ok=True")
        }
        b"overlay/append" => return left.append(vm, right.clone()),
        _ => {}
    }
    let mut inner = Context { defaults: outer.defaults.clone(), depth: vm.descend(outer.depth)? };
    if let Some(defaults) = annotations.get("overlay/match-child-defaults") {
        inner.defaults = outer.defaults.with(defaults.keywords(["expects", "missing_ok", "when"])?);
    }
    let rule = annotations.get(MATCH);
    let at_rule = at(rule.map(|rule| rule.origin).unwrap_or_default());
    let targets = select(vm, left, right, targets, rule, outer).map_err(at_rule)?;
    let Some(targets) = targets else { return Ok(()) };
    match (name, action) {
        (b"overlay/remove", _) => targets.into_iter().for_each(|at| left.remove(at)),
        (b"overlay/replace", Some(action)) => replace(vm, left, right, targets, action)?,
        (b"overlay/insert", Some(action)) => insert(vm, left, right, targets, action)?,
        (b"overlay/assert", Some(action)) => {
            for at in targets {
                assert(vm, &left.nodes[at].value, &right.value, action)?;
                descend_at(vm, left, at, right, &inner)?;
                left.changed(vm, at)?;
            }
        }
        _ if targets.is_empty() && left.kind != Kind::Documents => left.append(vm, right.clone())?,
        _ => targets.into_iter().try_for_each(|at| merge(vm, left, at, right, &inner))?,
    }
    Ok(())
}

/// The positions that a node matches; `None` if its `when` says to skip it.
fn select(
    vm: &Vm,
    left: &mut Siblings,
    right: &Node,
    given: Option<Vec<usize>>,
    rule: Option<&Annotation>,
    outer: &Context,
) -> Result<Option<Vec<usize>>> {
    let [by, expects, missing_ok, when] = match rule {
        Some(rule) => rule.keywords(["by", "expects", "missing_ok", "when"])?,
        None if left.kind == Kind::Array => return Ok(Some(Vec::new())),
        None => [None; 4],
    };
    let found = match (given, by) {
        (Some(given), _) => given,
        (_, Some(Value::String(_))) if left.kind == Kind::Documents => {
            bail!("expected a document's 'by' to be a function")
        }
        (_, Some(by)) => left.matching(vm, &Matcher::of(by)?, &right.value)?,
        (_, None) if left.kind == Kind::Map => left.with_key(vm, &right.key)?,
        (_, None) => bail!("expected @overlay/match with the keyword argument 'by'"),
    };
    Ok(outer.defaults.with([expects, missing_ok, when]).admits(vm, found.len())?.then_some(found))
}

/// Like [`descend`], through the fragment that the node shares with others if there is one.
fn descend_at(vm: &Vm, left: &mut Siblings, at: usize, right: &Node, context: &Context) -> Result<bool> {
    let annotations = Annotations::of(vm, left.nodes[at].origin)?;
    let value = left.nodes.value_mut(at);
    let Some(fragment) = sharing::marked_with(&annotations) else { return descend(vm, value, &right.value, context) };
    *value = fragment.value();
    let descended = descend(vm, value, &right.value, context)?;
    sharing::change(vm, fragment, value.clone()).map(|()| descended)
}

fn merge(vm: &Vm, left: &mut Siblings, at: usize, right: &Node, context: &Context) -> Result<()> {
    vm.charge_steps(2)?;
    if !descend_at(vm, left, at, right, context)? {
        let annotations = Annotations::of(vm, left.nodes[at].origin)?;
        if sharing::marked_with(&annotations).is_some() {
            left.nodes.origin_mut(at).note = sharing::unmarked(vm, &annotations)?;
        }
        *left.nodes.value_mut(at) = right.value.clone();
        let origin = left.nodes.origin_mut(at);
        (origin.source, origin.line) = (right.origin.source, right.origin.line);
    }
    left.changed(vm, at)
}

/// The overlay node, with the value that `via` computes if there is one.
fn new_node(vm: &Vm, via: Option<&Value>, left: &Yaml, right: &Node) -> Result<Node> {
    let Some(via) = via else { return Ok(right.clone()) };
    let value = vm.call(via, [to_fragment(left), to_fragment(&right.value)].into())?;
    let value = to_yaml(vm, &value)?;
    convert::settle(vm, &value, 0)?;
    Ok(Node { value, ..right.clone() })
}

fn flag(value: Option<&Value>) -> Result<bool> {
    value.map_or(Ok(false), Value::to_bool)
}

fn replace(vm: &Vm, left: &mut Siblings, right: &Node, targets: Vec<usize>, action: &Annotation) -> Result<()> {
    let [via, or_add] = action.keywords(["via", "or_add"])?;
    if flag(or_add)? && targets.is_empty() {
        return left.append(vm, new_node(vm, via, &Yaml::Null, right)?);
    }
    targets.into_iter().try_for_each(|at| left.replace(vm, at, new_node(vm, via, &left.nodes[at].value, right)?))
}

fn insert(vm: &Vm, left: &mut Siblings, right: &Node, targets: Vec<usize>, action: &Annotation) -> Result<()> {
    let [before, after, via] = action.keywords(["before", "after", "via"])?;
    if action.args.named.is_empty() {
        bail!("expected @overlay/insert to have before=True or after=True");
    }
    let additions = targets.into_iter().map(|at| Ok((at, new_node(vm, via, &left.nodes[at].value, right)?)));
    left.insert(vm, additions.collect::<Result<_>>()?, flag(before)?, flag(after)?)
}

fn assert(vm: &Vm, left: &Yaml, right: &Yaml, action: &Annotation) -> Result<()> {
    let [Some(via)] = action.keywords(["via"])? else {
        if is_subset(vm, right, left, 0)? {
            return Ok(());
        }
        bail!(
            "expected values to be equal, but found {} where {} is asserted",
            convert::quote(left),
            convert::quote(right)
        );
    };
    let result = vm.call(via, [to_fragment(left), to_fragment(right)].into())?;
    let parts = if let Value::Tuple(_) | Value::List(_) = result { vm.collect(&result)? } else { vec![result] };
    match &parts[..] {
        [Value::None | Value::Bool(true)] | [Value::Bool(true), Value::String(_)] => Ok(()),
        [Value::Bool(false)] => Err(Error::new("expected the assertion to hold, but its function returned False")),
        [Value::Bool(false), Value::String(reason)] => bail!("expected the assertion to hold, but: {}", Quoted(reason)),
        _ => bail!("expected an assertion's function to return None, a bool, or a bool and a string"),
    }
}
