//! What a watch has seen of one kind, beside what Apps expect of it: a few words for each object.
//!
//! The watch runs behind our own writes. So an expectation carries the revision at which it was true, and counts as
//! met until the watch has come that far.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::sync::{Notify, watch};

use crate::api::Resource;
use crate::fields::Stamp;
use crate::object::Object;
use crate::{AppId, lock, names};

pub(super) type OnChange = Arc<dyn Fn(&AppId) + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    Deployed,
    State,
}

impl Subject {
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Deployed => names::APP,
            Self::State => names::IS_APP,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Starting,
    Live,
    Interrupted,
    Forbidden,
    Gone,
}

/// How far a Job had come, as the fields set in its status tell. It outlives the Job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum JobHint {
    #[default]
    Unknown,
    Running,
    Completed,
    Stopped,
}

/// The App that expects something of an object.
pub(crate) struct Owner {
    pub app: AppId,
    pub drifted: Notify,
}

/// How closely an object is followed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Interest {
    /// Drift in it is reported.
    pub guarded: bool,
    /// Any change to it may mean that it is no longer ready.
    pub awaited: bool,
    /// Any change to it is reported, since it may be the restart that it needs.
    pub stale: bool,
}

struct Expectation {
    owner: Arc<Owner>,
    stamp: Stamp,
    revision: u64,
    interest: Interest,
    ready: bool,
    writing: bool,
}

#[derive(Default)]
struct Slot {
    /// Unknown while the object is absent.
    stamp: Stamp,
    revision: u64,
    /// A Deployment that its controller has yet to report on, so that no wait for it can end.
    unobserved: bool,
    job: JobHint,
    terminating: bool,
    /// Boxed, as a shard expects nothing of most objects.
    expected: Option<Box<Expectation>>,
}

pub(super) struct Sighting {
    id: u64,
    stamp: Stamp,
    revision: u64,
    unobserved: bool,
    job: JobHint,
    terminating: bool,
}

/// What the watch says of an object that an App expects.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Standing {
    /// Unknown if the object is absent or being deleted.
    pub stamp: Stamp,
    /// The newest that is known, by watch, read or write.
    pub revision: u64,
    pub as_expected: bool,
    /// It was found ready, and has not changed in any way since.
    pub ready: bool,
    pub interest: Interest,
}

#[derive(Default)]
struct Contents {
    revision: u64,
    /// The highest revision that was known, by watch or by write, when the last list began.
    floor: u64,
    slots: HashMap<u64, Slot>,
    waiters: HashMap<u64, watch::Sender<()>>,
}

pub(crate) struct Mirror {
    pub(super) subject: Subject,
    phase: watch::Sender<Phase>,
    contents: Mutex<Contents>,
    on_change: OnChange,
}

impl Slot {
    /// The App to tell, if the object as last seen is not what that App expects.
    fn complainant(&self, watched_to: u64) -> Option<Arc<Owner>> {
        let expected = self.expected.as_ref()?;
        let finished = matches!(self.job, JobHint::Completed | JobHint::Stopped);
        let excused = !expected.interest.guarded || expected.writing || self.terminating || finished;
        (!excused && watched_to >= expected.revision && self.stamp != expected.stamp).then(|| expected.owner.clone())
    }

    fn expectation_of(&mut self, owner: &Arc<Owner>) -> Option<&mut Expectation> {
        self.expected.as_deref_mut().filter(|expected| Arc::ptr_eq(&expected.owner, owner))
    }
}

impl Contents {
    fn update(&mut self, seen: Sighting, present: bool) -> Option<Arc<Owner>> {
        self.waiters.remove(&seen.id);
        let slot = self.slots.entry(seen.id).or_default();
        let stamp = if present { seen.stamp } else { Stamp::UNKNOWN };
        let moved = slot.stamp != stamp;
        *slot = Slot {
            stamp,
            revision: seen.revision,
            unobserved: present && seen.unobserved,
            job: seen.job,
            terminating: present && seen.terminating,
            expected: slot.expected.take(),
        };
        let curious = slot.expected.as_ref().filter(|expected| expected.interest.stale).map(|it| it.owner.clone());
        let complainant = slot.complainant(self.revision).filter(|_| moved).or(curious);
        if !present && slot.expected.is_none() {
            self.slots.remove(&seen.id);
        }
        complainant
    }
}

impl Mirror {
    pub(super) fn new(subject: Subject, on_change: OnChange) -> Self {
        Self { subject, phase: watch::Sender::new(Phase::Starting), contents: Mutex::default(), on_change }
    }

