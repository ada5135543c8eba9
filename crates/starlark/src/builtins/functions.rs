use std::rc::Rc;

use davit_yaml::Text;

use super::{collections, convert};
use crate::value::Range;
use crate::{Args, Dict, Error, Native, Quoted, Result, Value, Vm, bail};

pub(super) static FUNCTIONS: &[Native] = &[
    Native { name: "all", call: |vm, _, args| has_truth(vm, args, false).map(|found| Value::Bool(!found)) },
    Native { name: "any", call: |vm, _, args| has_truth(vm, args, true).map(Value::Bool) },
    Native { name: "bool", call: |_, _, args| Ok(Value::Bool(optional(args)?.is_some_and(|value| value.is_true()))) },
    Native { name: "chr", call: convert::chr },
    Native { name: "dict", call: dict },
    Native { name: "dir", call: dir },
    Native { name: "enumerate", call: enumerate },
    Native { name: "fail", call: |vm, _, args| Err(Error::requested(Quoted(message(vm, args)?))) },
    Native { name: "float", call: convert::float },
    Native { name: "getattr", call: getattr },
    Native { name: "hasattr", call: hasattr },
    Native { name: "hash", call: convert::hash },
    Native { name: "int", call: convert::int },
    Native { name: "len", call: len },
    Native { name: "list", call: |vm, _, args| vm.list(elements(vm, args)?) },
    Native { name: "max", call: |vm, _, args| extreme(vm, args, true) },
    Native { name: "min", call: |vm, _, args| extreme(vm, args, false) },
    Native { name: "ord", call: convert::ord },
    Native { name: "print", call: |vm, _, args| vm.host.print(vm, &message(vm, args)?).map(|()| Value::None) },
    Native { name: "range", call: range },
    Native { name: "repr", call: |vm, _, args| vm.repr(&args.exactly::<1>()?[0]).map(Value::String) },
    Native {
        name: "reversed",
        call: |vm, _, args| vm.list(vm.collect(&args.exactly::<1>()?[0])?.into_iter().rev().collect()),
    },
    Native { name: "set", call: |vm, _, args| collections::set_of(vm, elements(vm, args)?) },
    Native { name: "sorted", call: sorted },
    Native { name: "str", call: |vm, _, args| vm.str(&args.exactly::<1>()?[0]).map(Value::String) },
    Native { name: "tuple", call: |vm, _, args| vm.tuple(elements(vm, args)?) },
    Native { name: "type", call: |_, _, args| Ok(args.exactly::<1>()?[0].type_name().into()) },
    Native { name: "zip", call: zip },
];

fn optional(args: Args) -> Result<Option<Value>> {
    args.split().map(|([], [value])| value)
}

fn elements(vm: &Vm, args: Args) -> Result<Vec<Value>> {
    optional(args)?.map_or(Ok(Vec::new()), |value| vm.collect(&value))
}

fn has_truth(vm: &Vm, args: Args, wanted: bool) -> Result<bool> {
    for item in vm.iterate(&args.exactly::<1>()?[0])? {
        vm.charge_steps(1)?;
        if item.is_true() == wanted {
            return Ok(true);
        }
    }
    Ok(false)
}

fn dict(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    Dict::from_entries(vm, collections::entries_of(vm, args)?).map(Value::Dict)
}

fn dir(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    let [value] = args.exactly()?;
    let names = match &value {
        Value::Object(object) => object.attribute_names(vm)?,
        _ => super::methods(&value).iter().map(|method| method.name.into()).collect(),
    };
    sorted(vm, &Value::None, [vm.list(names)?].into())
}

fn enumerate(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    let ([items], [start]) = args.split()?;
    let numbers = start.map_or(Ok(0), |start| start.to_index())?..;
    let pairs = numbers.zip(vm.collect(&items)?).map(|(number, item)| vm.tuple(vec![Value::Int(number), item]));
    vm.list(pairs.collect::<Result<_>>()?)
}

/// The arguments of `print` and `fail`, joined.
fn message(vm: &Vm, mut args: Args) -> Result<Text> {
    let separator = args.take("sep").unwrap_or(" ".into());
    let mut text = Vec::new();
    for (position, value) in std::mem::take(&mut args.positional).iter().enumerate() {
        vm.append(&mut text, if position > 0 { separator.to_text()? } else { b"" })?;
        vm.append(&mut text, &vm.str(value)?)?;
    }
    args.exactly::<0>()?;
    vm.charge_scan(text.len())?;
    vm.text(&text)
}

