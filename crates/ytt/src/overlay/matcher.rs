//! The `@ytt:overlay` module. Its matchers are functions to a template, but an overlay runs them directly.

use davit_starlark::{Args, Native, Result, Value, Vm, bail};
use davit_yaml::{Text, Value as Yaml};

use super::{Context, apply_documents, descend, type_conflict, without_overlay_annotations};
use crate::convert::{self, charge_leaf, to_fragment, to_passing_yaml, to_yaml};
use crate::fragment::Fragment;
use crate::session::Session;
use crate::sharing;

pub(crate) static FUNCTIONS: &[Native] = &[
    Native { name: ALL, call: |_, _, args| args.exactly::<3>().map(|_| Value::Bool(true)) },
    Native { name: "overlay.and_op", call: |vm, _, args| combine(vm, &AND, args) },
    Native { name: "overlay.apply", call: apply },
    Native {
        name: "overlay.index",
        call: |_, _, args| Ok(INDEX.bind(Value::Int(args.exactly::<1>()?[0].to_index()?))),
    },
    Native {
        name: "overlay.map_key",
        call: |_, _, args| Ok(MAP_KEY.bind(Value::String(args.exactly::<1>()?[0].to_text()?.clone()))),
    },
    Native { name: "overlay.not_op", call: |vm, _, args| combine(vm, &NOT, args.exactly::<1>()?.into()) },
    Native { name: "overlay.or_op", call: |vm, _, args| combine(vm, &OR, args) },
    Native {
        name: "overlay.subset",
        call: |vm, _, args| {
            Ok(SUBSET.bind(Fragment::wrap(to_yaml(vm, &args.without_keywords().exactly::<1>()?[0])?, false)))
        },
    },
];

const ALL: &str = "overlay.all";
static INDEX: Native = Native { name: "overlay.index_matcher", call: |vm, this, args| call(vm, &INDEX, this, args) };
static MAP_KEY: Native =
    Native { name: "overlay.map_key_matcher", call: |vm, this, args| call(vm, &MAP_KEY, this, args) };
static SUBSET: Native = Native { name: "overlay.subset_matcher", call: |vm, this, args| call(vm, &SUBSET, this, args) };
static AND: Native = Native {
    name: "overlay.and_op",
    call: |vm, this, args| any_gives(vm, this, args, false).map(|any| Value::Bool(!any)),
};
static OR: Native =
    Native { name: "overlay.or_op", call: |vm, this, args| any_gives(vm, this, args, true).map(Value::Bool) };
static NOT: Native =
    Native { name: "overlay.not_op", call: |vm, this, args| any_gives(vm, this, args, false).map(Value::Bool) };

pub(super) enum Matcher {
    All,
    Index(i64),
    MapKey(Yaml),
    Subset(Yaml),
    Function(Value),
}

impl Matcher {
    pub(super) fn of(by: &Value) -> Result<Self> {
        let is = |native: &Native, other: &'static Native| std::ptr::eq(native, other);
        let key = |key: &Text| Self::MapKey(Yaml::String(key.clone()));
        Ok(match by {
            Value::String(name) => key(name),
            Value::Native(native) if native.name == ALL => Self::All,
            Value::Bound(bound) if is(bound.0, &INDEX) => Self::Index(bound.1.to_index()?),
            Value::Bound(bound) if is(bound.0, &MAP_KEY) => key(bound.1.to_text()?),
            Value::Bound(bound) if is(bound.0, &SUBSET) => {
                Self::Subset(bound.1.downcast::<Fragment>().map(|pattern| pattern.value()).unwrap_or_default())
            }
            _ if by.is_callable() => Self::Function(by.clone()),
            _ => return Err(by.mismatch("a string or a function for 'by'")),
        })
    }

    /// `label` is the left node's key or position.
    pub(super) fn matches(&self, vm: &Vm, label: Value, left: &Yaml, right: &Yaml) -> Result<bool> {
        match self {
            Self::All => Ok(true),
            Self::Index(wanted) => Ok(label.to_index()? == *wanted),
            Self::MapKey(key) => same_scalar(vm, value_at(vm, left, key)?, value_at(vm, right, key)?),
            Self::Subset(pattern) => is_subset(vm, pattern, left, 0),
            Self::Function(function) => {
                vm.call(function, [label, to_fragment(left), to_fragment(right)].into())?.to_bool()
            }
        }
    }
}

