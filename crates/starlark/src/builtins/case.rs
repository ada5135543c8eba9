//! String methods about letter case and character classes.

use super::strings::{characters, scanned};
use crate::{Args, Result, Value, Vm};

/// Whether a letter is upper case, given the character before it.
type Casing = fn(Option<char>) -> bool;

/// A decimal digit of any script, but no fraction, superscript or numeral.
pub(super) fn is_digit(c: char) -> bool {
    c.is_numeric() && matches!(c, '0'..='9' | '\u{660}'..='\u{1FFF}' | '\u{A620}'..='\u{FF19}')
}

fn is_cased(c: char) -> bool {
    c.is_lowercase() || c.is_uppercase()
}

pub(super) fn starts_word(previous: Option<char>) -> bool {
    !previous.is_some_and(is_cased)
}

/// One character maps to one, so `ß` stays.
fn with_case(c: char, upper: bool) -> char {
    if !upper {
        return c.to_lowercase().next().unwrap_or(c);
    }
    let mut mapped = c.to_uppercase();
    if mapped.len() == 1 { mapped.next().unwrap_or(c) } else { c }
}

fn text_of<'a>(vm: &Vm, this: &'a Value, args: Args) -> Result<&'a [u8]> {
    args.exactly::<0>()?;
    let text = scanned(vm, this)?;
    vm.charge_steps(text.len() / 2).map(|()| text)
}

pub(super) fn recase(vm: &Vm, this: &Value, args: Args, casing: Casing) -> Result<Value> {
    let text = text_of(vm, this, args)?;
    vm.check_memory(text.len() * 4)?;
    let mut previous = None;
    vm.string(characters(text).map(|(_, c)| with_case(c, casing(previous.replace(c)))).collect::<String>())
}

pub(super) fn has_case(vm: &Vm, this: &Value, args: Args, casing: Casing) -> Result<Value> {
    let text = text_of(vm, this, args)?;
    let mut previous = None;
    let agrees = characters(text).all(|(_, c)| casing(previous.replace(c)) == c.is_uppercase() || !is_cased(c));
    Ok(Value::Bool(agrees && characters(text).any(|(_, c)| is_cased(c))))
}

pub(super) fn all(vm: &Vm, this: &Value, args: Args, test: fn(char) -> bool) -> Result<Value> {
    let text = text_of(vm, this, args)?;
    Ok(Value::Bool(!text.is_empty() && characters(text).all(|(_, c)| test(c))))
}
