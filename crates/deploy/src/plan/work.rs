//! Puts the decisions about single objects together. No I/O.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::decide::{Action, Live, decide};
use super::order::Graph;
use super::step::{self, Disposal, Removal, Step, Upsert};
use super::{crd_safety, keep, rollback, trim_warning};
use crate::annotations::{Role, UpdateStrategy, is_kept};
use crate::fields::Stamp;
use crate::object::Object;
use crate::policy::Policy;
use crate::render::Desired;
use crate::state::{Found, Inventory};
use crate::{Drift, Error, Mode, ObjectRef, names};

/// The outcome of deciding.
pub(crate) struct Work {
    pub steps: Vec<Step>,
    /// Parts of `steps` that run one after the other, each in its own order.
    pub stages: Vec<(Range<usize>, Graph)>,
    /// To be stored before the first write.
    pub inventory: Inventory,
    pub drift: Vec<Drift>,
    /// What stays as a newer render made it.
    pub kept: Vec<ObjectRef>,
    pub warnings: Vec<String>,
}

impl Work {
    /// `home` is the namespace that holds the App's state.
    pub(crate) fn decide(
        desired: Vec<Desired>,
        mut lives: Vec<Live>,
        surplus: Vec<Found>,
        inventory: Inventory,
        home: &str,
        policy: &Policy,
    ) -> Result<Self, Error> {
        let (steps, stages, drift, kept, warnings) = Default::default();
        let mut work = Self { steps, stages, inventory, drift, kept, warnings };
        let mut removals = removals(surplus, &desired, home, policy, &mut work.warnings);
        keep::spare_marked(&mut removals, &work.inventory, &desired);
        for removal in &removals {
            work.inventory.entry(removal.found.key.clone()).and_modify(|entry| entry.leaving = true);
        }
        if policy.mode != Mode::Repair {
            write_off_doomed(&desired, &mut lives);
        }
        if policy.mode == Mode::Rollback {
            rollback::spare(&mut removals, &work.inventory, &desired.iter().map(|object| &object.key).collect());
            work.steps.extend(removals.extract_if(.., |removal| rollback::goes_first(removal)).map(Step::Remove));
        }
        let first = work.steps.len();
        for (mut desired, live) in desired.into_iter().zip(lives) {
            if desired.notes.update == UpdateStrategy::AlwaysReplace
                && let Some(why) = live.found().and_then(|live| keep::reason_not_to_replace(&desired, live))
            {
                work.warnings.push(format!("{} is updated instead of replaced, since {why}", desired.key));
                desired.notes.update = UpdateStrategy::FallbackOnReplace;
            }
            let decision = decide(&desired, work.inventory.get(&desired.key), &live, policy)?;
            work.drift.extend(decision.drift);
            if let Some(mut entry) = decision.entry {
                entry.keep = is_kept(&desired.body);
                if policy.mode.is_full() {
                    entry.reads.clone_from(&desired.notes.reads);
                }
                work.warnings.extend(entry.trimmed.iter().map(|complaint| trim_warning(&desired.key, complaint)));
                work.inventory.insert(desired.key.clone(), entry);
            }
            let live = if let Live::Found(live) = live { Some(live) } else { None };
            if decision.action != Action::Leave {
                work.steps.push(Step::Upsert(Upsert { desired, action: decision.action, live }));
            }
        }
        if matches!(policy.mode, Mode::Rollback | Mode::Repair) {
            work.keep_newer_crds();
        }
        work.unscope_services(policy);
        work.steps.extend(removals.into_iter().map(Step::Remove));
        for range in [0..first, first..work.steps.len()].into_iter().filter(|range| !range.is_empty()) {
            work.stages.push((range.clone(), step::order(&work.steps[range], &policy.config)?));
        }
        Ok(work)
    }

    /// A workload that another App left keeps that App's label on its Pods, since its selector cannot change. The
    /// Services in front of it would select nothing if they asked for ours.
    fn unscope_services(&mut self, policy: &Policy) {
        let upserts = || self.steps.iter().filter_map(|step| if let Step::Upsert(it) = step { Some(it) } else { None });
        let mut inherited: HashMap<&str, Vec<&Desired>> = HashMap::new();
        for Upsert { desired, live, .. } in upserts() {
            let selected = live.as_ref().and_then(|live| live["spec"]["selector"]["matchLabels"][names::APP].as_str());
            if selected.is_some_and(|label| label != policy.label_value) {
                inherited.entry(&desired.key.namespace).or_default().push(desired);
            }
        }
        for Upsert { desired, .. } in upserts().filter(|it| it.desired.key.is(names::SERVICE) && it.action.writes()) {
            let workloads = inherited.get(desired.key.namespace.as_str());
            if workloads.is_some_and(|all| all.iter().any(|workload| selects(desired, workload))) {
                self.inventory.entry(desired.key.clone()).or_default().unscoped = true;
            }
        }
    }

