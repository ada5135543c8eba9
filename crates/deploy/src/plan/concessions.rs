//! What a write gives up after the server has refused it. No I/O.

use serde_json::Value;

use crate::api::Refusal;
use crate::server_text::NamedFields;

#[derive(Default)]
pub(crate) struct Concessions {
    /// The lists, by their keys, whose null items are left out. Only the schema knows whether they may have any.
    without_nulls: Vec<String>,
    /// Others' fields that cannot stand beside the manifest.
    pub displaced: Vec<String>,
    /// Dry runs have shown that each of them has to go.
    pub is_least: bool,
    /// Those that the last request kept.
    pub kept: Vec<String>,
    /// The refusal that set off the displacing. If that does not help, this is the one to show.
    pub cause: Option<Refusal>,
}

impl Concessions {
    pub(crate) fn apply(&self, body: &mut Value) {
        if !self.without_nulls.is_empty() {
            drop_null_items(body, "", &mut |list| self.without_nulls.iter().any(|known| known == list));
        }
    }

    /// Returns whether the refusal is about null items of `body`, which are then left out.
    pub(crate) fn drop_nulls(&mut self, refusal: &Refusal, body: &Value) -> bool {
        if refusal.code != 422 {
            return false;
        }
        let named = NamedFields::of(&refusal.message);
        let known = self.without_nulls.len();
        drop_null_items(&mut body.clone(), "", &mut |list| {
            if named.has(list) && !self.without_nulls.iter().any(|known| known == list) {
                self.without_nulls.push(list.into());
            }
            false
        });
        self.without_nulls.len() > known
    }

    /// Returns whether there are others' fields to try without: first those nearest to what the server names, then all.
    pub(crate) fn displace(&mut self, refusal: &Refusal) -> bool {
        if !is_about_content(refusal) || self.is_least {
            return false;
        }
        let named = NamedFields::of(&refusal.message);
        let nearness = |path: &String| named.nearness(path);
        let kept = std::mem::take(&mut self.kept);
        let Some(nearest) = kept.iter().map(nearness).max() else { return false };
        let least = if self.cause.is_none() { nearest } else { 0 };
        self.displaced.extend(kept.into_iter().filter(|path| nearness(path) >= least));
        self.displaced.sort();
        self.displaced.dedup();
        self.cause.get_or_insert_with(|| refusal.clone());
        true
    }

    /// The refusal to act on, now that `last` has ended the attempts. Others' fields were not its cause after all.
    pub(crate) fn give_up(&mut self, last: Refusal) -> Refusal {
        self.displaced.clear();
        self.kept.clear();
        self.is_least = false;
        self.cause.take().filter(|_| matches!(last.code, 400 | 422)).unwrap_or(last)
    }
}

pub(super) fn is_about_content(refusal: &Refusal) -> bool {
    matches!(refusal.code, 400 | 422) && !refusal.is_conflict()
}

/// Asks `drops` about each list that has a null item.
pub(super) fn drop_null_items(value: &mut Value, path: &str, drops: &mut impl FnMut(&str) -> bool) {
    match value {
        Value::Object(map) => {
            for (key, child) in map.iter_mut().filter(|(_, child)| child.is_object() || child.is_array()) {
                drop_null_items(child, &format!("{path}{}{key}", if path.is_empty() { "" } else { "." }), drops);
            }
        }
        Value::Array(items) => {
            if items.iter().any(Value::is_null) && drops(path) {
                items.retain(|item| !item.is_null());
            }
            items.iter_mut().for_each(|item| drop_null_items(item, path, drops));
        }
        _ => {}
    }
}
