//! Conditions, and the status fields that App and PackageInstall share.

use crate::Timestamp;

wire_structs! {
    /// One fact about the resource.
    pub struct Condition {
        /// First one of Reconciling, ReconcileSucceeded, ReconcileFailed, Deleting and DeleteFailed; then Ready;
        /// then Stalled, RestartNeeded, Paused, Drifted, ValuesValid and HeldBack where they apply. On an AppRun, Completed.
        #[serde(rename = "type")]
        #[serde_with(skip_apply)]
        pub kind: String,
        /// True, False or Unknown.
        #[serde_with(skip_apply)]
        pub status: String,
        /// The cause, as one CamelCase word.
        pub reason: String,
        /// The cause, for people.
        pub message: String,
        /// When status last changed.
        pub last_transition_time: Option<Timestamp>,
        /// The generation that the condition describes.
        pub observed_generation: Option<i64>,
    }

    /// The outcome of reconciling a resource.
    pub struct Summary {
        /// Carvel's condition, then Ready, then any others.
        pub conditions: Vec<Condition>,
        /// The generation that this status describes.
        pub observed_generation: Option<i64>,
        /// The state in one line.
        pub friendly_description: String,
        /// The last failure in full. Cleared on success.
        pub useful_error_message: String,
    }
}

/// Carvel's condition: exactly one of these holds, and it stands first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Reconciling,
    ReconcileSucceeded,
    ReconcileFailed,
    Deleting,
    DeleteFailed,
}

impl Phase {
    const ALL: [Self; 5] =
        [Self::Reconciling, Self::ReconcileSucceeded, Self::ReconcileFailed, Self::Deleting, Self::DeleteFailed];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Reconciling => "Reconciling",
            Self::ReconcileSucceeded => "ReconcileSucceeded",
            Self::ReconcileFailed => "ReconcileFailed",
            Self::Deleting => "Deleting",
            Self::DeleteFailed => "DeleteFailed",
        }
    }
}

impl Summary {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    pub fn phase(&self) -> Option<Phase> {
        let first = self.conditions.first()?;
        Phase::ALL.into_iter().find(|phase| phase.as_str() == first.kind)
    }
}
