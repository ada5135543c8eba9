//! Pauses between tries.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Each pause is twice the last, up to the longest.
pub(crate) struct Backoff(ExponentialBackoff);

impl Backoff {
    pub(crate) fn new(first: Duration, longest: Duration) -> Self {
        Self(ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest).without_max_times().build())
    }

    pub(crate) fn pause(&mut self) -> Duration {
        // With no limit on the tries, there is always another.
        self.0.next().unwrap_or_default()
    }
}
