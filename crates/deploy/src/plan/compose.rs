//! Makes the body of an apply out of a desired object and the live one.

use std::collections::HashSet;

use serde_json::Value;

use crate::config::{Rebase, Source};
use crate::fields::must_repeat;
use crate::object::{self, ANNOTATIONS, LABELS, METADATA, Object};
use crate::path::{self, Path, Step};
use crate::policy::Policy;
use crate::render::{Desired, strip_server_fields};
use crate::state::Entry;
use crate::{Error, Mode, names, script, trim};

pub(crate) struct Composed {
    pub body: Value,
    /// The body repeats values that others may change, so it is only right for this very version of the object.
    pub depends_on_live: bool,
}

pub(crate) fn compose(
    desired: &Desired,
    live: Option<&Value>,
    entry: &Entry,
    policy: &Policy,
) -> Result<Composed, Error> {
    let mut composed = Composed { body: desired.body.clone(), depends_on_live: false };
    if let Some(live) = live {
        for rebase in policy.config.rebases(&desired.body) {
            composed.rebase(rebase, desired, live)?;
        }
        // Only a new manifest overwrites what is no difference.
        if policy.mode == Mode::Repair || entry.digest == desired.digest {
            for path in policy.config.excluded(&desired.body) {
                path.find(&desired.body).into_iter().for_each(|place| composed.keep_live_leaves(place, live));
            }
        }
        composed.keep_generated_secrets(live);
        restore_bookkeeping(&mut composed.body, desired);
        keep_immutable_labels(&mut composed.body, live);
    }
    let body = &mut composed.body;
    if entry.unscoped {
        object::take(body, &["spec", "selector"], names::APP);
    }
    let live_annotation = |key| live.and_then(|live| live.annotation(key)).map(str::to_owned);
    if desired.notes.nonce {
        let kept = live_annotation(names::NONCE).filter(|_| !policy.is_nonce_due(desired, live));
        object::set(body, ANNOTATIONS, names::NONCE, kept.unwrap_or_else(|| policy.now.as_nanosecond().to_string()));
    }
    if live.is_some_and(|live| policy.is_renewal_due(desired, live)) {
        object::set(body, ANNOTATIONS, names::LAST_RENEWED, format!("{:.0}", policy.now));
    } else if let Some(renewed) = live_annotation(names::LAST_RENEWED).filter(|_| desired.notes.renew_after.is_some()) {
        object::set(body, ANNOTATIONS, names::LAST_RENEWED, renewed);
    }
    for complaint in &entry.trimmed {
        trim::obey(body, complaint);
    }
    Ok(composed)
}

impl Composed {
    fn rebase(&mut self, rebase: &Rebase, desired: &Desired, live: &Value) -> Result<(), Error> {
        match rebase {
            Rebase::Remove { paths } => paths.iter().for_each(|path| path.remove_from(&mut self.body)),
            Rebase::Copy { paths, sources } => {
                for path in paths {
                    let mut settled = HashSet::new();
                    for source in sources {
                        let from = if *source == Source::New { &desired.body } else { live };
                        for place in path.find(from).into_iter().filter(|place| settled.insert(place.clone())) {
                            match source {
                                Source::New => self.put(&place, from),
                                Source::Existing => self.keep_live(&place, live),
                            }
                        }
                    }
                }
            }
            Rebase::Overlay(overlay) => {
                let mut existing = live.clone();
                object::take(&mut existing, METADATA, "managedFields");
                let broken = |problem| Error::manifest(&desired.key, format!("its ytt rebase rule failed: {problem}"));
                let body = script::overlay(overlay, &self.body, &desired.body, &existing).map_err(broken)?;
                if crate::ObjectRef::of(&body) != desired.key {
                    return Err(broken("the result is not the same object".into()));
                }
                self.depends_on_live |= body != self.body;
                self.body = body;
            }
        }
        Ok(())
    }

    fn put(&mut self, place: &[Step], from: &Value) {
        if let (Some(value), Some(target)) = (path::get(from, place), path::make(&mut self.body, place)) {
            target.clone_from(value);
        }
    }

