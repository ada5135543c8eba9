//! Server-side apply refuses two things that a create lets pass: unknown fields, and list items with the same key.
//! This takes them out of a body, going by the server's own complaint.

use std::collections::HashSet;

use serde_json::Value;

use crate::fields::has_key_field;
use crate::object::Object;
use crate::path::{self, Step};

/// How the server begins the message when a body does not fit the schema.
pub(crate) const SCHEMA_MISMATCH: &str = "failed to create typed patch object";
const UNKNOWN: &str = ": field not declared in schema";
const DUPLICATE: &str = ": duplicate entries for key ";

/// The complaints in a refusal that [`obey`] may be able to meet.
pub(crate) fn complaints(message: &str) -> Vec<String> {
    let list =
        message.strip_prefix(SCHEMA_MISMATCH).and_then(|rest| rest.split_once("): ")).map_or("", |(_, list)| list);
    let curable = |line: &&str| line.starts_with('.') && (line.ends_with(UNKNOWN) || line.contains(DUPLICATE));
    let mut seen = HashSet::new();
    list.lines().map(str::trim).filter(curable).filter(|line| seen.insert(*line)).map(Into::into).collect()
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

/// Leaves out of `body` what `message` complains of, and adds those complaints to `trimmed`. Returns whether it did.
pub(crate) fn learn(trimmed: &mut Vec<String>, body: &mut Value, message: &str) -> bool {
    const LIMIT: usize = 200;
    let before = trimmed.len();
    if before < LIMIT {
        trimmed.extend(complaints(message).into_iter().filter(|complaint| obey(body, complaint)));
    }
    trimmed.len() > before
}
