//! Keeps the memory of all fetches, or of all renders, within one [`Pool`].
//!
//! Work runs under [`Pool::run`], and calls [`charge`] before it allocates. Few sizes are known in advance, so a share
//! grows for as long as the pool has room. When it has none, the work is dropped, waits for a larger share and starts
//! again. Nothing waits for a pool while it holds bytes of that pool, so nothing can deadlock.

mod pool;

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;

pub use self::pool::Pool;
pub(crate) use self::pool::Share;
use crate::cache::lock;

const MIB: usize = 1 << 20;

tokio::task_local! {
    static CURRENT: Arc<Mutex<Account>>;
}

/// What one attempt at a piece of work has, and uses.
struct Account {
    share: Share,
    used: usize,
    /// Bytes that went into the shares of its trees.
    handed_on: usize,
    /// By [`Peak`].
    peaks: [usize; 2],
    /// All that it needed when the pool had no room. The attempt is then over.
    refused_at: Option<usize>,
}

/// Memory that the steps of a render use one after the other, so that only the most counts.
#[derive(Clone, Copy)]
pub enum Peak {
    InProcess,
    Child,
}

/// The work must stop. [`Pool::run`] discards its result, so no user sees this.
#[derive(Debug, thiserror::Error)]
#[error("there is no room in the memory budget")]
pub struct NoRoom;

/// Work that would not fit even if it ran alone.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error(
    "it needs at least {} MiB of memory, and the controller's budget allows it {} MiB; raise the controller's memory limit",
    needed.div_ceil(MIB),
    allowed / MIB
)]
pub struct NeverFits {
    needed: usize,
    allowed: usize,
}

impl Pool {
    /// Runs `work` until an attempt gets all the memory that it charges.
    pub async fn run<F: Future>(&self, mut work: impl FnMut() -> F) -> Result<F::Output, NeverFits> {
        let mut share = self.empty_share();
        loop {
            let needed = match attempt(share, work()).await {
                Ok(output) => return Ok(output),
                Err(needed) => needed,
            };
            let allowed = self.largest_share();
            if needed > allowed {
                return Err(NeverFits { needed, allowed });
            }
            // It was probably not done growing. Asking for much more keeps the attempts few.
            share = self.wait_for((4 * needed).clamp(MIB, needed + 128 * MIB).min(allowed)).await;
        }
    }
}

/// The error is the number of bytes that the work was refused at.
async fn attempt<F: Future>(share: Share, work: F) -> Result<F::Output, usize> {
    let account = Arc::new(Mutex::new(Account { share, used: 0, handed_on: 0, peaks: [0; 2], refused_at: None }));
    let mut work = pin!(CURRENT.scope(account.clone(), work));
    std::future::poll_fn(|context| {
        let polled = work.as_mut().poll(context);
        lock(&account).refused_at.map_or(polled.map(Ok), |needed| Poll::Ready(Err(needed)))
    })
    .await
}

impl Account {
    fn charge(&mut self, bytes: usize) -> Result<(), NoRoom> {
        self.used = self.used.saturating_add(bytes);
        if self.refused_at.is_none() && !self.share.grow_to(self.used, self.handed_on) {
            self.refused_at = Some(self.used.saturating_add(self.handed_on));
        }
        self.refused_at.map_or(Ok(()), |_| Err(NoRoom))
    }
}

/// Counts `bytes` more against the current work. Outside of [`Pool::run`], it does nothing.
pub fn charge(bytes: usize) -> Result<(), NoRoom> {
    CURRENT.try_with(|account| lock(account).charge(bytes)).unwrap_or(Ok(()))
}

/// Raises a peak of the current work to `bytes`, if it is lower.
pub fn reach(peak: Peak, bytes: usize) -> Result<(), NoRoom> {
    let raise = |account: &mut Account| {
        let more = bytes.saturating_sub(account.peaks[peak as usize]);
        account.peaks[peak as usize] += more;
        account.charge(more)
    };
    CURRENT.try_with(|account| raise(&mut lock(account))).unwrap_or(Ok(()))
}

/// Ends a step of the current work, of which only `bytes` stay in memory. They get a share that can outlive the work.
pub(crate) fn keep_only(bytes: usize) -> Result<Option<Share>, NoRoom> {
    let keep = |account: &mut Account| {
        account.used = 0;
        account.charge(bytes)?;
        (account.used, account.handed_on) = (0, account.handed_on + bytes);
        Ok(account.share.split_off(bytes))
    };
    CURRENT.try_with(|account| keep(&mut lock(account))).ok().transpose()
}

/// Makes `job` part of the current work on whichever thread it runs. A job cannot be stopped, so it keeps the share
/// until it ends.
pub fn carry<T>(job: impl FnOnce() -> T + Send) -> impl FnOnce() -> T + Send {
    let account = CURRENT.try_with(Arc::clone);
    move || match account {
        Ok(account) => CURRENT.sync_scope(account, job),
        Err(_) => job(),
    }
}

/// Never returns if the current work was refused. What it made since may be wrong, and must not be shared or cached.
pub async fn stop_if_refused() {
    if charge(0).is_err() {
        std::future::pending::<()>().await;
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::InFlight;

    #[test]
    fn work_that_outgrows_the_pool_together_all_ends() {
        let pool = Pool::new(100 * MIB);
        let work = || async {
            for _ in 0..70 {
                charge(MIB)?;
                assert!(pool.usage().0 <= 100 * MIB);
                tokio::task::yield_now().await;
            }
            Ok::<_, NoRoom>(())
        };
        let all = futures::future::join_all((0..20).map(|_| pool.run(work)));
        let results = tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(all);
        assert!(results.iter().all(|result| matches!(result, Ok(Ok(())))));
        assert_eq!(pool.usage(), (0, 0));
    }

    #[test]
    fn a_refusal_that_is_ignored_still_discards_the_result() {
        let result = Pool::new(100 * MIB).run(|| async { charge(76 * MIB).is_ok() }).now_or_never().unwrap();
        assert_eq!(result, Err(NeverFits { needed: 76 * MIB, allowed: 75 * MIB }));
    }

    #[test]
    fn a_refusal_does_not_reach_others_who_share_the_work() {
        let (pool, flights, gate) = (Pool::new(MIB), InFlight::default(), tokio::sync::Notify::new());
        let work = || flights.share((), gate.notified().map(|()| charge(MIB).is_ok()));
        let (mut refused, mut other) = (Box::pin(pool.run(work)), Box::pin(flights.share((), async { true })));
        assert!((&mut refused).now_or_never().is_none() && (&mut other).now_or_never().is_none());
        gate.notify_one();
        assert!(refused.now_or_never().unwrap().is_err());
        assert_eq!(other.now_or_never(), Some(true));
    }
}
