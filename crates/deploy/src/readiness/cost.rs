//! Bounds the time and memory of a CEL expression.
//!
//! The interpreter only counts loop turns, and one turn can double a string. So each operand is wrapped in a call that
//! charges for its size before the operation sees it.

use std::cell::Cell;

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::common::types::{CelBytes, CelList, CelMap, CelOptional, CelString, DYN_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError, IdedExpr};

/// A value costs one, and text one more for every [`BYTES_PER_UNIT`].
pub(super) const LIMIT: u64 = 1_000_000;
const BYTES_PER_UNIT: usize = 8;
const PATTERN_MEMORY: usize = 1 << 20;
/// The interpreter compiles a pattern anew for each match.
const PATTERN_COST: u64 = 2000;

// No expression can spell these names.
const LINEAR: &str = "@linear";
const SQUARE: &str = "@square";
const PATTERN: &str = "@pattern";

/// The functions whose work or result grows with the product of their operands.
const MULTIPLYING: [&str; 10] = [
    "format",
    "indexOf",
    "join",
    "lastIndexOf",
    "matches",
    "replace",
    "split",
    "sets.contains",
    "sets.equivalent",
    "sets.intersects",
];

thread_local! {
    /// An evaluation never leaves its thread.
    static SPENT: Cell<u64> = const { Cell::new(0) };
}

pub(super) fn is_spent() -> bool {
    SPENT.get() > LIMIT
}

/// `None` if the evaluation cost too much, whatever it made of that: `||` swallows an error.
pub(super) fn within_limit<T>(evaluate: impl FnOnce() -> T) -> Option<T> {
    SPENT.set(0);
    Some(evaluate()).filter(|_| !is_spent())
}

pub(super) fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    env.add_overload(LINEAR, LINEAR, vec![DYN_TYPE], |operand| charge(operand, |size| size))?;
    env.add_overload(SQUARE, SQUARE, vec![DYN_TYPE], |operand| charge(operand, |size| size.saturating_mul(size)))?;
    env.add_overload(PATTERN, PATTERN, vec![DYN_TYPE], |operand| charge(operand, |_| PATTERN_COST))
}

fn charge<'b, 'v>(mut operand: Vec<CowVal<'b, 'v>>, price: fn(u64) -> u64) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let operand = operand.pop().filter(|_| !is_spent()).ok_or(ExecutionError::Interrupted)?;
    SPENT.set(SPENT.get().saturating_add(price(size(operand.as_ref()))));
    if is_spent() { Err(ExecutionError::Interrupted) } else { Ok(operand) }
}

fn size<'v>(value: &(dyn Val + 'v)) -> u64 {
    let of_bytes = |bytes: usize| (bytes / BYTES_PER_UNIT) as u64;
    1 + if let Some(text) = value.downcast_ref::<CelString>() {
        of_bytes(text.inner().len())
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        of_bytes(bytes.inner().len())
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| size(item.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().map(|(key, item)| size(key.inner()) + size(item.as_ref())).sum()
    } else {
        value.downcast_ref::<CelOptional>().and_then(|optional| optional.inner()).map_or(0, size)
    }
}

/// Puts the charges into `tree`. It refuses what could never be evaluated.
pub(super) fn meter(tree: &mut IdedExpr, env: &Env) -> Result<(), String> {
    match &mut tree.expr {
        Expr::Literal(_) | Expr::Ident(_) => Ok(()),
        Expr::Select(select) => container(&mut select.operand, env),
        Expr::Call(call) => meter_call(call, env),
        Expr::List(list) => list.elements.iter_mut().try_for_each(|item| operand(item, LINEAR, env)),
        Expr::Map(map) => map.entries.iter_mut().try_for_each(|entry| match &mut entry.expr {
            EntryExpr::MapEntry(it) => operand(&mut it.key, LINEAR, env).and(operand(&mut it.value, LINEAR, env)),
            EntryExpr::StructField(_) => Err("a map has no fields".into()),
        }),
        Expr::Comprehension(fold) => {
            operand(&mut fold.iter_range, LINEAR, env)?;
            // The interpreter knows `all`, `map` and the others by the shape of these, which must stay.
            let parts = [&mut fold.accu_init, &mut fold.loop_cond, &mut fold.loop_step, &mut fold.result];
            parts.into_iter().try_for_each(|part| meter(part, env))
        }
        Expr::Struct(_) | Expr::Unspecified => Err("it makes a message, and there are no message types".into()),
    }
}

fn meter_call(call: &mut CallExpr, env: &Env) -> Result<(), String> {
    let qualified = match call.target.as_deref().map(|target| &target.expr) {
        Some(Expr::Ident(space)) => Some(format!("{space}.{}", call.func_name)).filter(|it| env.function(it).is_some()),
        _ => None,
    };
    let name = qualified.as_deref().unwrap_or(&call.func_name);
    let is_operator = name.starts_with('@') || name.contains(|c: char| !c.is_alphanumeric() && c != '_' && c != '.');
    if !is_operator && env.function(name).is_none() {
        return Err(format!("there is no function {name}"));
    }
    let rate = if MULTIPLYING.contains(&name) { SQUARE } else { LINEAR };
    if let Some(target) = call.target.as_deref_mut().filter(|_| qualified.is_none()) {
        operand(target, rate, env)?;
    }
    let (is_lookup, last) =
        ([operators::INDEX, operators::OPT_INDEX, operators::OPT_SELECT].contains(&name), call.args.len());
    for (place, argument) in (1..).zip(&mut call.args) {
        if name == "matches" && place == last {
            check_pattern(argument)?;
            wrap(argument, PATTERN);
        } else if is_lookup && place == 1 {
            container(argument, env)?;
        } else {
            operand(argument, rate, env)?;
        }
    }
    Ok(())
}

fn check_pattern(pattern: &IdedExpr) -> Result<(), String> {
    let Expr::Literal(LiteralValue::String(pattern)) = &pattern.expr else {
        return Err("the pattern of matches must be written in quotes".into());
    };
    let compiled = regex::RegexBuilder::new(pattern.inner()).size_limit(PATTERN_MEMORY).build();
    compiled.map(drop).map_err(|error| error.to_string())
}

fn operand(tree: &mut IdedExpr, rate: &str, env: &Env) -> Result<(), String> {
    meter(tree, env)?;
    // What a loop has gathered was paid for piece by piece, and so is a list that is written out.
    let is_paid = rate == LINEAR && (is_gathered(tree) || matches!(tree.expr, Expr::List(_)));
    if !is_paid {
        wrap(tree, rate);
    }
    Ok(())
}

fn is_gathered(tree: &IdedExpr) -> bool {
    match &tree.expr {
        Expr::Ident(name) => name.starts_with('@'),
        Expr::Call(call) => call.func_name == operators::ADD && call.args.first().is_some_and(is_gathered),
        _ => false,
    }
}

/// Looking into a variable copies none of it.
fn container(tree: &mut IdedExpr, env: &Env) -> Result<(), String> {
    let mut root = &*tree;
    while let Expr::Select(select) = &root.expr {
        root = &select.operand;
    }
    if matches!(root.expr, Expr::Ident(_)) { Ok(()) } else { operand(tree, LINEAR, env) }
}

fn wrap(tree: &mut IdedExpr, charge: &str) {
    let inner = std::mem::take(tree);
    tree.id = inner.id;
    tree.expr = Expr::Call(CallExpr { func_name: charge.into(), target: None, args: vec![inner] });
}
