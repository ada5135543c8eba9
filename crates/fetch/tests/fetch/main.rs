//! Fetching from real registries and from mocks, all on loopback.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

#[path = "../../../../tests/support/needs.rs"]
mod needs;

mod auth;
mod bundles;
mod caching;
mod faults;
mod git;
mod git_ssh;
mod helm;
mod helm_versions;
mod http;
mod inline;
mod keyless;
mod layers;
mod memory;
mod mirrors;
mod real_registries;
mod signatures;
mod signed_charts;
mod support;
mod tags;
mod tls;
