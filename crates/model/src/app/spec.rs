//! What the state machine reads of an App, with the controller's defaults resolved.

use std::time::Duration;

use davit_api::{Approval, DriftPolicy, OnFailure, StoredRender, Tests};

use crate::Failure;
use crate::digest::digest;
use crate::upgrades::Calendar;

#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub uid: Option<String>,
    pub generation: Option<i64>,
    /// Differs whenever a sync might come out differently, apart from sources, Secrets and ConfigMaps.
    pub revision: u64,
    /// See [`crate::digest::request_digest`].
    pub request_digest: String,
    pub package_version: String,
    pub deletion: Deletion,
    /// Paused or canceled.
    pub is_paused: bool,
    /// The deploy options ask to log the plan and change nothing.
    pub is_diff_run: bool,
    pub approval: Approval,
    pub approved_plan: String,
    /// See [`crate::revision::ways_back`].
    pub ways_back: Vec<(String, String)>,
    /// When a change may go out, or why that cannot be read.
    pub calendar: Result<Calendar, Failure>,
    /// The App has been deployed, even if its state has no good render.
    pub has_lost_good_render: bool,
    pub on_failure: OnFailure,
    pub tests: Tests,
    /// Someone has asked for a run of the tests, which has yet to end.
    pub is_test_due: bool,
    pub drift_policy: DriftPolicy,
    pub sync_period: Duration,
    /// Added to the period, so that Apps made together do not sync together for ever.
    pub jitter: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletion {
    NotAsked,
    Asked,
    /// The App has lost davit's finalizer, and lingers for someone else's.
    Done,
}

impl Spec {
    /// Whether someone asked to go back, and `render` has the input and the objects of a revision that succeeded. Other
    /// objects from the same input, as after an image tag has moved, are a new change.
    pub fn is_rollback(&self, render: &StoredRender) -> bool {
        self.ways_back.iter().any(|(input, output)| *input == render.revision_digest && *output == render.digest)
    }

    /// Whether someone asked to go back to the input of `render`, and that has yet to be deployed. A request can outlast
    /// the rollback, and must not keep a chart from seeing what its lookups find later.
    pub fn goes_back_to(&self, render: &StoredRender, now: Option<&StoredRender>) -> bool {
        let has_arrived = now.is_some_and(|now| now.applied && now.revision_digest == render.revision_digest);
        !has_arrived && self.ways_back.iter().any(|(input, _)| *input == render.revision_digest)
    }

    /// Names the step from the render in force to `next`, so an approval fits no other App and no later state.
    pub fn plan_digest(&self, in_force: Option<&StoredRender>, next: &StoredRender) -> String {
        let step = format!("sha256:{}", digest(&(&self.uid, in_force.map(|render| &render.digest), &next.digest)));
        // A window can undo a step and leave its approval in the spec, which must not carry it through a later freeze.
        let is_spent = self.approval == Approval::Automatic && step == self.approved_plan;
        if is_spent { format!("sha256:{}", digest(&step)) } else { step }
    }
}
