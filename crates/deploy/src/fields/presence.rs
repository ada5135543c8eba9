//! Which fields of a manifest the stored object has.
//!
//! The server leaves out some values such as `false` and `{}`, and for others their absence means something else. Only
//! its answer to a write tells which, so those that it stored are remembered, each as a digest of its path.

use std::fmt::Write;

use serde_json::Value;

use super::compare::is_zero;
use crate::digest;
use crate::object::Object;

/// The inventory must stay small.
const LIMIT: usize = 64;

/// Shows `visit` each key of `sent` whose map is in `stored`: its path, its value, and whether `stored` has it.
pub(crate) fn compare_keys(sent: &Value, stored: &Value, visit: &mut impl FnMut(&str, &Value, bool)) {
    walk(sent, stored, &mut String::new(), visit);
}

fn walk(sent: &Value, stored: &Value, path: &mut String, visit: &mut impl FnMut(&str, &Value, bool)) {
    let length = path.len();
    for (key, value) in sent.entries().filter(|_| stored.is_object()) {
        let _ = write!(path, ".{key}");
        visit(path, value, stored.get(key).is_some());
        walk(value, &stored[key], path, visit);
        path.truncate(length);
    }
    let (items, stored) = (sent.items(), stored.items());
    for (index, item) in items.iter().enumerate().filter(|(_, item)| item.is_object()) {
        let name = &item["name"];
        // Others' items can stand between ours.
        let partner = match stored.get(index).filter(|stored| stored["name"] == *name) {
            Some(partner) if name.is_string() || items.len() == stored.len() => Some(partner),
            _ => stored.iter().find(|stored| name.is_string() && stored["name"] == *name),
        };
        let Some(partner) = partner else { continue };
        let _ = match name.is_string() {
            true => write!(path, "[name={name}]"),
            false => write!(path, "[{index}]"),
        };
        walk(item, partner, path, visit);
        path.truncate(length);
    }
}

fn short_digest(path: &str) -> u32 {
    digest::of_parts(&[path]) as u32
}

pub(crate) fn stored_zeros(sent: &Value, stored: &Value) -> Vec<u32> {
    let mut zeros = Vec::new();
    compare_keys(sent, stored, &mut |path, value, is_stored| {
        if is_stored && is_zero(value) && zeros.len() < LIMIT {
            zeros.push(short_digest(path));
        }
    });
    zeros
}

/// The paths of those `zeros` that `live` has lost.
pub(crate) fn lost_zeros(sent: &Value, live: &Value, zeros: &[u32]) -> Vec<String> {
    let mut lost = Vec::new();
    compare_keys(sent, live, &mut |path, value, is_stored| {
        if !is_stored && is_zero(value) && zeros.contains(&short_digest(path)) {
            lost.push(path.trim_start_matches('.').replace('"', ""));
        }
    });
    lost
}
