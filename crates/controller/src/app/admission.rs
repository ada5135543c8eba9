//! A turn at planning and applying, which bounds how many renders are in memory at once.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, oneshot};

/// A turn ends by itself, so that a slow webhook or an unreachable cluster cannot starve other Apps.
const LONGEST_TURN: Duration = Duration::from_secs(2);

/// Dropping it ends the turn.
pub(super) struct Admission {
    _ended: oneshot::Sender<()>,
}

impl Admission {
    pub async fn wait(admissions: Arc<Semaphore>) -> Self {
        let permit = admissions.acquire_owned().await;
        let (sender, ended) = oneshot::channel();
        tokio::spawn(async move {
            let _ = tokio::time::timeout(LONGEST_TURN, ended).await;
            drop(permit);
        });
        Self { _ended: sender }
    }
}
