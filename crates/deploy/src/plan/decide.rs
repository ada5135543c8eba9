//! Decides what to do about one desired object. No I/O.

use davit_model::app::RepairScope;
use serde_json::Value;

use super::compose::compose;
use super::rollback::holds_data;
use super::update::Update;
use crate::annotations::{Role, UpdateStrategy};
use crate::cluster::JobHint;
use crate::fields::{Comparison, Stamp, lost_zeros};
use crate::object::{self, ANNOTATIONS, Object};
use crate::policy::Policy;
use crate::render::Desired;
use crate::render::versioned::has_same_content;
use crate::state::{Arrival, Ending, Entry};
use crate::{Drift, Error, Mode, names, readiness, trim};

/// What is known of the live object.
#[derive(Clone, Debug)]
pub(crate) enum Live {
    /// Not read, because a watch vouches for it, or because the run will not touch it.
    Unread,
    /// `lost` is set if the inventory cannot say whether it ever existed.
    Missing {
        job: JobHint,
        lost: bool,
    },
    Found(Value),
}

impl Live {
    pub(crate) fn from_read(live: Option<Value>) -> Self {
        live.map_or(Self::Missing { job: JobHint::Unknown, lost: false }, Self::Found)
    }

    pub(crate) fn found(&self) -> Option<&Value> {
        match self {
            Self::Found(live) => Some(live),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Create,
    Update,
    /// Delete, then create.
    Replace,
    /// It is as it should be. It may still have to become ready.
    Keep,
    /// Someone else creates it.
    Await,
    /// Neither touched nor followed.
    Leave,
}

impl Action {
    pub(crate) fn writes(self) -> bool {
        matches!(self, Self::Create | Self::Update | Self::Replace)
    }
}

#[derive(Debug)]
pub(crate) struct Decision {
    pub action: Action,
    pub drift: Option<Drift>,
    /// What the inventory must say before the action is taken.
    pub entry: Option<Entry>,
}

/// Whether this run has any business with the object.
pub(crate) fn is_in_play(desired: &Desired, policy: &Policy) -> bool {
    policy.options.filter.admits(&desired.key)
        && (desired.notes.role == Role::Deployed || desired.notes.role == Role::Awaited && policy.mode.is_full())
}

pub(crate) fn decide(
    desired: &Desired,
    entry: Option<&Entry>,
    live: &Live,
    policy: &Policy,
) -> Result<Decision, Error> {
    let case = Case { desired, entry, policy };
    if !is_in_play(desired, policy) || !policy.options.filter.admits_age(live.found(), policy.now) {
        return Ok(case.without_write(Action::Leave));
    }
    match live {
        _ if desired.notes.role == Role::Awaited => Ok(case.without_write(Action::Await)),
        Live::Unread => Ok(case.without_write(Action::Keep)),
        Live::Missing { job, lost } => Ok(case.missing(*job, *lost)),
        Live::Found(live) => case.found(live),
    }
}

struct Case<'a> {
    desired: &'a Desired,
    entry: Option<&'a Entry>,
    policy: &'a Policy,
}

impl Case<'_> {
    fn repairing(&self) -> bool {
        self.policy.mode == Mode::Repair
    }

    fn same_manifest(&self) -> bool {
        self.entry.is_some_and(|entry| entry.digest == self.desired.digest)
    }

    fn last_stamp(&self) -> Stamp {
        self.entry.map(|entry| entry.stamp).unwrap_or_default()
    }

    fn without_write(&self, action: Action) -> Decision {
        Decision { action, drift: None, entry: self.entry.cloned() }
    }

    /// An entry that stays true whether or not the coming write happens.
    fn pending_entry(&self) -> Entry {
        let mut entry = self.entry.cloned().unwrap_or_default();
        if !self.same_manifest() {
            let content = if self.desired.versioned { self.desired.content } else { 0 };
            let Entry { stamp, unscoped, arrival, leaving, defaulted, reads, .. } = entry;
            let previous = if entry.digest == 0 { entry.previous } else { entry.digest };
            entry =
                Entry { previous, content, stamp, unscoped, arrival, leaving, defaulted, reads, ..Entry::default() };
        }
        entry
    }

    fn missing(&self, job: JobHint, lost: bool) -> Decision {
        let desired = self.desired;
        if self.policy.mode == Mode::Rollback && desired.runs_once() && job != JobHint::Running {
            return self.already_run();
        }
        let existed = !self.last_stamp().is_unknown() || lost && self.repairing();
        let ending = self.entry.and_then(|entry| entry.ending);
        let may_have_finished = ending.is_some() || desired.runs_once() && job != JobHint::Running;
        let exempt = may_have_finished || desired.notes.update == UpdateStrategy::Skip;
        let went_well = ending != Some(Ending::Failed) && job != JobHint::Stopped;
        let recurs = desired.notes.nonce || desired.notes.renew_after.is_some();
        let expired = existed && self.same_manifest() && desired.expires() && may_have_finished && went_well && !recurs;
        if expired || self.repairing() && (exempt || !existed) {
            return self.without_write(Action::Leave);
        }
        let drift = (existed && !exempt && (self.same_manifest() || self.repairing())).then(|| Drift {
            object: desired.key.clone(),
            deleted: true,
            fields: Vec::new(),
            managers: Vec::new(),
        });
        let mut entry = self.pending_entry();
        if self.last_stamp().is_unknown() && !self.repairing() && entry.arrival != Some(Arrival::Forgotten) {
            entry.arrival = Some(Arrival::Created);
        }
        Decision { action: Action::Create, drift, entry: Some(entry) }
    }

