//! Arithmetic. Integers have no fixed width, up to a bound that keeps each operation quick.

use std::rc::Rc;

use num_bigint::{BigInt, Sign};
use num_traits::{FromPrimitive, ToPrimitive, Zero};

use crate::syntax::ast::Operator;
use crate::{Quoted, Result, Value, Vm, bail};

const MAX_BITS: u64 = 8192;
const MAX_SHIFT: i64 = 512;

/// Digits alone, with no sign or prefix.
pub(crate) fn parse_int(digits: &[u8], radix: u32) -> Option<BigInt> {
    let is_valid = digits.len() as u64 <= MAX_BITS && digits.iter().all(u8::is_ascii_alphanumeric);
    BigInt::parse_bytes(is_valid.then_some(digits)?, radix).filter(|number| number.bits() <= MAX_BITS)
}

impl Value {
    pub(crate) fn to_big(&self) -> Option<BigInt> {
        match self {
            Self::Int(number) => Some((*number).into()),
            Self::BigInt(number) => Some((**number).clone()),
            _ => None,
        }
    }

    /// The value of an int or a float.
    pub fn as_float(&self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(*number as f64),
            Self::BigInt(number) => number.to_f64(),
            Self::Float(number) => Some(*number),
            _ => None,
        }
    }

    pub fn as_u64(&self) -> Option<u64> {
        self.to_big()?.to_u64()
    }
}

/// `None` where the result needs more bits or is an error.
#[inline]
pub(super) fn small(operator: Operator, a: i64, b: i64) -> Option<i64> {
    let rounds_down = |remainder: i64| remainder != 0 && (remainder < 0) != (b < 0);
    match operator {
        Operator::Add => a.checked_add(b),
        Operator::Subtract => a.checked_sub(b),
        Operator::Multiply => a.checked_mul(b),
        Operator::FloorDivide => Some(a.checked_div(b)? - i64::from(rounds_down(a % b))),
        Operator::Remainder => {
            a.checked_rem(b).map(|remainder| if rounds_down(remainder) { remainder + b } else { remainder })
        }
        Operator::BitAnd => Some(a & b),
        Operator::BitOr => Some(a | b),
        Operator::BitXor => Some(a ^ b),
        _ => None,
    }
}

impl Vm {
    pub(crate) fn integer(&self, number: BigInt) -> Result<Value> {
        if let Some(small) = number.to_i64() {
            return Ok(Value::Int(small));
        }
        if number.bits() > MAX_BITS {
            bail!("an integer has more than the limit of {MAX_BITS} bits");
        }
        self.charge_memory(number.bits() as usize / 8)?;
        Ok(Value::BigInt(Rc::new(number)))
    }

    /// Drops the fraction.
    pub fn truncate(&self, number: f64) -> Result<Value> {
        match BigInt::from_f64(number) {
            Some(whole) => self.integer(whole),
            None => bail!("cannot convert infinity or NaN to an integer"),
        }
    }

    /// `None` if the operator does not apply to these types.
    pub(super) fn arithmetic(&self, operator: Operator, a: &Value, b: &Value) -> Result<Option<Value>> {
        if let (Some(a), Some(b), true) = (a.to_big(), b.to_big(), operator != Operator::Divide) {
            self.charge_steps(4 + ((a.bits() + b.bits()) / 32) as usize)?;
            return big(operator, a, b)?.map(|result| self.integer(result)).transpose();
        }
        let (Some(a), Some(b)) = (a.as_float(), b.as_float()) else { return Ok(None) };
        Ok(Some(Value::Float(match operator {
            Operator::Add => a + b,
            Operator::Subtract => a - b,
            Operator::Multiply => a * b,
            Operator::Divide if b == 0.0 => bail!("real division by zero"),
            Operator::FloorDivide if b == 0.0 => bail!("floored division by zero"),
            Operator::Remainder if b == 0.0 => bail!("float modulo by zero"),
            Operator::Divide => a / b,
            Operator::FloorDivide => (a / b).floor(),
            Operator::Remainder => a % b,
            _ => return Ok(None),
        })))
    }
}

fn big(operator: Operator, a: BigInt, b: BigInt) -> Result<Option<BigInt>> {
    Ok(Some(match operator {
        Operator::Add => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        Operator::FloorDivide if b.is_zero() => bail!("floored division by zero"),
        Operator::Remainder if b.is_zero() => bail!("integer modulo by zero"),
        Operator::FloorDivide | Operator::Remainder => {
            let mut remainder = &a % &b;
            if remainder.sign() == -b.sign() {
                remainder += &b;
            }
            if operator == Operator::Remainder { remainder } else { (a - remainder) / b }
        }
        Operator::BitAnd => a & b,
        Operator::BitOr => a | b,
        Operator::BitXor => a ^ b,
        Operator::ShiftLeft | Operator::ShiftRight => match b.to_i32().map(i64::from) {
            _ if b.sign() == Sign::Minus => bail!("negative shift count: {}", Quoted(b)),
            Some(count) if operator == Operator::ShiftRight => a >> count,
            Some(count) if count < MAX_SHIFT => a << count,
            _ => bail!("shift count too large: {}", Quoted(b)),
        },
        _ => return Ok(None),
    }))
}
