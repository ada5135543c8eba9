//! Sorts the managers of an object by what an update does with their fields.

use serde_json::{Value, json};

use super::claim::claim;
use super::inherited::{Inherited, holds_key, listing};
use super::set::{Set, field_name};
use super::{is_ours, was_applied};
use crate::names;
use crate::object::Object;

/// Tools that deploy whole manifests. An object's manifest is ours now, so whatever they set is too.
const DEPLOYERS: [&str; 3] = ["kapp", "helm", "helm-controller"];
/// These stand for a whole manifest, unlike `kubectl-edit`, where they came before us.
const CREATORS: [&str; 6] = [
    "kubectl",
    "kubectl-client-side-apply",
    "kubectl-create",
    "kubectl-replace",
    "argocd-controller",
    "kustomize-controller",
];
/// The server's name for whoever wrote an object before it had any managers.
const UNRECORDED: &str = "before-first-apply";
/// The server's name for the oldest managers, once there are more than ten. We may be among them.
const MERGED: &str = "ancient-changes";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Ours,
    /// It made the object from a manifest. Its labels and annotations may have been meant to outlast that.
    Creator,
    Person,
    Controller,
    Nobody,
}

struct Manager<'a> {
    entry: &'a Value,
    role: Role,
    fields: Set,
}

/// Who holds the fields of one live object.
pub(crate) struct Ownership<'a> {
    pub(super) live: &'a Value,
    managers: Vec<Manager<'a>>,
    /// What we and earlier deployers set. It goes unless the manifest has it.
    pub(super) ours: Set,
    /// What each of kubectl's managers added. It goes too, and is drift until then.
    pub(super) by_hand: Vec<(&'a str, Set)>,
    pub(super) staying: Set,
    /// What the server has lumped together, so that it could be anyone's.
    pub(super) unclear: Set,
    inherited: Inherited<'a>,
    /// The object is as others made it, since it is being adopted or was recreated without us.
    is_new_to_us: bool,
    /// A field that is in none of these sets is known to have no manager. It could also be ours under another name,
    /// which it had in an earlier API version.
    pub(super) is_complete: bool,
}

pub(super) fn is_person(entry: &Value) -> bool {
    let manager = entry["manager"].text();
    entry["subresource"].is_null() && (manager == "kubectl" || manager.starts_with("kubectl-"))
}

/// Takes out of `fields` those that anyone may add: the metadata, the status and the replica count.
fn take_free(fields: &mut Set) -> Set {
    let mut free = Set::default();
    for name in ["metadata", "status"].map(field_name) {
        free.children.extend(fields.children.remove_entry(&name));
    }
    if fields.at(&["spec", "replicas"]).is_some() {
        let mut spec = Set::default();
        spec.put(field_name("replicas"), Set::WHOLE);
        free.put(field_name("spec"), spec);
        fields.remove(&free);
    }
    free
}

/// The labels and annotations of templates.
fn inner_metadata(fields: &Set) -> Set {
    let mut found = Set::default();
    for (name, child) in &fields.children {
        let holds_labels = child.at(&["labels"]).or(child.at(&["annotations"])).is_some();
        let part = if name == "f:metadata" && holds_labels { child.clone() } else { inner_metadata(child) };
        found.put(name.clone(), part);
    }
    found
}

/// Splits a person's fields into those that are drift unless the manifest has them, and those that stay.
pub(super) fn split_by_hand(mut fields: Set) -> (Set, Set) {
    let mut free = take_free(&mut fields);
    let inner = inner_metadata(&fields);
    fields.remove(&inner);
    free.add(&inner);
    (fields, free)
}

fn role_of(entry: &Value, live: &Value, adopting: bool) -> Role {
    match entry["manager"].text() {
        _ if !entry["subresource"].is_null() => Role::Controller,
        manager if is_ours(entry) || DEPLOYERS.contains(&manager) => Role::Ours,
        manager if adopting && CREATORS.contains(&manager) => Role::Creator,
        // Most of a Pod is put there by admission, and none of that can change.
        UNRECORDED if live.is(names::POD) => Role::Nobody,
        UNRECORDED => Role::Creator,
        MERGED => Role::Nobody,
        _ if is_person(entry) => Role::Person,
        _ => Role::Controller,
    }
}

impl<'a> Ownership<'a> {
    /// With `adopting`, the object is only now becoming the App's.
    pub(crate) fn of(live: &'a Value, manifest: &Value, adopting: bool) -> Self {
        let manager = |entry| Manager { entry, role: role_of(entry, live, adopting), fields: Set::of_entry(entry) };
        let mut managers: Vec<_> = live["metadata"]["managedFields"].items().iter().map(manager).collect();
        let was_recreated = !managers.iter().any(|manager| matches!(manager.role, Role::Ours | Role::Nobody));
        // Whoever recreates a Pod also holds what admission gave the first one.
        if adopting || was_recreated && !live.is(names::POD) {
            find_creator(&mut managers, manifest);
        }
        let inherited = Inherited::of(live, manifest, |key| came_first(key, &managers, live, adopting));
        let mut unclear = Set::default();
        let (mut ours, mut staying, mut by_hand) = (Set::default(), Set::default(), Vec::new());
        let mut is_complete = !managers.is_empty();
        for Manager { entry, role, fields } in &managers {
            let mut fields = fields.clone();
            // An apply owns the keys of a Secret's `stringData`, which are stored in `data`.
            if let Some(keys) = live.is(names::SECRET).then(|| fields.children.remove("f:stringData")).flatten() {
                fields.children.entry(field_name("data")).or_default().add(&keys);
            }
            if entry["apiVersion"] != live["apiVersion"] && !matches!(role, Role::Controller | Role::Nobody) {
                let present = fields.within(live);
                is_complete &= present == fields;
                fields = present;
            }
            match role {
                Role::Ours => ours.add(&fields),
                Role::Creator => {
                    staying.add(&take_free(&mut fields));
                    ours.add(&fields);
                }
                Role::Person => {
                    let (added, free) = split_by_hand(fields);
                    staying.add(&free);
                    by_hand.push((entry["manager"].text(), added));
                }
                Role::Controller => staying.add(&fields),
                Role::Nobody => unclear.add(&fields),
            }
        }
        staying.add(&inherited.fields);
        ours.remove(&inherited.fields);
        ours.remove(&listing());
        by_hand.iter_mut().for_each(|(_, added)| added.remove(&inherited.fields));
        let is_new_to_us = adopting || was_recreated;
        Self { live, managers, ours, by_hand, staying, unclear, inherited, is_new_to_us, is_complete }
    }

