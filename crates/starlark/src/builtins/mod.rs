//! The functions and methods that every program has.

mod case;
mod collections;
mod convert;
mod functions;
mod split;
mod strings;

use crate::{Native, Value};

/// Tables are sorted by name.
fn find(table: &'static [Native], name: &[u8]) -> Option<&'static Native> {
    table.binary_search_by(|native| native.name.as_bytes().cmp(name)).ok().map(|at| &table[at])
}

pub(crate) fn function(name: &[u8]) -> Option<&'static Native> {
    find(functions::FUNCTIONS, name)
}

fn methods(value: &Value) -> &'static [Native] {
    match value {
        Value::String(_) => strings::METHODS,
        Value::List(_) => collections::LIST_METHODS,
        Value::Dict(_) => collections::DICT_METHODS,
        Value::Set(_) => collections::SET_METHODS,
        _ => &[],
    }
}

pub(crate) fn method(value: &Value, name: &[u8]) -> Option<&'static Native> {
    find(methods(value), name)
}

/// The range that optional `start` and `end` arguments select.
fn window(length: usize, start: Option<Value>, end: Option<Value>) -> crate::Result<std::ops::Range<usize>> {
    let bound = |value: Option<Value>| value.unwrap_or_default().slice_bound(length, 0, length as i64);
    let start = bound(start)?.unwrap_or(0) as usize;
    Ok(start..bound(end)?.map_or(length, |end| end as usize).max(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_are_sorted_for_binary_search() {
        for table in [functions::FUNCTIONS, strings::METHODS, collections::LIST_METHODS, collections::DICT_METHODS] {
            assert!(table.is_sorted_by_key(|native| native.name));
        }
    }
}
