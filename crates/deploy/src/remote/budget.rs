//! Counts the memory that replies from remote clusters take.

use std::sync::{Arc, Mutex};

use crate::lock;

const MIB: usize = 1 << 20;
/// Each budget may use this much whatever the others do, so one hostile server cannot fail an ordinary App.
const GUARANTEED: usize = 8 * MIB;
/// What all budgets together may use beyond that.
const SHARED: usize = 512 * MIB;

static SHARED_IN_USE: Mutex<usize> = Mutex::new(0);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum TooLarge {
    #[error("the API server's reply is too large: it exceeds the limit of {} MiB in memory", .0 / MIB)]
    Reply(usize),
    #[error("the API server's replies are too large: they exceed the limit of {} MiB in memory for {holder}", limit / MIB)]
    Budget { limit: usize, holder: &'static str },
    #[error(
        "the API server's replies are too large: all remote clusters together exceed the limit of {} MiB in memory",
        SHARED / MIB
    )]
    Shared,
    #[error("the API server's reply is too large: it exceeds the limit of {0} {1}")]
    Count(usize, &'static str),
}

pub(crate) struct Budget {
    limit: usize,
    holder: &'static str,
    in_use: Mutex<usize>,
}

/// Part of a budget, which goes back when this is dropped.
pub(crate) struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Budget {
    pub(crate) fn new(limit: usize, holder: &'static str) -> Arc<Self> {
        Arc::new(Self { limit, holder, in_use: Mutex::new(0) })
    }

    pub(crate) fn for_run() -> Arc<Self> {
        Self::new(256 * MIB, "one run")
    }

    pub(crate) fn for_cluster() -> Arc<Self> {
        Self::new(128 * MIB, "one cluster's watches and discovery")
    }

    pub(crate) fn charge(self: &Arc<Self>) -> Charge {
        Charge { budget: self.clone(), bytes: 0 }
    }
}

impl Charge {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Shrinking never fails, and a failure changes nothing.
    pub(crate) fn resize(&mut self, bytes: usize) -> Result<(), TooLarge> {
        let Budget { limit, holder, in_use } = &*self.budget;
        let mut in_use = lock(in_use);
        let wanted = (*in_use - self.bytes).saturating_add(bytes);
        if wanted > *limit {
            return Err(TooLarge::Budget { limit: *limit, holder });
        }
        let mut shared = lock(&SHARED_IN_USE);
        let all = *shared - in_use.saturating_sub(GUARANTEED) + wanted.saturating_sub(GUARANTEED);
        if all > SHARED {
            return Err(TooLarge::Shared);
        }
        (*shared, *in_use, self.bytes) = (all, wanted, bytes);
        Ok(())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let _ = self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn greedy_budgets_share_one_pool_and_leave_the_others_their_guarantee() {
        let mut greedy = [(); 3].map(|()| Budget::for_run().charge());
        assert!(matches!(greedy[0].resize(257 * MIB), Err(TooLarge::Budget { .. })));
        let outcomes = greedy.each_mut().map(|charge| charge.resize(256 * MIB));
        assert_eq!(outcomes, [Ok(()), Ok(()), Err(TooLarge::Shared)]);
        greedy[2].resize(3 * GUARANTEED).unwrap();
        let mut modest = Budget::for_run().charge();
        assert_eq!((modest.resize(GUARANTEED), modest.resize(GUARANTEED + 1)), (Ok(()), Err(TooLarge::Shared)));
        drop(greedy);
        assert_eq!(modest.resize(256 * MIB), Ok(()));
    }
}
