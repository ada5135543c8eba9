//! Attributes, indexes and slices.

use std::rc::Rc;

use davit_yaml::Text;

use super::Range;
use crate::{Error, Quoted, Result, Value, Vm, bail, builtins};

impl Value {
    /// The position that `self`, which may count from the end, names in a sequence.
    pub(crate) fn position_in(&self, length: usize, type_name: &str) -> Result<usize> {
        let index = self.to_index().map_err(|error| error.within(format_args!("{type_name} index")))?;
        match usize::try_from(if index < 0 { index + length as i64 } else { index }) {
            Ok(at) if at < length => Ok(at),
            _ if length == 0 => bail!("index {} out of range: empty {type_name}", Quoted(index)),
            _ => bail!(
                "{type_name} index {} out of range {}",
                Quoted(index),
                Quoted(format_args!("[-{length}:{}]", length - 1))
            ),
        }
    }

    /// One end of a slice, within `lowest..=highest`; `None` if it was left out.
    pub(crate) fn slice_bound(&self, length: usize, lowest: i64, highest: i64) -> Result<Option<i64>> {
        if self.is_none() {
            return Ok(None);
        }
        let index = self.to_index().map_err(|error| error.within("invalid slice index"))?;
        Ok(Some(if index < 0 { index + length as i64 } else { index }.clamp(lowest, highest)))
    }
}

impl Vm {
    pub fn attribute(&self, value: &Value, name: &Text) -> Result<Option<Value>> {
        match value {
            Value::Object(object) => object.attribute(self, name),
            _ => Ok(builtins::method(value, name).map(|method| method.bind(value.clone()))),
        }
    }

    pub(crate) fn required_attribute(&self, value: &Value, name: &Text) -> Result<Value> {
        self.attribute(value, name)?.ok_or_else(|| {
            Error::new(format!("{} has no .{} field or method", value.type_name(), Quoted(name))).with_hint(match value
            {
                Value::None => "the value before the dot is null",
                Value::Dict(_) => "read a dict's entry with [\"key\"]",
                _ => "check the spelling; dir(...) lists the names that a value has",
            })
        })
    }

    pub(crate) fn index(&self, value: &Value, key: &Value) -> Result<Value> {
        let position = || key.position_in(value.length().unwrap_or(0), value.type_name());
        let found = match value {
            Value::List(list) | Value::Tuple(list) => Some(list.items()[position()?].clone()),
            Value::String(text) => Some(Value::String(Text::new(&[text[position()?]]))),
            Value::Range(range) => Some(Value::Int(range.at(position()? as i64))),
            Value::Dict(dict) => dict.get(self, key)?,
            Value::Object(object) => object.get(self, key)?,
            _ => bail!("unhandled index operation {}[{}]", value.type_name(), key.type_name()),
        };
        found.ok_or_else(|| Error::new(format!("key {} not in {}", self.quote(key), value.type_name())))
    }

    pub(crate) fn set_index(&self, container: &Value, key: Value, value: Value) -> Result<()> {
        match container {
            Value::Dict(dict) => dict.insert(self, key, value),
            Value::List(list) => {
                let at = key.position_in(list.items().len(), "list")?;
                list.change(self, 0)?[at] = value;
                Ok(())
            }
            _ => bail!("{} value does not support item assignment", container.type_name()),
        }
    }

    pub(crate) fn slice(&self, value: &Value, start: &Value, stop: &Value, step: &Value) -> Result<Value> {
        let length = value.length().unwrap_or(0);
        let step = if step.is_none() { 1 } else { step.to_index()? };
        let (lowest, highest) = if step > 0 { (0, length as i64) } else { (-1, length as i64 - 1) };
        let (first, last) = if step > 0 { (lowest, highest) } else { (highest, lowest) };
        let start = start.slice_bound(length, lowest, highest)?.unwrap_or(first);
        let stop = stop.slice_bound(length, lowest, highest)?.unwrap_or(last);
        if step == 0 {
            bail!("zero is not a valid slice step");
        }
        let taken = Range::new(start, stop, step);
        let positions = (0..taken.length as i64).map(|position| taken.at(position) as usize);
        match value {
            Value::String(text) if step == 1 => self.string(&text[start as usize..stop.max(start) as usize]),
            Value::String(text) => {
                self.charge_scan(taken.length)?;
                self.check_memory(2 * taken.length)?;
                self.string(positions.map(|at| text[at]).collect::<Vec<_>>())
            }
            Value::List(list) | Value::Tuple(list) => {
                self.check_items(taken.length)?;
                let items = list.items();
                self.sequence_like(value, positions.map(|at| items[at].clone()).collect())
            }
            Value::Range(range) => {
                Ok(Value::Range(Rc::new(Range::new(range.at(start), range.at(stop), range.step.saturating_mul(step)))))
            }
            _ => bail!("invalid slice operand {}", value.type_name()),
        }
    }
}
