//! What a new render must pass before it is applied. Another gate is one more function in [`GATES`].

use davit_api::{Approval, PendingPlan};

use super::action::{Action, Note, Offer};
use super::observed::Findings;
use super::release::{AppState, Proposal};
use super::spec::Spec;
use crate::{Reason, Waiting};

/// All that a decision within a sync reads.
pub(super) struct Situation<'a> {
    pub spec: &'a Spec,
    pub state: &'a AppState,
    pub found: &'a Findings,
    /// Syncs that have failed in a row.
    pub failures: u32,
}

/// Why a gate is not open.
pub(super) enum Shut {
    /// This has to be done before it can tell.
    Needs(Box<Action>),
    Waits(Waiting),
}

type Gate = fn(&Situation<'_>, &Offer) -> Option<Shut>;

/// In order: a change is planned for approval only once its dependencies are there.
const GATES: [Gate; 2] = [|situation, _| dependencies(situation), approval];

pub(super) fn first_shut(situation: &Situation<'_>, offer: &Offer) -> Option<Shut> {
    GATES.iter().find_map(|gate| gate(situation, offer))
}

pub(super) fn dependencies(situation: &Situation<'_>) -> Option<Shut> {
    match &situation.found.dependencies {
        None => Some(Shut::Needs(Action::CheckDependencies.into())),
        Some(unmet) => unmet.clone().map(Shut::Waits),
    }
}

fn approval(situation @ Situation { spec, state, found, .. }: &Situation<'_>, offer: &Offer) -> Option<Shut> {
    // A diff run changes nothing, so there is nothing to approve.
    if spec.approval == Approval::Automatic || spec.is_diff_run || spec.is_rollback(&offer.render) {
        return None;
    }
    let is_named = spec.approved_plan == spec.plan_digest(state.release.in_force(), &offer.render);
    if is_named || approved(situation).is_some_and(|approved| approved.render.digest == offer.render.digest) {
        return None;
    }
    let Some(Proposal { plan, render }) = state.proposal.as_ref().filter(|it| offer.matches(&it.render)) else {
        return Some(Shut::Needs(Action::Propose(offer.render.clone()).into()));
    };
    if render.input_versions != found.start.input_versions && !render.is_restored() {
        return Some(Shut::Needs(Action::Note(Note::ConfirmProposal(found.start.input_versions.clone())).into()));
    }
    let PendingPlan { digest, create, update, delete, .. } = plan;
    let message = format!(
        "waiting for approval to create {create}, update {update} and delete {delete} objects; \
         set spec.approvedPlan to {digest}"
    );
    Some(Shut::Waits(Waiting { reason: Reason::AwaitingApproval, message }))
}

/// The pending change, if the spec approves it.
pub(super) fn approved<'a>(Situation { spec, state, .. }: &Situation<'a>) -> Option<&'a Proposal> {
    state.proposal.as_ref().filter(|it| spec.approval == Approval::Manual && it.plan.digest == spec.approved_plan)
}