    /// Notes on `target` which of its data is older than the App's hold on it.
    pub(crate) fn list_inherited(&self, target: &mut Value) {
        self.inherited.list_in(target);
    }

    /// What an update removes, unless the manifest has it.
    pub(super) fn going(&self) -> Set {
        let mut going = self.ours.clone();
        self.by_hand.iter().for_each(|(_, fields)| going.add(fields));
        going
    }

    /// Whether the field at `keys` was set by a manifest or by hand.
    pub(crate) fn was_asked_for(&self, keys: &[&str]) -> bool {
        self.ours.at(keys).is_some() || self.by_hand.iter().any(|(_, fields)| fields.at(keys).is_some())
    }

    /// The `managedFields` to send along with `target`, if they differ from the object's.
    ///
    /// The server gives us only the fields that a write changes. We need all that `asked` sets, in order to see them
    /// change and to remove them later. What is on its way out becomes ours too, since a default may take its place.
    pub(crate) fn after_update(&self, asked: &Value, target: &Value) -> Option<Vec<Value>> {
        let mut shape = self.going();
        shape.add(&self.staying);
        shape.add(&self.unclear);
        let mut claimed = claim(asked, self.live, &shape);
        let mut ours = self.ours.clone();
        ours.add(&claimed);
        if let Some(keys) = claimed.at(&["data"]).filter(|_| self.live.is(names::SECRET)).cloned() {
            claimed.put(field_name("stringData"), keys);
        }
        for (_, added) in &self.by_hand {
            let mut going = added.clone();
            going.remove(&added.within(target));
            ours.add(&going);
        }

        let version = &self.live["apiVersion"];
        let (mut entries, mut changed) = (Vec::new(), false);
        for Manager { entry, role, fields } in self.managers.iter().filter(|manager| manager.role != Role::Ours) {
            let mut left = fields.clone();
            match role {
                Role::Controller if entry["subresource"] == "status" => {}
                // One that applies a field beside us says that it wants it too.
                Role::Controller if entry["operation"] == "Apply" && !self.is_new_to_us => {}
                Role::Controller | Role::Nobody => left.remove(&claimed),
                _ => left.remove(&ours),
            }
            changed |= left != *fields;
            if !left.is_empty() {
                let mut entry = (*entry).clone();
                entry["fieldsV1"] = left.to_json();
                entries.push(entry);
            }
        }
        let earlier: Vec<_> = self.managers.iter().filter(|manager| manager.role == Role::Ours).collect();
        changed |= !matches!(earlier[..], [Manager { entry, fields, .. }]
            if is_ours(entry) && entry["operation"] == "Update" && entry["apiVersion"] == *version && *fields == ours);
        let mut time =
            earlier.iter().find(|manager| is_ours(manager.entry)).map(|manager| manager.entry["time"].clone());
        // The server leaves the time alone if a write only removes fields. It tells a new rollout from a stalled one.
        if self.live.is(names::DEPLOYMENT) && self.live.condition_is("Progressing", "False") {
            (time, changed) = (Some(format!("{:.0}", jiff::Timestamp::now()).into()), true);
        }
        entries.push(json!({
            "manager": names::field_manager(self.live.group()), "operation": "Update", "apiVersion": version, "time": time,
            "fieldsType": "FieldsV1", "fieldsV1": ours.to_json(),
        }));
        changed.then_some(entries)
    }
}

/// Whether a key of a Secret or ConfigMap was there before the App, and no deployer has a manifest for it.
fn came_first(key: &str, managers: &[Manager], live: &Value, adopting: bool) -> bool {
    let holders = || managers.iter().filter(|manager| holds_key(&manager.fields, key));
    // The first release adopted objects without listing such keys.
    let made_it = |manager: &Manager| matches!(manager.entry["manager"].text(), "kubectl-create" | UNRECORDED);
    (adopting || holders().any(made_it) && was_applied(live)) && holders().all(|manager| manager.role != Role::Ours)
}

/// Any tool can have deployed an object. It is the manager that holds most of what the manifest sets. Data does not
/// count, since whoever filled in a Secret or ConfigMap may hold the only copy.
fn find_creator(managers: &mut [Manager], manifest: &Value) {
    let counts =
        |name: &str| !matches!(name, "f:metadata" | "f:status" | "f:data" | "f:binaryData" | "f:type" | "f:immutable");
    let share = |manager: &Manager| -> usize {
        manager
            .fields
            .within(manifest)
            .children
            .iter()
            .filter(|(name, _)| counts(name))
            .map(|(_, set)| set.size())
            .sum()
    };
    let on_object = managers.iter_mut().filter(|manager| manager.entry["subresource"].is_null());
    let largest = on_object.max_by_key(|manager| (share(manager), manager.role != Role::Controller));
    if let Some(manager) = largest.filter(|manager| manager.role == Role::Controller && share(manager) > 0) {
        manager.role = Role::Creator;
    }
}