fn getattr(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    match args.split()? {
        ([value, name], [Some(default)]) => Ok(vm.attribute(&value, name.to_text()?)?.unwrap_or(default)),
        ([value, name], [None]) => vm.required_attribute(&value, name.to_text()?),
    }
}

fn hasattr(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    let [value, name] = args.exactly()?;
    Ok(Value::Bool(vm.attribute(&value, name.to_text()?)?.is_some()))
}

fn len(_: &Vm, _: &Value, args: Args) -> Result<Value> {
    let [value] = args.exactly()?;
    value.length().map(Value::from).ok_or_else(|| Error::new(format!("value of type {} has no len", value.type_name())))
}

fn key_of(vm: &Vm, key: Option<&Value>, item: &Value) -> Result<Value> {
    key.map_or_else(|| Ok(item.clone()), |key| vm.call(key, [item.clone()].into()))
}

fn extreme(vm: &Vm, mut args: Args, is_max: bool) -> Result<Value> {
    let key = args.take("key");
    if args.positional.len() > 1 {
        args.positional = vec![vm.tuple(std::mem::take(&mut args.positional))?];
    }
    let [items] = args.exactly()?;
    let mut best: Option<(Value, Value)> = None;
    for item in vm.iterate(&items)? {
        let rank = key_of(vm, key.as_ref(), &item)?;
        let wins =
            |(other, _): &(Value, Value)| if is_max { vm.is_less(other, &rank) } else { vm.is_less(&rank, other) };
        if best.as_ref().map_or(Ok(true), wins)? {
            best = Some((rank, item));
        }
    }
    best.map(|(_, item)| item).ok_or_else(|| Error::new("argument is an empty sequence"))
}

fn range(_: &Vm, _: &Value, args: Args) -> Result<Value> {
    let (start, stop, step) = match args.split()? {
        ([stop], [None, _]) => (0, stop.to_index()?, 1),
        ([start], [Some(stop), step]) => {
            (start.to_index()?, stop.to_index()?, step.map_or(Ok(1), |step| step.to_index())?)
        }
    };
    if step == 0 {
        bail!("step argument must not be zero");
    }
    Ok(Value::Range(Rc::new(Range::new(start, stop, step))))
}

fn sorted(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    let [Some(items), key, reverse] = args.parameters(["iterable", "key", "reverse"])? else {
        bail!("missing argument for iterable")
    };
    let reverse = reverse.map_or(Ok(false), |reverse| reverse.to_bool())?;
    let items = vm.collect(&items)?;
    let _lease = vm.lease(items.len() * 3 * size_of::<Value>())?;
    let ranks = items.iter().map(|item| key_of(vm, key.as_ref(), item)).collect::<Result<Vec<_>>>()?;
    let order = merge_sort(items.len(), |a, b| {
        if reverse { vm.is_less(&ranks[b], &ranks[a]) } else { vm.is_less(&ranks[a], &ranks[b]) }
    })?;
    vm.list(order.into_iter().map(|at| items[at].clone()).collect())
}

/// A stable sort of positions. The standard one cannot stop at an error, and panics when NaN breaks the order.
fn merge_sort(length: usize, is_less: impl Fn(usize, usize) -> Result<bool>) -> Result<Vec<usize>> {
    let (mut order, mut merged): (Vec<_>, _) = ((0..length).collect(), Vec::with_capacity(length));
    let mut width = 1;
    while width < length {
        for run in order.chunks(2 * width) {
            let (mut left, mut right) = run.split_at(width.min(run.len()));
            while let (Some(a), Some(b)) = (left.first(), right.first()) {
                let side = if is_less(*b, *a)? { &mut right } else { &mut left };
                merged.extend(side.split_off_first());
            }
            merged.extend(left.iter().chain(right));
        }
        std::mem::swap(&mut order, &mut merged);
        merged.clear();
        width *= 2;
    }
    Ok(order)
}

fn zip(vm: &Vm, _: &Value, mut args: Args) -> Result<Value> {
    let mut columns = args.positional.drain(..).map(|value| vm.iterate(&value)).collect::<Result<Vec<_>>>()?;
    args.exactly::<0>()?;
    let mut rows = Vec::new();
    while let Some(row) =
        columns.iter_mut().map(Iterator::next).collect::<Option<Vec<_>>>().filter(|row| !row.is_empty())
    {
        vm.push(&mut rows, vm.tuple(row)?)?;
    }
    vm.list(rows)
}
