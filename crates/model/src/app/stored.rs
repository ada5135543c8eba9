//! How a state is kept in the typed fields of an App's status.

use davit_api::{AppStatus, Rollback, StoredRender};

use super::release::{AppState, Attempt, Proposal, Release};

impl AppState {
    pub fn read(status: &AppStatus) -> Self {
        let (good, rejected) = (status.last_good_render.clone(), status.rollback.clone());
        // Release 0.1.0 dropped the record of a render whose Secrets were lost.
        let lost = || match &rejected {
            Some(rollback) => {
                let package_version = rollback.restored_version.clone();
                Some(StoredRender { package_version, applied: true, ..StoredRender::default() })
            }
            None => good.as_ref().map(|_| StoredRender::default()),
        };
        let release = match (status.render.clone().or_else(lost), rejected) {
            (None, _) => Release::Absent,
            (Some(render), rejected) if !render.applied => {
                let state = if render.failed { Release::Failed } else { Release::Applying };
                state(Attempt { render: bare(render), good: good.map(bare), rejected: rejected.map(bare_rollback) })
            }
            (Some(current), None) => Release::Deployed { current: bare(current) },
            (Some(current), Some(rejected)) if rejected.completed => {
                Release::RolledBack { rejected: bare_rollback(rejected), current: bare(current) }
            }
            (Some(good), Some(rejected)) => Release::RollingBack { rejected, good: bare(good) },
        };
        let proposal = status.pending_plan.clone().zip(status.pending_render.clone());
        Self {
            release,
            proposal: proposal.map(|(plan, render)| Proposal { plan, render }),
            hooks: status.hooks.clone(),
        }
    }

    pub fn write(self, status: &mut AppStatus) {
        let Self { release, proposal, hooks } = self;
        status.hooks = hooks;
        let succeeded = |render: &StoredRender| StoredRender { applied: true, ..render.clone() };
        let (attempt, failed) = (release.attempt(), matches!(release, Release::Failed(_)));
        let completed = !matches!(release, Release::RollingBack { .. });
        status.render = match attempt {
            Some(attempt) => Some(StoredRender { failed, ..attempt.render.clone() }),
            None => release.in_force().map(succeeded),
        };
        status.last_good_render = attempt.and_then(|attempt| attempt.good.as_ref()).map(succeeded);
        status.rollback = release.rejected().map(|rejected| Rollback { completed, ..rejected.clone() });
        (status.pending_plan, status.pending_render) = proposal.map(|it| (it.plan, it.render)).unzip();
    }
}

/// Without the flags that stand for the variant of [`Release`], so that nothing can decide by them.
fn bare(render: StoredRender) -> StoredRender {
    StoredRender { applied: false, failed: false, ..render }
}

fn bare_rollback(rollback: Rollback) -> Rollback {
    Rollback { completed: false, ..rollback }
}
