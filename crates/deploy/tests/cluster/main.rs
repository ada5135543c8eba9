//! The deploy engine against a real API server, which `hack/test` provides.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod access;
mod adoption;
mod annotations;
mod apply;
mod by_hand;
mod config;
mod crashes;
mod crds;
mod deletion;
mod differential;
mod drift;
mod first_release;
mod harness;
mod managed_by;
mod options;
mod other_tools;
mod others_fields;
mod packages;
mod preview;
mod rollback;
mod secrets;
mod sequences;
mod takeover;
mod updates;
mod versioned;
mod waiting;
