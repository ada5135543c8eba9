//! The reconcilers, their indexes, the status writer and metrics.
//!
//! Watches fill the stores and wake a queue. Each resource has one worker, which observes, decides, acts and reports.

mod app;
mod clients;
mod config;
mod context;
mod dependencies;
mod effective;
mod election;
mod failure;
mod finalizer;
mod freshness;
mod install;
mod memory;
mod metrics;
mod names;
mod owned_secrets;
mod placeholders;
mod predecessor;
mod queue;
mod raw;
mod references;
mod repository;
mod runs;
mod schedule;
mod server;
mod settings;
mod shard;
pub mod stages;
mod start;
mod status;
mod store;
mod turns;
mod uninstall;
mod wakes;
mod watch;
mod watches;

pub use settings::Settings;
pub use shard::Shard;
pub use start::{RunError, run};

use std::sync::{Mutex, MutexGuard, PoisonError};

use davit_model::digest::digest;

/// A panic in one reconcile must not stop the others, and no update under these locks can be left half done.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
