//! Values, and the operations that every type takes part in.

mod access;
mod compare;
mod dict;
mod format;
mod iterate;
mod list;
mod number;
mod operators;

use std::any::Any;
use std::rc::Rc;

use davit_yaml::Text;
use num_bigint::BigInt;

pub use dict::Dict;
pub(crate) use format::brace_format;
pub(crate) use iterate::{Pieces, Range};
pub(crate) use list::List;
pub(crate) use number::parse_int;

use crate::eval::Closure;
use crate::{Args, Error, Quoted, Result, Vm, bail};

#[derive(Clone, Default)]
#[non_exhaustive]
pub enum Value {
    #[default]
    None,
    Bool(bool),
    Int(i64),
    /// An integer that does not fit `Int`.
    BigInt(Rc<BigInt>),
    Float(f64),
    String(Text),
    List(Rc<List>),
    /// Stored as a list, but no operation changes it.
    Tuple(Rc<List>),
    Dict(Rc<Dict>),
    Set(Rc<Dict>),
    Range(Rc<Range>),
    /// What `"text".elems()` and its kin return.
    Pieces(Rc<Pieces>),
    Function(Rc<Closure>),
    Native(&'static Native),
    /// A native function with its receiver.
    Bound(Rc<(&'static Native, Value)>),
    Object(Rc<dyn Object>),
}

/// A function written in Rust. Its second argument is the receiver of a method, or `None`.
pub struct Native {
    /// Put before the function's errors, unless it is `lambda`.
    pub name: &'static str,
    pub call: fn(&Vm, &Value, Args) -> Result<Value>,
}

impl Native {
    /// The receiver must not be a bound function itself: put one in a tuple, which is freed without recursion.
    pub fn bind(&'static self, receiver: Value) -> Value {
        Value::Bound(Rc::new((self, receiver)))
    }
}

/// A type that the host defines. It keeps other values only inside lists, tuples and dicts.
pub trait Object: Any {
    fn type_name(&self) -> &'static str;

    fn repr(&self) -> String;

    fn is_true(&self) -> bool {
        self.length() != Some(0)
    }

    fn length(&self) -> Option<usize> {
        None
    }

    /// Whether `==` may compare two of these, by identity.
    fn is_comparable(&self) -> bool {
        true
    }

    fn attribute(&self, _vm: &Vm, _name: &Text) -> Result<Option<Value>> {
        Ok(None)
    }

    fn attribute_names(&self, _vm: &Vm) -> Result<Vec<Value>> {
        Ok(Vec::new())
    }

    /// `self[key]`; `None` if the key is missing.
    fn get(&self, _vm: &Vm, _key: &Value) -> Result<Option<Value>> {
        bail!("{} cannot be indexed", self.type_name())
    }

    /// What a loop visits.
    fn elements(&self, _vm: &Vm) -> Result<Vec<Value>> {
        bail!("{} value is not iterable", self.type_name())
    }

    /// The entries, if this is a mapping.
    fn entries(&self, _vm: &Vm) -> Result<Option<Vec<(Value, Value)>>> {
        Ok(None)
    }
}

impl Value {
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::None => "NoneType",
            Self::Bool(_) => "bool",
            Self::Int(_) | Self::BigInt(_) => "int",
            Self::Float(_) => "float",
            Self::String(_) => "string",
            Self::List(_) => "list",
            Self::Tuple(_) => "tuple",
            Self::Dict(_) => "dict",
            Self::Set(_) => "set",
            Self::Range(_) => "range",
            Self::Pieces(pieces) if pieces.by_character => "codepoints",
            Self::Pieces(_) => "elems",
            Self::Function(_) => "function",
            Self::Native(_) | Self::Bound(_) => "builtin_function_or_method",
            Self::Object(object) => object.type_name(),
        }
    }

    #[inline]
    pub fn is_true(&self) -> bool {
        match self {
            Self::None => false,
            Self::Bool(value) => *value,
            Self::Int(value) => *value != 0,
            Self::Float(value) => *value != 0.0,
            Self::Object(object) => object.is_true(),
            _ => self.length() != Some(0),
        }
    }

    pub fn length(&self) -> Option<usize> {
        match self {
            Self::String(text) => Some(text.len()),
            Self::List(list) | Self::Tuple(list) => Some(list.items().len()),
            Self::Dict(dict) | Self::Set(dict) => Some(dict.length()),
            Self::Range(range) => Some(range.length),
            Self::Object(object) => object.length(),
            _ => None,
        }
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Self::None)
    }

    pub fn is_callable(&self) -> bool {
        matches!(self, Self::Function(_) | Self::Native(_) | Self::Bound(_))
    }

    /// How many parameters a function written in Starlark declares.
    pub fn parameter_count(&self) -> Option<usize> {
        match self {
            Self::Function(closure) => Some(closure.parameter_count()),
            _ => None,
        }
    }

    pub fn downcast<T: Object>(&self) -> Option<&T> {
        match self {
            Self::Object(object) => (&**object as &dyn Any).downcast_ref(),
            _ => None,
        }
    }

    /// An error for a value that should have been `wanted`.
    pub fn mismatch(&self, wanted: &str) -> Error {
        Error::new(format!("expected {wanted}, but was {}", self.type_name()))
    }

    pub fn to_text(&self) -> Result<&Text> {
        match self {
            Self::String(text) => Ok(text),
            _ => Err(self.mismatch("a string")),
        }
    }

    pub fn to_bool(&self) -> Result<bool> {
        match self {
            Self::Bool(value) => Ok(*value),
            _ => Err(self.mismatch("a bool")),
        }
    }

    /// An integer in the 32 bits that ytt allows an index or a count.
    pub fn to_index(&self) -> Result<i64> {
        match self {
            Self::Int(number) if i32::try_from(*number).is_ok() => Ok(*number),
            Self::Int(number) => bail!("{} out of range", Quoted(number)),
            Self::BigInt(number) => bail!("{} out of range", Quoted(number)),
            _ => Err(self.mismatch("an int")),
        }
    }

    /// Freezes every list and dict that the value reaches.
    pub(crate) fn freeze(&self, vm: &Vm) -> Result<()> {
        let mut pending = vec![self.clone()];
        while let Some(value) = pending.pop() {
            let before = pending.len();
            match &value {
                Self::List(list) | Self::Tuple(list) if list.guard.freeze() => pending.extend_from_slice(&list.items()),
                Self::Dict(dict) | Self::Set(dict) if dict.guard.freeze() => pending.extend(dict.values()),
                Self::Function(closure) => pending.push(Self::Tuple(closure.environment.clone())),
                Self::Bound(bound) => pending.push(bound.1.clone()),
                _ => {}
            }
            vm.charge_steps(pending.len() - before)?;
        }
        Ok(())
    }
}

impl From<usize> for Value {
    fn from(number: usize) -> Self {
        Self::Int(number as i64)
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        i64::try_from(number).map_or_else(|_| Self::BigInt(Rc::new(number.into())), Self::Int)
    }
}

/// For text that is part of the program. [`Vm::string`] charges for any other.
impl From<&'static str> for Value {
    fn from(text: &'static str) -> Self {
        Self::String(text.into())
    }
}
