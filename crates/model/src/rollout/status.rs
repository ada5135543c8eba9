//! What a set's status says of its targets. Its size does not grow with their number.

use davit_api::{
    InstallSet, InstallSetStatus, LAST_STAGE, Rollout, RolloutPhase, StageStatus, TargetCounts, TargetProblem,
};
use kube::ResourceExt;

use super::plan::{Health, Observed, Plan, Standing};
use super::stages::stages;
use crate::conditions::SyncState;
use crate::{Failure, Reason, Waiting};

const PROBLEMS_SHOWN: usize = 10;

/// A target, with what is wrong with it.
pub struct Seen {
    pub observed: Observed,
    pub problem: Option<TargetProblem>,
}

impl Seen {
    pub fn cause(&self) -> String {
        self.problem.as_ref().map(|it| format!("{}: {}", it.target, it.message)).unwrap_or_default()
    }

    fn has_failed(&self) -> bool {
        self.observed.refusal.is_some() || matches!(self.observed.health, Health::Failed { .. })
    }
}

fn counts<'a>(targets: impl Iterator<Item = &'a Seen>) -> TargetCounts {
    let mut counts = TargetCounts::default();
    for target in targets {
        counts.total += 1;
        counts.updated += i64::from(target.observed.is_updated);
        counts.ready += i64::from(matches!(target.observed.health, Health::Ready { .. }));
        counts.failed += i64::from(target.has_failed());
        counts.unreachable += i64::from(target.observed.health == Health::Unreachable);
    }
    counts
}

/// Fills in `status`, and returns what its conditions are to say.
pub fn summarize(set: &InstallSet, plan: &Plan, targets: &[Seen], status: &mut InstallSetStatus) -> SyncState {
    let stages = stages(&set.spec);
    let of_stage = |index| targets.iter().filter(move |target| target.observed.stage == index);
    let all = stages
        .iter()
        .enumerate()
        .map(|(index, it)| StageStatus { name: it.name.clone(), counts: counts(of_stage(index)) });
    status.stages = all.collect();
    let stage = plan.stage.and_then(|index| status.stages.get(index)).cloned().unwrap_or_default();
    status.stages.retain(|stage| stage.name != LAST_STAGE || stage.counts.total > 0);
    let mut troubled: Vec<_> = targets.iter().filter(|target| target.problem.is_some()).collect();
    troubled.sort_by_key(|it| (plan.stage != Some(it.observed.stage), !it.has_failed(), !it.observed.is_updated));
    status.problems = troubled.iter().take(PROBLEMS_SHOWN).filter_map(|target| target.problem.clone()).collect();
    (status.counts, status.stage) = (counts(targets.iter()), stage.name.clone());
    (status.version, status.rollout) = (plan.rollout.goal().version.clone(), Some(plan.rollout.clone()));

    let Rollout { phase, revision, cause, .. } = &plan.rollout;
    let (version, name, total) = (&status.version, &stage.name, status.counts.total);
    let waiting = |reason, message| SyncState::Waiting(Waiting { reason, message });
    let failed = |reason, message| SyncState::Failed(Failure::new(reason, message));
    let way = || {
        format!(
            "from revision {} ({}) to {} ({version}), as {cause}",
            revision.id,
            revision.version,
            plan.rollout.goal().id
        )
    };
    // Trouble in a stage that is not at work is counted, and is not what the rollout waits for.
    let obstacle = troubled.first().filter(|it| plan.stage.is_none_or(|stage| stage == it.observed.stage));
    let is_idle = plan.writes.is_empty()
        && !targets.iter().any(|it| it.observed.health == Health::Changing && it.problem.is_none());
    match (plan.standing, obstacle.filter(|_| is_idle)) {
        (Standing::NoTargets, _) => waiting(Reason::NoTargets, "no namespace or cluster matches spec.targets".into()),
        (Standing::RollingBack, Some(stuck)) if stuck.has_failed() && stuck.observed.is_updated => {
            failed(Reason::RollbackFailed, format!("The rollback is stuck at {}\nIt goes {}", stuck.cause(), way()))
        }
        _ if *phase == RolloutPhase::RollingBack => failed(Reason::RollingBack, format!("Rolling back {}", way())),
        _ if *phase == RolloutPhase::RolledBack && plan.rollout.completed.is_none() => {
            failed(Reason::RollbackFailed, format!("The revision to return to is lost. Change the input, as {cause}"))
        }
        _ if *phase == RolloutPhase::RolledBack => {
            failed(Reason::RolledBack, format!("Rolled back {}\nTo try again, change the input.", way()))
        }
        (Standing::Halted(index), _) => {
            let cause = targets.get(index).map(Seen::cause).unwrap_or_default();
            failed(Reason::RolloutHalted, format!("Version {version} is halted in stage {name} by {cause}"))
        }
        (Standing::AwaitingApproval, _) => {
            let command =
                format!("davit rollout approve {} -n {}", set.name_any(), set.namespace().unwrap_or_default());
            waiting(Reason::AwaitingApproval, format!("stage {name} of version {version} awaits approval: {command}"))
        }
        (Standing::Soaking { until }, _) => {
            let until = jiff::Timestamp::from_second(until).unwrap_or(jiff::Timestamp::MAX);
            SyncState::Working(format!("stage {name} soaks version {version} until {until}"))
        }
        (Standing::Settled, _) => {
            SyncState::Succeeded(format!("Version {version} runs on {} of {total} targets", status.counts.ready))
        }
        (Standing::Paused, _) if *phase == RolloutPhase::Complete && status.counts.ready == total => {
            SyncState::Succeeded(format!("Version {version} was rolled out"))
        }
        (Standing::Paused, _) => {
            SyncState::Working(format!("version {version} is on {} of {total} targets", status.counts.updated))
        }
        (_, Some(target)) if target.has_failed() => failed(Reason::TargetFailed, target.cause()),
        (_, Some(target)) if target.observed.health == Health::Unreachable => {
            waiting(Reason::ClusterUnavailable, format!("waiting for {}", target.cause()))
        }
        (_, Some(target)) => SyncState::Working(format!("waiting for {}", target.cause())),
        (_, None) => {
            let in_view = targets.iter().filter(|it| plan.stage.is_none_or(|stage| stage == it.observed.stage));
            let (all, done) =
                (counts(in_view.clone()).total, counts(in_view.filter(|it| it.observed.is_updated)).ready);
            let place = if name.is_empty() { String::new() } else { format!(" in stage {name}") };
            SyncState::Working(format!("version {version} is ready on {done} of {all} targets{place}"))
        }
    }
}
