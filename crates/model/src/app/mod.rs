//! The state machine of an App.
//!
//! A worker asks [`next`] for one [`Action`], carries it out, and gives the [`Outcome`] to [`after`] and to
//! [`Observed`]. [`AppState`] is what outlives a restart, and `Observed` is what does not.

mod action;
mod after;
mod change;
mod gates;
pub mod hooks;
mod next;
mod observed;
mod outage;
mod rejection;
mod release;
#[cfg(test)]
mod simulated_hooks;
#[cfg(test)]
#[expect(clippy::result_large_err, reason = "an early outcome is passed up with `?`")]
mod simulation;
mod spec;
mod stored;
mod sync;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod window_tests;

pub use self::action::{Action, DeployMode, Ending, Note, Offer, Outcome, Source, Started};
pub use self::after::after;
pub use self::next::next;
pub use self::observed::{Observed, Stage};
pub use self::outage::offer_in_outage;
pub use self::rejection::describe_rollback;
pub use self::release::{AppState, Attempt, Proposal, Release, RepairScope};
pub use self::spec::{Deletion, Spec};
