//! `davit ui` in a real browser, against a real API server. `hack/test` provides the cluster.
#![cfg(test)]

#[allow(dead_code, unused_imports, reason = "the end-to-end tests use the rest")]
#[path = "../e2e/harness/mod.rs"]
mod harness;
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../support/needs.rs"]
mod needs;
#[path = "../e2e/sources_servers.rs"]
mod sources_servers;

mod browser;
mod devtools;
mod relay;
mod server;

mod guard;

/// `hack/test` leaves these out where there is no Chromium.
#[path = "."]
mod in_browser {
    mod catalogue;
    mod change;
    mod connection;
    mod install;
    mod overview;
    mod rollout;
    mod scale;
}