    pub(crate) fn phase(&self) -> Phase {
        *self.phase.borrow()
    }

    pub(crate) fn is_live(&self) -> bool {
        self.phase() == Phase::Live
    }

    pub(super) fn set_phase(&self, phase: Phase) {
        if self.phase.send_replace(phase) != phase {
            lock(&self.contents).waiters.clear();
        }
    }

    pub(crate) async fn started(&self) {
        let _ = self.phase.subscribe().wait_for(|phase| *phase != Phase::Starting).await;
    }

    fn tell(&self, mut owners: Vec<Arc<Owner>>) {
        owners.sort_unstable_by_key(Arc::as_ptr);
        owners.dedup_by_key(|owner| Arc::as_ptr(owner));
        for owner in owners {
            owner.drifted.notify_one();
            (self.on_change)(&owner.app);
        }
    }

    pub(super) fn sighting(&self, resource: &Resource, object: &Value) -> Sighting {
        let key = resource.key(object);
        let managers = object["metadata"]["managedFields"].items();
        let status_has = |field: &str| managers.iter().any(|entry| entry["fieldsV1"]["f:status"][field].is_object());
        let job = match key.is(names::JOB) {
            false => JobHint::Unknown,
            true if status_has("f:completionTime") => JobHint::Completed,
            true if status_has("f:conditions") && status_has("f:failed") => JobHint::Stopped,
            true => JobHint::Running,
        };
        let stamp = match self.subject {
            Subject::Deployed => Stamp::of(object),
            Subject::State => Stamp::of_version(object),
        };
        let terminating = object.is_terminating();
        let unobserved =
            key.is(names::DEPLOYMENT) && !terminating && !managers.is_empty() && !status_has("f:observedGeneration");
        Sighting { id: key.id(), stamp, revision: object.revision(), unobserved, job, terminating }
    }

    pub(super) fn record(&self, seen: Sighting, present: bool) {
        let mut contents = lock(&self.contents);
        contents.revision = contents.revision.max(seen.revision);
        let complainant = contents.update(seen, present);
        drop(contents);
        self.tell(complainant.into_iter().collect());
    }

    pub(super) fn list_started(&self) {
        let mut contents = lock(&self.contents);
        let expected = contents.slots.values().filter_map(|slot| Some(slot.expected.as_ref()?.revision));
        contents.floor = expected.fold(contents.revision, u64::max);
    }

    /// Takes in a complete list. Returns whether it shows that the cluster went back in time.
    pub(super) fn replace(&self, sightings: Vec<Sighting>, revision: u64) -> bool {
        let mut contents = lock(&self.contents);
        // A restored cluster's revision can have passed the old one again, so each object's own is compared too.
        let went_back = |seen: &Sighting| {
            contents
                .slots
                .get(&seen.id)
                .is_some_and(|slot| slot.stamp != Stamp::UNKNOWN && seen.revision < slot.revision)
        };
        let (before, restored) = (contents.revision, revision < contents.floor || sightings.iter().any(went_back));
        contents.revision = revision;
        let mut absent: HashMap<u64, JobHint> = contents.slots.iter().map(|(id, slot)| (*id, slot.job)).collect();
        let mut owners = Vec::new();
        for seen in sightings {
            absent.remove(&seen.id);
            owners.extend(contents.update(seen, true));
        }
        for (id, job) in absent {
            let gone = Sighting { id, stamp: Stamp::UNKNOWN, revision, unobserved: false, job, terminating: false };
            owners.extend(contents.update(gone, false));
        }
        for slot in contents.slots.values_mut() {
            let Some(expected) = &mut slot.expected else { continue };
            // Our own write was never seen, so a change that undid it does not show as one.
            if expected.revision > before || restored {
                expected.revision = if restored { 0 } else { expected.revision };
                owners.extend(slot.complainant(revision));
            }
        }
        drop(contents);
        self.set_phase(Phase::Live);
        self.tell(owners);
        restored
    }

    /// Roughly how much memory it holds.
    pub(super) fn bytes(&self) -> usize {
        lock(&self.contents).slots.capacity() * size_of::<(u64, Slot)>()
    }

    /// Frees what is known of objects that no App expects. It must not be live.
    pub(super) fn shed(&self) {
        let mut contents = lock(&self.contents);
        contents.slots.retain(|_, slot| slot.expected.is_some());
        contents.slots.shrink_to_fit();
    }

