//! `@ytt:regexp`

use std::cell::RefCell;
use std::rc::Rc;

use davit_starlark::{Args, Error, Limit, Native, Quoted, Result, Value, Vm, bail};
use davit_yaml::Text;
use foldhash::HashMap;
use regex::bytes::{Captures, Regex, RegexBuilder};

use crate::session::Session;

pub(super) static FUNCTIONS: &[Native] =
    &[Native { name: "regexp.match", call: is_match }, Native { name: "regexp.replace", call: replace }];

const MAX_PATTERN_BYTES: usize = 64 << 10;
const MAX_COMPILED_BYTES: usize = 16 << 20;
/// A pattern that compiles to more than this is kept only until the next is compiled.
const SMALL_BYTES: usize = 256 << 10;
const MAX_KEPT: usize = 16;

/// How many automaton states a search can advance in the time of one step.
const STATES_PER_STEP: u64 = 4;

/// The patterns that a render compiled lately.
#[derive(Default)]
pub(crate) struct Patterns(RefCell<HashMap<Text, Rc<Pattern>>>);

struct Pattern {
    regex: Regex,
    /// About how many states it has.
    size: u64,
    is_small: bool,
}

/// Charges for work by the time it took: a search is mostly hundreds of times quicker than its worst case.
fn timed<T>(vm: &Vm, work: impl FnOnce() -> T) -> Result<T> {
    let started = super::cpu_time();
    let result = work();
    super::charge_time(vm, started).map(|()| result)
}

fn compile(vm: &Vm, text: &Text) -> Result<Pattern> {
    if text.len() > MAX_PATTERN_BYTES {
        bail!("the pattern is longer than the limit of {MAX_PATTERN_BYTES} bytes");
    }
    vm.charge_steps(text.len())?;
    let invalid = |problem: &str| Error::new(format!("error parsing regexp: {problem}: `{}`", Quoted(text)));
    let (translated, size) = super::regexp_syntax::translate(&text.to_string_lossy()).map_err(invalid)?;
    let build = |limit| RegexBuilder::new(&translated).octal(true).size_limit(limit).dfa_size_limit(256 << 10).build();
    if let Ok(regex) = timed(vm, || build(SMALL_BYTES))? {
        return Ok(Pattern { regex, size, is_small: true });
    }
    vm.check_memory(3 * MAX_COMPILED_BYTES)?;
    match timed(vm, || build(MAX_COMPILED_BYTES))? {
        Ok(regex) => Ok(Pattern { regex, size, is_small: false }),
        Err(regex::Error::CompiledTooBig(limit)) => {
            Err(invalid(&format!("it compiles to more than the limit of {limit} bytes")))
        }
        Err(error) => Err(invalid(error.to_string().rsplit("error: ").next().unwrap_or_default())),
    }
}

/// A search cannot be stopped, so one whose worst case is past the whole step budget is refused.
fn prepare(vm: &Vm, pattern: &Value, subject: &[u8]) -> Result<Rc<Pattern>> {
    let (text, mut patterns) = (pattern.to_text()?, Session::of(vm)?.patterns.0.borrow_mut());
    vm.charge_copy(text.len())?;
    let pattern = match patterns.get(text) {
        Some(pattern) => pattern.clone(),
        None => {
            patterns.retain(|_, pattern| pattern.is_small);
            if patterns.len() == MAX_KEPT {
                patterns.clear();
            }
            patterns.entry(text.clone()).or_insert(Rc::new(compile(vm, text)?)).clone()
        }
    };
    if pattern.size.saturating_mul(subject.len() as u64) / STATES_PER_STEP > vm.budget().steps {
        return Err(
            Error::past_limit(Limit::Steps, vm.budget().steps).with_hint("the regexp is too large for this much text")
        );
    }
    Ok(pattern)
}

fn is_match(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    let [pattern, subject] = args.without_keywords().exactly()?;
    let subject = subject.to_text()?;
    let pattern = prepare(vm, &pattern, subject)?;
    timed(vm, || Value::Bool(pattern.regex.is_match(subject)))
}

fn replace(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    let [pattern, subject, replacement] = args.without_keywords().exactly()?;
    let subject = subject.to_text()?;
    let pattern = prepare(vm, &pattern, subject)?;
    let template = if replacement.is_callable() { None } else { Some(replacement.to_text()?) };
    // Each state carries every group, which multiplies both the time and the memory of a search.
    let groups = pattern.regex.captures_len();
    vm.check_memory((pattern.size as usize).saturating_mul(groups * 64))?;
    vm.charge_steps((pattern.size as usize).saturating_mul(subject.len()).saturating_mul(groups / 8) / 64)?;
    let (mut result, mut done, lease) = (Vec::new(), 0, vm.lease(0)?);
    let (mut matches, is_text) = (pattern.regex.captures_iter(subject), subject.as_str().is_some());
    while let Some(captures) = timed(vm, || matches.next())? {
        let found = captures.get_match();
        // An empty match inside a character does not count.
        if is_text && subject.get(found.start()).is_some_and(|byte| byte & 0xC0 == 0x80) {
            continue;
        }
        vm.append(&mut result, &subject[done..found.start()])?;
        match template {
            Some(template) => expand(vm, template, &captures, &mut result)?,
            None => {
                // The function may recur, with this buffer and this pattern still held.
                lease.resize(vm, result.capacity() + if pattern.is_small { 0 } else { MAX_COMPILED_BYTES })?;
                vm.append(&mut result, vm.call(&replacement, [vm.string(found.as_bytes())?].into())?.to_text()?)?;
            }
        }
        done = found.end();
    }
    vm.append(&mut result, &subject[done..])?;
    vm.string(result)
}

/// Writes a replacement, in which `$1`, `$name` and `${name}` stand for groups and `$$` for `$`.
fn expand(vm: &Vm, mut template: &[u8], captures: &Captures, result: &mut Vec<u8>) -> Result<()> {
    vm.charge_scan(template.len())?;
    while let Some(at) = memchr::memchr(b'$', template) {
        vm.append(result, &template[..at])?;
        template = &template[at + 1..];
        let braces = usize::from(template.starts_with(b"{"));
        let length =
            template[braces..].iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count();
        if length == 0 || (braces == 1 && template.get(1 + length) != Some(&b'}')) {
            vm.append(result, b"$")?;
            template = template.strip_prefix(b"$").unwrap_or(template);
            continue;
        }
        let name = String::from_utf8_lossy(&template[braces..braces + length]);
        let number = name.parse().ok().filter(|_| name == "0" || !name.starts_with('0'));
        let group = number.map_or_else(|| captures.name(&name), |number| captures.get(number));
        vm.append(result, group.map_or(b"", |group| group.as_bytes()))?;
        template = &template[length + 2 * braces..];
    }
    vm.append(result, template)
}
