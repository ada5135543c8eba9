//! Notices when a ConfigMap or Secret that a workload reads changes, and has the workload restart or count as stale.
//!
//! A restart is a new mark on the Pod template. The inventory keeps the mark, so the manifest needs none until the first
//! change, and a crash or a repair comes to the same template.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Desired;
use crate::annotations::{Role, UpdateStrategy};
use crate::names::{self, Kind};
use crate::object::{self, Object};
use crate::policy::Policy;
use crate::state::Inventory;
use crate::{ObjectRef, digest};

/// A Job's template cannot change, and each Pod of a CronJob starts afresh.
const ROLLING: [Kind; 3] = [names::DEPLOYMENT, names::STATEFUL_SET, names::DAEMON_SET];
const POD_ANNOTATIONS: &[&str] = &["spec", "template", "metadata", "annotations"];
const MARK: &str = "davit.dev/config";

/// What a workload reads of its App's ConfigMaps and Secrets. It is stored in the inventory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Reads {
    #[serde(rename = "n")]
    now: Marked,
    /// What a rollback goes back to. Set from a restart until a run succeeds.
    #[serde(rename = "g", skip_serializing_if = "Option::is_none")]
    good: Option<Marked>,
    /// Names the key of the digests, if a Secret is among what is read.
    #[serde(rename = "k", skip_serializing_if = "String::is_empty")]
    key: String,
    #[serde(rename = "s", skip_serializing_if = "Option::is_none")]
    pub stale: Option<Stale>,
}

/// A digest of content, and the mark that goes with it: 0 for none, and `None` for whichever the live object has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Marked(u64, Option<u64>);

/// The content changed, and the Pods were left running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stale {
    /// What they started with.
    content: u64,
    /// In seconds since 1970.
    pub since: i64,
    /// Digest of the live Pod template at that time; 0 until it has been read.
    pub template: u64,
}

impl Reads {
    pub(crate) fn succeeded(&mut self) {
        self.good = None;
    }

    /// Takes in the content of a new render.
    fn change(&mut self, content: u64, restarts: bool, rolls: bool, now: i64) {
        let Marked(before, mark) = self.now;
        if content == before {
            return;
        }
        let way_back = self.good.filter(|good| good.0 == content);
        let is_marked = way_back.is_some() || restarts;
        self.now = match way_back {
            Some(Marked(_, good)) => Marked(content, good.or(Some(0))),
            // Each mark differs from the one before, even if the content has been the same once.
            None if restarts => {
                Marked(content, Some([before, mark.unwrap_or(0)].into_iter().fold(content, digest::combine)))
            }
            None => Marked(content, mark),
        };
        self.good = self.good.or(restarts.then_some(Marked(before, mark))).filter(|_| way_back.is_none());
        let started_with = self.stale.map_or(before, |stale| stale.content);
        let is_stale = started_with != content && !(is_marked && rolls);
        self.stale = is_stale.then_some(Stale { content: started_with, since: now, template: 0 });
    }

    /// A repair can be from the last good render.
    fn mark_for(&self, content: u64) -> Option<u64> {
        self.good.filter(|good| good.0 == content).unwrap_or(self.now).1
    }
}

/// Notes what each workload reads, and marks its Pod template. Each object must be finished.
pub(crate) fn mark(desired: &mut [Desired], inventory: &Inventory, policy: &Policy) {
    for (index, content, key) in contents(desired, policy) {
        let workload = &mut desired[index];
        let known = inventory.get(&workload.key).and_then(|entry| entry.reads.as_deref());
        let mut reads = known.cloned().unwrap_or_default();
        if policy.mode.is_full() {
            // Digests under two keys say nothing about each other.
            let has_other_key = reads.key != key && !reads.key.is_empty() && !key.is_empty();
            if known.is_none() || has_other_key {
                (reads.now.0, reads.good) = (content, None);
            }
            let restarts = policy.options.restart_on_config_change && workload.notes.update != UpdateStrategy::Skip;
            reads.change(content, restarts, rolls(&workload.body), policy.now.as_second());
            reads.key = key;
        }
        if let Some(mark) = reads.mark_for(content).filter(|mark| *mark != 0) {
            object::set(&mut workload.body, POD_ANNOTATIONS, MARK, format!("{mark:016x}"));
            workload.digest = digest::combine(workload.digest, mark);
        }
        workload.notes.reads = (known.is_some() || policy.mode.is_full()).then(|| reads.into());
    }
}

