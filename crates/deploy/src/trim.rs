//! Remembers the fields of a manifest that the server did not store, so that their absence is not taken for drift.
//!
//! Each is kept as a complaint, in the words in which server-side apply refuses it. Inventories hold them in that form.

use serde_json::Value;

use crate::fields::{compare_keys, covers, has_key_field};
use crate::object::Object;
use crate::path::{self, Step};

const UNKNOWN: &str = ": field not declared in schema";
/// Only in inventories of the first release, which kept the last of several items with one key.
const DUPLICATE: &str = ": duplicate entries for key ";
const LIMIT: usize = 200;

/// A complaint for each field of `sent` that has a value, and that `stored` lacks.
pub(crate) fn complaints(sent: &Value, stored: &Value) -> Vec<String> {
    let mut found = Vec::new();
    compare_keys(sent, stored, &mut |path, value, is_stored| {
        if !is_stored && !covers(value, &Value::Null) && found.len() < LIMIT {
            found.push(format!("{path}{UNKNOWN}"));
        }
    });
    found
}

pub(crate) fn describe(complaint: &str) -> String {
    let complaint = complaint.trim_start_matches('.');
    match complaint.split_once(DUPLICATE) {
        Some((list, key)) => format!("kept only the last item {key} of {list}"),
        None => format!("dropped the unknown field {}", complaint.trim_end_matches(UNKNOWN)),
    }
}

/// Returns whether the body changed.
pub(crate) fn obey(body: &mut Value, complaint: &str) -> bool {
    if let Some(field) = complaint.strip_suffix(UNKNOWN) {
        return locate(body, field).and_then(|place| path::remove(body, &place)).is_some();
    }
    let Some((list, key)) = complaint.split_once(DUPLICATE) else { return false };
    let (Some(place), Some((key, _))) = (locate(body, list), Selector::parse(key)) else { return false };
    let Some(Value::Array(items)) = path::get_mut(body, &place) else { return false };
    let mut surplus = items.iter().enumerate().filter(|(i, item)| key.selects(*i, item)).count().saturating_sub(1);
    let changed = surplus > 0;
    items.retain(|item| {
        let dropped = surplus > 0 && key.selects(usize::MAX, item);
        surplus -= usize::from(dropped);
        !dropped
    });
    changed
}

/// Follows a path such as `.spec.ports[port=80,protocol="TCP"].x`. Keys are not quoted, and may hold dots.
fn locate(value: &Value, path: &str) -> Option<Vec<Step>> {
    let enter = |step: Step, child: &Value, rest: &str| {
        let mut place = locate(child, rest)?;
        place.insert(0, step);
        Some(place)
    };
    if path.is_empty() {
        Some(Vec::new())
    } else if let Some(path) = path.strip_prefix('.') {
        value.entries().find_map(|(key, child)| enter(Step::Key(key.clone()), child, path.strip_prefix(key.as_str())?))
    } else {
        let (selector, rest) = Selector::parse(path)?;
        let mut items = value.items().iter().enumerate().filter(|(index, item)| selector.selects(*index, item));
        items.find_map(|(index, item)| enter(Step::Index(index), item, rest))
    }
}

enum Selector {
    Index(usize),
    /// A field with no name stands for the item itself.
    Fields(Vec<(String, Value)>),
}

impl Selector {
    fn parse(text: &str) -> Option<(Self, &str)> {
        let mut rest = text.strip_prefix('[')?;
        if let Some((index, after)) = rest.split_once(']')
            && let Ok(index) = index.parse()
        {
            return Some((Self::Index(index), after));
        }
        let mut fields = Vec::new();
        loop {
            let (name, after) = rest.split_once('=')?;
            let mut values = serde_json::Deserializer::from_str(after).into_iter::<Value>();
            fields.push((name.into(), values.next()?.ok()?));
            let after = &after[values.byte_offset()..];
            if let Some(after) = after.strip_prefix(']') {
                return Some((Self::Fields(fields), after));
            }
            rest = after.strip_prefix(',')?;
        }
    }

    fn selects(&self, index: usize, item: &Value) -> bool {
        match self {
            Self::Index(own) => *own == index,
            Self::Fields(fields) => fields
                .iter()
                .all(|(name, value)| if name.is_empty() { item == value } else { has_key_field(item, name, value) }),
        }
    }
}
