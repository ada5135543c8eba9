//! Rendering through the public API.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod caching;
mod chain;
mod kbld;
mod kbld_registry;
mod limits;
mod packages;
mod secrets;
mod support;
mod values;