    pub(crate) fn removals(&mut self) -> Vec<&mut Removal> {
        self.steps.iter_mut().filter_map(|step| if let Step::Remove(it) = step { Some(it) } else { None }).collect()
    }

    /// A CRD cannot go back to before one of its stored versions. That must not hold up the other objects.
    fn keep_newer_crds(&mut self) {
        let mut newer = HashMap::new();
        for step in &mut self.steps {
            if let Step::Upsert(Upsert { desired, action, live: Some(live) }) = step
                && desired.key.is(names::CRD)
                && action.writes()
                && !live.is_terminating()
                && let Some(version) = crd_safety::dropped_version(&desired.body, live)
            {
                let key = &desired.key;
                self.warnings.push(format!("{key} stays as it is, since objects may be stored in version {version}"));
                self.inventory.entry(key.clone()).or_default().stamp = Stamp::of(live);
                self.kept.push(key.clone());
                newer.insert(crd_safety::kind_of(live), live.clone());
                *action = Action::Keep;
            }
        }
        let unserved = |step: &mut Step| {
            let crd = newer.get(&step.key().group_kind());
            crd.is_some_and(|crd| !crd_safety::serves(crd, &step.resource().version))
        };
        for step in self.steps.extract_if(.., unserved) {
            let (key, version) = (step.key(), &step.resource().version);
            self.warnings.push(format!("{key} stays as it is, since its CRD no longer serves version {version}"));
            self.kept.push(key.clone());
        }
        self.drift.retain(|drift| !self.kept.contains(&drift.object));
    }
}

/// Whether a Service selects the Pods of a workload, by more than the App's label.
pub(super) fn selects(service: &Desired, workload: &Desired) -> bool {
    let selector = &service.body["spec"]["selector"];
    let labels = &workload.body["spec"]["template"]["metadata"]["labels"];
    service.key.namespace == workload.key.namespace
        && selector.entries().any(|(key, _)| key != names::APP)
        && selector.entries().all(|(key, value)| labels[key] == *value)
}

/// A Namespace or CRD that is being deleted will take its objects along before it can be made again.
fn write_off_doomed(desired: &[Desired], lives: &mut [Live]) {
    let dying = |kind| {
        let deployed = desired.iter().zip(&*lives).filter(|(object, _)| object.notes.role == Role::Deployed);
        deployed
            .filter_map(move |(object, live)| live.found().filter(|live| object.key.is(kind) && live.is_terminating()))
    };
    let namespaces: HashSet<String> = dying(names::NAMESPACE).map(|live| live.name().into()).collect();
    let kinds: HashSet<_> = dying(names::CRD).map(crd_safety::kind_of).collect();
    for (Desired { key, .. }, live) in desired.iter().zip(lives) {
        if namespaces.contains(&key.namespace) || kinds.contains(&key.group_kind()) {
            *live = Live::from_read(None);
        }
    }
}

/// A Namespace or CRD that is dropped from the manifests while its objects stay in them is orphaned, since deleting
/// it would take those along.
fn removals(
    surplus: Vec<Found>,
    desired: &[Desired],
    home: &str,
    policy: &Policy,
    warnings: &mut Vec<String>,
) -> Vec<Removal> {
    if surplus.is_empty() {
        return Vec::new();
    }
    let namespaces: HashSet<&str> = desired.iter().map(|object| object.key.namespace.as_str()).chain([home]).collect();
    let kinds: HashSet<_> = desired.iter().map(|object| object.key.group_kind()).collect();
    let dispose = |found: Found| {
        let needed = found.key.is(names::NAMESPACE) && namespaces.contains(found.key.name.as_str())
            || found.key.is(names::CRD) && kinds.contains(&crd_safety::kind_of(&found.live));
        let mut removal = Removal::by(&policy.label_value, found);
        if needed && removal.disposal == Disposal::Delete {
            warnings.push(format!("{} is orphaned instead of pruned, since the App still needs it", removal.found.key));
            removal.orphan("the App still needs it");
        }
        removal
    };
    surplus.into_iter().map(dispose).collect()
}
