//! Fetching from real registries and from mocks, all on loopback.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod auth;
mod bundles;
mod caching;
mod faults;
mod inline;
mod layers;
mod real_registries;
mod signatures;
mod support;
mod tags;