    /// The surest way to keep a field that someone else looks after is to leave it out of the apply.
    fn keep_live(&mut self, place: &[Step], live: &Value) {
        let own = path::get(&self.body, place);
        let may_be_list_key = own == path::get(live, place) && place.iter().any(|step| matches!(step, Step::Index(_)));
        if may_be_list_key || matches!(place.last(), Some(Step::Index(_))) || must_repeat(live, place) {
            self.put(place, live);
            self.depends_on_live = true;
        } else {
            path::remove(&mut self.body, place);
        }
    }

    /// Key by key, so that what others added beneath `place` does not become ours.
    fn keep_live_leaves(&mut self, place: Vec<Step>, live: &Value) {
        let mut places = vec![place];
        while let Some(place) = places.pop() {
            match path::get(&self.body, &place) {
                Some(Value::Object(map)) => {
                    places.extend(map.keys().map(|key| [&place[..], &[Step::Key(key.clone())]].concat()));
                }
                Some(_) if path::get(live, &place).is_some() => self.keep_live(&place, live),
                _ => {}
            }
        }
    }

    /// Some clusters add entries to a ServiceAccount's `imagePullSecrets`, a list that is replaced whole.
    fn keep_generated_secrets(&mut self, live: &Value) {
        if !live.is(names::SERVICE_ACCOUNT) {
            return;
        }
        let prefixes = ["token", "dockercfg"].map(|kind| format!("{}-{kind}-", live.name()));
        let generated = |item: &&Value| prefixes.iter().any(|prefix| item["name"].text().starts_with(prefix));
        for list in ["imagePullSecrets", "secrets"] {
            let needed = list == "imagePullSecrets" && self.body[list].is_array()
                || must_repeat(live, &[Step::Key(list.into())]);
            let mut items = self.body[list].items().to_vec();
            let missing: Vec<_> = live[list].items().iter().filter(generated).filter(|i| !items.contains(i)).collect();
            if needed && !missing.is_empty() {
                items.extend(missing.into_iter().cloned());
                object::set(&mut self.body, &[], list, items);
                self.depends_on_live = true;
            }
        }
    }
}

/// No rule may change whose object this is, or copy back what is the server's or kapp's.
fn restore_bookkeeping(body: &mut Value, desired: &Desired) {
    strip_server_fields(body, &desired.resource);
    for key in ["name", "namespace"] {
        if let Some(value) = desired.body["metadata"].get(key) {
            object::set(body, METADATA, key, value.clone());
        }
    }
    for key in [names::APP, names::ASSOCIATION, names::MANAGED_BY] {
        if let Some(value) = desired.body.label(key) {
            object::set(body, LABELS, key, value);
        }
    }
    for key in [names::IDENTITY, names::ORIGINAL, names::ORIGINAL_DIFF, names::KUBECTL_LAST_APPLIED] {
        match desired.body.annotation(key) {
            Some(value) => object::set(body, ANNOTATIONS, key, value),
            None => _ = object::take(body, ANNOTATIONS, key),
        }
    }
}

/// An adopted workload cannot be given our labels in the places that never change.
fn keep_immutable_labels(body: &mut Value, live: &Value) {
    if !names::WORKLOADS.iter().any(|kind| live.is(*kind)) {
        return;
    }
    let mut follow = |path: &str, keys: &[&str]| {
        for place in Path::new(path).find(body) {
            let theirs = path::get(live, &place).unwrap_or(&Value::Null);
            let Some(Value::Object(labels)) = path::get_mut(body, &place) else { continue };
            for key in keys {
                match theirs.get(key) {
                    Some(value) => labels.insert((*key).into(), value.clone()),
                    None => labels.remove(*key),
                };
            }
            if labels.is_empty() && theirs.is_null() {
                path::remove(body, &place);
            }
        }
    };
    const BOTH: [&str; 2] = [names::APP, names::ASSOCIATION];
    follow("spec selector matchLabels", &[names::APP]);
    follow("spec volumeClaimTemplates * metadata labels", &BOTH);
    if live.is(names::JOB) {
        follow("spec template metadata labels", &BOTH);
    } else if live["spec"]["selector"]["matchLabels"][names::APP].is_string() {
        follow("spec template metadata labels", &[names::APP]);
    }
}
