//! Merging and comparing values. All recurse, so the values must have passed a depth limit.

use davit_yaml::{Node, Nodes, Value};

/// Maps merge, and anything else is replaced.
pub(crate) fn merge(left: &mut Value, right: &Value) {
    let (Value::Mapping(entries), Value::Mapping(more)) = (&mut *left, right) else { return left.clone_from(right) };
    for node in more.iter() {
        match entries.position(&node.key) {
            Some(at) => merge(entries.value_mut(at), &node.value),
            None => entries.push(node.clone()),
        }
    }
}

/// What has to be merged into `old` to give `new`, which has all its keys.
pub(crate) fn difference(new: &Value, old: &Value) -> Option<Value> {
    let (Value::Mapping(entries), Value::Mapping(before)) = (new, old) else {
        return (!identical(new, old)).then(|| new.clone());
    };
    let changed = |node: &Node| {
        let value = before.lookup(&node.key).map_or(Some(node.value.clone()), |old| difference(&node.value, old))?;
        Some(Node::entry(node.key.clone(), value))
    };
    non_empty(entries.iter().filter_map(changed).collect())
}

/// `value` without the keys that are null in `given`.
pub(super) fn without_nulls(value: &Value, given: &Value) -> Value {
    let (Value::Mapping(entries), Value::Mapping(given)) = (value, given) else { return value.clone() };
    let kept = entries.iter().filter_map(|node| match given.lookup(&node.key) {
        Some(Value::Null) => None,
        Some(given) => Some(Node::entry(node.key.clone(), without_nulls(&node.value, given))),
        None => Some(node.clone()),
    });
    Value::Mapping(kept.collect())
}

pub(super) fn non_empty(entries: Nodes) -> Option<Value> {
    (!entries.is_empty()).then_some(Value::Mapping(entries))
}

/// Down to the order of keys.
pub(super) fn identical(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Mapping(left), Value::Mapping(right)) | (Value::Sequence(left), Value::Sequence(right)) => {
            left.len() == right.len()
                && left.iter().zip(right.iter()).all(|(a, b)| a.key == b.key && identical(&a.value, &b.value))
        }
        (Value::Float(left), Value::Float(right)) => left.to_bits() == right.to_bits(),
        _ => left == right,
    }
}

/// As JSON Schema has it: keys have no order, and `1.0` is `1`.
pub(super) fn equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Mapping(left), Value::Mapping(right)) => {
            left.len() == right.len()
                && left.iter().all(|node| right.lookup(&node.key).is_some_and(|other| equal(&node.value, other)))
        }
        (Value::Sequence(left), Value::Sequence(right)) => {
            left.len() == right.len() && left.iter().zip(right.iter()).all(|(a, b)| equal(&a.value, &b.value))
        }
        (Value::Float(_), _) | (_, Value::Float(_)) => number(left) == number(right),
        _ => left == right,
    }
}

pub(super) fn number(value: &Value) -> Option<f64> {
    match *value {
        Value::Int(number) => Some(number as f64),
        Value::UInt(number) => Some(number as f64),
        Value::Float(number) => Some(number),
        _ => None,
    }
}

/// The work of copying or comparing it, in steps.
pub(super) fn size(value: &Value) -> usize {
    match value {
        Value::String(text) => 1 + text.len() / 64,
        Value::Mapping(nodes) | Value::Sequence(nodes) => {
            1 + nodes.iter().map(|node| size(&node.key) + size(&node.value)).sum::<usize>()
        }
        _ => 1,
    }
}
