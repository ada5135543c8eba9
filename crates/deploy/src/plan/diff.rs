//! Shows a plan's changes as a diff of YAML, with secrets masked.

use std::fmt::Write;
use std::time::Duration;

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::compose::compose;
use super::step::{Disposal, Step};
use crate::fields::project;
use crate::object::{self, ANNOTATIONS, Object};
use crate::path::{self, Path};
use crate::policy::Policy;
use crate::redact::Redactor;
use crate::state::Inventory;
use crate::{Options, names, script};

/// The most bytes in a diff.
pub const DIFF_LIMIT: usize = 256 * 1024;
const LINE_LIMIT: usize = 500;

pub(crate) fn render(steps: &[Step], inventory: &Inventory, policy: &Policy, redactor: &Redactor) -> String {
    let mut text = String::new();
    for step in steps {
        let Some(verb) = step.verb() else { continue };
        if text.len() > DIFF_LIMIT {
            break;
        }
        let _ = writeln!(text, "@@ {verb} {} @@", step.key());
        let (mut old, mut new) = sides(step, inventory, policy);
        for side in [&mut old, &mut new] {
            policy.config.remove_excluded(side);
        }
        mask(&mut old, &mut new, policy);
        write_lines(&mut text, &yaml(&old), &yaml(&new), &policy.options);
    }
    // Values are hidden before lines are cut, or half of one could be left.
    let mut shown = String::new();
    for line in redactor.clean(&text).lines() {
        let cut = line.floor_char_boundary(LINE_LIMIT);
        if shown.len() + cut + 32 > DIFF_LIMIT {
            shown.push_str("[the rest is left out]\n");
            break;
        }
        let _ = writeln!(shown, "{}{}", &line[..cut], if cut < line.len() { "..." } else { "" });
    }
    shown
}

fn sides(step: &Step, inventory: &Inventory, policy: &Policy) -> (Value, Value) {
    match step {
        Step::Remove(removal) if removal.disposal == Disposal::Delete => {
            let live = &removal.found.live;
            let names = serde_json::json!({"apiVersion": "", "kind": "", "metadata": {"name": ""}});
            (project(live, &names), Value::Null)
        }
        Step::Remove(_) => (Value::Null, Value::Null),
        Step::Upsert(upsert) => {
            let entry = inventory.get(&upsert.desired.key).cloned().unwrap_or_default();
            let live = upsert.live.as_ref().filter(|live| !live.is_terminating());
            let new =
                compose(&upsert.desired, live, &entry, policy).map_or_else(|_| upsert.desired.body.clone(), |c| c.body);
            (live.map(|live| project(live, &new)).unwrap_or_default(), new)
        }
    }
}

/// Hides what must not be shown of two states of an object, saying only whether each value changed.
pub(crate) fn mask(old: &mut Value, new: &mut Value, policy: &Policy) {
    let sample = if new.is_null() { &*old } else { &*new };
    let secret = [Path::new("data"), Path::new("stringData")];
    let mut paths: Vec<&Path> = secret.iter().filter(|_| sample.is(names::SECRET)).collect();
    if policy.options.diff_mask {
        paths.extend(policy.config.paths(sample, |document| &document.diff_mask_rules));
    }
    for path in paths {
        let (old_places, new_places) = (leaves(path, old), leaves(path, new));
        for place in new_places {
            let changed = path::get(old, &place).is_some_and(|before| Some(before) != path::get(new, &place));
            if let Some(value) = path::get_mut(new, &place) {
                *value = if changed { "(hidden, changed)" } else { "(hidden)" }.into();
            }
        }
        for place in old_places {
            if let Some(value) = path::get_mut(old, &place) {
                *value = "(hidden)".into();
            }
        }
    }
    for side in [old, new] {
        // Each holds a copy of the whole object.
        for copy in [names::ORIGINAL, names::ORIGINAL_DIFF, names::KUBECTL_LAST_APPLIED] {
            object::take(side, ANNOTATIONS, copy);
        }
    }
}

/// The values of the maps at `path`, or the value itself where it is not a map.
fn leaves(path: &Path, object: &Value) -> Vec<Vec<path::Step>> {
    let mut leaves = Vec::new();
    for place in path.find(object) {
        match path::get(object, &place) {
            Some(Value::Object(map)) => {
                leaves.extend(map.keys().map(|key| [&place[..], &[path::Step::Key(key.clone())]].concat()));
            }
            _ => leaves.push(place),
        }
    }
    leaves
}

fn yaml(side: &Value) -> String {
    if side.is_null() { String::new() } else { script::to_yaml(side) }
}

fn write_lines(text: &mut String, old: &str, new: &str, options: &Options) {
    let diff = TextDiff::configure().timeout(Duration::from_millis(100)).diff_lines(old, new);
    for (index, group) in diff.grouped_ops(options.diff_context).iter().enumerate() {
        if index > 0 {
            text.push_str("  ...\n");
        }
        for change in group.iter().flat_map(|op| diff.iter_changes(op)) {
            if options.diff_line_numbers {
                let _ = write!(text, "{:>4} ", change.new_index().or(change.old_index()).unwrap_or(0) + 1);
            }
            let sign = match change.tag() {
                ChangeTag::Equal => ' ',
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
            };
            let _ = writeln!(text, "{sign} {}", change.value().trim_end());
        }
    }
}
