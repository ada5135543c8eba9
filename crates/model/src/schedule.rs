//! When a worker runs: what wakes it, and how long it waits otherwise.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use crate::Failure;

/// Nothing wakes an App when an image is pushed or a right is granted, so a failed one never sleeps longer.
const MAX_BACKOFF: Duration = Duration::from_secs(60);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);
/// Fifty Apps a second.
const STARTUP_PACE: Duration = Duration::from_millis(20);
/// Before the run that answers a kick. `kctrl` reports an error, or hangs, if that ends before its watch has settled.
pub const KICK_DELAY: Duration = Duration::from_millis(500);
const MAX_JITTER: Duration = Duration::from_secs(5);

/// The wait after a run, which ended in `failure` if that is given.
pub fn next_run(period: Duration, jitter: Duration, failures: u32, failure: Option<&Failure>) -> Duration {
    let Some(failure) = failure else { return period + jitter };
    backoff(failures).min(period).max(failure.retry_after.unwrap_or_default().min(MAX_RETRY_AFTER))
}

/// The wait after `failures` failures in a row: 2, 4, 8 ... seconds.
pub fn backoff(failures: u32) -> Duration {
    Duration::from_secs(2u64.saturating_pow(failures)).min(MAX_BACKOFF)
}

/// Up to a tenth of `period`, so that Apps made together do not sync together forever.
pub fn jitter(period: Duration, key: &impl Hash) -> Duration {
    share_of((period / 10).min(MAX_JITTER), key)
}

/// How long after the controller's start an App that was in order is first synced, in a fleet of `apps`.
pub fn first_run(period: Duration, key: &impl Hash, apps: usize) -> Duration {
    share_of(STARTUP_PACE.saturating_mul(apps.try_into().unwrap_or(u32::MAX)).min(period), key)
}

fn share_of(window: Duration, key: &impl Hash) -> Duration {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    window / 100_000 * (hasher.finish() % 100_000) as u32
}

/// Why a worker is woken.
#[derive(Clone, Copy, Debug)]
pub enum Cause {
    /// The resource, or something in the stores that it depends on, changed.
    Changed,
    /// A Secret or ConfigMap that it reads may have changed.
    Input,
    /// Its service account was created or changed.
    AccountPresent,
    AccountGone,
    /// A dependency, a dependent or a CRD that it may be waiting for changed.
    Unblocked,
    /// Someone else changed a deployed object.
    Drift,
    /// What the watches said of its objects no longer holds, as when their cluster was restored.
    Resync,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Causes(u8);

impl Causes {
    pub fn add(&mut self, cause: Cause) {
        self.0 |= 1 << cause as u8;
    }

    pub fn merge(&mut self, other: Self) {
        self.0 |= other.0;
    }

    pub fn has(self, cause: Cause) -> bool {
        self.0 & 1 << cause as u8 != 0
    }

    /// Removes `cause`, and says whether it was there.
    pub fn take(&mut self, cause: Cause) -> bool {
        let present = self.has(cause);
        self.0 &= !(1 << cause as u8);
        present
    }
}

impl Extend<Cause> for Causes {
    fn extend<T: IntoIterator<Item = Cause>>(&mut self, causes: T) {
        causes.into_iter().for_each(|cause| self.add(cause));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_doubles_up_to_a_minute() {
        assert_eq!([1, 2, 5, 6, u32::MAX].map(|failures| backoff(failures).as_secs()), [2, 4, 32, 60, 60]);
    }

    #[test]
    fn a_restart_spreads_a_fleet_by_its_size_within_its_period() {
        let last = |period, apps| {
            let each = (0..apps).map(|n| first_run(Duration::from_secs(period), &("team", n.to_string()), apps));
            each.max().unwrap().as_secs()
        };
        assert_eq!([last(600, 10), last(600, 10_000), last(30, 10_000)], [0, 199, 29]);
    }

    #[test]
    fn jitter_spreads_apps_over_five_seconds() {
        let period = Duration::from_secs(600);
        let extra = (0..200).map(|n| jitter(period, &("team", n.to_string())).as_secs());
        assert_eq!(extra.collect::<std::collections::BTreeSet<_>>(), (0..5).collect());
    }
}
