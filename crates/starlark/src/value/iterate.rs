use davit_yaml::Text;

use super::list::Guard;
use crate::{Result, Value, Vm, bail};

pub struct Range {
    pub(crate) start: i64,
    pub(crate) stop: i64,
    pub(crate) step: i64,
    pub(crate) length: usize,
}

impl Range {
    /// `step` is not zero.
    pub(crate) fn new(start: i64, stop: i64, step: i64) -> Self {
        let distance = (i128::from(stop) - i128::from(start)) * i128::from(step.signum());
        let length = (distance.max(0) as u128).div_ceil(step.unsigned_abs().into()) as usize;
        Self { start, stop, step, length }
    }

    pub(crate) fn at(&self, position: i64) -> i64 {
        self.start.saturating_add(position.saturating_mul(self.step))
    }
}

/// A string's bytes or characters, as strings or as numbers.
pub struct Pieces {
    pub(crate) text: Text,
    pub(crate) by_character: bool,
    pub(crate) as_numbers: bool,
}

impl Pieces {
    fn next(&self, position: &mut usize) -> Option<Value> {
        let rest = &self.text[*position..];
        let (mut width, mut number) = (1, u32::from(*rest.first()?));
        if self.by_character {
            let first = rest[..rest.len().min(4)].utf8_chunks().next()?.valid().chars().next();
            (width, number) = first.map_or((1, 0xFFFD), |c| (c.len_utf8(), c.into()));
        }
        *position += width;
        Some(if self.as_numbers { Value::Int(number.into()) } else { Value::String(Text::new(&rest[..width])) })
    }
}

/// A loop in progress. The container cannot change while it lasts.
pub(crate) struct Elements {
    source: Value,
    position: usize,
}

impl Elements {
    fn guard(&self) -> Option<&Guard> {
        match &self.source {
            Value::List(list) => Some(&list.guard),
            Value::Dict(dict) => Some(&dict.guard),
            _ => None,
        }
    }
}

impl Iterator for Elements {
    type Item = Value;

    #[inline]
    fn next(&mut self) -> Option<Value> {
        let item = match &self.source {
            Value::List(list) | Value::Tuple(list) => list.items().get(self.position).cloned(),
            Value::Range(range) => (self.position < range.length).then(|| Value::Int(range.at(self.position as i64))),
            Value::Dict(dict) | Value::Set(dict) => return dict.next(&mut self.position).map(|(key, _)| key),
            Value::Pieces(pieces) => return pieces.next(&mut self.position),
            _ => None,
        };
        self.position += 1;
        item
    }
}

impl Drop for Elements {
    fn drop(&mut self) {
        if let Some(guard) = self.guard() {
            guard.loops.set(guard.loops.get() - 1);
        }
    }
}

impl Vm {
    /// The caller charges for each element.
    pub(crate) fn iterate(&self, value: &Value) -> Result<Elements> {
        let source = match value {
            Value::List(_) | Value::Tuple(_) | Value::Dict(_) | Value::Set(_) | Value::Range(_) | Value::Pieces(_) => {
                value.clone()
            }
            Value::Object(object) => self.tuple(object.elements(self)?)?,
            _ => bail!("{} value is not iterable", value.type_name()),
        };
        let elements = Elements { source, position: 0 };
        if let Some(guard) = elements.guard() {
            guard.loops.set(guard.loops.get() + 1);
        }
        Ok(elements)
    }

    /// What a loop over the value would visit.
    pub fn collect(&self, value: &Value) -> Result<Vec<Value>> {
        let elements = self.iterate(value)?;
        let expected = value.length().unwrap_or(0);
        self.check_items(expected)?;
        let mut items = Vec::with_capacity(expected);
        for item in elements {
            self.push(&mut items, item)?;
        }
        Ok(items)
    }

    /// The entries of a dict or another mapping; `None` for any other value.
    pub fn entries(&self, value: &Value) -> Result<Option<Vec<(Value, Value)>>> {
        let length = value.length().unwrap_or(0);
        match value {
            Value::Dict(dict) => self.charge_steps(length).map(|()| Some(dict.entries().collect())),
            Value::Object(object) => self.charge_steps(length).and_then(|()| object.entries(self)),
            _ => Ok(None),
        }
    }
}