    /// The kind is no longer served in this version.
    pub(super) fn close(&self) {
        self.set_phase(Phase::Gone);
        let slots = std::mem::take(&mut lock(&self.contents).slots);
        let expectations = slots.into_values().filter_map(|slot| slot.expected);
        self.tell(expectations.filter(|e| e.interest.guarded && !e.writing).map(|e| e.owner).collect());
    }

    /// Expects a stamp that was stored earlier, unless something is expected already.
    pub(super) fn claim(&self, id: u64, owner: &Arc<Owner>, stamp: Stamp, interest: Interest) {
        let mut contents = lock(&self.contents);
        let slot = contents.slots.entry(id).or_default();
        let owner = owner.clone();
        match &mut slot.expected {
            Some(expected) if Arc::ptr_eq(&expected.owner, &owner) => expected.interest = interest,
            Some(_) => {}
            none => {
                *none = Some(Expectation { owner, stamp, revision: 0, interest, ready: false, writing: false }.into())
            }
        }
    }

    /// Expects what the owner has just written or read.
    pub(super) fn expect(&self, id: u64, owner: &Arc<Owner>, stamp: Stamp, revision: u64, interest: Interest) {
        let mut contents = lock(&self.contents);
        let watched_to = contents.revision;
        let slot = contents.slots.entry(id).or_default();
        slot.expected =
            Some(Expectation { owner: owner.clone(), stamp, revision, interest, ready: false, writing: false }.into());
        let complainant = slot.complainant(watched_to).filter(|_| revision != 0 && self.is_live());
        drop(contents);
        self.tell(complainant.into_iter().collect());
    }

    pub(super) fn set_writing(&self, id: u64, owner: &Arc<Owner>, writing: bool) {
        if let Some(expected) = lock(&self.contents).slots.get_mut(&id).and_then(|slot| slot.expectation_of(owner)) {
            expected.writing = writing;
        }
    }

    pub(super) fn set_ready(&self, id: u64, owner: &Arc<Owner>, stamp: Stamp, revision: u64) {
        if let Some(expected) = lock(&self.contents).slots.get_mut(&id).and_then(|slot| slot.expectation_of(owner))
            && expected.stamp == stamp
        {
            (expected.ready, expected.revision) = (true, revision);
        }
    }

    pub(super) fn release(&self, id: u64, owner: &Arc<Owner>) {
        let mut contents = lock(&self.contents);
        let Some(slot) = contents.slots.get_mut(&id) else { return };
        slot.expected.take_if(|expected| Arc::ptr_eq(&expected.owner, owner));
        if slot.expected.is_none() && slot.stamp == Stamp::UNKNOWN {
            contents.slots.remove(&id);
        }
    }

    /// `None` if the watch cannot tell.
    pub(super) fn standing(&self, id: u64, owner: &Arc<Owner>) -> Option<Standing> {
        let contents = lock(&self.contents);
        let slot = contents.slots.get(&id).filter(|_| self.is_live())?;
        let expected = slot.expected.as_ref().filter(|expected| Arc::ptr_eq(&expected.owner, owner))?;
        let stamp = match slot.terminating {
            _ if contents.revision < expected.revision => expected.stamp,
            true => Stamp::UNKNOWN,
            false => slot.stamp,
        };
        let ready = expected.ready && expected.revision != 0 && slot.revision <= expected.revision;
        let revision = slot.revision.max(expected.revision);
        Some(Standing { stamp, revision, as_expected: stamp == expected.stamp, ready, interest: expected.interest })
    }

    pub(crate) fn contains(&self, id: u64) -> bool {
        lock(&self.contents).slots.get(&id).is_some_and(|slot| slot.stamp != Stamp::UNKNOWN)
    }

    pub(crate) fn job_hint(&self, id: u64) -> JobHint {
        lock(&self.contents).slots.get(&id).map(|slot| slot.job).unwrap_or_default()
    }

    /// Returns once the object has changed or gone since `revision`, or the watch has stopped being live. A change that
    /// leaves a Deployment unobserved does not count.
    pub(crate) async fn changed_since(&self, id: u64, revision: u64) {
        loop {
            let mut woken = {
                let mut contents = lock(&self.contents);
                let changed = contents.slots.get(&id).is_none_or(|slot| slot.revision > revision && !slot.unobserved);
                if !self.is_live() || changed && contents.revision > revision {
                    return;
                }
                if contents.waiters.len() == contents.waiters.capacity() {
                    contents.waiters.retain(|_, waiter| !waiter.is_closed());
                }
                contents.waiters.entry(id).or_insert_with(|| watch::Sender::new(())).subscribe()
            };
            // Nothing is ever sent: dropping the sender is the signal.
            let _ = woken.changed().await;
        }
    }
}
