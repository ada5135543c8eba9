//! A chart's hooks and tests, as a spec asks for them and a status shows them.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Timestamp;

wire_structs! {
    /// How many hooks a render has for one event.
    pub struct HookCount {
        /// The event, as in the annotation helm.sh/hook.
        pub event: HookEvent,
        /// The number of hooks.
        pub count: u32,
    }

    /// How far the hooks of one change, deletion or test have got.
    pub struct HookProgress {
        /// Marks the objects of these hooks, to tell them from those that earlier ones left.
        pub id: String,
        /// The event whose hooks run now or next. Absent once all have run.
        pub event: Option<HookEvent>,
        /// How many of its hooks have succeeded.
        #[serde(default)]
        pub done: u32,
        /// How often the next one has failed.
        #[serde(default)]
        pub failures: u32,
    }

    /// A run of the chart's tests that someone asked for.
    pub struct TestRun {
        /// The value of the annotation davit.dev/test that asked for it.
        pub request: String,
        /// Keyed digest of the render that is tested.
        pub render_digest: String,
        /// How far the tests have got, while they run.
        pub progress: Option<HookProgress>,
        /// Whether all have passed. Absent while they run.
        pub passed: Option<bool>,
        /// Why they did not pass, with the end of the Pod's log.
        pub message: String,
        /// What was run.
        pub log: String,
        /// When they ended.
        pub finished_at: Option<Timestamp>,
    }
}

/// When a hook runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum HookEvent {
    #[default]
    PreInstall,
    PostInstall,
    PreUpgrade,
    PostUpgrade,
    PreRollback,
    PostRollback,
    PreDelete,
    PostDelete,
    Test,
}

impl HookEvent {
    pub const ALL: [Self; 9] = [
        Self::PreInstall,
        Self::PostInstall,
        Self::PreUpgrade,
        Self::PostUpgrade,
        Self::PreRollback,
        Self::PostRollback,
        Self::PreDelete,
        Self::PostDelete,
        Self::Test,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::PreInstall => "pre-install",
            Self::PostInstall => "post-install",
            Self::PreUpgrade => "pre-upgrade",
            Self::PostUpgrade => "post-upgrade",
            Self::PreRollback => "pre-rollback",
            Self::PostRollback => "post-rollback",
            Self::PreDelete => "pre-delete",
            Self::PostDelete => "post-delete",
            Self::Test => "test",
        }
    }

    /// Whether its hooks run ahead of the objects' change.
    pub fn is_before(self) -> bool {
        matches!(self, Self::PreInstall | Self::PreUpgrade | Self::PreRollback | Self::PreDelete)
    }
}

impl fmt::Display for HookEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// When a chart's test hooks run without being asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Tests {
    #[default]
    Never,
    AfterChange,
}
