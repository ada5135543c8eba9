//! Equality, order and hashing. Each is charged and bounded in depth, since values can be cyclic.

use std::cmp::Ordering;
use std::hash::{BuildHasher, Hash, Hasher};
use std::rc::Rc;

use num_bigint::BigInt;
use num_traits::{FromPrimitive, ToPrimitive};

use crate::syntax::ast::Operator;
use crate::{Result, Value, Vm, bail};

/// `None` unless both are numbers; then `Some(None)` if one is NaN.
fn order_numbers(a: &Value, b: &Value) -> Option<Option<Ordering>> {
    Some(match (a, b) {
        (Value::Int(a), Value::Int(b)) => Some(a.cmp(b)),
        (Value::Float(a), Value::Float(b)) => a.partial_cmp(b),
        (Value::Float(_), _) => order_numbers(b, a)?.map(Ordering::reverse),
        (_, Value::Float(b)) => match (a.to_big()?, BigInt::from_f64(b.trunc())) {
            (a, Some(whole)) => 0.0.partial_cmp(&b.fract()).map(|fraction| a.cmp(&whole).then(fraction)),
            (_, None) => 0.0.partial_cmp(b),
        },
        _ => Some(a.to_big()?.cmp(&b.to_big()?)),
    })
}

fn address(value: &Value) -> Option<usize> {
    match value {
        Value::Function(closure) => Some(Rc::as_ptr(closure).addr()),
        Value::Native(native) => Some(std::ptr::from_ref(*native).addr()),
        Value::Bound(bound) => Some(Rc::as_ptr(bound).addr()),
        Value::Pieces(pieces) => Some(Rc::as_ptr(pieces).addr()),
        Value::Object(object) => Some(Rc::as_ptr(object).addr()),
        _ => None,
    }
}

/// Equality of two values that were hashed, which has paid for their size and bounded their depth.
pub(super) fn same_key(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::String(a), Value::String(b)) => a == b,
        (Value::None, Value::None) => true,
        (Value::Bool(a), Value::Bool(b)) => a == b,
        (Value::Float(a), Value::Float(b)) if a.is_nan() => b.is_nan(),
        (Value::Tuple(a), Value::Tuple(b)) => {
            let (a, b) = (a.items(), b.items());
            a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| same_key(a, b))
        }
        _ => order_numbers(a, b)
            .map_or_else(|| address(a).is_some() && address(a) == address(b), |order| order == Some(Ordering::Equal)),
    }
}

impl Vm {
    pub fn equals(&self, a: &Value, b: &Value) -> Result<bool> {
        self.equals_at(a, b, 0)
    }

    fn equals_at(&self, a: &Value, b: &Value, depth: usize) -> Result<bool> {
        let depth = self.descend(depth)?;
        Ok(match (a, b) {
            (Value::String(a), Value::String(b)) => a.len() == b.len() && self.charge_copy(a.len()).map(|()| a == b)?,
            (Value::Float(a), Value::Float(b)) => a == b,
            (Value::List(a), Value::List(b)) | (Value::Tuple(a), Value::Tuple(b)) => {
                let (a, b) = (a.items(), b.items());
                a.len() == b.len() && self.first_difference(&a, &b, depth)?.is_none()
            }
            (Value::Dict(a), Value::Dict(b)) | (Value::Set(a), Value::Set(b)) if a.length() == b.length() => {
                for (key, value) in a.entries() {
                    if !b.get(self, &key)?.map_or(Ok(false), |other| self.equals_at(&value, &other, depth))? {
                        return Ok(false);
                    }
                }
                true
            }
            (Value::Range(a), Value::Range(b)) => {
                a.length == b.length && (a.length == 0 || (a.start == b.start && (a.length == 1 || a.step == b.step)))
            }
            (Value::Object(a), Value::Object(b)) if !a.is_comparable() && a.type_name() == b.type_name() => {
                bail!("two {} values cannot be compared", a.type_name())
            }
            _ => same_key(a, b),
        })
    }

    fn first_difference(&self, a: &[Value], b: &[Value], depth: usize) -> Result<Option<usize>> {
        for (at, (a, b)) in a.iter().zip(b).enumerate() {
            if !self.equals_at(a, b, depth)? {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }

    pub fn is_less(&self, a: &Value, b: &Value) -> Result<bool> {
        Ok(self.order(a, b, Operator::Less, 0)? == Some(Ordering::Less))
    }

    /// `operator` is for the error message.
    pub(super) fn order(&self, a: &Value, b: &Value, operator: Operator, depth: usize) -> Result<Option<Ordering>> {
        let depth = self.descend(depth)?;
        Ok(match (a, b) {
            (Value::String(a), Value::String(b)) => self.charge_copy(a.len().min(b.len())).map(|()| Some(a.cmp(b)))?,
            (Value::Bool(a), Value::Bool(b)) => Some(a.cmp(b)),
            (Value::None, Value::None) => Some(Ordering::Equal),
            (Value::List(a), Value::List(b)) | (Value::Tuple(a), Value::Tuple(b)) => {
                let (a, b) = (a.items(), b.items());
                match self.first_difference(&a, &b, depth)? {
                    Some(at) => self.order(&a[at], &b[at], operator, depth)?,
                    None => Some(a.len().cmp(&b.len())),
                }
            }
            _ => match order_numbers(a, b) {
                Some(order) => order,
                None => bail!("{} {} {} not implemented", a.type_name(), operator.symbol(), b.type_name()),
            },
        })
    }

    pub(super) fn hash(&self, value: &Value) -> Result<u64> {
        let mut hasher = self.hasher.build_hasher();
        self.hash_into(value, &mut hasher, 0).map(|()| hasher.finish())
    }

    fn hash_into(&self, value: &Value, hasher: &mut impl Hasher, depth: usize) -> Result<()> {
        let depth = self.descend(depth)?;
        match value {
            Value::String(text) => self.charge_copy(text.len()).map(|()| text.hash(hasher))?,
            Value::None => hasher.write_u8(2),
            Value::Bool(value) => value.hash(hasher),
            Value::Int(number) => number.hash(hasher),
            Value::BigInt(number) => number.hash(hasher),
            // A whole float is the same key as its integer.
            Value::Float(number) => match BigInt::from_f64(*number).filter(|_| number.fract() == 0.0) {
                Some(whole) => match whole.to_i64() {
                    Some(small) => small.hash(hasher),
                    None => whole.hash(hasher),
                },
                None => number.to_bits().hash(hasher),
            },
            Value::Tuple(items) => {
                hasher.write_usize(items.items().len());
                items.items().iter().try_for_each(|item| self.hash_into(item, hasher, depth))?;
            }
            Value::Function(_) | Value::Native(_) | Value::Bound(_) => address(value).hash(hasher),
            _ => bail!("unhashable type: {}", value.type_name()),
        }
        Ok(())
    }
}
