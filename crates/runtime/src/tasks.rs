//! A panic in one task must not stop the others.

use std::sync::{Mutex, MutexGuard, PoisonError};

use davit_model::Failure;
use tokio::task::JoinError;

/// No update under these locks can be left half done, so a poisoned one is still good.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn task_failure(_: JoinError) -> Failure {
    Failure::internal("the run stopped unexpectedly; this is a bug in davit, and its log has details")
}
