//! Conversions between numbers and strings.

use crate::value::parse_int;
use crate::{Args, Quoted, Result, Value, Vm, bail};

pub(super) fn chr(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    match args.exactly::<1>()?[0].to_index()? {
        code @ 0..=0x10FFFF => vm.string(char::from_u32(code as u32).unwrap_or('\u{FFFD}').to_string()),
        code => bail!("Unicode code point {} out of range", Quoted(code)),
    }
}

pub(super) fn ord(_: &Vm, _: &Value, args: Args) -> Result<Value> {
    let [value] = args.exactly()?;
    let text = value.to_text()?;
    let start = String::from_utf8_lossy(&text[..text.len().min(8)]);
    match (start.chars().next(), start.chars().nth(1)) {
        (Some(only), None) => Ok(Value::Int(u32::from(only).into())),
        _ => bail!("expected a string of one Unicode code point"),
    }
}

/// Java's string hash, over code points.
pub(super) fn hash(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    let [value] = args.exactly()?;
    let text = value.to_text()?;
    vm.charge_scan(text.len())?;
    let sum = text.to_string_lossy().chars().fold(0i32, |sum, unit| sum.wrapping_mul(31).wrapping_add(unit as i32));
    Ok(Value::Int(sum.into()))
}

pub(super) fn float(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    let ([], [value]) = args.split()?;
    Ok(Value::Float(match value.unwrap_or(Value::Int(0)) {
        Value::Bool(value) => f64::from(value),
        Value::String(text) => {
            vm.charge_scan(text.len())?;
            let overflows = |number: &f64| number.is_infinite() && text.iter().any(u8::is_ascii_digit);
            match text.as_str().and_then(|text| text.replace('_', "").parse().ok()) {
                Some(number) if !overflows(&number) => number,
                _ => bail!("invalid float literal: {}", Quoted(&text)),
            }
        }
        value => value.as_float().ok_or_else(|| value.mismatch("a number or a string"))?,
    }))
}

pub(super) fn int(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    match args.parameters(["x", "base"])? {
        [None, _] => bail!("missing argument for x"),
        [Some(Value::String(text)), base] => {
            let base = base.map_or(Ok(10), |base| base.to_index())?;
            if base != 0 && !(2..=36).contains(&base) {
                bail!("base must be an integer >= 2 && <= 36");
            }
            vm.charge_steps(4 + text.len())?;
            match parse_with_base(&text, base as u32) {
                Some(number) => vm.integer(number),
                None => bail!("invalid literal with base {}: {}", Quoted(base), Quoted(text)),
            }
        }
        [_, Some(_)] => bail!("can't convert non-string with explicit base"),
        [Some(Value::Bool(value)), _] => Ok(Value::Int(value.into())),
        [Some(Value::Float(number)), _] => vm.truncate(number),
        [Some(value @ (Value::Int(_) | Value::BigInt(_))), _] => Ok(value),
        [Some(value), _] => bail!("cannot convert {} to int", value.type_name()),
    }
}

fn parse_with_base(text: &[u8], base: u32) -> Option<num_bigint::BigInt> {
    let unsigned = text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text);
    let number = match (unsigned, base) {
        ([b'0', b'x' | b'X', digits @ ..], 0 | 16) => parse_int(digits, 16),
        ([b'0', b'o' | b'O', digits @ ..], 0 | 8) => parse_int(digits, 8),
        ([b'0', b'b' | b'B', digits @ ..], 0 | 2) => parse_int(digits, 2),
        ([b'0', rest @ ..], 0) if rest.iter().any(|digit| *digit != b'0') => None,
        (_, 0) => parse_int(unsigned, 10),
        _ => parse_int(unsigned, base),
    }?;
    Some(if text.starts_with(b"-") { -number } else { number })
}
