//! Stops this process from writing once it may no longer lead, even if it was frozen meanwhile.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use tokio::sync::{RwLock, RwLockReadGuard};

use crate::tasks::lock;

/// Open from the start, and for good, unless it is given a deadline.
#[derive(Default)]
pub struct Fence {
    deadline: Mutex<Option<Instant>>,
    writes: RwLock<()>,
}

impl Fence {
    pub fn open_until(&self, deadline: Instant) {
        *lock(&self.deadline) = Some(deadline);
    }

    /// Leave for one write, to be held until it is answered.
    pub async fn pass(&self) -> Option<RwLockReadGuard<'_, ()>> {
        let pass = self.writes.read().await;
        lock(&self.deadline).is_none_or(|deadline| Instant::now() < deadline).then_some(pass)
    }

    /// Returns whether every write under way was answered within `patience`.
    pub async fn close(&self, patience: Duration) -> bool {
        self.open_until(Instant::now());
        tokio::time::timeout(patience, self.writes.write()).await.is_ok()
    }
}
