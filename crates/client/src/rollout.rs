//! Reads and steers an InstallSet.

use std::time::{Duration, Instant};

use davit_api::{InstallSet, Phase, Rollout, SetRevision, StageApproval};
use davit_model::Reason;
use davit_model::conditions::READY;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::follow::Ending;
use crate::session::Session;

fn reason(set: &InstallSet) -> Option<Reason> {
    Reason::named(&set.status.as_ref()?.summary.condition(READY)?.reason)
}

fn rollout(set: &InstallSet) -> Result<&Rollout> {
    let rollout = set.status.as_ref().and_then(|status| status.rollout.as_ref());
    rollout.ok_or_else(|| Error::new(format!("{} has no revision yet", set.name_any())))
}

/// The stage that waits for an approval now.
pub fn awaited_approval(set: &InstallSet) -> Result<StageApproval> {
    match set.status.as_ref().filter(|_| reason(set) == Some(Reason::AwaitingApproval)) {
        Some(status) => Ok(StageApproval { revision: rollout(set)?.revision.id.clone(), stage: status.stage.clone() }),
        None => Err(Error::new(format!("no stage of {} awaits approval", set.name_any()))),
    }
}

/// The stage that waits, unless the user means another stage or revision.
pub fn stage_to_approve(set: &InstallSet, stage: Option<&str>, revision: Option<&str>) -> Result<StageApproval> {
    let waits = awaited_approval(set)?;
    if stage.is_some_and(|it| it != waits.stage) || revision.is_some_and(|it| it != waits.revision) {
        let StageApproval { stage, revision } = waits;
        return Err(Error::new(format!("nothing was approved: what waits is stage {stage} of revision {revision}")));
    }
    Ok(waits)
}

/// The revision that an undo takes back, and the one that it returns to.
pub fn way_back(set: &InstallSet) -> Result<(&SetRevision, &SetRevision)> {
    let rollout = rollout(set)?;
    let none = || Error::new(format!("{} has no earlier completed revision to return to", set.name_any()));
    Ok((&rollout.revision, rollout.way_back().ok_or_else(none)?))
}

/// `None` while the controller is at work. A revision that was undone on request has ended well.
fn ending(set: &InstallSet) -> Option<Ending> {
    let status = set.status.as_ref().filter(|it| it.summary.observed_generation == set.metadata.generation)?;
    let is_undone = status.rollout.as_ref().is_some_and(|it| it.revision.id == set.spec.undo_revision);
    match (status.summary.phase()?, reason(set)) {
        (Phase::ReconcileSucceeded, _) => Some(Ending::Ready),
        _ if set.spec.paused => Some(Ending::Held),
        (_, Some(Reason::AwaitingApproval | Reason::NoTargets)) => Some(Ending::Held),
        (_, Some(Reason::RollingBack)) => None,
        (_, Some(Reason::RolledBack)) if is_undone && status.counts.failed == 0 => Some(Ending::Ready),
        (Phase::ReconcileFailed | Phase::DeleteFailed, _) => Some(Ending::Failed),
        _ => None,
    }
}

impl Session {
    pub async fn install_set(&self, name: &str) -> Result<InstallSet> {
        let missing = || Error::new(format!("there is no InstallSet {name} in namespace {}", self.namespace));
        self.get(&self.namespace, name).await?.ok_or_else(missing)
    }

    pub async fn pause_rollout(&self, name: &str, paused: bool, dry_run: bool) -> Result<()> {
        self.steer(name, json!({"paused": paused.then_some(true)}), dry_run).await
    }

    /// It counts for no other revision, so one that came meanwhile is not approved unseen.
    pub async fn approve_stage(&self, name: &str, approval: &StageApproval, dry_run: bool) -> Result<()> {
        self.steer(name, json!({"approved": approval}), dry_run).await
    }

    /// Also ends a pause, which would hold the way back.
    pub async fn undo_rollout(&self, name: &str, revision: &SetRevision, dry_run: bool) -> Result<()> {
        self.steer(name, json!({"undoRevision": revision.id, "paused": null}), dry_run).await
    }

    async fn steer(&self, name: &str, spec: Value, dry_run: bool) -> Result<()> {
        self.merge::<InstallSet>(&self.namespace, name, &json!({"spec": spec}), dry_run).await.map(drop)
    }

    /// Shows each state until the rollout ends or needs a person. Returns the set as last seen.
    pub async fn follow_rollout(
        &self,
        name: &str,
        patience: Duration,
        mut show: impl FnMut(&InstallSet),
    ) -> Result<(Ending, InstallSet)> {
        let (start, mut set) = (Instant::now(), self.install_set(name).await?);
        loop {
            show(&set);
            if let Some(ending) = ending(&set).or((start.elapsed() >= patience).then_some(Ending::TimedOut)) {
                return Ok((ending, set));
            }
            tokio::time::sleep((start.elapsed() / 10).clamp(Duration::from_millis(100), Duration::from_secs(1))).await;
            match self.install_set(name).await {
                Err(error) if error.may_pass() && start.elapsed() < patience => {}
                result => set = result?,
            }
        }
    }
}
