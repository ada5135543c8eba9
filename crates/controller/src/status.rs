//! The results of a run's steps.

use davit_api::{RunStatus, StepStatus, Timestamp};
use davit_model::Failure;
use davit_model::text::{MESSAGE_LIMIT, OUTPUT_LIMIT, cut, one_line};

/// A finished step. `result` holds its warnings or its failure.
pub(crate) fn step_result(started_at: Timestamp, stdout: &str, result: Result<&str, &Failure>) -> StepStatus {
    StepStatus {
        summary: String::new(),
        stdout: cut(stdout, OUTPUT_LIMIT),
        stderr: cut(result.unwrap_or_else(|failure| &failure.message), OUTPUT_LIMIT),
        exit_code: Some(result.is_err().into()),
        error: result.err().map(|failure| one_line(&failure.message, MESSAGE_LIMIT)).unwrap_or_default(),
        started_at: Some(started_at),
        updated_at: Some(Timestamp::now()),
    }
}

/// For a new run, which must not show an earlier one's errors.
pub(crate) fn clear_failed_steps(status: &mut RunStatus) {
    let failed = |step: &StepStatus| step.exit_code.is_some_and(|code| code != 0);
    for step in [&mut status.fetch, &mut status.template] {
        step.take_if(|step| failed(step));
    }
    if let Some(deploy) = status.deploy.as_mut().filter(|deploy| failed(&deploy.step)) {
        (deploy.step, deploy.finished) = (StepStatus::default(), None);
    }
}

pub(crate) fn count_run(status: &mut RunStatus, succeeded: bool) {
    let (successes, failures) =
        (&mut status.consecutive_reconcile_successes, &mut status.consecutive_reconcile_failures);
    let (streak, other) = if succeeded { (successes, failures) } else { (failures, successes) };
    (*streak, *other) = (Some(streak.unwrap_or(0).saturating_add(1)), None);
}
