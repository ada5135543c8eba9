//! Which installs a set writes next. It is a function of the spec, the stored rollout, the installs and the clock.

use davit_api::{InstallSetSpec, OnRolloutFailure, Rollout, RolloutPhase, SetRevision, Timestamp};

use super::stages::{Stage, stages};
use super::steer::take_back;

/// Times are whole seconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Absent,
    Changing,
    Ready {
        since: i64,
    },
    /// From `certain_at` on, it is no passing trouble.
    Failed {
        certain_at: i64,
    },
    Unreachable,
}

/// The install cannot be written. That changes nothing that runs, so it holds its stage and halts no other target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Stands,
    MayRetry,
}

/// One target, as against the rollout's goal.
#[derive(Clone, Copy, Debug)]
pub struct Observed {
    pub stage: usize,
    pub health: Health,
    pub is_updated: bool,
    /// Whether it was written for that revision, and does not merely look the same in it.
    pub was_changed: bool,
    pub refusal: Option<Refusal>,
}

/// What the rollout is doing, or waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    NoTargets,
    Paused,
    AwaitingApproval,
    Updating,
    Soaking {
        until: i64,
    },
    /// By the target with this index.
    Halted(usize),
    RollingBack,
    /// The rollout has ended, and so has all its work.
    Settled,
}

#[derive(Debug)]
pub struct Plan {
    /// It must be stored before any of the writes is made.
    pub rollout: Rollout,
    /// Targets by index, each with the revision that it gets. Any of them may be left for a later plan.
    pub writes: Vec<(usize, SetRevision)>,
    pub standing: Standing,
    /// The index of the stage at work.
    pub stage: Option<usize>,
    /// When time alone will change the plan.
    pub wake_at: Option<i64>,
}

struct Planner<'a> {
    spec: &'a InstallSetSpec,
    stages: Vec<Stage>,
    targets: &'a [Observed],
    now: i64,
    plan: Plan,
}

/// If the plan's rollout has another goal, the targets have to be observed again. `cause` words a target's failure.
pub fn plan(
    spec: &InstallSetSpec,
    rollout: &Rollout,
    targets: &[Observed],
    now: i64,
    cause: impl Fn(usize) -> String,
) -> Plan {
    let plan =
        Plan { rollout: rollout.clone(), writes: Vec::new(), standing: Standing::Updating, stage: None, wake_at: None };
    let mut planner = Planner { spec, stages: stages(spec), targets, now, plan };
    planner.plan.standing = match rollout.phase {
        _ if spec.paused => {
            planner.plan.stage = planner.active_stage().filter(|_| rollout.phase == RolloutPhase::Progressing);
            Standing::Paused
        }
        // A revision that no target has proved must not pass for completed.
        _ if targets.is_empty() => Standing::NoTargets,
        RolloutPhase::Progressing => planner.forward(cause),
        RolloutPhase::RollingBack => planner.back(),
        RolloutPhase::RolledBack if rollout.completed.is_none() => Standing::Settled,
        RolloutPhase::Complete | RolloutPhase::RolledBack => planner.keep(),
    };
    planner.plan
}

impl Observed {
    fn is_unavailable(&self) -> bool {
        matches!(self.health, Health::Changing | Health::Failed { .. })
    }

    fn can_be_written(&self) -> bool {
        !self.is_updated && self.refusal != Some(Refusal::Stands)
    }

    fn ready_since(&self) -> Option<i64> {
        let Health::Ready { since } = self.health else { return None };
        Some(since).filter(|_| self.is_updated && self.refusal.is_none())
    }
}

