//! The settings and rules under which one run decides.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use crate::annotations::{Role, UpdateStrategy};
use crate::cluster::Interest;
use crate::config::Config;
use crate::object::Object;
use crate::render::Desired;
use crate::state::Entry;
use crate::{Error, Options, names, readiness};

/// What a plan is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Apply what changed or drifted, wait for readiness, and prune.
    Sync,
    /// Only restore drifted objects. Nothing is pruned or awaited, and no nonce or renewal falls due.
    Repair,
    /// Decide as a sync would, but leave the App's watches as they are. For [`Plan::preview`](crate::Plan::preview);
    /// such a plan cannot be executed.
    Preview,
    /// Sync the last good render, undoing the syncs that failed since. What they added is pruned, except claims,
    /// bound volumes, Namespaces, CRDs and what they adopted: see [`Outcome::kept`](crate::Outcome::kept).
    Rollback,
}

impl Mode {
    /// Whether it is about the whole render, and not only about drift.
    pub(crate) fn is_full(self) -> bool {
        self != Self::Repair
    }

    /// Whether nonces and renewals fall due.
    fn renews(self) -> bool {
        matches!(self, Self::Sync | Self::Preview)
    }
}

#[derive(Clone)]
pub(crate) struct Policy {
    pub options: Options,
    pub config: Arc<Config>,
    pub label_value: String,
    pub mode: Mode,
    pub now: Timestamp,
}

impl Policy {
    /// For work that goes by the App's state alone, and so has only the built-in rules.
    pub(crate) fn without_render(options: &Options, label_value: &str) -> Self {
        Self {
            options: options.clone(),
            config: Arc::default(),
            label_value: label_value.into(),
            mode: Mode::Sync,
            now: Timestamp::now(),
        }
    }

    /// When `renew-duration` next forces an update of `live`.
    pub(crate) fn renewal(desired: &Desired, live: &Value) -> Option<Timestamp> {
        let period = desired.notes.renew_after?;
        let renewed = live.annotation(names::LAST_RENEWED).and_then(|time| time.parse::<Timestamp>().ok());
        renewed.or_else(|| live["metadata"]["creationTimestamp"].text().parse().ok())?.checked_add(period).ok()
    }

    pub(crate) fn is_renewal_due(&self, desired: &Desired, live: &Value) -> bool {
        self.mode.renews() && Self::renewal(desired, live).is_some_and(|due| due <= self.now)
    }

    /// A rollback leaves a nonce alone, unless the Job that it set off has failed.
    pub(crate) fn is_nonce_due(&self, desired: &Desired, live: Option<&Value>) -> bool {
        let failed = |live: &Value| {
            live.is(names::JOB) && live.condition_is("Failed", "True")
                || live.is(names::POD) && live["status"]["phase"] == "Failed"
        };
        desired.notes.nonce && (self.mode.renews() || self.mode == Mode::Rollback && live.is_some_and(failed))
    }

    /// Whether this run must update the object although its manifest is the same.
    pub(crate) fn is_due(&self, desired: &Desired, live: Option<&Value>) -> bool {
        self.is_nonce_due(desired, live) || live.is_some_and(|live| self.is_renewal_due(desired, live))
    }

    pub(crate) fn waits_for(&self, object: &Value) -> bool {
        self.options.wait && !object.has_annotation(names::DISABLE_WAIT)
    }

    /// Whether the object has to become ready, and not only to exist.
    pub(crate) fn awaits(&self, Desired { body, resource, notes, .. }: &Desired) -> bool {
        let by_convention = notes.role == Role::Deployed && readiness::follows_conventions(resource);
        self.waits_for(body) && (by_convention || readiness::has_rule(body, &self.config))
    }

    pub(crate) fn interest(&self, desired: &Desired, entry: &Entry) -> Interest {
        Interest {
            guarded: desired.notes.update != UpdateStrategy::Skip && entry.ending.is_none(),
            awaited: self.awaits(desired),
            stale: desired.notes.reads.as_ref().is_some_and(|reads| reads.stale.is_some()),
        }
    }
}

/// Runs `work` on a blocking thread if it is `heavy`. Light work is not worth the hand-over.
pub(crate) async fn compute<T: Send + 'static>(
    heavy: bool,
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    if !heavy {
        return work();
    }
    tokio::task::spawn_blocking(work).await.map_err(|_| Error::Internal("a planning task panicked".into()))?
}
