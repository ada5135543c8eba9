//! One CEL expression about an object: parsed within limits, and evaluated at a bounded cost.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::{Context, Env, ExecutionError, IdedExpr, extensions};
use serde_json::Value;

use super::cost;
use crate::object::Object;

const LENGTH_LIMIT: usize = 4096;
const DEPTH_LIMIT: u16 = 32;
/// The parser and the interpreter recurse, with large frames.
const STACK: usize = 32 << 20;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    // These fail only for a name that is declared twice. A call of what is then missing would be refused.
    let _ = [env.add_extension(extensions::strings), env.add_extension(extensions::sets), cost::declare(&mut env)];
    Arc::new(env)
});

#[derive(Debug)]
pub(super) struct Expression {
    source: String,
    tree: IdedExpr,
}

/// Why an expression is neither true nor false. It quotes nothing of the object, which may hold a secret.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Fault {
    /// It may have one once the object has changed.
    NoAnswer(String),
    Broken(String),
}

/// An object, whose top-level fields are the variables.
pub(super) struct Subject(Context<'static, 'static>);

impl Subject {
    pub(super) fn new(object: &Value) -> Self {
        let mut context = Context::with_env(ENV.clone());
        context.set_interrupt(&cost::is_spent);
        object.entries().for_each(|(name, value)| context.add_variable_from_value(name, convert(value)));
        Self(context)
    }
}

/// The crate's own conversion makes a whole number unsigned, which cannot be added to a literal.
fn convert(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => cel::Value::Bool(*flag),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| cel::Value::Float(number.as_f64().unwrap_or_default()), cel::Value::Int)
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(convert).collect::<Vec<_>>().into(),
        Value::Object(map) => map.iter().map(|(key, it)| (key.clone(), convert(it))).collect::<HashMap<_, _>>().into(),
    }
}

impl Expression {
    pub(super) fn parse(source: &str) -> Result<Self, String> {
        if source.len() > LENGTH_LIMIT {
            return Err(format!("it is longer than {LENGTH_LIMIT} bytes"));
        }
        // The parser looks far ahead before it comes to its own limit.
        if deepest_bracket(source) > DEPTH_LIMIT {
            return Err(format!("it is nested more than {DEPTH_LIMIT} deep"));
        }
        stacker::grow(STACK, || {
            let parsed = ENV.parser().max_recursion_depth(DEPTH_LIMIT).error_recovery_limit(1).parse(source);
            let mut tree = parsed.map_err(|found| match found.errors.first() {
                Some(first) if first.pos.0 > 0 => {
                    format!("line {}, column {}: {}", first.pos.0, first.pos.1, first.msg)
                }
                Some(first) => first.source.as_ref().map_or_else(|| first.msg.clone(), ToString::to_string),
                None => "it is not CEL".into(),
            })?;
            cost::meter(&mut tree, &ENV)?;
            Ok(Self { source: source.into(), tree })
        })
    }

    pub(super) fn holds(&self, Subject(context): &Subject) -> Result<bool, Fault> {
        let Some(result) = stacker::grow(STACK, || cost::within_limit(|| context.resolve(&self.tree))) else {
            return Err(Fault::Broken(format!("it passed the cost limit of {}", cost::LIMIT)));
        };
        Err(match result {
            Ok(cel::Value::Bool(holds)) => return Ok(holds),
            Ok(cel::Value::Null) => Fault::NoAnswer("it gives null".into()),
            Ok(other) => Fault::Broken(format!("it gives a value of type {}, not true or false", other.type_of())),
            Err(ExecutionError::NoSuchKey(name) | ExecutionError::UndeclaredReference(name))
                if self.source.contains(name.as_str()) =>
            {
                Fault::NoAnswer(format!("the object has no field {name}"))
            }
            Err(ExecutionError::NoSuchKey(_)) => Fault::NoAnswer("a key is missing".into()),
            Err(ExecutionError::IndexOutOfBounds(_)) => Fault::NoAnswer("an index is out of range".into()),
            Err(ExecutionError::NoSuchOverload(types)) => Fault::NoAnswer(types.to_string()),
            Err(_) => Fault::NoAnswer("an operation does not suit its operands".into()),
        })
    }
}

/// Whether `source` is true of `object`, or why it is neither true nor false.
pub fn expression_holds(source: &str, object: &Value) -> Result<bool, String> {
    Expression::parse(source)?.holds(&Subject::new(object)).map_err(|(Fault::NoAnswer(why) | Fault::Broken(why))| why)
}

fn deepest_bracket(source: &str) -> u16 {
    let step = |depth: &mut u16, byte: u8| {
        *depth = match byte {
            b'(' | b'[' | b'{' => depth.saturating_add(1),
            b')' | b']' | b'}' => depth.saturating_sub(1),
            _ => *depth,
        };
        Some(*depth)
    };
    source.bytes().scan(0, step).max().unwrap_or(0)
}
