//! Runs work that cannot move between threads, or that keeps one busy.

use tokio::runtime::Handle;

use crate::Problem;

pub(crate) async fn run<T: Send + 'static>(
    work: impl AsyncFnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    let runtime = Handle::current();
    tokio::task::spawn_blocking(move || runtime.block_on(work())).await.map_err(Problem::new)?
}
