//! What the tests share. Everything blocks, and panics with a useful message.

mod api;
mod charts;
mod controller;
mod helm;
mod jobs;
mod kubelet;
mod manifests;
mod private;
mod receiver;
mod registry;
mod tenant;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use api::*;
pub use charts::*;
pub use controller::{Controller, davit};
pub use helm::Helm;
pub use jobs::Kubelet;
pub use manifests::*;
pub use private::PrivateCluster;
pub use receiver::Receiver;
pub use registry::*;
pub use serde_json::{Value, json};
pub use tenant::*;

/// Far more than anything needs, as a busy machine must not fail a test. Tests that show something happens without
/// polling set sync periods longer than this.
const PATIENCE: Duration = Duration::from_secs(90);

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());
    RUNTIME.block_on(future)
}

pub fn project_dir() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..")
}

#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "timed out waiting for {what}");
        std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(25), Duration::from_millis(300)));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// Checks for two seconds that something does not change.
#[track_caller]
pub fn stays(what: &str, mut holds: impl FnMut() -> bool) {
    for _ in 0..10 {
        assert!(holds(), "no longer true: {what}");
        std::thread::sleep(Duration::from_millis(200));
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected {part:?} in: {text}");
    }
}
