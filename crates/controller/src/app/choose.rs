//! What becomes of a new render: a pure function of the App's policy and of the renders that it holds.

use davit_api::{App, AppStatus, Approval, OnFailure, StoredRender};

use super::candidate::Candidate;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Choice {
    /// It is the render in force, or comes from the same input.
    Unchanged,
    /// It failed and was rolled back.
    Rejected,
    Apply,
    /// It needs a plan, and then approval.
    Propose,
    /// Its plan is pending.
    Proposed,
}

pub(super) fn choose(app: &App, status: &AppStatus, candidate: &Candidate) -> Choice {
    // A diff run changes nothing, so there is nothing to approve.
    if candidate.options.is_diff_run() {
        Choice::Apply
    } else {
        by_policy(app, status, &candidate.record, candidate.is_repeatable())
    }
}

fn by_policy(app: &App, status: &AppStatus, offered: &StoredRender, is_repeatable: bool) -> Choice {
    let policy = &app.spec.change;
    let is_offered =
        |digest: &str, input: &str| digest == offered.digest || (!is_repeatable && input == offered.input_digest);
    let holds = |held: &Option<StoredRender>| held.as_ref().is_some_and(|it| is_offered(&it.digest, &it.input_digest));
    let failed = status.rollback.as_ref().is_some_and(|it| is_offered(&it.render_digest, &it.input_digest));
    if holds(&status.render) {
        Choice::Unchanged
    } else if failed && policy.on_failure == Some(OnFailure::Rollback) {
        Choice::Rejected
    } else if policy.approval != Some(Approval::Manual) || policy.approved_plan == plan_digest(app, status, offered) {
        Choice::Apply
    } else if holds(&status.pending_render) {
        Choice::Proposed
    } else {
        Choice::Propose
    }
}

/// Names the step from the render in force to `next`, so an approval fits no other App and no later state.
pub(super) fn plan_digest(app: &App, status: &AppStatus, next: &StoredRender) -> String {
    let from = status.render.as_ref().map(|in_force| &in_force.digest);
    format!("sha256:{}", crate::digest(&(&app.metadata.uid, from, &next.digest)))
}

#[cfg(test)]
mod tests {
    use davit_api::Rollback;

    use super::*;

    fn render(output: &str, input: &str) -> StoredRender {
        StoredRender { digest: output.into(), input_digest: input.into(), ..StoredRender::default() }
    }

    fn running() -> (App, AppStatus) {
        (App::default(), AppStatus { render: Some(render("good", "1")), ..AppStatus::default() })
    }

    #[test]
    fn the_same_output_or_the_same_input_is_no_change() {
        let (app, status) = running();
        assert_eq!(by_policy(&app, &status, &render("good", "2"), false), Choice::Unchanged);
        assert_eq!(by_policy(&app, &status, &render("random", "1"), false), Choice::Unchanged);
        assert_eq!(by_policy(&app, &status, &render("new", "2"), false), Choice::Apply);
        assert_eq!(by_policy(&app, &status, &render("rendered better", "1"), true), Choice::Apply);
    }

    #[test]
    fn a_failed_input_stays_rejected_only_under_rollback() {
        let (mut app, mut status) = running();
        status.rollback =
            Some(Rollback { render_digest: "bad".into(), input_digest: "2".into(), ..Default::default() });
        assert_eq!(by_policy(&app, &status, &render("bad", "2"), false), Choice::Apply);
        app.spec.change.on_failure = Some(OnFailure::Rollback);
        assert_eq!(by_policy(&app, &status, &render("bad", "3"), false), Choice::Rejected);
        assert_eq!(by_policy(&app, &status, &render("random", "2"), false), Choice::Rejected);
        assert_eq!(by_policy(&app, &status, &render("fixed", "3"), false), Choice::Apply);
    }

    #[test]
    fn an_approval_covers_one_step() {
        let ((mut app, mut status), next) = (running(), render("new", "2"));
        app.spec.change.approval = Some(Approval::Manual);
        assert_eq!(by_policy(&app, &status, &next, false), Choice::Propose);
        status.pending_render = Some(next.clone());
        assert_eq!(by_policy(&app, &status, &render("random", "2"), false), Choice::Proposed);
        app.spec.change.approved_plan = plan_digest(&app, &status, &next);
        assert_eq!(by_policy(&app, &status, &next, false), Choice::Apply);
        assert_eq!(by_policy(&app, &status, &render("newer", "3"), false), Choice::Propose);
        (status.render, status.pending_render) = (Some(render("elsewhere", "4")), None);
        assert_eq!(by_policy(&app, &status, &next, false), Choice::Propose);
    }
}
