//! When a wait believes a failure. A status can be older than the change that mends it.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use crate::object::Object;
use crate::readiness::{self, Readiness};

/// How long a controller gets to take back a failure that it reported before the run's changes.
const GRACE: Duration = Duration::from_secs(15);
/// The same, where the status says that it is about an earlier generation.
const LONG_GRACE: Duration = Duration::from_mins(2);

/// What one wait remembers.
pub(super) struct Doubt {
    started: Instant,
    /// What the object said before the run's changes could take effect.
    earlier: Option<Value>,
    /// The condition that a wait rule's timeout is running for, and since when.
    timed: Option<(String, Instant)>,
    /// When the last verdict changes, should the object stay as it is.
    pub until: Option<Instant>,
}

fn report(live: &Value) -> &Value {
    live["status"].get("conditions").unwrap_or(&live["status"])
}

fn lags(live: &Value) -> bool {
    let generation = live["metadata"]["generation"].as_i64();
    let mut parts = live["status"]["conditions"].items().iter().chain([&live["status"]]);
    parts.any(|part| part["observedGeneration"].as_i64().is_some_and(|observed| Some(observed) < generation))
}

impl Doubt {
    /// `earlier` is the object as the wait finds it, if the run has changed something that may bear on it.
    pub(super) fn new(earlier: Option<&Value>) -> Self {
        let earlier = earlier.filter(|live| !readiness::has_finished(live)).map(|live| report(live).clone());
        Self { started: Instant::now(), earlier, timed: None, until: None }
    }

    /// Turns a failure that may yet pass into a wait.
    pub(super) fn weigh(&mut self, readiness: Readiness, live: &Value) -> Readiness {
        let (now, timed) = (Instant::now(), self.timed.take());
        let (until, waiting, failed) = match readiness {
            Readiness::Failing { why, condition, timeout } => {
                let since = timed.filter(|(before, _)| *before == condition).map_or(now, |(_, since)| since);
                self.timed = Some((condition, since));
                (since.checked_add(timeout), why.clone(), format!("{why}, and has been for {timeout:?}"))
            }
            Readiness::Failed(why) => {
                let is_earlier = self.earlier.as_ref() == Some(report(live));
                let grace = is_earlier.then(|| self.started + if lags(live) { LONG_GRACE } else { GRACE });
                let rollout = readiness::rollout_deadline(live)
                    .and_then(|deadline| Duration::try_from(deadline.duration_since(Timestamp::now())).ok())
                    .and_then(|left| now.checked_add(left));
                (grace.max(rollout).or(Some(now)), format!("its status is from before the change: {why}"), why)
            }
            other => return other,
        };
        if until.is_some_and(|until| until <= now) {
            return Readiness::Failed(failed);
        }
        self.until = until;
        Readiness::Waiting(waiting)
    }
}
