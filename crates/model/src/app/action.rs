//! What a worker can be told to do, and how that can end.

use std::time::Instant;

use davit_api::StoredRender;

use super::hooks::HookStep;
use super::release::{Proposal, RepairScope};
use crate::upgrades::Hold;
use crate::{Failure, Waiting};

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Until then, or until something wakes the worker.
    Sleep(Option<Instant>),
    /// Stop watching the App's objects, and say that it is paused.
    Pause,
    Delete,
    /// See whether a Secret or ConfigMap really changed, as a watch can lag behind a read.
    CompareInputs,
    /// Clear up what a crash or a failed request left behind.
    Tidy,
    /// Run the chart's tests, as someone has asked.
    Test,
    /// Undo drift from these renders, or only report it if that is the policy. It prunes nothing.
    Repair(Vec<(RepairScope, StoredRender)>),
    /// Begin a sync: read the App's Secrets and connect. It may stop early only if it can trust the watches.
    StartSync {
        trusts_watches: bool,
    },
    CheckDependencies,
    /// Fetch and template.
    Render(Source),
    /// Preview this render, and store it for approval.
    Propose(StoredRender),
    /// Store this render again, as its Secrets were lost or hold the recipe of another package.
    Store(StoredRender),
    /// Plan a deploy, and store the render if it is new. It writes no object.
    Plan(StoredRender, DeployMode),
    /// Write the status, so that a restart knows what the plan may have done.
    Commit(DeployMode),
    /// Carry the plan out: apply, wait, and then prune.
    Apply(DeployMode),
    /// Write the hooks' progress, and then take this step.
    Hook(HookStep, DeployMode),
    /// End a deploy whose last hook has succeeded.
    Complete,
    /// Put this good render in force, since the attempt ended in this failure.
    RollBack(StoredRender, Failure),
    /// Only change the state.
    Note(Note),
    /// End the sync, and report on it.
    Finish(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeployMode {
    Sync,
    /// Spares the data that the failed attempt added.
    Rollback,
    /// Logs the plan and changes nothing.
    DiffRun,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Spec,
    /// The version that a rollback restored, with the values that it had.
    Restored,
    /// That version with the spec's values.
    RestoredWithNewValues,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    DropProposal,
    /// The pending render is still the one for these versions of the Secrets and ConfigMaps.
    ConfirmProposal(String),
    /// The window or freeze that the pending change is outside of, if any.
    Hold(Option<Hold>),
    /// The render in force, with what is now known of the input that gives it.
    ConfirmRender(StoredRender),
    /// This render stands for the input that was rolled back.
    ConfirmRejection(StoredRender),
    /// Someone asked to go back to the render that has just come into force, so its rollback hooks run.
    UseRollbackHooks,
    /// Someone asked for another try at the input that was rolled back.
    LiftRejection,
    /// The spec now asks for what the rollback restored.
    ForgetRejection,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Deployed,
    Waiting(Waiting),
    /// The last good render runs in place of the input.
    RolledBack,
    /// The attempt failed in this way, and the sync that undoes it starts at once.
    RollingBack(Failure),
    Failed(Failure),
    /// Newer input or settings, a cancel or a deletion made the sync pointless.
    Interrupted,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Done,
    Failed(Failure),
    Interrupted,
    Started(Started),
    /// What the App still needs, if anything.
    Dependencies(Option<Waiting>),
    Rendered(Offer),
    Proposed(Box<Proposal>),
    /// The render, with the Secrets that hold it.
    Stored(StoredRender),
    /// The Secrets of this render are gone or altered.
    Lost(StoredRender),
    /// With the objects that a rollback left in place.
    Applied(Vec<String>),
    /// With why an object is not ready, where drift is only reported.
    Checked(Option<String>),
    /// A Secret or ConfigMap has changed since the last sync read it.
    InputChanged,
}

/// What is known at the start of a sync.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Started {
    /// The App was paused and resumed, which asks for another try.
    pub is_kicked: bool,
    /// The spec, a Secret or a ConfigMap has changed since the last sync.
    pub has_new_input: bool,
    /// The watches can be trusted, and say that nothing has moved since the last deploy.
    pub is_settled: bool,
    /// It is settled, and the render in force is known to be what the input gives.
    pub is_unchanged: bool,
    /// Digest of the resource versions of the App's Secrets and ConfigMaps.
    pub input_versions: String,
    /// The key of the digests is gone, and so are the renders that it was kept with.
    pub lost_key: bool,
    /// The App was told to give up its objects in another cluster.
    pub left_cluster: bool,
    /// Why the sync cannot go on.
    pub failure: Option<Failure>,
}

/// A render that was just made.
#[derive(Clone, Debug, PartialEq)]
pub struct Offer {
    /// It names no Secrets, unless it stands for a stored render whose input has not changed.
    pub render: StoredRender,
    /// The same input is sure to give the same objects, so other objects are a real change.
    pub is_repeatable: bool,
}

impl Offer {
    /// Whether it has this output, or is a random render of this input.
    pub(super) fn is(&self, digest: &str, input_digest: &str) -> bool {
        self.render.digest == digest || (!self.is_repeatable && self.render.input_digest == input_digest)
    }

    /// A render whose Secrets are lost comes back only from the very same output.
    pub fn matches(&self, held: &StoredRender) -> bool {
        self.is(&held.digest, if held.is_stored() { &held.input_digest } else { "" })
    }
}
