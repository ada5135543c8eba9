//! Versioned objects: a change makes `<name>-ver-N`, and references to the base name follow it.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{Desired, normalise, strip_nulls};
use crate::annotations::Role;
use crate::fields::{covers, kapp_original};
use crate::object::{self, ANNOTATIONS, METADATA, Object};
use crate::path::{self, Step};
use crate::policy::Policy;
use crate::state::Inventory;
use crate::{Error, Mode, ObjectRef, digest, names, script};

/// The versions in the inventory, lowest first, by base name.
pub(crate) struct Versions(HashMap<ObjectRef, Vec<(u64, ObjectRef)>>);

/// Older versions that a run leaves alone.
#[derive(Default)]
pub(crate) struct Retained {
    pub keys: HashSet<ObjectRef>,
    /// The next run will prune one of them.
    pub surplus: bool,
}

fn is_versioned(desired: &Desired) -> bool {
    desired.body.has_annotation(names::VERSIONED)
}

impl Versions {
    pub(crate) fn of(desired: &[Desired], inventory: &Inventory) -> Self {
        let mut versions: HashMap<_, _> =
            desired.iter().filter(|d| is_versioned(d)).map(|d| (d.key.clone(), Vec::new())).collect();
        if !versions.is_empty() {
            for key in inventory.keys() {
                if let Some((base, number)) = key.name.rsplit_once("-ver-")
                    && let Ok(number) = number.parse::<u32>()
                    && let Some(found) = versions.get_mut(&ObjectRef { name: base.into(), ..key.clone() })
                {
                    found.push((u64::from(number), key.clone()));
                }
            }
            versions.values_mut().for_each(|found| found.sort());
        }
        Self(versions)
    }

    fn of_object(&self, desired: &Desired) -> &[(u64, ObjectRef)] {
        self.0.get(&desired.key).map_or(&[], Vec::as_slice)
    }

    /// The versions that must be read to choose a name for `desired`.
    pub(crate) fn to_read<'a>(&'a self, desired: &Desired, inventory: &Inventory, mode: Mode) -> Vec<&'a ObjectRef> {
        let versions = self.of_object(desired);
        let needed = |index: usize, key| {
            let Some(entry) = inventory.get(key) else { return false };
            let candidate = index + 1 == versions.len() || mode == Mode::Rollback;
            entry.stamp.is_unknown() || candidate && (entry.content == 0 || desired.notes.renew_after.is_some())
        };
        versions.iter().enumerate().filter(|(index, (_, key))| needed(*index, key)).map(|(_, (_, key))| key).collect()
    }
}

/// A place that names a versioned object.
struct Link {
    target: usize,
    place: Vec<Step>,
    /// The parsed content, if the place is a `versioned-explicit-ref` annotation.
    explicit: Option<Value>,
}

/// Gives each versioned object its numbered name, and rewrites references to it.
pub(crate) fn assign(
    desired: &mut Vec<Desired>,
    inventory: &Inventory,
    live: &HashMap<ObjectRef, Option<Value>>,
    policy: &Policy,
) -> Result<Retained, Error> {
    let mut retained = Retained::default();
    let versions = Versions::of(desired, inventory);
    if versions.0.is_empty() {
        return Ok(retained);
    }
    let mut by_name: HashMap<(&str, &str), Vec<usize>> = HashMap::new();
    for (index, object) in desired.iter().enumerate().filter(|(_, object)| is_versioned(object)) {
        by_name.entry((&object.key.namespace, &object.key.name)).or_default().push(index);
        if !object.key.namespace.is_empty() {
            by_name.entry((ANYWHERE, &object.key.name)).or_default().push(index);
        }
    }
    let links = desired.iter().map(|holder| links(holder, desired, &by_name, policy)).collect::<Result<Vec<_>, _>>()?;

    let mut originals = Vec::new();
    for index in targets_first(&links) {
        for link in &links[index] {
            let name = desired[link.target].key.name.clone();
            if let Some(place) = path::get_mut(&mut desired[index].body, &link.place) {
                *place = match link.explicit.clone() {
                    None => name.into(),
                    Some(mut reference) => {
                        object::set(&mut reference, &[], "name", name);
                        script::to_yaml(&reference).into()
                    }
                };
            }
        }
        let object = &mut desired[index];
        if is_versioned(object) {
            if object.body.has_annotation(names::KEEP_ORIGINAL) {
                originals.push(object.clone());
            }
            // A version that was only ever planned does not count.
            let real = |(_, key): &&(u64, ObjectRef)| !matches!(live.get(key), Some(None)) || inventory.existed(key);
            let existing: Vec<_> = versions.of_object(object).iter().filter(real).cloned().collect();
            number(object, &existing, inventory, live, policy, &mut retained);
        }
    }
    desired.append(&mut originals);
    let mut seen = HashSet::new();
    match desired.iter().find(|object| !seen.insert(&object.key)) {
        Some(object) => Err(Error::manifest(&object.key, "a version of a versioned object has the same name")),
        None => Ok(retained),
    }
}

/// Stands for every namespace in the index of versioned objects.
const ANYWHERE: &str = "/";

