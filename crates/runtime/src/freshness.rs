//! Whether the stores still describe the cluster. Writes wait while that is in doubt.
//!
//! After an etcd restore the stores hold a future that never was. A restore breaks every watch, so a watch that has
//! broken counts as behind until it has listed again, and that list is compared with what was known.

use tokio::sync::watch;

#[derive(Clone, Default)]
pub struct Freshness(watch::Sender<Doubts>);

#[derive(Default)]
struct Doubts {
    watches_behind: usize,
    restored: bool,
}

/// Counts one watch as behind for as long as it lives.
pub struct Behind(Freshness);

impl Freshness {
    pub fn behind(&self) -> Behind {
        self.0.send_modify(|doubts| doubts.watches_behind += 1);
        Behind(self.clone())
    }

    /// Returns once no watch is behind, or the cluster turns out to have been restored.
    pub async fn settled(&self) {
        let _ = self.0.subscribe().wait_for(|doubts| doubts.watches_behind == 0 || doubts.restored).await;
    }

    /// This is final: nothing that was learned before a restore can be trusted again.
    pub fn note_restore(&self, evidence: impl std::fmt::Display) {
        if self.0.send_if_modified(|doubts| !std::mem::replace(&mut doubts.restored, true)) {
            tracing::warn!("the cluster went back in time, as after an etcd restore: {evidence}; starting afresh");
        }
    }

    pub fn is_restored(&self) -> bool {
        self.0.borrow().restored
    }

    pub async fn restored(&self) {
        let _ = self.0.subscribe().wait_for(|doubts| doubts.restored).await;
    }
}

impl Drop for Behind {
    fn drop(&mut self) {
        self.0.0.send_modify(|doubts| doubts.watches_behind -= 1);
    }
}
