//! Rendering through the public API.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

#[path = "../../../../tests/support/needs.rs"]
mod needs;

#[allow(dead_code)]
#[path = "../../../fetch/tests/fetch/support/images.rs"]
mod images;
#[allow(dead_code)]
#[path = "../../../fetch/tests/fetch/support/mock.rs"]
mod mock;

mod caching;
mod chain;
mod cue;
mod defaults;
mod helm;
mod helm_hooks;
mod helm_release;
mod kbld;
mod kbld_registry;
mod kbld_secrets;
mod kustomize;
mod limits;
mod memory;
mod packages;
mod programs;
mod secrets;
mod sops;
mod support;
mod validation;
mod values;
