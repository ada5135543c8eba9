//! What a run has done so far, and what it tells its caller meanwhile.

use std::collections::{BTreeMap, HashSet};
use std::sync::Mutex;

use jiff::Timestamp;
use tokio::sync::watch;

use crate::names::Kind;
use crate::report::{LOG_LIMIT, one_line};
use crate::state::{Entry, Inventory};
use crate::{ObjectRef, Orphan, Outcome, Progress, lock};

const WARNING_LIMIT: usize = 50;

pub(crate) struct Ledger {
    progress: watch::Sender<Progress>,
    inventory: Mutex<Inventory>,
    outcome: Mutex<Outcome>,
    waits: Mutex<BTreeMap<ObjectRef, String>>,
    next_renewal: Mutex<Option<Timestamp>>,
    /// The objects whose own step has nothing more to write.
    applied: Mutex<HashSet<u64>>,
}

/// Shows what a step waits for, until it is dropped.
pub(super) struct WaitMessage<'a> {
    ledger: &'a Ledger,
    key: &'a ObjectRef,
    pub why: String,
}

impl WaitMessage<'_> {
    pub(super) fn say(&mut self, why: &str) {
        let why = one_line(why, 600);
        if why != self.why {
            let line = format!("waiting for {}: {why}", self.key);
            self.ledger.log(&line);
            lock(&self.ledger.waits).insert(self.key.clone(), line);
            self.ledger.publish_waits();
            self.why = why;
        }
    }
}

impl Drop for WaitMessage<'_> {
    fn drop(&mut self) {
        if !self.why.is_empty() {
            lock(&self.ledger.waits).remove(self.key);
            self.ledger.publish_waits();
        }
    }
}

impl Ledger {
    /// It adds to what `progress` holds, since hooks can go ahead of a run.
    pub(crate) fn new(progress: watch::Sender<Progress>, inventory: Inventory) -> Self {
        Self {
            progress,
            inventory: Mutex::new(inventory),
            outcome: Mutex::default(),
            waits: Mutex::default(),
            next_renewal: Mutex::default(),
            applied: Mutex::default(),
        }
    }

    pub(crate) fn log(&self, lines: &str) {
        self.progress.send_modify(|progress| progress.append(lines));
    }

    /// Logs a change to `key`, and adds it to one of the lists.
    pub(super) fn note(&self, done: &str, key: &ObjectRef, list: impl FnOnce(&mut Progress) -> &mut Vec<ObjectRef>) {
        self.progress.send_modify(|progress| {
            progress.append(&format!("{done} {key}"));
            list(progress).push(key.clone());
        });
    }

    pub(super) fn note_orphan(&self, orphan: Orphan, in_rollback: bool) {
        self.progress.send_modify(|progress| {
            progress.append(&format!("orphaned {orphan}"));
            progress.kept.extend(in_rollback.then(|| orphan.object.clone()));
            progress.orphaned.push(orphan);
        });
    }

    pub(super) fn note_restored(&self, key: &ObjectRef) {
        self.progress.send_modify(|progress| {
            progress.append(&format!("brought back {key}"));
            progress.deleted.retain(|deleted| deleted != key);
            progress.updated.push(key.clone());
        });
    }

    pub(super) fn has_written(&self) -> bool {
        let progress = self.progress.borrow();
        !(progress.created.is_empty() && progress.updated.is_empty())
    }

    pub(crate) fn warn(&self, warning: &str) {
        let warning = one_line(warning, 600);
        let mut outcome = lock(&self.outcome);
        if outcome.warnings.len() < WARNING_LIMIT && !outcome.warnings.contains(&warning) {
            self.log(&format!("warning: {warning}"));
            outcome.warnings.push(warning);
        }
    }

    pub(super) fn wait_message<'a>(&'a self, key: &'a ObjectRef) -> WaitMessage<'a> {
        WaitMessage { ledger: self, key, why: String::new() }
    }

    /// Up to `most` objects of a kind that the run is waiting for.
    pub(super) fn awaited(&self, kind: Kind, most: usize) -> Vec<ObjectRef> {
        let waits = lock(&self.waits);
        let from_kind = waits.range(ObjectRef::new(kind.0, kind.1, "", "")..).map(|(key, _)| key);
        from_kind.take_while(|key| key.is(kind)).take(most).cloned().collect()
    }

    /// Returns whether there was room for it.
    pub(super) fn keep_pod_log(&self, text: &str) -> bool {
        let fits = self.progress.borrow().pod_logs.len() + text.len() < LOG_LIMIT;
        self.progress.send_modify(|progress| progress.pod_logs.extend([text, "\n"].into_iter().filter(|_| fits)));
        fits
    }

    fn publish_waits(&self) {
        let waits = lock(&self.waits);
        let line = waits.values().next().map(|first| match waits.len() - 1 {
            0 => first.clone(),
            more => format!("{first} (and {more} more)"),
        });
        self.progress.send_if_modified(|progress| std::mem::replace(&mut progress.waiting, line.clone()) != line);
    }

    pub(super) fn entry(&self, key: &ObjectRef) -> Option<Entry> {
        lock(&self.inventory).get(key).cloned()
    }

    pub(super) fn edit_inventory(&self, edit: impl FnOnce(&mut Inventory)) {
        edit(&mut lock(&self.inventory));
    }

    pub(crate) fn inventory(&self) -> Inventory {
        lock(&self.inventory).clone()
    }

    pub(super) fn inventory_differs(&self, stored: Option<&Inventory>) -> bool {
        stored != Some(&lock(&self.inventory))
    }

    pub(super) fn note_applied(&self, id: u64, renewal: Option<Timestamp>) {
        lock(&self.applied).insert(id);
        let mut next = lock(&self.next_renewal);
        *next = next.into_iter().chain(renewal).min();
    }

    pub(super) fn is_applied(&self, id: u64) -> bool {
        lock(&self.applied).contains(&id)
    }

    pub(super) fn next_renewal(&self) -> Option<Timestamp> {
        *lock(&self.next_renewal)
    }

    pub(super) fn edit_outcome(&self, edit: impl FnOnce(&mut Outcome)) {
        edit(&mut lock(&self.outcome));
    }

    pub(crate) fn finish(&self, label_value: &str) -> Outcome {
        let Progress { log, created, updated, deleted, orphaned, kept, .. } = self.progress.borrow().clone();
        Outcome {
            log,
            created,
            updated,
            deleted,
            orphaned,
            kept,
            footprint: crate::Footprint::of(label_value, lock(&self.inventory).keys()),
            ..std::mem::take(&mut lock(&self.outcome))
        }
    }
}
