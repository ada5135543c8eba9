//! One reconciler for each kind, with their stores and metrics.
//!
//! Watches fill the stores and wake a queue. Each resource has one worker, which observes, decides, acts and reports.

mod app;
mod clusters;
mod config;
mod context;
mod dependencies;
mod finalizer;
mod held;
mod identities;
mod install;
mod install_set;
mod memory;
mod metrics;
mod notify;
mod owned_secrets;
mod placeholders;
mod predecessor;
mod progress;
mod push;
mod references;
mod repository;
mod runs;
mod server;
mod settings;
mod shards;
mod start;
mod status;
mod stored_secrets;
mod stores;
mod uninstall;
mod wakes;
mod watches;

pub use davit_runtime::Shard;
pub use settings::Settings;
pub use start::{RunError, run};

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