/// A mark that the inventory does not know of stays, since taking it away would restart the Pods too.
pub(crate) fn keep_live_mark(body: &mut Value, desired: &Desired, live: &Value) {
    let is_unknown = desired.notes.reads.as_ref().is_some_and(|reads| reads.now.1.is_none());
    if let Some(mark) = live["spec"]["template"].annotation(MARK).filter(|_| is_unknown) {
        object::set(body, POD_ANNOTATIONS, MARK, mark);
    }
}

/// Whether a new Pod template replaces the Pods.
pub(crate) fn rolls(workload: &Value) -> bool {
    workload["spec"]["updateStrategy"]["type"] != "OnDelete"
}

/// For each workload that names a ConfigMap or Secret: its place, a digest of what it reads, and the digest's key.
fn contents(desired: &[Desired], policy: &Policy) -> Vec<(usize, u64, String)> {
    // A versioned object changes by its name, and so restarts its readers anyway.
    let is_source = |object: &&Desired| {
        (object.key.is(names::CONFIG_MAP) || object.key.is(names::SECRET))
            && object.notes.role == Role::Deployed
            && object.notes.update != UpdateStrategy::Skip
            && !object.versioned
    };
    let sources: HashMap<_, _> = desired.iter().filter(is_source).map(|object| (&object.key, object)).collect();
    // Many workloads can read one large object.
    let mut digests = HashMap::new();
    let mut found = Vec::new();
    for (index, workload) in desired.iter().enumerate().filter(|(_, it)| ROLLING.iter().any(|kind| it.key.is(*kind))) {
        let references = references(&workload.body["spec"]["template"]["spec"]);
        let (mut content, mut key) = (1, String::new());
        for &(kind, name, entry) in &references {
            let reference = ObjectRef::new(kind.0, kind.1, &workload.key.namespace, name);
            let Some(source) = sources.get(&reference) else { continue };
            let of_source = || source.keyed(digest_of(&source.body, entry), policy);
            content = digest::combine(content, *digests.entry((&source.key, entry)).or_insert_with(of_source));
            if kind == names::SECRET && key.is_empty() {
                key = policy.options.digest_key.map_or_else(|| "none".into(), |key| key.id());
            }
        }
        found.extend((!references.is_empty()).then_some((index, content, key)));
    }
    found
}

/// Of one entry, or of all. Labels and annotations are nothing that a Pod sees.
fn digest_of(source: &Value, entry: Option<&str>) -> u64 {
    let maps = ["data", "binaryData"].map(|map| &source[map]);
    let entries: BTreeSet<(&str, &str)> = match entry {
        Some(entry) => maps.iter().filter_map(|map| Some((entry, map[entry].as_str()?))).collect(),
        None => maps.iter().flat_map(|map| map.entries()).map(|(key, value)| (key.as_str(), value.text())).collect(),
    };
    digest::of_parts(&entries.into_iter().flat_map(|(key, value)| [key, value]).collect::<Vec<_>>())
}

/// The kind and name of each object that a Pod's containers can see, with the entry if they see only that.
fn references(pod: &Value) -> BTreeSet<(Kind, &str, Option<&str>)> {
    let mut found = Vec::new();
    for container in pod["initContainers"].items().iter().chain(pod["containers"].items()) {
        for from in container["env"].items().iter().map(|variable| &variable["valueFrom"]) {
            found.extend([(names::CONFIG_MAP, &from["configMapKeyRef"]), (names::SECRET, &from["secretKeyRef"])]);
        }
        for from in container["envFrom"].items() {
            found.extend([(names::CONFIG_MAP, &from["configMapRef"]), (names::SECRET, &from["secretRef"])]);
        }
    }
    for volume in pod["volumes"].items() {
        for from in volume["projected"]["sources"].items().iter().chain([volume]) {
            found.extend([(names::CONFIG_MAP, &from["configMap"]), (names::SECRET, &from["secret"])]);
        }
    }
    let mut references = BTreeSet::new();
    for (kind, reference) in found {
        let Some(name) = reference["name"].as_str().or_else(|| reference["secretName"].as_str()) else { continue };
        match reference["items"].items() {
            [] => _ = references.insert((kind, name, reference["key"].as_str())),
            items => references.extend(items.iter().map(|item| (kind, name, item["key"].as_str()))),
        }
    }
    references
}
