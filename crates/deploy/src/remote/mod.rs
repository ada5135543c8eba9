//! Limits on a cluster that a tenant chose. Its API server may send anything, and must not use up the process's memory.

mod budget;
mod client;
mod weight;

pub(crate) use self::budget::{Budget, Charge, TooLarge};
pub use self::client::limited_for_run;
pub(crate) use self::client::{Keeps, limited};
