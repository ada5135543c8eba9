//! AppRun: the record of one run of an App.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, GoDuration, Timestamp};

/// The label on each AppRun that holds its App's name, where that fits a label.
pub const APP_LABEL: &str = "davit.dev/app";
/// The condition of an AppRun that has ended.
pub const COMPLETED: &str = "Completed";

wire_structs! {
    /// What the run set out to do, and how long its record stays.
    #[derive(CustomResource)]
    #[kube(
        group = "davit.dev", version = "v1alpha1", kind = "AppRun", namespaced,
        status = "AppRunStatus", derive = "Default", derive = "PartialEq", selectable = ".spec.appName",
        doc = "An AppRun records one run of an App that changed something or failed in a new way.",
        printcolumn(name = "App", type_ = "string", json_path = ".spec.appName"),
        printcolumn(name = "Trigger", type_ = "string", json_path = ".spec.trigger"),
        printcolumn(name = "Version", type_ = "string", json_path = ".spec.packageVersion"),
        printcolumn(name = "Result", type_ = "string", json_path = ".status.result"),
        printcolumn(name = "Count", type_ = "integer", json_path = ".status.count"),
        printcolumn(name = "Description", type_ = "string", json_path = ".status.description"),
        printcolumn(name = "TTL", type_ = "string", json_path = ".spec.ttlAfterCompleted", priority = 1),
        printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    )]
    pub struct AppRunSpec {
        /// The App that ran.
        pub app_name: String,
        /// What started the run.
        pub trigger: Option<Trigger>,
        /// The Package version that the run was for, if a PackageInstall made the App.
        pub package_version: String,
        /// What each fetch step resolved to, with its digest.
        pub sources: Vec<String>,
        /// Digest of the rendered objects and of the settings that they are deployed with.
        pub render_digest: String,
        /// The digest of the plan, if an approval let the run start.
        pub approved_plan: String,
        /// Who approved it, if they gave their name.
        pub approved_by: String,
        /// How long after the Completed condition's last transition the run and its Secret are deleted.
        /// Without it, time alone never deletes the run.
        pub ttl_after_completed: Option<GoDuration>,
    }

    /// How the run ended. Empty while it is under way.
    pub struct AppRunStatus {
        /// Completed, once the run has ended.
        pub conditions: Vec<Condition>,
        /// How the run ended.
        pub result: Option<RunResult>,
        /// What changed, or why the run failed, in one line.
        pub description: String,
        /// How many runs in a row ended this way.
        pub count: Option<i64>,
        /// When the last of them ended.
        pub last_seen_at: Option<Timestamp>,
        /// Objects created: the first 100. The output lists more.
        pub created: Vec<String>,
        /// Objects updated: the first 100.
        pub updated: Vec<String>,
        /// Objects deleted: the first 100.
        pub deleted: Vec<String>,
        /// The steps that ran, in order.
        #[schemars(length(max = 16))]
        pub steps: Vec<StepTime>,
        /// The Secret that holds the output, under the keys log and diff.
        pub output_secret_name: String,
    }

    /// How long a step took.
    pub struct StepTime {
        /// fetch, template or deploy.
        pub name: String,
        /// When it started.
        pub started_at: Option<Timestamp>,
        /// How long it took.
        pub duration: Option<GoDuration>,
    }

    /// What each AppRun gets.
    pub struct RunTemplate {
        /// How long a run is kept after it completes. Default: the controller's, which is 24h.
        pub ttl_after_completed: Option<GoDuration>,
        /// Labels for each run.
        #[schemars(extend("maxProperties" = 64))]
        pub labels: BTreeMap<String, String>,
        /// Annotations for each run.
        #[schemars(extend("maxProperties" = 64))]
        pub annotations: BTreeMap<String, String>,
    }
}

/// What started a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Trigger {
    Install,
    Upgrade,
    SpecChange,
    InputChange,
    Sync,
    Retry,
    Approval,
    Window,
    Rollback,
    Drift,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RunResult {
    Succeeded,
    Failed,
    Superseded,
    Canceled,
    Interrupted,
}

impl AppRun {
    /// The condition `Completed`, if it holds.
    pub fn completed(&self) -> Option<&Condition> {
        let conditions = &self.status.as_ref()?.conditions;
        conditions.iter().find(|condition| condition.kind == COMPLETED && condition.status == "True")
    }
}
