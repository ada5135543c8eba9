//! CPU work, away from the async threads.

use std::sync::Arc;

use davit_fetch::memory;
use tokio::sync::Semaphore;

use crate::{Error, ErrorKind};

/// Bounds how many jobs run at once.
#[derive(Clone)]
pub(crate) struct Workers(Arc<Semaphore>);

impl Workers {
    pub(crate) fn new(count: usize) -> Self {
        Self(Arc::new(Semaphore::new(count.clamp(1, Semaphore::MAX_PERMITS))))
    }

    /// A panic becomes an error, without its message, which could quote a Secret.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        // The job keeps its place even if the caller gives up, since it cannot be stopped.
        let place = self.0.clone().acquire_owned().await;
        let job = memory::carry(job);
        let finished = tokio::task::spawn_blocking(move || {
            let _place = place;
            job()
        });
        let crashed = |_| Error::new(ErrorKind::Internal, "the step failed unexpectedly; this is a bug in davit");
        let result = finished.await;
        memory::stop_if_refused().await;
        result.map_err(crashed)?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_is_an_error_and_frees_its_place() {
        let workers = Workers::new(1);
        let error = workers.run::<()>(|| panic!("hunter2")).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Internal && !error.to_string().contains("hunter2"));
        assert_eq!(workers.run(|| Ok(1)).await.unwrap(), 1);
    }
}
