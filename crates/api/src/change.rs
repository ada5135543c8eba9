//! How a change is made safely: dependencies, approval, rollback and its record.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Approver, HeldBy, RunTemplate, Tests, Timestamp, Upgrades};

wire_structs! {
    /// What the consumer decides about each change.
    pub struct ChangePolicy {
        /// Installs that must be running and healthy before a change is applied, and that are not deleted before this one.
        #[schemars(length(max = 100))]
        pub depends_on: Vec<InstallRef>,
        /// What follows a failed upgrade. Retry tries it again, with backoff. Rollback applies the last good render,
        /// and leaves it until the input changes or the resource is paused and resumed. Default: Retry.
        pub on_failure: Option<OnFailure>,
        /// AfterChange runs a chart's test hooks after each install and upgrade. A test that fails fails the run.
        /// Default: Never.
        pub tests: Option<Tests>,
        /// Manual shows each change in status.pendingPlan, and applies it once approvedPlan names it.
        /// Default: Automatic.
        pub approval: Option<Approval>,
        /// The status.pendingPlan.digest of the change to apply. It goes out at once, whatever the windows and freezes.
        #[schemars(length(max = 128))]
        pub approved_plan: String,
        /// Set by davit rollback, to the run of the App's last revision that succeeded. Until another one does, going
        /// back to exactly what an earlier revision deployed needs no approval.
        pub rollback_from_run: Option<u32>,
        /// Makes the API server refuse to delete this resource, until it is set to false.
        pub protected: bool,
        /// Who set approvedPlan, for the AppRun. The approval policy lets nobody give another's name.
        pub approved_by: Option<Approver>,
        /// Which version comes next, and when a change may go out.
        pub upgrades: Option<Upgrades>,
        /// What each AppRun gets.
        pub run_template: Option<RunTemplate>,
    }

    /// Names a PackageInstall, or an App that has none.
    pub struct InstallRef {
        /// Its name.
        #[serde_with(skip_apply)]
        #[schemars(length(max = 253), regex(pattern = "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
        pub name: String,
        /// Its namespace. Another one counts only if this resource's account may get that install.
        /// Default: this namespace.
        #[schemars(length(max = 63), regex(pattern = "^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$"))]
        pub namespace: String,
    }

    /// A package that must be installed first.
    pub struct Dependency {
        /// The spec.refName of its Packages.
        #[serde_with(skip_apply)]
        #[schemars(length(min = 1, max = 253))]
        pub ref_name: String,
        /// The versions that will do, such as ">=1.2.0 <2.0.0". Default: any.
        #[schemars(length(max = 1024))]
        pub constraints: String,
    }

    /// A change that awaits approval, or its window.
    pub struct PendingPlan {
        /// Set spec.approvedPlan to this to apply the change.
        pub digest: String,
        /// The Package version that it deploys.
        pub version: String,
        /// Objects to create, the unverified ones included.
        #[serde(default)]
        pub create: i64,
        /// Objects to update.
        #[serde(default)]
        pub update: i64,
        /// Objects to delete.
        #[serde(default)]
        pub delete: i64,
        /// Objects that leave the App and stay in the cluster.
        #[serde(default)]
        pub orphan: i64,
        /// Creations that the dry run could not check, as their Namespace or CRD is in the same plan.
        #[serde(default)]
        pub unverified: i64,
        /// The first 100 of the chart's hooks that will run, in order.
        pub hooks: Vec<String>,
        /// The changes as of the dry run, with Secret values masked. Only their paths, if the App reads Secrets.
        pub diff: String,
        /// The Secret that holds the full diff under the key diff, if only the paths are shown here.
        pub diff_secret_name: String,
        /// Window while none is open, Freeze during one, and MinimumAge for content that is too young.
        pub held_by: Option<HeldBy>,
        /// When a window is next open outside any freeze. The change goes out then, unless approval is Manual.
        pub not_before: Option<Timestamp>,
        /// The reason that the freeze gives.
        pub freeze_reason: String,
    }

    /// A failed upgrade that was undone.
    pub struct Rollback {
        /// The Package version that failed.
        pub failed_version: String,
        /// The Package version that was applied again.
        pub restored_version: String,
        /// Why the upgrade failed.
        pub message: String,
        /// Whether the last good render is applied and ready again.
        pub completed: bool,
        /// Objects of the failed upgrade that were left in place, and no longer belong to the App.
        pub kept: Vec<String>,
        /// Digest of the failed input, which is not tried again.
        pub input_digest: String,
        /// Digest of the failed render, which is not tried again.
        pub render_digest: String,
        /// What the failed render of a chart looked up, encrypted.
        pub receipt: String,
        /// Digest of the failed package, which new values alone do not bring back while the restored one takes them.
        pub package_digest: String,
        /// Keyed digest of the values that were last tried.
        pub values_digest: String,
        /// Why the restored version failed with newer values, if it did.
        pub values_problem: String,
    }
}

impl ChangePolicy {
    /// What an install hands to its App.
    pub fn for_app(&self) -> Self {
        Self { upgrades: self.upgrades.as_ref().and_then(Upgrades::for_app), ..self.clone() }
    }

    /// Who set `approvedPlan`, if they said so.
    pub fn approver(&self) -> Option<&str> {
        self.approved_by.as_ref().filter(|by| by.plan == self.approved_plan).map(|by| by.user.as_str())
    }
}

/// What follows a failed upgrade.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    Retry,
    Rollback,
}

/// Whether a change waits for a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Approval {
    Automatic,
    Manual,
}

/// What happens when values break the Package's schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ValuesValidation {
    Warn,
    Enforce,
}
