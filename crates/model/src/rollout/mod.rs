//! The decisions of an InstallSet.
//!
//! A `snapshot` fixes what a revision installs, and `member` makes one target's install from it. `steer` takes in new
//! input, `plan` says which installs to write next, and `status` says how far that is.

mod member;
mod plan;
#[cfg(test)]
mod simulation;
mod snapshot;
mod stages;
mod status;
pub mod steer;
mod target;
mod variables;
mod version;

pub use member::{Member, Record, SET_LABEL, health_of};
pub use plan::{Health, Observed, Plan, Refusal, Standing, plan};
pub use snapshot::{Input, Snapshot, values_references};
pub use stages::{Stage, stage_of, stages};
pub use status::{Seen, summarize};
pub use target::{Labels, Target, TargetKind, check_spec};
pub use version::{Past, choose_version, stand_in};
