//! Shows a plan's changes as a diff of YAML with secrets masked, or as the paths that change.

use std::fmt::Write;
use std::time::Duration;

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::compose::compose;
use super::step::{Disposal, Removal, Step, Upsert};
use super::{Work, changed_paths};
use crate::fields::project;
use crate::hooks::chart::ChartWork;
use crate::object::{self, ANNOTATIONS, Object};
use crate::path::{self, Path};
use crate::policy::Policy;
use crate::redact::Redactor;
use crate::state::Inventory;
use crate::{ObjectRef, Options, names, script};

/// The most bytes in a diff.
pub const DIFF_LIMIT: usize = 256 * 1024;
const CUT_OFF: &str = "[the rest is left out]\n";
const LINE_LIMIT: usize = 500;

/// One change, with the part of its object that it can touch.
#[derive(Clone)]
pub(crate) struct Shown {
    pub verb: &'static str,
    pub key: ObjectRef,
    pub old: Value,
    pub new: Value,
}

impl Shown {
    pub(crate) fn upsert(key: &ObjectRef, verb: &'static str, live: Option<&Value>, new: Value) -> Self {
        Self { verb, key: key.clone(), old: live.map(|live| project(live, &new)).unwrap_or_default(), new }
    }

    pub(super) fn removal(Removal { found, disposal, .. }: &Removal, verb: &'static str) -> Self {
        let names = serde_json::json!({"apiVersion": "", "kind": "", "metadata": {"name": ""}});
        let old = if *disposal == Disposal::Delete { project(&found.live, &names) } else { Value::Null };
        Self { verb, key: found.key.clone(), old, new: Value::Null }
    }

    pub(super) fn planned(step: &Step, inventory: &Inventory, policy: &Policy) -> Option<Self> {
        let verb = step.verb()?;
        let Upsert { desired, live, .. } = match step {
            Step::Remove(removal) => return Some(Self::removal(removal, verb)),
            Step::Upsert(upsert) => upsert,
        };
        let entry = inventory.get(&desired.key).cloned().unwrap_or_default();
        let live = live.as_ref().filter(|live| !live.is_terminating());
        let new = compose(desired, live, &entry, policy).map_or_else(|_| desired.body.clone(), |new| new.body);
        let mut shown = Self::upsert(&desired.key, verb, live, new);
        super::defaulted::hide(&mut shown.old, &shown.new, &entry.defaulted);
        Some(shown)
    }
}

/// How much a diff tells of each change. Secrets are always masked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Paths,
    Lines,
    /// With no regard to `diffMaskRules`.
    UnmaskedLines,
}

/// For the log, which goes into a status.
pub(crate) fn render(steps: &[Step], inventory: &Inventory, policy: &Policy, redactor: &Redactor) -> String {
    let form = match &policy.options {
        options if options.secrecy.hides_values() => Form::Paths,
        options if options.diff_mask => Form::Lines,
        _ => Form::UnmaskedLines,
    };
    write(steps.iter().filter_map(|step| Shown::planned(step, inventory, policy)), policy, redactor, form)
}

/// For those who may read the Secrets that were rendered from.
pub(super) fn render_in_full(work: &Work, chart: &ChartWork, policy: &Policy, redactor: &Redactor) -> String {
    let changes = work.steps.iter().filter_map(|step| Shown::planned(step, &work.inventory, policy));
    let changes = changes.chain(chart.shown());
    write(changes, policy, &redactor.for_secret_readers(), Form::Lines)
}

pub(super) fn write(
    changes: impl IntoIterator<Item = Shown>,
    policy: &Policy,
    redactor: &Redactor,
    form: Form,
) -> String {
    let mut text = String::new();
    for Shown { verb, key, mut old, mut new } in changes {
        if text.len() > DIFF_LIMIT {
            text.push_str(CUT_OFF);
            break;
        }
        let _ = writeln!(text, "@@ {verb} {key} @@");
        // Masking comes first, since an excluded field may be the one that a mask rule matches on.
        mask(&mut old, &mut new, policy, form != Form::UnmaskedLines);
        for side in [&mut old, &mut new] {
            policy.config.remove_excluded(side);
        }
        match form {
            Form::Paths => changed_paths::write(&mut text, &old, &new),
            Form::Lines | Form::UnmaskedLines => write_lines(&mut text, &yaml(&old), &yaml(&new), &policy.options),
        }
    }
    // Values are hidden before lines are cut, or half of one could be left.
    let mut shown = String::new();
    for line in redactor.clean(&text).lines() {
        let cut = line.floor_char_boundary(LINE_LIMIT);
        if shown.len() + cut + 32 > DIFF_LIMIT {
            shown.push_str(CUT_OFF);
            break;
        }
        let _ = writeln!(shown, "{}{}", &line[..cut], if cut < line.len() { "..." } else { "" });
    }
    shown
}

/// Hides what must not be shown of two states of an object, saying only whether each value changed.
pub(crate) fn mask(old: &mut Value, new: &mut Value, policy: &Policy, by_rules: bool) {
    let sample = if new.is_null() { &*old } else { &*new };
    let secret = [Path::new("data"), Path::new("stringData")];
    let mut paths: Vec<&Path> = secret.iter().filter(|_| sample.is(names::SECRET)).collect();
    if by_rules {
        // An update can drop what a rule matches on.
        for side in [&*old, &*new].into_iter().filter(|side| !side.is_null()) {
            paths.extend(policy.config.paths(side, |document| &document.diff_mask_rules));
        }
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
