//! AppRuns: each App writes its own history, and a worker expires each run when its time comes.

mod expiry;
mod history;
mod output;

use davit_api::{AppRunStatus, COMPLETED, Condition, RunResult, Timestamp};
use davit_model::text::{DESCRIPTION_LIMIT, MESSAGE_LIMIT, one_line};

pub(crate) use self::expiry::Expiry;
pub(crate) use self::history::History;
pub(crate) use self::output::Output;

/// The status of a run that has just ended. Without a `reason`, the result serves as one.
pub(crate) fn completion(result: RunResult, reason: Option<&str>, message: &str, now: Timestamp) -> AppRunStatus {
    let completed = Condition {
        kind: COMPLETED.to_owned(),
        status: "True".to_owned(),
        reason: reason.map_or_else(|| format!("{result:?}"), Into::into),
        message: one_line(message, MESSAGE_LIMIT),
        last_transition_time: Some(now.clone()),
        observed_generation: None,
    };
    AppRunStatus {
        conditions: vec![completed],
        result: Some(result),
        description: one_line(message, DESCRIPTION_LIMIT),
        count: Some(1),
        last_seen_at: Some(now),
        ..AppRunStatus::default()
    }
}
