//! Deletes a completed run once its time to live has passed. The stored run and the clock decide, and nothing else.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use davit_api::AppRun;
use davit_model::schedule::{Cause, backoff};
use davit_model::{Failure, status_code};
use davit_runtime::{Inbox, Key, Next, Reconciler};
use kube::ResourceExt;
use kube::api::{DeleteParams, Preconditions};

use super::output;
use crate::context::Context;

const SWEEP_EVERY: Duration = Duration::from_secs(3600);
/// A run with more time left than this has no worker. A later sweep starts one.
const NEAR: Duration = SWEEP_EVERY.saturating_mul(2);

pub(crate) struct Expiry(pub Arc<Context>);

impl Expiry {
    /// Never returns.
    pub async fn sweep(context: &Arc<Context>) {
        loop {
            let context = context.clone();
            let sweep = move || {
                let is_near = |run: &Arc<AppRun>| time_left(run, SystemTime::now()).is_some_and(|left| left <= NEAR);
                let near = context.runs.all().filter(is_near);
                near.for_each(|run| context.run_queue.wake(&Key::of(&*run), Cause::Changed));
            };
            let _ = tokio::task::spawn_blocking(sweep).await;
            tokio::time::sleep(SWEEP_EVERY).await;
        }
    }
}

/// `None` if the run does not expire.
fn time_left(run: &AppRun, now: SystemTime) -> Option<Duration> {
    let completed = run.completed()?.last_transition_time.as_ref()?.unix_seconds();
    let completed = SystemTime::UNIX_EPOCH + Duration::from_secs(completed.try_into().unwrap_or(0));
    let deadline = completed.checked_add(run.spec.ttl_after_completed.as_ref()?.get())?;
    Some(deadline.duration_since(now).unwrap_or_default())
}

impl Reconciler for Expiry {
    const KIND: &'static str = "AppRun";
    /// Failures in a row.
    type Memory = u32;

    async fn reconcile(&self, key: &Key, failures: &mut u32, inbox: &Inbox) -> Next {
        inbox.take();
        let run = self.0.runs.get(key).filter(|run| run.metadata.deletion_timestamp.is_none());
        let Some((left, run)) = run.and_then(|run| Some((time_left(&run, SystemTime::now())?, run))) else {
            return Next::Never;
        };
        if !left.is_zero() {
            return if left > NEAR { Next::Never } else { Next::After(left) };
        }
        let Err(failure) = delete(&self.0, &run).await else { return Next::Never };
        tracing::debug!("retrying after: {}", failure.cause());
        *failures += 1;
        Next::After(backoff(*failures))
    }
}

/// Fails if the run has changed since it was read, as its time to live may have.
pub(super) async fn delete(context: &Context, run: &AppRun) -> Result<(), Failure> {
    let key = Key::of(run);
    let unchanged = Preconditions { uid: run.uid(), resource_version: run.resource_version() };
    let params = DeleteParams::background().preconditions(unchanged);
    match context.runs.api(&key.namespace).delete(&key.name, &params).await {
        Err(error) if status_code(&error) != Some(404) => Err(Failure::request(format!("delete AppRun {key}"), &error)),
        _ => {
            context.runs.deleted(run);
            output::delete(&context.client, run).await;
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn left_at(seconds: u64, ttl: Value, status: &str) -> Option<u64> {
        let completed = json!({"type": "Completed", "status": status, "lastTransitionTime": "1970-01-01T01:00:00Z"});
        let run = json!({"metadata": {}, "spec": {"ttlAfterCompleted": ttl}, "status": {"conditions": [completed]}});
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        time_left(&serde_json::from_value(run).unwrap(), now).map(|left| left.as_secs())
    }

    #[test]
    fn time_counts_from_the_last_transition() {
        let left = [3000, 3600, 3630, 3660, 9999].map(|now| left_at(now, json!("1m"), "True"));
        assert_eq!(left, [660, 60, 30, 0, 0].map(Some));
        assert_eq!(left_at(3600, json!("0s"), "True"), Some(0));
    }

    #[test]
    fn an_unfinished_run_or_one_with_no_ttl_stays() {
        assert_eq!(left_at(9999, json!("1s"), "False"), None);
        assert_eq!(left_at(9999, Value::Null, "True"), None);
        assert_eq!(time_left(&AppRun::default(), SystemTime::now()), None);
    }
}
