//! The methods of lists, dicts and sets.

use std::rc::Rc;

use crate::value::List;
use crate::{Args, Dict, Error, Native, Result, Value, Vm, bail};

pub(super) static LIST_METHODS: &[Native] = &[
    Native { name: "append", call: |vm, this, args| add(vm, this, args.exactly::<1>()?.into_iter()) },
    Native { name: "clear", call: clear },
    Native { name: "extend", call: |vm, this, args| add(vm, this, vm.collect(&args.exactly::<1>()?[0])?.into_iter()) },
    Native { name: "index", call: index },
    Native { name: "insert", call: insert },
    Native { name: "pop", call: pop_item },
    Native { name: "remove", call: remove },
];

pub(super) static DICT_METHODS: &[Native] = &[
    Native { name: "clear", call: clear },
    Native { name: "get", call: get },
    Native { name: "items", call: |vm, this, args| listed(vm, this, args, |key, value| vm.tuple(vec![key, value])) },
    Native { name: "keys", call: |vm, this, args| listed(vm, this, args, |key, _| Ok(key)) },
    Native { name: "pop", call: pop_key },
    Native { name: "popitem", call: popitem },
    Native { name: "setdefault", call: setdefault },
    Native { name: "update", call: update },
    Native { name: "values", call: |vm, this, args| listed(vm, this, args, |_, value| Ok(value)) },
];

pub(super) static SET_METHODS: &[Native] = &[Native {
    name: "union",
    call: |vm, this, args| set_of(vm, [vm.collect(this)?, vm.collect(&args.exactly::<1>()?[0])?].concat()),
}];

fn list(value: &Value) -> Result<&Rc<List>> {
    if let Value::List(list) = value { Ok(list) } else { Err(value.mismatch("a list")) }
}

fn dict(value: &Value) -> Result<&Rc<Dict>> {
    if let Value::Dict(dict) = value { Ok(dict) } else { Err(value.mismatch("a dict")) }
}

pub(super) fn set_of(vm: &Vm, items: Vec<Value>) -> Result<Value> {
    Dict::from_entries(vm, items.into_iter().map(|item| (item, Value::None))).map(Value::Set)
}

fn add(vm: &Vm, this: &Value, items: impl ExactSizeIterator<Item = Value>) -> Result<Value> {
    list(this)?.change(vm, items.len())?.extend(items);
    Ok(Value::None)
}

fn clear(vm: &Vm, this: &Value, args: Args) -> Result<Value> {
    args.exactly::<0>()?;
    match this {
        Value::List(list) => list.change(vm, 0)?.clear(),
        _ => dict(this)?.clear()?,
    }
    Ok(Value::None)
}

fn index(vm: &Vm, this: &Value, args: Args) -> Result<Value> {
    let ([wanted], [start, end]) = args.split()?;
    let items = list(this)?.items();
    let window = super::window(items.len(), start, end)?;
    let found = vm.position(&items[window.clone()], &wanted)?;
    found.map(|at| (window.start + at).into()).ok_or_else(|| Error::new("value not in list"))
}

fn insert(vm: &Vm, this: &Value, args: Args) -> Result<Value> {
    let [index, item] = args.exactly()?;
    index.to_index()?;
    let mut items = list(this)?.change(vm, 1)?;
    let at = super::window(items.len(), Some(index), None)?.start;
    vm.charge_copy((items.len() - at) * size_of::<Value>() / 4)?;
    items.insert(at, item);
    Ok(Value::None)
}

fn take(vm: &Vm, list: &Rc<List>, at: usize) -> Result<Value> {
    let mut items = list.change(vm, 0)?;
    vm.charge_copy((items.len() - at) * size_of::<Value>() / 4)?;
    Ok(items.remove(at))
}

fn pop_item(vm: &Vm, this: &Value, args: Args) -> Result<Value> {
    let ([], [index]) = args.split()?;
    take(vm, list(this)?, index.unwrap_or(Value::Int(-1)).position_in(this.length().unwrap_or(0), "list")?)
}

fn remove(vm: &Vm, this: &Value, args: Args) -> Result<Value> {
    let Some(at) = vm.position(&list(this)?.items(), &args.exactly::<1>()?[0])? else { bail!("element not found") };
    take(vm, list(this)?, at).map(|_| Value::None)
}

fn get(vm: &Vm, this: &Value, args: Args) -> Result<Value> {
    let ([key], [default]) = args.split()?;
    Ok(dict(this)?.get(vm, &key)?.or(default).unwrap_or_default())
}

fn listed(vm: &Vm, this: &Value, args: Args, pick: impl Fn(Value, Value) -> Result<Value>) -> Result<Value> {
    args.exactly::<0>()?;
    let dict = dict(this)?;
    vm.charge_steps(dict.length())?;
    vm.list(dict.entries().map(|(key, value)| pick(key, value)).collect::<Result<_>>()?)
}

fn pop_key(vm: &Vm, this: &Value, args: Args) -> Result<Value> {
    let ([key], [default]) = args.split()?;
    dict(this)?.remove(vm, &key)?.or(default).ok_or_else(|| Error::new(format!("missing key {}", vm.quote(&key))))
}

fn popitem(vm: &Vm, this: &Value, args: Args) -> Result<Value> {
    args.exactly::<0>()?;
    let Some((key, value)) = dict(this)?.remove_first()? else { bail!("empty dict") };
    vm.tuple(vec![key, value])
}

fn setdefault(vm: &Vm, this: &Value, args: Args) -> Result<Value> {
    let ([key], [default]) = args.split()?;
    if let Some(value) = dict(this)?.get(vm, &key)? {
        return Ok(value);
    }
    let value = default.unwrap_or_default();
    dict(this)?.insert(vm, key, value.clone()).map(|()| value)
}

fn update(vm: &Vm, this: &Value, args: Args) -> Result<Value> {
    entries_of(vm, args)?.into_iter().try_for_each(|(key, value)| dict(this)?.insert(vm, key, value))?;
    Ok(Value::None)
}

/// The arguments of `dict` and `update`: a mapping or pairs, then keywords.
pub(super) fn entries_of(vm: &Vm, mut args: Args) -> Result<Vec<(Value, Value)>> {
    let named = std::mem::take(&mut args.named);
    let ([], [source]) = args.split()?;
    let pair = |item: &Value| {
        let mut parts = vm.iterate(item)?;
        match (parts.next(), parts.next(), parts.next()) {
            (Some(key), Some(value), None) => Ok((key, value)),
            _ => bail!("each element of a dictionary update sequence must have length 2"),
        }
    };
    let mut entries = match &source {
        None => Vec::new(),
        Some(source) => match vm.entries(source)? {
            Some(entries) => entries,
            None => vm.collect(source)?.iter().map(pair).collect::<Result<_>>()?,
        },
    };
    let mut seen = foldhash::HashSet::default();
    for (key, value) in named {
        if !seen.insert(key.clone()) {
            bail!("duplicate keyword arg: {}", crate::Quoted(key));
        }
        entries.push((Value::String(key), value));
    }
    Ok(entries)
}
