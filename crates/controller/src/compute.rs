//! Runs short computations off the async threads, a few at a time.

use std::sync::LazyLock;

use tokio::sync::Semaphore;
use tokio::task::JoinError;

/// Each thread keeps a heap of its own, and more threads than cores finish no sooner.
static PLACES: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)));

pub(crate) async fn compute<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> Result<T, JoinError> {
    let place = PLACES.acquire().await;
    tokio::task::spawn_blocking(move || {
        let _place = place;
        job()
    })
    .await
}