impl<'a> Planner<'a> {
    fn members(&self, stage: usize) -> impl Iterator<Item = (usize, &'a Observed)> + Clone + use<'a> {
        self.targets.iter().enumerate().filter(move |(_, target)| target.stage == stage)
    }

    fn active_stage(&self) -> Option<usize> {
        let Rollout { passed, revision, .. } = &self.plan.rollout;
        self.stages.iter().position(|stage| passed.get(&stage.name) != Some(revision))
    }

    fn forward(&mut self, cause: impl Fn(usize) -> String) -> Standing {
        while let Some(active) = self.active_stage() {
            self.plan.stage = Some(active);
            let has_started = self.plan.rollout.started_stage == self.stages[active].name;
            if let Some(standing) = self.on_failure(active + usize::from(has_started), &cause) {
                return standing;
            }
            let (stage, rollout) = (&self.stages[active], &self.plan.rollout);
            let approved = self.spec.approved.as_ref().map(|it| (&it.revision, &it.stage));
            let standing = if has_started {
                self.soak(active)
            } else if stage.is_manual && approved != Some((&rollout.revision.id, &stage.name)) {
                Some(Standing::AwaitingApproval)
            } else if let Some(standing) = self.soak_again_before(active) {
                Some(standing)
            } else {
                let rollout = &mut self.plan.rollout;
                (rollout.started_stage, rollout.soaking_since) = (self.stages[active].name.clone(), None);
                continue;
            };
            let Some(standing) = standing else {
                let rollout = &mut self.plan.rollout;
                rollout.passed.insert(self.stages[active].name.clone(), rollout.revision.clone());
                rollout.soaking_since = None;
                continue;
            };
            (0..active).for_each(|stage| self.bring(stage, |target| target.health == Health::Absent));
            if has_started {
                self.bring(active, |_| false);
            }
            self.create_behind(active + usize::from(has_started));
            return standing;
        }
        let Rollout { revision, completed, .. } = std::mem::take(&mut self.plan.rollout);
        let (phase, previous, completed) = (RolloutPhase::Complete, completed, Some(revision.clone()));
        (self.plan.rollout, self.plan.stage) =
            (Rollout { phase, revision, completed, previous, ..Rollout::default() }, None);
        self.keep()
    }

    /// Halts or turns back, if a target in one of the first `reached` stages has failed with this revision.
    fn on_failure(&mut self, reached: usize, cause: impl Fn(usize) -> String) -> Option<Standing> {
        let failed = self.targets.iter().enumerate().filter(|(_, it)| it.stage < reached && it.is_updated);
        let failed = failed.filter_map(|(index, target)| match target.health {
            Health::Failed { certain_at } => Some((!target.was_changed, certain_at, index)),
            _ => None,
        });
        let (is_bystander, certain_at, index) = failed.min()?;
        self.plan.rollout.soaking_since = None;
        if self.spec.on_failure == Some(OnRolloutFailure::Rollback)
            && self.plan.rollout.completed.is_some()
            && !is_bystander
        {
            if certain_at <= self.now {
                take_back(&mut self.plan.rollout, &cause(index));
                return Some(Standing::RollingBack);
            }
            self.plan.wake_at = Some(certain_at);
        }
        self.create_behind(0);
        Some(Standing::Halted(index))
    }

    /// `None` once the stage has passed.
    fn soak(&mut self, stage: usize) -> Option<Standing> {
        let Some(ready_since) = self.all_ready_since(stage) else {
            self.plan.rollout.soaking_since = None;
            return Some(Standing::Updating);
        };
        let (seconds, stored) = (self.stages[stage].soak_seconds, &mut self.plan.rollout.soaking_since);
        if seconds == 0 || self.targets.iter().all(|target| target.stage != stage) {
            return None;
        }
        // An install's own time tells of a lapse that happened while no controller looked.
        let since = stored.as_ref().map_or(self.now, Timestamp::unix_seconds).max(ready_since);
        *stored = jiff::Timestamp::from_second(since).ok().map(Into::into);
        // A stored time is up to a second early.
        let until = since.saturating_add(seconds).saturating_add(1);
        self.plan.wake_at = Some(until).filter(|until| *until > self.now);
        self.plan.wake_at.map(|until| Standing::Soaking { until })
    }

    /// The stage before `next` may have lapsed since it passed, while an approval was awaited. `None` if it is sound.
    fn soak_again_before(&mut self, next: usize) -> Option<Standing> {
        let stage = self.targets.iter().map(|target| target.stage).filter(|stage| *stage < next).max()?;
        let seconds = self.stages[stage].soak_seconds;
        let standing = match self.all_ready_since(stage) {
            None => Standing::Updating,
            Some(since) => {
                let until = since.saturating_add(seconds).saturating_add(1);
                if seconds == 0 || until <= self.now {
                    return None;
                }
                self.plan.wake_at = Some(until);
                Standing::Soaking { until }
            }
        };
        self.plan.stage = Some(stage);
        Some(standing)
    }

    /// `None` unless every target is updated and Ready, apart from the unreachable ones that the stage tolerates.
    fn all_ready_since(&self, stage: usize) -> Option<i64> {
        let (away, here): (Vec<_>, Vec<_>) = self.members(stage).partition(|(_, it)| it.health == Health::Unreachable);
        let since = here.iter().try_fold(0, |since, (_, target)| Some(target.ready_since()?.max(since)));
        since.filter(|_| away.len() <= self.stages[stage].tolerated(away.len() + here.len()))
    }

    /// Writes the goal to as many of a stage as `maxUnavailable` allows, and to those that `is_exempt`.
    fn bring(&mut self, stage: usize, is_exempt: impl Fn(&Observed) -> bool) {
        self.bring_only(stage, |_| true, is_exempt);
    }

    fn bring_only(&mut self, stage: usize, is_due: impl Fn(&Observed) -> bool, is_exempt: impl Fn(&Observed) -> bool) {
        let members = self.members(stage);
        let unavailable = members.clone().filter(|(_, target)| target.is_unavailable()).count();
        let room = self.stages[stage].max_unavailable(members.clone().count()).saturating_sub(unavailable);
        // One that is unavailable already has nothing to lose, and this may be its fix.
        let due = members.filter(|(_, target)| target.can_be_written() && is_due(target));
        let (free, mut waiting): (Vec<_>, Vec<_>) = due.partition(|(_, it)| it.is_unavailable() || is_exempt(it));
        waiting.sort_by_key(|(_, target)| (target.refusal.is_some(), target.health == Health::Unreachable));
        let goal = self.plan.rollout.goal();
        self.plan.writes.extend(free.iter().chain(waiting.iter().take(room)).map(|(index, _)| (*index, goal.clone())));
    }

    /// A new target, from stage `first` on, gets the last earlier revision that its stage has passed.
    fn create_behind(&mut self, first: usize) {
        let Rollout { passed, completed, revision, .. } = &self.plan.rollout;
        for (index, target) in self.targets.iter().enumerate() {
            let earlier =
                || passed.get(&self.stages[target.stage].name).filter(|it| *it != revision).or(completed.as_ref());
            if target.stage >= first && target.health == Health::Absent && target.can_be_written() {
                self.plan.writes.extend(earlier().map(|revision| (index, revision.clone())));
            }
        }
    }

    fn back(&mut self) -> Standing {
        let is_under_way = |target: &&Observed| match (target.health, target.refusal) {
            (Health::Absent, _) | (_, Some(_)) => false,
            (health, None) => !target.is_updated || (health == Health::Changing && target.was_changed),
        };
        self.plan.stage = self.targets.iter().filter(is_under_way).map(|target| target.stage).max();
        let Some(stage) = self.plan.stage else {
            self.plan.rollout.phase = RolloutPhase::RolledBack;
            return self.keep();
        };
        // A cluster that comes back must not find the revision that failed.
        self.bring_only(stage, |target| target.health != Health::Absent, |target| target.health == Health::Unreachable);
        Standing::RollingBack
    }

    /// With no rollout under way, new targets get the goal at once, and those that strayed from it in turn.
    fn keep(&mut self) -> Standing {
        let all = 0..self.stages.len();
        all.clone().for_each(|stage| self.bring(stage, |target| target.health == Health::Absent));
        if all.into_iter().all(|stage| self.all_ready_since(stage).is_some()) {
            Standing::Settled
        } else {
            Standing::Updating
        }
    }
}
