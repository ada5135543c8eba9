//! Deploys rendered objects to a cluster, with kapp's bookkeeping.
//!
//! [`plan`] reads and decides, and writes nothing. [`Plan::execute`] applies, waits and prunes, and
//! [`Plan::preview`] has the server try the same changes. [`delete`] removes an App from its state alone.
//! Each can be dropped, or its process killed, at any point.
//!
//! ```text
//! documents ─render─▶ desired objects ─plan─▶ steps ─run─▶ live objects
//!                                       ▲              │
//!                  state (inventory) and cluster (watches)
//! ```
//!
//! Two small values for each object make an idle sync free. The *digest* of the desired object says whether the
//! manifest changed. The *stamp*, taken from the live object's `managedFields`, says whether anyone else touched
//! what we set. Both are kept in the inventory, and a metadata watch supplies the current stamp.

mod annotations;
mod api;
mod backoff;
mod check;
mod cluster;
mod config;
mod delete;
mod digest;
mod error;
mod fields;
mod handback;
mod handover;
mod helm_release;
mod hooks;
mod inspect;
mod leftovers;
mod look_up;
mod names;
mod object;
mod options;
mod path;
mod plan;
mod pod_log;
mod policy;
mod readiness;
mod redact;
mod remote;
mod render;
mod report;
mod resume;
mod run;
mod script;
mod server_text;
mod state;
mod target;
#[cfg(test)]
mod tests;
mod trim;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use check::{check, check_health_check, kapp_names};
pub use cluster::Cluster;
pub use delete::{delete, preview_deletion, stored_footprint};
pub use error::Error;
pub use helm_release::{HelmRelease, find_helm_release, helm_releases};
pub use hooks::chart::Chart;
pub use hooks::{Hooks, confirm_change};
pub use inspect::{Health, Inspection, LiveObject, inspect, live_objects};
pub use leftovers::leftovers;
pub use object::ObjectRef;
pub use options::{ManagedBy, OnDrift, Options, Scope};
use plan::decide::Action;
pub use plan::diff::DIFF_LIMIT;
pub use plan::{Plan, Preview, plan, plan_with_chart};
pub use pod_log::PodLog;
pub use policy::Mode;
pub use readiness::expression::expression_holds;
pub use redact::Secrecy;
pub use remote::limited_for_run;
pub use report::{Drift, LOG_LIMIT, Orphan, Outcome, PlannedRemoval, Progress};
pub use resume::resume;
pub use target::{AppId, Footprint, GroupKind, Target};

/// A panic in one App's run must not stop the others, and no update here leaves its data half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
