//! Remembers which fields of a custom object its schema filled in. They count as ours, so a diff would else show them
//! as going. Each is kept as a digest of its path. No I/O.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::fields::project;
use crate::object::Object;
use crate::{digest, names};

/// The inventory must stay small.
const LIMIT: usize = 32;

pub(crate) fn find(sent: &Value, stored: &Value) -> Vec<u32> {
    let mut found = BTreeSet::new();
    if !names::is_kubernetes_group(stored.group()) {
        drop_extra(&mut project(stored, sent), sent, "", &mut |path| found.insert(path));
    }
    found.into_iter().take(LIMIT).collect()
}

/// Takes those that `new` leaves out as well out of `old`.
pub(super) fn hide(old: &mut Value, new: &Value, defaulted: &[u32]) {
    if !defaulted.is_empty() {
        drop_extra(old, new, "", &mut |path| defaulted.contains(&path));
    }
}

/// Asks `drops` about each field that `full` has and `bare` lacks.
fn drop_extra(full: &mut Value, bare: &Value, path: &str, drops: &mut impl FnMut(u32) -> bool) {
    match full {
        Value::Object(map) => map.retain(|key, value| {
            let path = format!("{path}.{key}");
            if bare[key].is_null() {
                return !drops(digest::of_parts(&[&path]) as u32);
            }
            drop_extra(value, &bare[key], &path, drops);
            true
        }),
        Value::Array(items) => {
            items.iter_mut().zip(bare.items()).for_each(|(item, bare)| drop_extra(item, bare, path, drops));
        }
        _ => {}
    }
}
