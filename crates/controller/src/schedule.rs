//! How long to wait before the next try.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use crate::failure::Failure;
use crate::names::Key;

/// Nothing wakes an App when an image is pushed or a right is granted, so a failed one never sleeps longer.
const MAX_BACKOFF: Duration = Duration::from_secs(60);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);
/// Fifty Apps a second.
const STARTUP_PACE: Duration = Duration::from_millis(20);
/// Before the run that answers a kick. `kctrl` reports an error, or hangs, if that ends before its watch has settled.
pub(crate) const KICK_DELAY: Duration = Duration::from_millis(500);
const MAX_JITTER: Duration = Duration::from_secs(5);

/// The wait after a run, which ended in `failure` if that is given.
pub(crate) fn next_run(period: Duration, key: &Key, failures: u32, failure: Option<&Failure>) -> Duration {
    let Some(failure) = failure else { return jittered(period, key) };
    backoff(failures).min(period).max(failure.retry_after.unwrap_or_default().min(MAX_RETRY_AFTER))
}

/// The wait after `failures` failures in a row: 2, 4, 8 ... seconds.
pub(crate) fn backoff(failures: u32) -> Duration {
    Duration::from_secs(2u64.saturating_pow(failures)).min(MAX_BACKOFF)
}

/// `period` plus up to a tenth, so that Apps made together do not sync together forever.
fn jittered(period: Duration, key: &Key) -> Duration {
    period + share_of((period / 10).min(MAX_JITTER), key)
}

/// How long after the controller's start an App that was in order is first synced, in a fleet of `apps`.
pub(crate) fn first_run(period: Duration, key: &Key, apps: usize) -> Duration {
    share_of(STARTUP_PACE.saturating_mul(apps.try_into().unwrap_or(u32::MAX)).min(period), key)
}

fn share_of(window: Duration, key: &Key) -> Duration {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    window / 100_000 * (hasher.finish() % 100_000) as u32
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
            let each =
                (0..apps).map(|n| first_run(Duration::from_secs(period), &Key::new("team", &n.to_string()), apps));
            each.max().unwrap().as_secs()
        };
        assert_eq!([last(600, 10), last(600, 10_000), last(30, 10_000)], [0, 199, 29]);
    }

    #[test]
    fn jitter_spreads_apps_over_five_seconds() {
        let period = Duration::from_secs(600);
        let extra = (0..200).map(|n| (jittered(period, &Key::new("team", &n.to_string())) - period).as_secs());
        assert_eq!(extra.collect::<std::collections::BTreeSet<_>>(), (0..5).collect());
    }
}
