//! Every decision that the controller makes. Nothing here does I/O or reads a clock.

pub mod account;
pub mod app;
pub mod chart;
pub mod conditions;
pub mod defaults;
pub mod dependencies;
pub mod destination;
pub mod digest;
mod failure;
pub mod fights;
pub mod hook;
pub mod install;
pub mod names;
pub mod notices;
pub mod push;
pub mod recipe;
pub mod revision;
pub mod rights;
pub mod rollout;
pub mod schedule;
pub mod signing;
pub mod takeover;
pub mod text;
pub mod upgrades;

pub use failure::{Class, Failure, Reason, Waiting, status_code};
