//! String methods that cut.

use std::ops::Range;

use memchr::memmem;

use super::strings::{characters, scanned};
use crate::{Args, Result, Value, Vm, bail};

/// The runs of characters that are not gaps.
fn words(text: &[u8], is_gap: impl Fn(char) -> bool) -> impl Iterator<Item = Range<usize>> {
    let mut characters = characters(text);
    std::iter::from_fn(move || {
        let (start, _) = characters.find(|(_, c)| !is_gap(*c))?;
        Some(start..characters.find(|(_, c)| is_gap(*c)).map_or(text.len(), |(end, _)| end))
    })
}

pub(super) fn strip(vm: &Vm, this: &Value, args: Args, left: bool, right: bool) -> Result<Value> {
    let ([], [cutset]) = args.split()?;
    let cutset = cutset.unwrap_or("".into());
    let (text, cutset) = (scanned(vm, this)?, scanned(vm, &cutset)?);
    vm.charge_steps(cutset.len() + text.len() / 4)?;
    let cutset: foldhash::HashSet<char> = characters(cutset).map(|(_, c)| c).collect();
    let kept = words(text, |c| if cutset.is_empty() { c.is_whitespace() } else { cutset.contains(&c) });
    match kept.reduce(|first, last| first.start..last.end) {
        Some(kept) => vm.string(&text[if left { kept.start } else { 0 }..if right { kept.end } else { text.len() }]),
        None => Ok("".into()),
    }
}

fn separator<'a>(vm: &Vm, value: &'a Value) -> Result<&'a [u8]> {
    match scanned(vm, value)? {
        [] => bail!("empty separator"),
        separator => Ok(separator),
    }
}

pub(super) fn partition(vm: &Vm, this: &Value, args: Args, from_right: bool) -> Result<Value> {
    let [mark] = args.exactly()?;
    let (text, mark) = (scanned(vm, this)?, separator(vm, &mark)?);
    let parts = match if from_right { memmem::rfind(text, mark) } else { memmem::find(text, mark) } {
        Some(at) => [&text[..at], mark, &text[at + mark.len()..]],
        None if from_right => [b"", &[][..], text],
        None => [text, b"", b""],
    };
    vm.tuple(parts.into_iter().map(|part| vm.string(part)).collect::<Result<_>>()?)
}

pub(super) fn split(vm: &Vm, this: &Value, args: Args, from_right: bool) -> Result<Value> {
    let ([], [mark, most]) = args.split()?;
    let text = scanned(vm, this)?;
    let most = usize::try_from(most.map_or(Ok(-1), |most| most.to_index())?).unwrap_or(usize::MAX);
    let mut parts = Vec::new();
    let mut add = |part| vm.charge_steps(2).and_then(|()| vm.check_items(parts.len())).map(|()| parts.push(part));
    match mark.filter(|mark| !mark.is_none()) {
        None => words(text, char::is_whitespace).try_for_each(add)?,
        Some(mark) => {
            let (mark, mut start) = (separator(vm, &mark)?, 0);
            for end in memmem::find_iter(text, mark).chain([text.len()]) {
                add(start..end)?;
                start = end + mark.len();
            }
        }
    }
    // What is past the most splits stays in one piece.
    if parts.len() > most {
        if from_right {
            parts.drain(..parts.len() - most - 1);
            parts[0].start = 0;
        } else {
            parts.truncate(most + 1);
            parts[most].end = text.len();
        }
    }
    vm.list(parts.into_iter().map(|part| vm.string(&text[part])).collect::<Result<_>>()?)
}

pub(super) fn lines(vm: &Vm, this: &Value, args: Args) -> Result<Value> {
    let ([], [keep_ends]) = args.split()?;
    let keep_ends = keep_ends.map_or(Ok(false), |keep| keep.to_bool())?;
    let mut lines = Vec::new();
    for line in scanned(vm, this)?.split_inclusive(|byte| *byte == b'\n') {
        vm.push(&mut lines, vm.string(if keep_ends { line } else { line.strip_suffix(b"\n").unwrap_or(line) })?)?;
    }
    vm.list(lines)
}
