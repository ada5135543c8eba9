//! Executes a plan between two writes of the state: one that lists what may come to exist, and one that records
//! what does.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{Semaphore, watch};

use super::{Ledger, Run};
use crate::api::Resource;
use crate::backoff::Backoff;
use crate::cluster::{Interest, Subject};
use crate::fields::Stamp;
use crate::object::Object;
use crate::plan::crd_safety::kind_of;
use crate::plan::step::{self, Step};
use crate::plan::{Work, diff, tolerance};
use crate::policy::compute;
use crate::state::{Entry, Inventory, StateMap};
use crate::{Action, Error, Mode, Outcome, Plan, Progress, names, resume};

const CHECKPOINT_EVERY: Duration = Duration::from_secs(2);

impl Plan {
    /// Applies, waits for readiness, and prunes. Drop the future to cancel it, at any point: writes
    /// already sent go on, and the App's next plan waits for their answers.
    ///
    /// Each write in flight holds one permit of `slots`; a wait holds none. `progress` gets the log and what the run
    /// waits for, and keeps the log if the run fails.
    pub async fn execute(self, slots: Arc<Semaphore>, progress: watch::Sender<Progress>) -> Result<Outcome, Error> {
        let Plan { target, tracker, policy, redactor, mut state, work, diff, leaves_surplus, chart, is_last, .. } =
            self;
        if policy.mode == Mode::Preview {
            return Err(Error::Internal("a plan made for a preview cannot be executed".into()));
        }
        let options = &policy.options;
        let differs = options.diff_changes && (!options.diff_mask || options.secrecy.hides_values());
        let (rules, secrets) = (policy.clone(), redactor.clone());
        let describe = move || {
            let diff = if differs { diff::render(&work.steps, &work.inventory, &rules, &secrets) } else { diff };
            Ok((work, rules.options.diff_changes.then_some(diff)))
        };
        let (work, diff) = compute(differs, describe).await?;
        let Work { steps, stages, inventory, drift, kept, warnings } = work;
        let must_announce = !is_covered(&inventory, &steps, &state);
        let mut run = Run::new(target, tracker, policy, redactor, slots, Ledger::new(progress, inventory), &steps);
        run.arriving_kinds.extend(chart.arriving_kinds);
        run.arriving_kinds.extend(chart.writes.iter().map(|write| kind_of(&write.crd.body)));
        drift.iter().for_each(|drift| run.ledger.log(&format!("drift: {drift}")));
        warnings.iter().for_each(|warning| run.ledger.warn(warning));
        kept.iter().for_each(|key| run.ledger.note("kept", key, |done| &mut done.kept));
        run.announce(&steps, diff.as_deref());
        if run.policy.options.diff_run {
            return Ok(run.ledger.finish(&run.policy.label_value));
        }

        if let Some(release) = &run.policy.options.adopted {
            crate::helm_release::set_aside(release, &run.target).await?;
            run.ledger.log(&format!("adopted revision {} of the Helm release {}", release.revision, release.name));
        }
        let syncing = run.policy.mode.is_full();
        let changes = syncing && steps.iter().any(|step| step.verb().is_some());
        let begins = must_announce || changes && state.last_result() != Some(false);
        if begins && (syncing || state.stored().is_none()) {
            state.begin_change(&step::summary(&steps), steps.iter().map(Step::resource));
        }
        if must_announce {
            run.save(&mut state).await?;
        }
        let drive = async {
            run.write_crds(&chart.writes).await?;
            run.offer_pruned(&steps).await?;
            for (range, graph) in &stages {
                run.drive(&steps[range.clone()], graph).await?;
            }
            Ok(())
        };
        let result = tokio::select! {
            result = drive => result,
            never = run.checkpoint(&mut state) => match never {},
            never = run.repair_drift(&steps) => match never {},
        };
        if syncing && result.is_ok() && is_last {
            run.ledger.edit_inventory(|inventory| inventory.values_mut().for_each(Entry::succeeded));
        }
        if result.is_ok() {
            run.review_stale(&steps).await;
        }
        if syncing && result.is_ok() {
            run.ledger.edit_inventory(|inventory| resume::note_followed(inventory, &steps, &run.policy));
        }
        if syncing && state.last_result() != Some(result.is_ok()) {
            state.finish_change(result.is_ok());
            if changes && run.policy.options.change_records > 0 {
                let recorded = state.record_change(&run.api, run.policy.options.change_records).await;
                recorded.unwrap_or_else(|error| run.ledger.warn(&error.to_string()));
            }
        }
        let saved = run.save(&mut state).await;
        result.and(saved)?;
        run.settle(&steps, &state, leaves_surplus).await;
        run.report_tolerated();
        Ok(run.ledger.finish(&run.policy.label_value))
    }
}

/// Whether the stored inventory already lists every object about to be written or pruned, with nothing that the
/// write would make false.
fn is_covered(inventory: &Inventory, steps: &[Step], state: &StateMap) -> bool {
    let Some(stored) = &state.inventory else { return false };
    steps.iter().filter(|step| step.verb().is_some()).all(|step| stored.get(step.key()) == inventory.get(step.key()))
}

impl Run {
    async fn save(&self, state: &mut StateMap) -> Result<(), Error> {
        let _slot = self.slots.acquire().await;
        state.save(&self.api, self.ledger.inventory(), &self.policy.options.state_labels).await
    }

    /// Stores what a long run has applied, so that a cancel or a restart does not make the next run repeat it.
    async fn checkpoint(&self, state: &mut StateMap) -> Infallible {
        let mut backoff = Backoff::new(CHECKPOINT_EVERY, Duration::from_mins(5));
        let mut pause = backoff.pause();
        loop {
            tokio::time::sleep(pause).await;
            let idle = self.lanes.available_permits() == self.policy.options.apply_concurrency;
            if idle && self.ledger.inventory_differs(state.inventory.as_ref()) && self.save(state).await.is_err() {
                // The save at the end reports the error, if it lasts.
                pause = backoff.pause();
            }
        }
    }

    fn report_tolerated(&self) {
        let mut tolerated = Vec::new();
        self.ledger.edit_inventory(|inventory| tolerated = tolerance::tolerated(inventory));
        for drift in &mut tolerated {
            self.redactor.clean_drift(drift);
            self.ledger.warn(&tolerance::warning(drift));
        }
        self.ledger.edit_outcome(|outcome| outcome.tolerated = tolerated);
    }

    async fn settle(&self, steps: &[Step], state: &StateMap, leaves_surplus: bool) {
        let Some(stored) = state.stored().filter(|_| self.policy.options.watches_drift()) else { return };
        let resource = Resource::well_known(names::CONFIG_MAP);
        let mirror = self.target.cluster.mirror(Subject::State, &resource, &state.key.namespace).await;
        self.tracker.expect(state.key.id(), &mirror, Stamp::of_version(stored), stored.revision(), Interest::default());
        if !self.policy.mode.is_full() {
            return;
        }
        let mut followed = HashSet::from([state.key.id()]);
        let mut recurs = leaves_surplus || self.policy.options.filter.uses_age();
        for step in steps {
            if let Step::Upsert(upsert) = step
                && upsert.action != Action::Await
            {
                followed.insert(step.key().id());
                recurs |= upsert.desired.notes.nonce;
            }
        }
        self.tracker.retain(&followed);
        self.tracker.settle_until((!recurs).then(|| self.ledger.next_renewal().unwrap_or(Timestamp::MAX)));
    }
}
