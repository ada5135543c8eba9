//! Makes what is to be written out of a desired object, its rules and the live object.

use std::collections::HashSet;

use serde_json::Value;

use super::concessions::drop_null_items;
use crate::config::{Rebase, Source};
use crate::fields::is_left_to_others;
use crate::object::{self, ANNOTATIONS, LABELS, METADATA, Object};
use crate::path::{self, Path, Step};
use crate::policy::Policy;
use crate::render::{Desired, restart, strip_server_fields};
use crate::state::Entry;
use crate::{Error, Mode, names, script};

pub(crate) struct Composed {
    pub body: Value,
    /// The places where the live value wins.
    kept: Vec<Vec<Step>>,
}

pub(crate) fn compose(
    desired: &Desired,
    live: Option<&Value>,
    entry: &Entry,
    policy: &Policy,
) -> Result<Composed, Error> {
    let mut composed = Composed { body: desired.body.clone(), kept: Vec::new() };
    if names::is_kubernetes_group(&desired.key.group) {
        // The server would make an empty item of each.
        drop_null_items(&mut composed.body, "", &mut |_| true);
    } else if let Some(metadata) = composed.body.get_mut("metadata") {
        drop_null_items(metadata, "", &mut |_| true);
    }
    if let Some(live) = live {
        let manifest = composed.body.clone();
        for rebase in policy.config.rebases(&desired.body) {
            composed.rebase(rebase, desired, &manifest, live)?;
        }
        // Only a new manifest overwrites what is no difference.
        if policy.mode == Mode::Repair || entry.digest == desired.digest {
            for path in policy.config.excluded(&desired.body) {
                path.find(live).iter().for_each(|place| composed.keep_live(place, live));
            }
        }
        composed.keep_generated_secrets(live);
        restore_bookkeeping(&mut composed.body, desired);
        keep_immutable_labels(&mut composed.body, live);
        restart::keep_live_mark(&mut composed.body, desired, live);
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
    Ok(composed)
}

impl Composed {
    /// The body less what only repeats the live object. These are the fields that we own and guard.
    pub(crate) fn asked(&self) -> Value {
        let mut asked = self.body.clone();
        for place in self.kept.iter().filter(|place| matches!(place.last(), Some(Step::Key(_)))) {
            path::remove(&mut asked, place);
        }
        asked
    }

    fn rebase(&mut self, rebase: &Rebase, desired: &Desired, manifest: &Value, live: &Value) -> Result<(), Error> {
        match rebase {
            Rebase::Remove { paths } => paths.iter().for_each(|path| path.remove_from(&mut self.body)),
            Rebase::Copy { paths, sources } => {
                for path in paths {
                    let mut settled = HashSet::new();
                    for source in sources {
                        let from = if *source == Source::New { manifest } else { live };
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

    fn keep_live(&mut self, place: &[Step], live: &Value) {
        let in_list = place.iter().any(|step| matches!(step, Step::Index(_)));
        let may_be_list_key = in_list && path::get(&self.body, place) == path::get(live, place);
        if may_be_list_key {
            return;
        }
        // A rule pairs list items by their index. What a controller owns is kept by the item's key, which is surer.
        if in_list && matches!(place.last(), Some(Step::Key(_))) && is_left_to_others(live, &self.body, place) {
            path::remove(&mut self.body, place);
        } else {
            self.put(place, live);
            self.kept.push(place.to_vec());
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
                || !is_left_to_others(live, &self.body, &[Step::Key(list.into())]);
            let mut items = self.body[list].items().to_vec();
            let missing: Vec<_> = live[list].items().iter().filter(generated).filter(|i| !items.contains(i)).collect();
            if needed && !missing.is_empty() {
                items.extend(missing.into_iter().cloned());
                object::set(&mut self.body, &[], list, items);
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
