//! String methods: the table, and those that search and join.

use std::rc::Rc;

use memchr::memmem;

use super::{case, split};
use crate::value::{Pieces, brace_format};
use crate::{Args, Error, Native, Result, Value, Vm};

pub(super) static METHODS: &[Native] = &[
    Native { name: "capitalize", call: |vm, this, args| case::recase(vm, this, args, |previous| previous.is_none()) },
    Native { name: "codepoint_ords", call: |_, this, args| pieces(this, args, true, true) },
    Native { name: "codepoints", call: |_, this, args| pieces(this, args, true, false) },
    Native { name: "count", call: count },
    Native { name: "elem_ords", call: |_, this, args| pieces(this, args, false, true) },
    Native { name: "elems", call: |_, this, args| pieces(this, args, false, false) },
    Native { name: "endswith", call: |vm, this, args| has_affix(vm, this, args, <[u8]>::ends_with) },
    Native { name: "find", call: |vm, this, args| Ok(find(vm, this, args, false)?.unwrap_or(Value::Int(-1))) },
    Native { name: "format", call: brace_format },
    Native { name: "index", call: |vm, this, args| find(vm, this, args, false)?.ok_or_else(not_found) },
    Native {
        name: "isalnum",
        call: |vm, this, args| case::all(vm, this, args, |c| c.is_alphabetic() || case::is_digit(c)),
    },
    Native { name: "isalpha", call: |vm, this, args| case::all(vm, this, args, char::is_alphabetic) },
    Native { name: "isdigit", call: |vm, this, args| case::all(vm, this, args, case::is_digit) },
    Native { name: "islower", call: |vm, this, args| case::has_case(vm, this, args, |_| false) },
    Native { name: "isspace", call: |vm, this, args| case::all(vm, this, args, char::is_whitespace) },
    Native { name: "istitle", call: |vm, this, args| case::has_case(vm, this, args, case::starts_word) },
    Native { name: "isupper", call: |vm, this, args| case::has_case(vm, this, args, |_| true) },
    Native { name: "join", call: join },
    Native { name: "lower", call: |vm, this, args| case::recase(vm, this, args, |_| false) },
    Native { name: "lstrip", call: |vm, this, args| split::strip(vm, this, args, true, false) },
    Native { name: "partition", call: |vm, this, args| split::partition(vm, this, args, false) },
    Native { name: "replace", call: replace },
    Native { name: "rfind", call: |vm, this, args| Ok(find(vm, this, args, true)?.unwrap_or(Value::Int(-1))) },
    Native { name: "rindex", call: |vm, this, args| find(vm, this, args, true)?.ok_or_else(not_found) },
    Native { name: "rpartition", call: |vm, this, args| split::partition(vm, this, args, true) },
    Native { name: "rsplit", call: |vm, this, args| split::split(vm, this, args, true) },
    Native { name: "rstrip", call: |vm, this, args| split::strip(vm, this, args, false, true) },
    Native { name: "split", call: |vm, this, args| split::split(vm, this, args, false) },
    Native { name: "splitlines", call: split::lines },
    Native { name: "startswith", call: |vm, this, args| has_affix(vm, this, args, <[u8]>::starts_with) },
    Native { name: "strip", call: |vm, this, args| split::strip(vm, this, args, true, true) },
    Native { name: "title", call: |vm, this, args| case::recase(vm, this, args, case::starts_word) },
    Native { name: "upper", call: |vm, this, args| case::recase(vm, this, args, |_| true) },
];

/// A string's bytes, with one pass over them charged.
pub(super) fn scanned<'a>(vm: &Vm, value: &'a Value) -> Result<&'a [u8]> {
    let text = value.to_text()?;
    vm.charge_scan(text.len()).map(|()| text.as_bytes())
}

/// Each character with its offset. A byte that is not UTF-8 counts as one replacement character.
pub(super) fn characters(text: &[u8]) -> impl Iterator<Item = (usize, char)> {
    let mut offset = 0;
    text.utf8_chunks().flat_map(move |chunk| {
        let (start, middle) = (offset, offset + chunk.valid().len());
        offset = middle + chunk.invalid().len();
        chunk
            .valid()
            .char_indices()
            .map(move |(at, c)| (start + at, c))
            .chain((middle..offset).map(|at| (at, '\u{FFFD}')))
    })
}

/// Where `part` occurs, without overlap. An empty one occurs around each character.
fn occurrences<'a>(text: &'a [u8], part: &'a [u8]) -> Box<dyn Iterator<Item = usize> + 'a> {
    if part.is_empty() {
        Box::new(characters(text).map(|(at, _)| at).chain([text.len()]))
    } else {
        Box::new(memmem::find_iter(text, part))
    }
}

fn not_found() -> Error {
    Error::new("substring not found")
}

fn pieces(this: &Value, args: Args, by_character: bool, as_numbers: bool) -> Result<Value> {
    args.exactly::<0>()?;
    Ok(Value::Pieces(Rc::new(Pieces { text: this.to_text()?.clone(), by_character, as_numbers })))
}

fn count(vm: &Vm, this: &Value, args: Args) -> Result<Value> {
    let ([part], [start, end]) = args.split()?;
    let text = scanned(vm, this)?;
    let count = occurrences(&text[super::window(text.len(), start, end)?], scanned(vm, &part)?).count();
    vm.charge_steps(count).map(|()| count.into())
}

fn find(vm: &Vm, this: &Value, args: Args, from_right: bool) -> Result<Option<Value>> {
    let ([part], [start, end]) = args.split()?;
    let text = this.to_text()?;
    let window = super::window(text.len(), start, end)?;
    let (searched, part) = (&text[window.clone()], scanned(vm, &part)?);
    let found = if from_right { memmem::rfind(searched, part) } else { memmem::find(searched, part) };
    // Charging for the whole window would make a walk from match to match quadratic.
    vm.charge_scan(found.map_or(searched.len(), |at| if from_right { searched.len() - at } else { at }))?;
    Ok(found.map(|at| (window.start + at).into()))
}

fn has_affix(vm: &Vm, this: &Value, args: Args, test: fn(&[u8], &[u8]) -> bool) -> Result<Value> {
    let ([affix], [start, end]) = args.split()?;
    let text = this.to_text()?;
    let text = &text[super::window(text.len(), start, end)?];
    for affix in if let Value::Tuple(_) = affix { vm.collect(&affix)? } else { vec![affix] } {
        if test(text, scanned(vm, &affix)?) {
            return Ok(Value::Bool(true));
        }
    }
    Ok(Value::Bool(false))
}

fn join(vm: &Vm, this: &Value, args: Args) -> Result<Value> {
    let mut text = Vec::new();
    for (position, item) in vm.iterate(&args.exactly::<1>()?[0])?.enumerate() {
        vm.append(&mut text, if position > 0 { this.to_text()? } else { b"" })?;
        vm.append(&mut text, item.to_text()?)?;
    }
    vm.string(text)
}

fn replace(vm: &Vm, this: &Value, args: Args) -> Result<Value> {
    let ([old, new], [count]) = args.split()?;
    let (text, old, new) = (scanned(vm, this)?, scanned(vm, &old)?, new.to_text()?);
    let count = usize::try_from(count.map_or(Ok(-1), |count| count.to_index())?).unwrap_or(usize::MAX);
    let (mut result, mut done) = (Vec::new(), 0);
    for at in occurrences(text, old).take(count) {
        vm.append(&mut result, &text[done..at])?;
        vm.append(&mut result, new)?;
        done = at + old.len();
    }
    vm.append(&mut result, &text[done..])?;
    vm.string(result)
}