fn links(
    holder: &Desired,
    desired: &[Desired],
    by_name: &HashMap<(&str, &str), Vec<usize>>,
    policy: &Policy,
) -> Result<Vec<Link>, Error> {
    let find = |reference: &Value, name: &str, accepts: &dyn Fn(&Desired) -> bool| {
        let namespace = match (reference["namespace"].text(), holder.key.namespace.as_str()) {
            ("", "") => ANYWHERE,
            ("", own) | (own, _) => own,
        };
        let agrees = |field: &str, own: &str| reference[field].text().is_empty() || reference[field] == own;
        let candidates = [namespace, ""].into_iter().filter_map(|ns| by_name.get(&(ns, name))).flatten();
        candidates.copied().find(|&index| {
            let target = &desired[index];
            agrees("kind", &target.key.kind) && agrees("apiVersion", target.body.api_version()) && accepts(target)
        })
    };
    let mut links = Vec::new();
    for rule in policy.config.documents().flat_map(|document| &document.template_rules) {
        let references = rule.affected_resources.object_references.iter();
        for reference in references.filter(|reference| reference.resource_matchers.matches(&holder.body)) {
            let name_key = reference.name_key.as_deref().unwrap_or("name");
            for mut place in reference.path.find(&holder.body) {
                let Some(found) = path::get(&holder.body, &place) else { continue };
                if let Some(target) = find(found, found[name_key].text(), &|t| rule.resource_matchers.matches(&t.body))
                {
                    place.push(Step::Key(name_key.into()));
                    links.push(Link { target, place, explicit: None });
                }
            }
        }
    }
    for (annotation, text) in holder.body.annotation_family(names::EXPLICIT_REF) {
        let invalid = |problem: String| Error::manifest(&holder.key, format!("annotation {annotation}: {problem}"));
        let reference = script::parse_yaml(text).map_err(invalid)?;
        if ["apiVersion", "kind", "name"].iter().any(|field| reference[field].text().is_empty()) {
            return Err(invalid("it needs apiVersion, kind and name".into()));
        }
        if let Some(target) = find(&reference, reference["name"].text(), &|_| true) {
            let place = ["metadata", "annotations", annotation].map(|key| Step::Key(key.into())).into();
            links.push(Link { target, place, explicit: Some(reference) });
        }
    }
    Ok(links)
}

/// Each object after those it refers to. In a cycle, one reference keeps the base name.
fn targets_first(links: &[Vec<Link>]) -> Vec<usize> {
    let mut order = Vec::with_capacity(links.len());
    let mut entered = vec![false; links.len()];
    let mut stack: Vec<(usize, bool)> = (0..links.len()).rev().map(|index| (index, false)).collect();
    while let Some((index, targets_done)) = stack.pop() {
        if targets_done {
            order.push(index);
        } else if !std::mem::replace(&mut entered[index], true) {
            stack.push((index, true));
            stack.extend(links[index].iter().map(|link| (link.target, false)));
        }
    }
    order
}

fn number(
    object: &mut Desired,
    existing: &[(u64, ObjectRef)],
    inventory: &Inventory,
    live: &HashMap<ObjectRef, Option<Value>>,
    policy: &Policy,
    retained: &mut Retained,
) {
    object.content = object.keyed(digest::of_json(&object.body), policy);
    let live = |key: &ObjectRef| live.get(key).and_then(Option::as_ref);
    let same = |key: &ObjectRef| match inventory.get(key).map_or(0, |entry| entry.content) {
        0 => live(key).is_some_and(|live| has_same_content(object, live)),
        content => content == object.content,
    };
    let newest = existing.last();
    let is_current = |key: &ObjectRef| same(key) && !policy.is_due(object, live(key));
    let proven: Vec<_> = existing.iter().filter(|(_, key)| !inventory.is_unproven(key)).collect();
    let chosen = match policy.mode {
        Mode::Repair => existing.iter().rfind(|(_, key)| same(key)),
        Mode::Sync | Mode::Preview => newest.filter(|(_, key)| is_current(key)),
        Mode::Rollback => {
            let good = proven.iter().copied().rfind(|(_, key)| is_current(key));
            good.or_else(|| existing.iter().rfind(|(_, key)| is_current(key)))
        }
    };
    let name = match (chosen, newest) {
        (Some((_, key)), _) => key.name.clone(),
        (None, Some((_, key))) if policy.mode == Mode::Repair => {
            object.notes.role = Role::Ignored;
            key.name.clone()
        }
        (None, _) => format!("{}-ver-{}", object.key.name, newest.map_or(0, |(number, _)| *number) + 1),
    };
    let earlier = match policy.mode {
        Mode::Rollback => proven.into_iter().filter(|version| chosen.is_none_or(|chosen| *version <= chosen)).collect(),
        _ => existing.iter().collect::<Vec<_>>(),
    };
    retained.keys.extend(earlier.iter().rev().take(object.notes.versions_kept).map(|(_, key)| key.clone()));
    retained.surplus |= chosen.is_none() && existing.len() >= object.notes.versions_kept;
    object::set(&mut object.body, METADATA, "name", name.as_str());
    object.key.name = name;
    object.versioned = true;
}

/// Whether `live` was made from the same manifest, where no digest remembers.
pub(crate) fn has_same_content(desired: &Desired, live: &Value) -> bool {
    let essence = |mut body: Value| {
        strip_nulls(&mut body);
        object::take(&mut body, METADATA, "name");
        object::take(&mut body, object::LABELS, names::MANAGED_BY);
        if let Some(annotations) = object::make_map(&mut body, ANNOTATIONS) {
            let ours = [names::IDENTITY, names::ORIGINAL, names::ORIGINAL_DIFF, names::NONCE, names::LAST_RENEWED];
            annotations.retain(|key, _| !ours.contains(&key.as_str()));
        }
        body
    };
    let wanted = essence(desired.body.clone());
    if let Some(mut original) = kapp_original(live) {
        return normalise(&mut original, &desired.resource).is_ok() && essence(original) == wanted;
    }
    let same_keys = |map: &&str| wanted[map].entries().count() == live[map].entries().count();
    covers(&wanted, live) && ["data", "binaryData"].iter().all(same_keys)
}