    /// A Job of the good render that is gone did its work then, whatever a failed run has made of its entry.
    fn already_run(&self) -> Decision {
        let Desired { digest, content, .. } = *self.desired;
        let stamp = Some(self.last_stamp()).filter(|stamp| !stamp.is_unknown()).unwrap_or(Stamp::GONE);
        let entry = Entry { digest, content, stamp, ending: Some(Ending::Succeeded), ..Entry::default() };
        Decision { action: Action::Leave, drift: None, entry: Some(entry) }
    }

    fn found(&self, live: &Value) -> Result<Decision, Error> {
        let (desired, policy) = (self.desired, self.policy);
        let mut entry = self.pending_entry();
        let composed = compose(desired, Some(live), &entry, policy)?;
        if composed.body.has_annotation(names::NOOP) {
            return Ok(self.without_write(Action::Leave));
        }
        let adopting = self.check_ownership(live)?;
        if live.is_terminating() {
            // A repair does not wait: the watch tells when the object is gone.
            let gone = || self.missing(JobHint::Unknown, false);
            return Ok(if self.repairing() { self.without_write(Action::Leave) } else { gone() });
        }
        let stamp = Stamp::of(live);
        if desired.notes.update == UpdateStrategy::Skip {
            let entry =
                Entry { digest: desired.digest, previous: 0, stamp, content: desired.content, leaving: false, ..entry };
            let kept = Decision { action: Action::Keep, drift: None, entry: Some(entry) };
            return Ok(if adopting { self.without_write(Action::Leave) } else { kept });
        }
        if self.repairing() && adopting && self.last_stamp().is_unknown() {
            return Ok(self.without_write(Action::Leave));
        }

        let moved = stamp != self.last_stamp() && !readiness::has_finished(live);
        let same_origin = stamp.same_origin(self.last_stamp());
        if policy.options.repair_scope == RepairScope::Unreached && !self.same_manifest() && !same_origin {
            // The upgrade wrote it after all, and was cut off before it could record that.
            return Ok(self.without_write(Action::Leave));
        }
        let mut comparison = Comparison::default();
        if moved && (self.same_manifest() || self.repairing()) {
            let mut body = composed.asked();
            entry.trimmed.iter().for_each(|complaint| _ = trim::obey(&mut body, complaint));
            policy.config.remove_excluded(&mut body);
            for volatile in [names::NONCE, names::LAST_RENEWED] {
                object::take(&mut body, ANNOTATIONS, volatile);
            }
            comparison = Comparison::of(&body, live, same_origin);
            let mut lost = lost_zeros(&body, live, &entry.zeros);
            lost.retain(|path| {
                !comparison.changed.iter().any(|known| known.starts_with(path) || path.starts_with(known))
            });
            comparison.changed.append(&mut lost);
            let added = Update::new(desired, &composed.body, live, &entry, &[], &Value::Null).carried.added;
            entry.tolerated.retain(|path| added.iter().any(|(added, _)| added == path));
            for (path, manager) in added.into_iter().filter(|(path, _)| !entry.tolerated.contains(path)) {
                comparison.changed.push(path);
                comparison.managers.insert(manager);
            }
        }
        let drifted = !comparison.changed.is_empty();
        let due = policy.is_due(desired, Some(live));
        let outdated = !self.repairing() && !self.same_manifest();
        if !(outdated || due || drifted || comparison.disowned || moved && !same_origin) {
            let entry =
                Entry { stamp, leaving: false, tolerated: entry.tolerated, ..self.entry.cloned().unwrap_or_default() };
            return Ok(Decision { action: Action::Keep, drift: None, entry: Some(entry) });
        }

        if self.entry.is_none() || adopting {
            entry.arrival = Some(Arrival::Adopted);
        }
        let selector = &live["spec"]["selector"];
        entry.unscoped |= adopting
            && self.last_stamp().is_unknown()
            && live.is(names::SERVICE)
            && selector.is_object()
            && selector[names::APP] != policy.label_value;
        let other_content = || match self.entry.map_or(0, |entry| entry.content) {
            0 => !has_same_content(desired, live),
            content => content != desired.content,
        };
        let replace = desired.notes.update == UpdateStrategy::AlwaysReplace
            && (due || drifted || other_content())
            && !(policy.mode == Mode::Rollback && holds_data(live));
        let drift = drifted.then(|| Drift {
            object: desired.key.clone(),
            deleted: false,
            fields: comparison.changed,
            managers: comparison.managers.into_iter().collect(),
        });
        Ok(Decision { action: if replace { Action::Replace } else { Action::Update }, drift, entry: Some(entry) })
    }

    /// Returns whether the object is not yet the App's. The error names the owner by its label value.
    fn check_ownership(&self, live: &Value) -> Result<bool, Error> {
        let key = &self.desired.key;
        if live.label(names::IS_APP).is_some() {
            return Err(Error::manifest(key, "the live object is an app's state, which is never taken over"));
        }
        match live.label(names::APP) {
            Some(owner) if owner == self.policy.label_value => Ok(false),
            Some(owner) if crate::handover::may_take(self.desired, live, owner, self.policy) => Ok(true),
            // Two Apps that both override must not pass an object back and forth at the speed of a watch.
            Some(owner) if self.repairing() || !self.policy.options.override_ownership => {
                Err(Error::Owned { object: key.clone().into(), owner: owner.into() })
            }
            _ => Ok(true),
        }
    }
}