fn value_at<'a>(vm: &Vm, map: &'a Yaml, key: &Yaml) -> Result<&'a Yaml> {
    let Yaml::Mapping(entries) = map else {
        bail!("expected a map to match by key, but was {}", convert::type_name(map))
    };
    charge_leaf(vm, key)?;
    match entries.lookup(key) {
        Some(value) => Ok(value),
        None => bail!("expected to find a map item with key '{}' to match by, but did not", convert::quote(key)),
    }
}

fn same_scalar(vm: &Vm, a: &Yaml, b: &Yaml) -> Result<bool> {
    Ok(a.children().is_none() && charge_leaf(vm, a).map(|()| a == b)?)
}

pub(super) fn is_subset(vm: &Vm, pattern: &Yaml, value: &Yaml, depth: usize) -> Result<bool> {
    let depth = vm.descend(depth)?;
    let (wanted, present) = match (pattern, value) {
        (Yaml::Mapping(wanted), Yaml::Mapping(present)) | (Yaml::Sequence(wanted), Yaml::Sequence(present)) => {
            (wanted, present)
        }
        _ => return same_scalar(vm, pattern, value),
    };
    for (position, node) in wanted.iter().enumerate() {
        charge_leaf(vm, &node.key)?;
        let at = if let Yaml::Mapping(_) = pattern { present.position(&node.key) } else { Some(position) };
        match at.and_then(|at| present.get(at)) {
            Some(other) if is_subset(vm, &node.value, &other.value, depth)? => {}
            _ => return Ok(false),
        }
    }
    Ok(true)
}

fn call(vm: &Vm, native: &'static Native, this: &Value, args: Args) -> Result<Value> {
    let [label, left, right] = args.exactly()?;
    let matcher = Matcher::of(&native.bind(this.clone()))?;
    matcher.matches(vm, label, &to_passing_yaml(vm, &left)?, &to_passing_yaml(vm, &right)?).map(Value::Bool)
}

fn combine(vm: &Vm, operation: &'static Native, args: Args) -> Result<Value> {
    if args.positional.is_empty() {
        bail!("expected at least one argument");
    }
    Ok(operation.bind(vm.tuple(args.positional)?))
}

fn any_gives(vm: &Vm, matchers: &Value, args: Args, wanted: bool) -> Result<bool> {
    for matcher in vm.collect(matchers)? {
        if vm.call(&matcher, args.clone())?.to_bool()? == wanted {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A value as YAML, and whether that is a set of documents.
fn operand(vm: &Vm, value: &Value) -> Result<(Yaml, bool)> {
    let (tree, is_documents) = match value.downcast::<Fragment>() {
        Some(fragment) => (fragment.value(), fragment.is_documents),
        None => (to_yaml(vm, value)?, false),
    };
    convert::settle(vm, &tree, 0).map(|()| (tree, is_documents))
}

fn apply(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    let Some((first, overlays)) = args.positional.split_first() else { bail!("expected at least one argument") };
    let (mut left, is_documents) = operand(vm, first)?;
    for overlay in overlays {
        let (right, right_is_documents) = operand(vm, overlay)?;
        match (&mut left, (sharing::detach(vm, right)?, right_is_documents)) {
            (_, (right, _)) if right.children().is_none() => {}
            (Yaml::Sequence(left), (Yaml::Sequence(right), true)) if is_documents => apply_documents(vm, left, &right)?,
            (_, (_, right_is_documents)) if is_documents || right_is_documents => {
                bail!("expected both sides to be document sets, or neither")
            }
            (Yaml::Null, (right, _)) => return Err(type_conflict(&Yaml::Null, &right)),
            (left, (right, _)) => drop(descend(vm, left, &right, &Context::default())?),
        }
    }
    let result = if overlays.is_empty() { left } else { without_overlay_annotations(vm, sharing::refresh(vm, left)?)? };
    Session::of(vm)?.count_fragment();
    // As in ytt, a fragment is changed in place.
    match first.downcast::<Fragment>() {
        Some(fragment) if !result.is_null() => sharing::change(vm, fragment, result).map(|()| first.clone()),
        _ => Ok(to_fragment(&result)),
    }
}
