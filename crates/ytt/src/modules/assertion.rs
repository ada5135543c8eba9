//! The checks behind `assert.min` and its kin, which the named validation rules share.

use davit_starlark::{Args, Dict, Error, Native, Quoted, Result, Value, Vm, bail};

use crate::convert::{to_passing_yaml, to_plain};
use crate::fragment::Fragment;

/// Makes a check from its argument.
pub(crate) type Maker = fn(&Vm, &Value) -> Result<Value>;

static MIN: Native = Native { name: "lambda", call: |vm, bound, args| within_bound(vm, bound, args, true) };
static MAX: Native = Native { name: "lambda", call: |vm, bound, args| within_bound(vm, bound, args, false) };
static MIN_LEN: Native = Native { name: "lambda", call: |_, bound, args| within_length(bound, args, true) };
static MAX_LEN: Native = Native { name: "lambda", call: |_, bound, args| within_length(bound, args, false) };
static NOT_NULL: Native =
    Native { name: "lambda", call: |_, _, args| verdict(!subject(args)?.is_none(), || "value is null".into()) };
static ONE_OF: Native = Native { name: "lambda", call: is_one_of };
static ONE_NOT_NULL: Native = Native { name: "check", call: has_one_not_null };

pub(crate) fn min(vm: &Vm, bound: &Value) -> Result<Value> {
    Ok(MIN.bind(plain(vm, bound)?))
}

pub(crate) fn max(vm: &Vm, bound: &Value) -> Result<Value> {
    Ok(MAX.bind(plain(vm, bound)?))
}

pub(crate) fn min_len(vm: &Vm, bound: &Value) -> Result<Value> {
    Ok(MIN_LEN.bind(vm.truncate(bound.as_float().ok_or_else(|| bound.mismatch("a number"))?)?))
}

pub(crate) fn max_len(vm: &Vm, bound: &Value) -> Result<Value> {
    Ok(MAX_LEN.bind(vm.truncate(bound.as_float().ok_or_else(|| bound.mismatch("a number"))?)?))
}

pub(crate) fn not_null() -> Value {
    Value::Native(&NOT_NULL)
}

pub(crate) fn one_of(vm: &Vm, choices: &Value) -> Result<Value> {
    let Some(choices) = sequence(vm, choices)? else {
        bail!("expected a sequence, but was a '{}'", choices.type_name())
    };
    Ok(ONE_OF.bind(plain(vm, &choices)?))
}

/// `True` stands for every key.
pub(crate) fn one_not_null(vm: &Vm, keys: &Value) -> Result<Value> {
    match sequence(vm, keys)? {
        Some(keys) => Ok(ONE_NOT_NULL.bind(keys)),
        None if matches!(keys, Value::Bool(true)) => Ok(Value::Native(&ONE_NOT_NULL)),
        None => bail!("expected a sequence of keys, but was a '{}'", keys.type_name()),
    }
}

fn sequence(vm: &Vm, value: &Value) -> Result<Option<Value>> {
    if matches!(value, Value::String(_)) || value.length().is_none() {
        return Ok(None);
    }
    vm.list(vm.collect(value)?).map(Some)
}

/// Fragments, structs and tuples as the dicts and lists that can be compared.
fn plain(vm: &Vm, value: &Value) -> Result<Value> {
    to_plain(vm, &to_passing_yaml(vm, value)?, 0)
}

/// The value to check. In ytt a check is a lambda, which shows in these messages.
fn subject(args: Args) -> Result<Value> {
    match args.positional.len() {
        0 => bail!("function lambda missing 1 argument (val)"),
        1 => args.exactly().map(|[value]| value),
        given => bail!("function lambda accepts 1 positional argument ({given} given)"),
    }
}

fn verdict(holds: bool, reason: impl FnOnce() -> String) -> Result<Value> {
    if holds { Ok(Value::Bool(true)) } else { Err(Error::requested(format_args!("fail: {}", reason()))) }
}

fn within_bound(vm: &Vm, bound: &Value, args: Args, is_min: bool) -> Result<Value> {
    let value = plain(vm, &subject(args)?)?;
    let is_outside = if is_min { vm.is_less(&value, bound)? } else { vm.is_less(bound, &value)? };
    let shown = if is_outside { vm.str(bound)? } else { Default::default() };
    verdict(!is_outside, || format!("value {} {}", if is_min { '<' } else { '>' }, Quoted(shown)))
}

fn within_length(bound: &Value, args: Args, is_min: bool) -> Result<Value> {
    let value = subject(args)?;
    let Some(length) = value.length() else { bail!("len: value of type {} has no len", value.type_name()) };
    let bound = bound.as_float().unwrap_or_default();
    verdict(if is_min { length as f64 >= bound } else { length as f64 <= bound }, || {
        format!("length = {}", Quoted(length))
    })
}

fn is_one_of(vm: &Vm, choices: &Value, args: Args) -> Result<Value> {
    verdict(vm.contains(choices, &plain(vm, &subject(args)?)?)?, || "not one of allowed values".into())
}

fn has_one_not_null(vm: &Vm, keys: &Value, args: Args) -> Result<Value> {
    let [value] = args.exactly()?;
    let Some(entries) = vm.entries(&value)? else {
        let found = if value.downcast::<Fragment>().is_some() { "list" } else { value.type_name() };
        bail!("value must be a map or dict, but was '{found}'")
    };
    let mut present = Vec::new();
    let entries = Dict::from_entries(vm, entries)?;
    for key in if keys.is_none() { entries.keys().collect() } else { vm.collect(keys)? } {
        if entries.get(vm, &key)?.is_some_and(|value| !value.is_none()) {
            present.push(key);
        }
    }
    match present.len() {
        1 => Ok(Value::Bool(true)),
        0 if entries.length() == 0 => bail!("value is empty"),
        0 => bail!("all values are null"),
        _ => bail!("{} are not null", vm.quote(&vm.list(present)?)),
    }
}
