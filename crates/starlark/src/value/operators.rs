//! Unary and binary operators.

use std::cmp::Ordering;

use super::{Dict, number};
use crate::syntax::ast::Operator;
use crate::{Error, Result, Value, Vm, bail};

impl Vm {
    pub(crate) fn unary(&self, operator: Operator, value: Value) -> Result<Value> {
        match (operator, &value) {
            (Operator::Not, _) => Ok(Value::Bool(!value.is_true())),
            (Operator::Add, Value::Int(_) | Value::BigInt(_) | Value::Float(_)) => Ok(value),
            (Operator::Subtract, Value::Float(number)) => Ok(Value::Float(-number)),
            (Operator::Subtract, Value::Int(_) | Value::BigInt(_)) => self.binary(operator, &Value::Int(0), &value),
            (Operator::Invert, Value::Int(_) | Value::BigInt(_)) => {
                self.binary(Operator::Subtract, &Value::Int(-1), &value)
            }
            _ => bail!("unknown unary op: {} {}", operator.symbol(), value.type_name()),
        }
    }

    #[inline]
    pub(crate) fn binary(&self, operator: Operator, a: &Value, b: &Value) -> Result<Value> {
        if let (Value::Int(a), Value::Int(b)) = (a, b)
            && let Some(result) = number::small(operator, *a, *b)
        {
            return Ok(Value::Int(result));
        }
        let ordered = |test: fn(Ordering) -> bool| Ok(self.order(a, b, operator, 0)?.is_some_and(test));
        let truth = match operator {
            Operator::Equal => self.equals(a, b),
            Operator::NotEqual => self.equals(a, b).map(|equal| !equal),
            Operator::Less => ordered(Ordering::is_lt),
            Operator::LessEqual => ordered(Ordering::is_le),
            Operator::Greater => ordered(Ordering::is_gt),
            Operator::GreaterEqual => ordered(Ordering::is_ge),
            Operator::In => self.contains(b, a),
            Operator::NotIn => self.contains(b, a).map(|found| !found),
            _ => return self.combine(operator, a, b),
        };
        truth.map(Value::Bool)
    }

    fn combine(&self, operator: Operator, a: &Value, b: &Value) -> Result<Value> {
        match (operator, a, b) {
            (Operator::Add, Value::String(a), Value::String(b)) => {
                self.check_memory(2 * (a.len() + b.len()))?;
                self.string([a.as_bytes(), b].concat())
            }
            (Operator::Add, Value::List(first), Value::List(second))
            | (Operator::Add, Value::Tuple(first), Value::Tuple(second)) => {
                self.check_items(first.items().len() + second.items().len())?;
                self.sequence_like(a, [&*first.items(), &*second.items()].concat())
            }
            (
                Operator::Multiply,
                Value::String(_) | Value::List(_) | Value::Tuple(_),
                Value::Int(_) | Value::BigInt(_),
            ) => self.repeat(a, b),
            (
                Operator::Multiply,
                Value::Int(_) | Value::BigInt(_),
                Value::String(_) | Value::List(_) | Value::Tuple(_),
            ) => self.repeat(b, a),
            (Operator::Remainder, Value::String(format), _) => self.percent_format(format, b),
            (Operator::BitOr | Operator::BitAnd | Operator::BitXor, Value::Set(a), Value::Set(b)) => {
                self.combine_sets(operator, a, b)
            }
            _ => self.arithmetic(operator, a, b)?.ok_or_else(|| unknown(operator, a, b)),
        }
    }

    /// A tuple if `model` is one, and otherwise a list.
    pub(super) fn sequence_like(&self, model: &Value, items: Vec<Value>) -> Result<Value> {
        if let Value::Tuple(_) = model { self.tuple(items) } else { self.list(items) }
    }

    fn repeat(&self, value: &Value, count: &Value) -> Result<Value> {
        // The cast saturates, so a negative count is zero and a huge one passes the memory limit.
        let count = count.as_float().unwrap_or(0.0) as usize;
        let total = value.length().unwrap_or(0).saturating_mul(count);
        match value {
            Value::List(list) | Value::Tuple(list) => {
                self.check_items(total)?;
                self.sequence_like(value, list.items().iter().cycle().take(total).cloned().collect())
            }
            _ => {
                self.check_memory(total.saturating_mul(2))?;
                self.string(value.to_text()?.repeat(count))
            }
        }
    }

    fn combine_sets(&self, operator: Operator, a: &Dict, b: &Dict) -> Result<Value> {
        let (a, b) = if operator == Operator::BitAnd && a.length() > b.length() { (b, a) } else { (a, b) };
        let result = Dict::new(self)?;
        for (own, other) in [(a, b), (b, a)] {
            for key in own.keys() {
                if operator == Operator::BitOr || other.get(self, &key)?.is_some() == (operator == Operator::BitAnd) {
                    result.fill(self, key, Value::None)?;
                }
            }
        }
        Ok(Value::Set(result))
    }

    /// `item in container`
    pub fn contains(&self, container: &Value, item: &Value) -> Result<bool> {
        // A key of the wrong type is only absent.
        let found = |lookup: Result<Option<Value>>| match lookup {
            Err(error) if error.limit().is_some() => Err(error),
            lookup => Ok(matches!(lookup, Ok(Some(_)))),
        };
        match (container, item) {
            (Value::List(list) | Value::Tuple(list), _) => Ok(self.position(&list.items(), item)?.is_some()),
            (Value::Dict(dict), _) => found(dict.get(self, item)),
            (Value::Set(set), _) => Ok(set.get(self, item)?.is_some()),
            (Value::Object(object), _) if object.length().is_some() => found(object.get(self, item)),
            (Value::String(text), Value::String(part)) => {
                self.charge_scan(text.len() + part.len())?;
                Ok(memchr::memmem::find(text, part).is_some())
            }
            (Value::String(_), _) => bail!("'in <string>' requires string as left operand, not {}", item.type_name()),
            (Value::Range(range), Value::Int(_) | Value::BigInt(_) | Value::Float(_)) => {
                let offset = item.as_float().map_or(0, |number| number as i64 as i128) - i128::from(range.start);
                let step = i128::from(range.step);
                Ok(offset % step == 0 && (0..range.length as i128).contains(&(offset / step)))
            }
            _ => Err(unknown(Operator::In, item, container)),
        }
    }

    pub(crate) fn position(&self, items: &[Value], wanted: &Value) -> Result<Option<usize>> {
        for (at, item) in items.iter().enumerate() {
            if self.equals(item, wanted)? {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }
}

fn unknown(operator: Operator, a: &Value, b: &Value) -> Error {
    let error = Error::new(format!("unknown binary op: {} {} {}", a.type_name(), operator.symbol(), b.type_name()));
    match (operator, a, b) {
        (Operator::BitOr, ..) => error.with_hint("use 'or' instead of '|' for logical-or"),
        (Operator::BitAnd, ..) => error.with_hint("use 'and' instead of '&' for logical-and"),
        (Operator::Add, Value::String(_), _) | (Operator::Add, _, Value::String(_)) => {
            error.with_hint("convert with str(...) first")
        }
        _ => error,
    }
}
