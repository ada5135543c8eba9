//! Which version an install moves to, when a change may go out, and what a status says of both.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{GoDuration, Timestamp};

wire_structs! {
    /// Which version comes next, and when a change may go out.
    pub struct Upgrades {
        /// How long a version waits after davit first saw its content. A first install and an exact version do not
        /// wait. Not for an App. Default: the controller's, which is 0s.
        pub minimum_age: Option<GoDuration>,
        /// Minor skips no minor version and Major no major one, and each must be Ready before the next. Any goes
        /// straight to the newest. Not for an App. Default: the controller's, which is Any.
        pub step: Option<UpgradeStep>,
        /// A change goes out only while one of these is open, or once it is approved.
        /// Default: the controller's, which is at any time.
        #[schemars(length(max = 32))]
        pub windows: Vec<Window>,
        /// No change goes out during one of these, or of the controller's, unless it is approved.
        #[schemars(length(max = 64))]
        pub freezes: Vec<Freeze>,
    }

    /// A recurring time in which changes may go out.
    #[schemars(extend("required" = ["schedule", "duration"], "x-kubernetes-validations" = [{
        "rule": "duration(self.duration) >= duration('1s')",
        "message": "a window's duration must be 1s or more",
    }]))]
    pub struct Window {
        /// When it opens, as the five fields of cron: minute, hour, day of month, month and day of week.
        #[schemars(length(max = 256), extend("x-kubernetes-validations" = [{
            "rule": "self.matches('^ *(@[a-zA-Z]+|[^ ]+( +[^ ]+){4}) *$')",
            "message": "must be a cron schedule of five fields, such as 0 2 * * SAT",
        }]))]
        pub schedule: String,
        /// How long it stays open, such as 4h.
        pub duration: Option<GoDuration>,
        /// The IANA time zone of the schedule, such as Europe/Berlin. Default: UTC.
        // The rule fails to evaluate for a zone that the API server does not know.
        #[schemars(length(max = 64), extend("x-kubernetes-validations" = [{
            "rule": "timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0",
            "message": "must be a time zone such as Europe/Berlin",
        }]))]
        pub time_zone: String,
    }

    /// A time in which no change goes out.
    #[schemars(extend("required" = ["from", "until"], "x-kubernetes-validations" = [{
        "rule": "self.from < self.until",
        "message": "a freeze's until must be after its from",
    }]))]
    pub struct Freeze {
        /// When it starts, such as 2026-12-20T00:00:00+01:00.
        #[schemars(length(max = 64), extend("format" = "date-time"))]
        pub from: String,
        /// When it ends.
        #[schemars(length(max = 64), extend("format" = "date-time"))]
        pub until: String,
        /// Shown beside a change that it holds.
        #[schemars(length(max = 256))]
        pub reason: String,
    }

    /// Who approved a plan.
    #[schemars(extend("required" = ["user", "plan"]))]
    pub struct Approver {
        /// The user's name, as `kubectl auth whoami` prints it.
        #[schemars(length(max = 1024))]
        pub user: String,
        /// The digest that the user approved. The name counts for no other.
        #[schemars(length(max = 128))]
        pub plan: String,
    }

    /// The newest versions on offer, and why the install does not run them.
    pub struct Available {
        /// The newest version that the constraints accept.
        pub in_range: String,
        /// The newest version of all. Withdrawn ones, and prereleases that are not asked for, do not count.
        pub newest: String,
        /// What keeps the install from inRange, or else from newest. Absent if nothing is newer than what runs.
        pub reason: Option<Obstacle>,
        /// The same, for people.
        pub message: String,
        /// When that ends, if time alone ends it.
        pub not_before: Option<Timestamp>,
    }

    /// When davit first saw the content of a version.
    pub struct Sighting {
        /// The version.
        pub version: String,
        /// The start of the digest of its content.
        pub digest: String,
        /// Absent for the content that the App was given, which has nothing left to wait for.
        pub first_seen: Option<Timestamp>,
    }
}

/// The versions that an upgrade may not skip.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum UpgradeStep {
    #[default]
    Any,
    Major,
    Minor,
}

/// What keeps a change from going out now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum HeldBy {
    Window,
    Freeze,
    MinimumAge,
}

/// Why an install does not run a newer version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Obstacle {
    MinimumAge,
    Window,
    Freeze,
    Approval,
    Dependent,
    Range,
    KubernetesVersion,
    ControllerVersion,
    NoPath,
    Paused,
    Failed,
    Upgrading,
}

impl Upgrades {
    /// The part that an App obeys: when, and not which version.
    pub fn for_app(&self) -> Option<Self> {
        Some(Self { minimum_age: None, step: None, ..self.clone() }).filter(|rest| *rest != Self::default())
    }
}
