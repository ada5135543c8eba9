//! How many nodes an overlay node must match.

use davit_starlark::{Error, Quoted, Result, Value, Vm, bail};

#[derive(Clone, Default)]
pub(super) struct Expectation {
    expects: Option<Value>,
    missing_ok: Option<Value>,
    when: Option<Value>,
}

impl Expectation {
    /// These defaults, with what an annotation gives in their place.
    pub(super) fn with(&self, [expects, missing_ok, when]: [Option<&Value>; 3]) -> Self {
        Self {
            expects: expects.or(self.expects.as_ref()).cloned(),
            missing_ok: missing_ok.or(self.missing_ok.as_ref()).cloned(),
            when: when.or(self.when.as_ref()).cloned(),
        }
    }

    /// Whether the overlay node applies, given this many matches.
    pub(super) fn admits(&self, vm: &Vm, count: usize) -> Result<bool> {
        let (is_met, wanted) = match (&self.expects, &self.missing_ok, &self.when) {
            (None, None, Some(when)) => return satisfies(vm, when, count, 0),
            (Some(expects), None, None) if satisfies(vm, expects, count, 0)? => return Ok(true),
            (Some(expects), None, None) => (false, vm.quote(expects).to_string()),
            (None, missing_ok, None) => match missing_ok.as_ref().map_or(Ok(false), Value::to_bool)? {
                _ if count == 1 => return Ok(true),
                true => (count == 0, "0 or 1".into()),
                false => (false, "1".into()),
            },
            _ => bail!(
                "expected only one of the keyword arguments 'expects', 'missing_ok' and 'when', counting child defaults"
            ),
        };
        if is_met {
            return Ok(true);
        }
        Err(Error::new(format!("expected number of matched nodes to be {wanted}, but was {count}")).with_hint(
            match count {
                0 => "to add a node that may be absent, use @overlay/match missing_ok=True",
                _ => "narrow the matcher, or allow several matches with expects=\"1+\"",
            },
        ))
    }
}

fn satisfies(vm: &Vm, wanted: &Value, count: usize, depth: usize) -> Result<bool> {
    let depth = vm.descend(depth)?;
    match wanted {
        Value::Int(number) => Ok(*number == count as i64),
        Value::String(text) => match text
            .strip_suffix(b"+")
            .and_then(|least| str::from_utf8(least.get(..20).unwrap_or(least)).ok()?.parse::<i64>().ok())
        {
            Some(least) => Ok(count as i64 >= least),
            None => bail!("expected '{}' to be in the format 'i+', where i is an integer", Quoted(text)),
        },
        Value::List(_) => {
            for each in vm.collect(wanted)? {
                if satisfies(vm, &each, count, depth)? {
                    return Ok(true);
                }
            }
            Ok(false)
        }
        _ if wanted.is_callable() => vm.call(wanted, [count.into()].into())?.to_bool(),
        _ => Err(wanted.mismatch("an int, a string, a list or a function as the number of matches")),
    }
}
