//! One App's expectations, across the watches of all its kinds.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::mirror::{Interest, Mirror, Owner, Standing};
use crate::fields::Stamp;
use crate::object::Object;
use crate::{AppId, digest, lock};

pub(crate) struct Tracker {
    owner: Arc<Owner>,
    record: Mutex<Record>,
    repairs_held: AtomicBool,
}

#[derive(Default)]
struct Record {
    label_value: String,
    mirrors: HashMap<u64, Arc<Mirror>>,
    /// The objects that a plan has found with no field added by hand.
    untouched: HashSet<u64>,
    /// Set by a deploy that succeeded: when the next one is due, should nothing move.
    settled_until: Option<Timestamp>,
}

/// While this lives, changes to an object are our own.
pub(crate) struct Writing<'a> {
    tracker: &'a Tracker,
    id: u64,
}

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        self.tracker.set_writing(self.id, false);
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        self.retain(&HashSet::new());
    }
}

impl Tracker {
    pub(super) fn new(app: AppId) -> Self {
        Self {
            owner: Arc::new(Owner { app, drifted: Notify::new() }),
            record: Mutex::default(),
            repairs_held: AtomicBool::new(false),
        }
    }

    pub(crate) fn set_label(&self, label_value: &str) {
        label_value.clone_into(&mut lock(&self.record).label_value);
    }

    pub(super) fn has_label(&self, label_value: &str) -> bool {
        lock(&self.record).label_value == label_value
    }

    fn mirror(&self, id: u64) -> Option<Arc<Mirror>> {
        lock(&self.record).mirrors.get(&id).cloned()
    }

    fn follow(&self, id: u64, mirror: &Arc<Mirror>) {
        let previous = lock(&self.record).mirrors.insert(id, mirror.clone());
        if let Some(previous) = previous.filter(|previous| !Arc::ptr_eq(previous, mirror)) {
            previous.release(id, &self.owner);
        }
    }

    pub(crate) fn claim(&self, id: u64, mirror: &Arc<Mirror>, stamp: Stamp, interest: Interest) {
        self.follow(id, mirror);
        mirror.claim(id, &self.owner, stamp, interest);
    }

    pub(crate) fn expect(&self, id: u64, mirror: &Arc<Mirror>, stamp: Stamp, revision: u64, interest: Interest) {
        self.follow(id, mirror);
        mirror.expect(id, &self.owner, stamp, revision, interest);
    }

    pub(crate) fn set_ready(&self, id: u64, live: &Value) {
        if let Some(mirror) = self.mirror(id) {
            mirror.set_ready(id, &self.owner, Stamp::of(live), live.revision());
        }
    }

    /// Takes the object for ready as the watch shows it now.
    pub(crate) fn assume_ready(&self, id: u64) {
        if let Some((mirror, standing)) = self.mirror(id).zip(self.standing(id)) {
            mirror.set_ready(id, &self.owner, standing.stamp, standing.revision);
        }
    }

    fn set_writing(&self, id: u64, writing: bool) {
        if let Some(mirror) = self.mirror(id) {
            mirror.set_writing(id, &self.owner, writing);
        }
    }

    pub(crate) fn writing(&self, id: u64) -> Writing<'_> {
        self.set_writing(id, true);
        Writing { tracker: self, id }
    }

    pub(crate) fn release(&self, id: u64) {
        lock(&self.record).untouched.remove(&id);
        let mirror = lock(&self.record).mirrors.remove(&id);
        if let Some(mirror) = mirror {
            mirror.release(id, &self.owner);
        }
    }

    pub(crate) fn note_untouched(&self, id: u64) {
        lock(&self.record).untouched.insert(id);
    }

    pub(crate) fn was_untouched(&self, id: u64) -> bool {
        lock(&self.record).untouched.contains(&id)
    }

    pub(crate) fn retain(&self, ids: &HashSet<u64>) {
        for (id, mirror) in lock(&self.record).mirrors.extract_if(|id, _| !ids.contains(id)) {
            mirror.release(id, &self.owner);
        }
    }

    pub(crate) fn standing(&self, id: u64) -> Option<Standing> {
        self.mirror(id)?.standing(id, &self.owner)
    }

    /// Returns when drift has been seen since the last call, and may be repaired.
    pub(crate) async fn drifted(&self) {
        self.owner.drifted.notified().await;
        while self.repairs_held.load(Ordering::Relaxed) {
            self.owner.drifted.notified().await;
        }
    }

    pub(super) fn hold_repairs(&self, held: bool) {
        if self.repairs_held.swap(held, Ordering::Relaxed) && !held {
            self.owner.drifted.notify_one();
        }
    }

    pub(crate) fn settle_until(&self, due: Option<Timestamp>) {
        lock(&self.record).settled_until = due;
    }

    pub(super) fn is_settled(&self, now: Timestamp) -> bool {
        let record = lock(&self.record);
        record.settled_until.is_some_and(|due| now < due)
            && record.mirrors.iter().all(|(id, mirror)| mirror.standing(*id, &self.owner).is_some_and(at_rest))
    }

    pub(super) fn settled_digest(&self) -> Option<u64> {
        let record = lock(&self.record);
        let mut parts = record.mirrors.iter().map(|(id, mirror)| {
            let standing = mirror.standing(*id, &self.owner).filter(|standing| at_rest(*standing))?;
            let Standing { stamp, revision, interest: Interest { guarded, awaited, stale }, .. } = standing;
            Some(digest::of_json(&json!([id, stamp, guarded, stale, awaited.then_some(revision)])))
        });
        // A sum does not depend on the order.
        let sum = parts.try_fold(0_u64, |sum, part| Some(sum.wrapping_add(part?)));
        sum.filter(|_| record.settled_until == Some(Timestamp::MAX))
    }
}

fn at_rest(standing: Standing) -> bool {
    standing.as_expected && (standing.ready || !standing.interest.awaited)
}
