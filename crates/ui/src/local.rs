//! Runs work that cannot move between threads, or that keeps one busy.

use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::Problem;

/// Dropping the future ends the work at its next wait, as it would any other.
pub(crate) async fn run<T: Send + 'static>(
    work: impl AsyncFnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    let (runtime, (_wanted, abandoned)) = (Handle::current(), oneshot::channel::<()>());
    let while_wanted = async move || {
        tokio::select! {
            result = work() => result,
            _ = abandoned => Err(Problem::new("Nobody waits for the answer.")),
        }
    };
    tokio::task::spawn_blocking(move || runtime.block_on(while_wanted())).await.map_err(Problem::new)?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_that_nobody_waits_for_ends() {
        let ((started, has_started), (held, released)) = (oneshot::channel(), oneshot::channel::<()>());
        let endless = run(async move || {
            let (_held, _) = (held, started.send(()));
            std::future::pending::<Result<(), Problem>>().await
        });
        tokio::select! { _ = endless => unreachable!(), _ = has_started => {} }
        assert!(released.await.is_err());
    }
}
