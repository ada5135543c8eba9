//! What an App has deployed, and what it is in the middle of.

use davit_api::{DriftPolicy, HookProgress, PendingPlan, Rollback, StoredRender};

use super::spec::Spec;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Release {
    /// davit has stored no render, though kapp-controller may have deployed objects.
    #[default]
    Absent,
    /// A render that has never succeeded is being applied, or was when its run was cut off.
    Applying(Attempt),
    Deployed {
        current: StoredRender,
    },
    /// The last try at a render that has never succeeded failed.
    Failed(Attempt),
    RollingBack {
        rejected: Rollback,
        good: StoredRender,
    },
    RolledBack {
        rejected: Rollback,
        current: StoredRender,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    pub render: StoredRender,
    /// The last render that succeeded.
    pub good: Option<StoredRender>,
    /// Set while `render` brings newer values to the version that a rollback restored.
    pub rejected: Option<Rollback>,
}

/// A change that awaits approval.
#[derive(Clone, Debug, PartialEq)]
pub struct Proposal {
    pub plan: PendingPlan,
    pub render: StoredRender,
}

/// All that decisions read of a status. A change can await approval in any state, so it stands beside the release.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AppState {
    pub release: Release,
    pub proposal: Option<Proposal>,
    /// Set while an attempt, a rollback or the deletion of a render that has hooks is under way.
    pub hooks: Option<HookProgress>,
}

/// Which of a render's objects a repair may write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RepairScope {
    All,
    /// Those that a run of this render has applied.
    Reached,
    /// Those that no run of a later render has applied.
    Unreached,
}

impl Release {
    /// The render that syncs hold the cluster to.
    pub fn in_force(&self) -> Option<&StoredRender> {
        match self {
            Self::Absent => None,
            Self::Applying(attempt) | Self::Failed(attempt) => Some(&attempt.render),
            Self::Deployed { current } | Self::RolledBack { current, .. } => Some(current),
            Self::RollingBack { good, .. } => Some(good),
        }
    }

    pub(super) fn in_force_mut(&mut self) -> Option<&mut StoredRender> {
        match self {
            Self::Absent => None,
            Self::Applying(attempt) | Self::Failed(attempt) => Some(&mut attempt.render),
            Self::Deployed { current } | Self::RolledBack { current, .. } => Some(current),
            Self::RollingBack { good, .. } => Some(good),
        }
    }

    pub fn attempt(&self) -> Option<&Attempt> {
        match self {
            Self::Applying(attempt) | Self::Failed(attempt) => Some(attempt),
            _ => None,
        }
    }

    /// The last render that succeeded.
    pub fn good(&self) -> Option<&StoredRender> {
        self.attempt().map_or(self.in_force(), |attempt| attempt.good.as_ref())
    }

    pub fn rejected(&self) -> Option<&Rollback> {
        match self {
            Self::Absent | Self::Deployed { .. } => None,
            Self::Applying(attempt) | Self::Failed(attempt) => attempt.rejected.as_ref(),
            Self::RollingBack { rejected, .. } | Self::RolledBack { rejected, .. } => Some(rejected),
        }
    }

    pub(super) fn rejected_mut(&mut self) -> Option<&mut Rollback> {
        match self {
            Self::Absent | Self::Deployed { .. } => None,
            Self::Applying(attempt) | Self::Failed(attempt) => attempt.rejected.as_mut(),
            Self::RollingBack { rejected, .. } | Self::RolledBack { rejected, .. } => Some(rejected),
        }
    }

    /// What drift is undone from. A repair never takes an attempt further than its run got, since a hook or a change
    /// rule may be what stopped it.
    pub fn repairs(&self, spec: &Spec) -> Vec<(RepairScope, StoredRender)> {
        let renders = match self.attempt() {
            _ if spec.drift_policy == DriftPolicy::Ignore || spec.is_diff_run => [None, None],
            Some(Attempt { render, good, .. }) => {
                [Some((RepairScope::Reached, render)), good.as_ref().map(|good| (RepairScope::Unreached, good))]
            }
            None => [self.in_force().map(|render| (RepairScope::All, render)), None],
        };
        let stored = renders.into_iter().flatten().filter(|(_, render)| render.is_stored());
        stored.map(|(scope, render)| (scope, render.clone())).collect()
    }
}
