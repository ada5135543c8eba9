//! Tests that harm their cluster, so `hack/faults` gives them one of their own. See docs/testing.md.
#![cfg(test)]

#[allow(dead_code, unused_imports, reason = "the end-to-end tests use the rest")]
#[path = "../e2e/harness/mod.rs"]
mod harness;
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../support/needs.rs"]
mod needs;
#[path = "../e2e/sources_servers.rs"]
mod sources_servers;

mod census;
mod fleet;
mod package;
mod proxy;
mod trial;
mod witness;

mod chaos;
mod malformed;
mod soak;

fn setting(variable: &str) -> u64 {
    std::env::var(variable).ok().and_then(|text| text.parse().ok()).expect("run hack/faults")
}

/// With the time, as in the controller's log.
fn say(message: impl std::fmt::Display) {
    eprintln!("{:.3} {message}", k8s_openapi::jiff::Timestamp::now());
}
