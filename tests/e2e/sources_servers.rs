//! The servers that the fetch crate's own tests run against.
#![allow(dead_code)]

#[path = "../../crates/fetch/tests/fetch/support/gpg.rs"]
pub mod gpg;
#[path = "../../crates/fetch/tests/fetch/support/images.rs"]
pub mod images;
#[path = "../../crates/fetch/tests/fetch/support/mock.rs"]
pub mod mock;
#[path = "../../crates/fetch/tests/fetch/support/programs.rs"]
pub mod programs;
#[path = "../../crates/fetch/tests/fetch/support/repository.rs"]
pub mod repository;
#[path = "../../crates/fetch/tests/fetch/support/sigstore.rs"]
pub mod sigstore;
#[path = "../../crates/fetch/tests/fetch/support/web.rs"]
pub mod web;
