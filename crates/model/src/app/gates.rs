//! What a new render must pass before it is applied. Another gate is one more function in [`GATES`].

use davit_api::{Approval, PendingPlan, StoredRender};
use jiff::Timestamp;

use super::action::{Action, Note, Offer};
use super::observed::{Findings, Stage};
use super::release::{AppState, Proposal, Release};
use super::spec::Spec;
use crate::upgrades::Hold;
use crate::{Reason, Waiting};

/// All that a decision within a sync reads.
pub(super) struct Situation<'a> {
    pub spec: &'a Spec,
    pub state: &'a AppState,
    pub found: &'a Findings,
    /// Syncs that have failed in a row.
    pub failures: u32,
    pub time: Timestamp,
}

/// Why a gate is not open.
pub(super) enum Shut {
    /// This has to be done before it can tell.
    Needs(Box<Action>),
    Waits(Waiting),
    /// Time alone will open it, so the App is as ready as it was.
    Holds(Hold),
}

type Gate = fn(&Situation<'_>, &Offer) -> Option<Shut>;

/// In order: a change is planned for approval only once its dependencies are there.
const GATES: [Gate; 3] = [|situation, _| dependencies(situation), approval, window];

pub(super) fn first_shut(situation: &Situation<'_>, offer: &Offer) -> Option<Shut> {
    GATES.iter().find_map(|gate| gate(situation, offer))
}

pub(super) fn dependencies(situation: &Situation<'_>) -> Option<Shut> {
    match &situation.found.dependencies {
        None => Some(Shut::Needs(Action::CheckDependencies.into())),
        Some(unmet) => unmet.clone().map(Shut::Waits),
    }
}

fn approval(situation @ Situation { spec, state, .. }: &Situation<'_>, offer: &Offer) -> Option<Shut> {
    // A diff run changes nothing, so there is nothing to approve.
    if spec.approval == Approval::Automatic || spec.is_diff_run || spec.is_rollback(&offer.render) {
        return None;
    }
    let is_named = spec.approved_plan == spec.plan_digest(state.release.in_force(), &offer.render);
    if is_named || is_approved(situation, offer) {
        return None;
    }
    // The plan tells whoever approves it that it is outside its window.
    let PendingPlan { digest, create, update, delete, .. } = match shown(situation, offer, hold(situation, offer)) {
        Ok(plan) => plan,
        Err(action) => return Some(Shut::Needs(action)),
    };
    let message = format!(
        "waiting for approval to create {create}, update {update} and delete {delete} objects; \
         set spec.approvedPlan to {digest}"
    );
    Some(Shut::Waits(Waiting { reason: Reason::AwaitingApproval, message }))
}

/// An approval sends a change out at once, and under manual approval none gets here without one.
fn window(situation @ Situation { spec, state, found, .. }: &Situation<'_>, offer: &Offer) -> Option<Shut> {
    if spec.approval == Approval::Manual || spec.is_diff_run || is_approved(situation, offer) {
        return None;
    }
    // A sync deploys once. If the window opened meanwhile, the next one starts at once.
    let deployed_meanwhile = state.proposal.as_ref().filter(|_| found.stage == Stage::Applied);
    let hold = hold(situation, offer).or_else(|| Hold::of(&deployed_meanwhile?.plan))?;
    Some(shown(situation, offer, Some(hold.clone())).map_or_else(Shut::Needs, |_| Shut::Holds(hold)))
}

fn hold(Situation { spec, state, time, .. }: &Situation<'_>, offer: &Offer) -> Option<Hold> {
    spec.calendar.as_ref().ok().filter(|_| !is_never_held(spec, &state.release, offer))?.hold(*time)
}

/// A first install, a way back, and a render that is only made again.
fn is_never_held(spec: &Spec, release: &Release, offer: &Offer) -> bool {
    let is_made_again = |lost: &StoredRender| {
        let input = |it: &StoredRender| [&it.spec_digest, &it.package_digest, &it.input_versions].map(String::clone);
        // With the key, the digests are lost too.
        lost.digest.is_empty() && offer.is_repeatable && input(lost) == input(&offer.render)
    };
    match release {
        Release::Absent => true,
        _ if spec.is_rollback(&offer.render) => true,
        Release::RollingBack { good, .. } => !good.is_stored() && offer.render.is_restored(),
        Release::Deployed { current } | Release::RolledBack { current, .. } => is_made_again(current),
        Release::Applying(attempt) | Release::Failed(attempt) => {
            let goes_back = attempt.good.as_ref().map(|good| offer.matches(good));
            goes_back.unwrap_or(!spec.has_lost_good_render) || is_made_again(&attempt.render)
        }
    }
}

/// The plan of `offer`, or what has to be done before the status shows it.
fn shown<'a>(
    Situation { state, found, .. }: &Situation<'a>,
    offer: &Offer,
    hold: Option<Hold>,
) -> Result<&'a PendingPlan, Box<Action>> {
    let Some(Proposal { plan, render }) = state.proposal.as_ref().filter(|it| offer.matches(&it.render)) else {
        return Err(Action::Propose(offer.render.clone()).into());
    };
    if render.input_versions != found.start.input_versions && !render.is_restored() {
        return Err(Action::Note(Note::ConfirmProposal(found.start.input_versions.clone())).into());
    }
    if Hold::of(plan) != hold {
        return Err(Action::Note(Note::Hold(hold)).into());
    }
    Ok(plan)
}

fn is_approved(situation: &Situation<'_>, offer: &Offer) -> bool {
    approved(situation).is_some_and(|approved| approved.render.digest == offer.render.digest)
}

/// The pending change, if the spec approves it.
pub(super) fn approved<'a>(Situation { spec, state, .. }: &Situation<'a>) -> Option<&'a Proposal> {
    state.proposal.as_ref().filter(|it| it.plan.digest == spec.approved_plan)
}

/// The pending change, if it needs no approval and its time has come.
pub(super) fn due<'a>(Situation { spec, state, time, .. }: &Situation<'a>) -> Option<&'a Proposal> {
    let is_open = || spec.calendar.as_ref().is_ok_and(|calendar| calendar.hold(*time).is_none());
    state.proposal.as_ref().filter(|_| spec.approval == Approval::Automatic && is_open())
}
