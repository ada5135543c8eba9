//! Notifier: where to tell of what happens to installs.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{HasStatus, LabelSelector, LocalRef, Summary, Timestamp};

wire_structs! {
    /// Where messages go, and which.
    #[derive(CustomResource)]
    #[kube(
        group = "davit.dev", version = "v1alpha1", kind = "Notifier", namespaced,
        status = "NotifierStatus", derive = "Default", derive = "PartialEq",
        doc = "A Notifier sends a message when an install in its namespace changes state.",
        printcolumn(name = "Type", type_ = "string", json_path = ".spec.type"),
        printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
        printcolumn(name = "Sent", type_ = "integer", json_path = ".status.sent"),
        printcolumn(name = "Description", type_ = "string", json_path = ".status.friendlyDescription"),
        printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    )]
    pub struct NotifierSpec {
        /// The format: Webhook for CloudEvents, Slack, Teams or Alertmanager.
        #[serde(rename = "type")]
        pub format: NotifierType,
        /// Secret with the key address, and optionally hmacKey, with which each message is signed.
        pub secret_ref: LocalRef,
        /// Tells only of resources with these labels. Default: all.
        pub selector: Option<LabelSelector>,
        /// What to tell of. Default: everything.
        #[schemars(length(max = 32))]
        pub events: Vec<NoticeEvent>,
        /// Tells of every namespace. Only a Notifier in the controller's namespace may.
        pub all_namespaces: bool,
    }

    /// How delivery goes, and what a restart must not forget.
    pub struct NotifierStatus {
        #[serde(flatten)]
        pub summary: Summary,
        /// Notices delivered.
        #[serde(default)]
        pub sent: i64,
        /// Notices that were refused, grew too old, or found the queue full.
        #[serde(default)]
        pub dropped: i64,
        /// When the last notice was delivered.
        pub last_sent_at: Option<Timestamp>,
        /// Why a delivery last failed. It stays after a success.
        pub last_error: String,
        /// When that was.
        pub last_error_at: Option<Timestamp>,
        /// When a failed delivery is tried again.
        pub retry_at: Option<Timestamp>,
        /// Notices that wait to be delivered, oldest first.
        pub pending: Vec<Notice>,
        /// States that last, and that are not told of again.
        pub told: Vec<Told>,
        /// Whether there are more such states than are listed.
        pub told_is_partial: bool,
    }

    /// One thing that happened to one resource.
    pub struct Notice {
        /// The same in every attempt to deliver it.
        pub id: String,
        /// What happened.
        pub event: NoticeEvent,
        /// The resource that it happened to.
        pub subject: NoticeSubject,
        /// The cause, as one CamelCase word.
        pub reason: String,
        /// The version that it is about.
        pub version: String,
        /// What happened, for people.
        pub message: String,
        /// When it was seen.
        pub time: Option<Timestamp>,
        /// Whether it only ends an alert.
        pub is_over: bool,
    }

    /// Names a resource.
    #[derive(Eq, PartialOrd, Ord)]
    pub struct NoticeSubject {
        /// Its kind.
        pub kind: String,
        /// Its namespace.
        pub namespace: String,
        /// Its name.
        pub name: String,
    }

    /// A state that lasts.
    pub struct Told {
        /// The resource that is in it.
        pub subject: NoticeSubject,
        /// The event that told of it.
        pub event: NoticeEvent,
        /// A digest of each form of it that was told of.
        pub digests: Vec<String>,
    }
}

/// The format of a Notifier's messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NotifierType {
    #[default]
    Webhook,
    Slack,
    Teams,
    Alertmanager,
}

/// What a notice tells of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum NoticeEvent {
    #[default]
    Upgraded,
    Failed,
    Recovered,
    RolledBack,
    AwaitingApproval,
    Drift,
    NewerVersion,
    VersionWithdrawn,
    StageStarted,
    StageCompleted,
}

impl HasStatus for Notifier {
    type Status = NotifierStatus;

    fn status(&self) -> Option<&NotifierStatus> {
        self.status.as_ref()
    }

    fn summary(status: &NotifierStatus) -> &Summary {
        &status.summary
    }
}
