//! Drives the planner through random edits, failures, outages and restarts, and checks its promises at every write.

use std::collections::BTreeSet;

use davit_api::{InstallSetSpec, OnRolloutFailure, Rollout, RolloutPhase, SetRevision, StageApproval};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::{Health, Observed, Plan, Standing, plan, stages, steer};

const SOAK: i64 = 10;
const MANUAL_STAGE: usize = 2;

#[derive(Clone, Debug)]
enum Step {
    /// Makes at most this many of the plan's writes, as a crash would.
    Reconcile(usize),
    Settle(usize),
    SettleAll,
    Tick(i64),
    Publish {
        is_bad: bool,
    },
    Lapse(usize),
    Outage(usize),
    Add(usize),
    Remove(usize),
    Move(usize, usize),
    Approve,
    Pause,
    Undo,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        14 => (0..12usize).prop_map(Step::Reconcile),
        4 => any::<usize>().prop_map(Step::Settle),
        8 => Just(Step::SettleAll),
        5 => (1..15i64).prop_map(Step::Tick),
        1 => prop::bool::weighted(0.4).prop_map(|is_bad| Step::Publish { is_bad }),
        2 => Just(Step::Approve),
        3 => prop_oneof![
            any::<usize>().prop_map(Step::Lapse),
            any::<usize>().prop_map(Step::Outage),
            (0..4usize).prop_map(Step::Add),
            any::<usize>().prop_map(Step::Remove),
            (any::<usize>(), 0..4usize).prop_map(|(target, stage)| Step::Move(target, stage)),
            Just(Step::Pause),
            Just(Step::Undo),
        ],
    ]
}

#[derive(Clone, Debug)]
struct Install {
    stage: usize,
    revision: String,
    health: Health,
    is_away: bool,
}

struct World {
    spec: InstallSetSpec,
    rollout: Rollout,
    installs: Vec<Install>,
    now: i64,
    bad: BTreeSet<String>,
    approved: BTreeSet<String>,
    taken_back: BTreeSet<String>,
    /// Each revision with the stages that it was seen to have proved itself in.
    proved: BTreeSet<(String, usize)>,
}

fn revision(number: u64) -> SetRevision {
    SetRevision { id: format!("{number}-x"), ..SetRevision::default() }
}

impl World {
    fn new(stages: &[usize], on_failure: OnRolloutFailure) -> Self {
        let spec = json!({"template": {"spec": {}}, "onFailure": on_failure, "stages": [
            {"name": "a", "soak": format!("{SOAK}s")},
            {"name": "b", "maxUnavailable": "50%", "tolerateUnreachable": 1},
            {"name": "c", "maxUnavailable": 2, "approval": "Manual", "soak": format!("{SOAK}s")},
        ]});
        let mut world = Self {
            spec: serde_json::from_value(spec).unwrap(),
            rollout: steer::start(None, revision(1)),
            installs: Vec::new(),
            now: 1000,
            bad: BTreeSet::new(),
            approved: BTreeSet::new(),
            taken_back: BTreeSet::new(),
            proved: BTreeSet::new(),
        };
        stages.iter().for_each(|stage| world.take(&Step::Add(*stage)));
        world
    }

    fn take(&mut self, step: &Step) {
        let count = self.installs.len().max(1);
        match *step {
            Step::Reconcile(most) => drop(self.reconcile(most)),
            Step::Settle(index) => self.settle(index % count),
            Step::SettleAll => (0..count).for_each(|index| self.settle(index)),
            Step::Tick(seconds) => self.now += seconds,
            Step::Publish { is_bad } => {
                let revision = revision(steer::next_number(Some(&self.rollout)));
                self.bad.extend(is_bad.then(|| revision.id.clone()));
                self.rollout = steer::start(Some(self.rollout.clone()), revision);
            }
            Step::Lapse(index) | Step::Outage(index) => {
                let Some(install) = self.installs.get_mut(index % count) else { return };
                install.is_away ^= matches!(step, Step::Outage(_));
                if install.health != Health::Absent {
                    install.health = Health::Changing;
                }
            }
            Step::Add(stage) => {
                self.installs.push(Install { stage, revision: String::new(), health: Health::Absent, is_away: false });
            }
            Step::Remove(index) if count > 1 => drop(self.installs.remove(index % count)),
            Step::Remove(_) => {}
            Step::Move(index, stage) => {
                self.installs.get_mut(index % count).into_iter().for_each(|it| it.stage = stage)
            }
            Step::Approve => {
                self.approved.insert(self.rollout.revision.id.clone());
                self.spec.approved =
                    Some(StageApproval { revision: self.rollout.revision.id.clone(), stage: "c".into() });
            }
            Step::Pause => self.spec.paused ^= true,
            Step::Undo => self.spec.undo_revision = self.rollout.revision.id.clone(),
        }
    }

    fn settle(&mut self, index: usize) {
        let Some(install) = self.installs.get_mut(index).filter(|it| it.health == Health::Changing) else { return };
        install.health = match (install.is_away, self.bad.contains(&install.revision)) {
            (true, _) => Health::Unreachable,
            (false, true) => Health::Failed { certain_at: self.now + 5 },
            (false, false) => Health::Ready { since: self.now },
        };
    }

    fn reconcile(&mut self, most: usize) -> Plan {
        // Every reconcile follows a restart: nothing is remembered but the status.
        self.rollout = serde_json::from_value(json!(self.rollout)).unwrap();
        steer::undo(&mut self.rollout, &self.spec.undo_revision);
        let observe = |install: &Install| {
            let is_updated = install.revision == self.rollout.goal().id;
            Observed {
                stage: install.stage,
                health: install.health,
                is_updated,
                was_changed: is_updated,
                refusal: None,
            }
        };
        let observed: Vec<_> = self.installs.iter().map(observe).collect();
        let plan = plan(&self.spec, &self.rollout, &observed, self.now, |_| String::new());
        self.check_progress(&plan.rollout);
        self.check_writes(&plan);
        self.rollout = plan.rollout.clone();
        if self.rollout.goal() != &self.rollout.revision {
            self.taken_back.insert(self.rollout.revision.id.clone());
        }
        for (index, revision) in plan.writes.iter().take(most) {
            let install = &mut self.installs[*index];
            (install.revision, install.health) = (revision.id.clone(), Health::Changing);
        }
        plan
    }

    /// A stage passes only when its targets have been Ready on the revision for the whole soak.
    fn check_progress(&mut self, next: &Rollout) {
        let id = &next.revision.id;
        for (index, stage) in stages(&self.spec).iter().enumerate() {
            let has_passed =
                next.phase == RolloutPhase::Complete || next.passed.get(&stage.name) == Some(&next.revision);
            if has_passed && self.proved.insert((id.clone(), index)) {
                let members = self.installs.iter().filter(|install| install.stage == index);
                let (away, here): (Vec<_>, Vec<_>) = members.partition(|install| install.health == Health::Unreachable);
                assert!(away.len() <= usize::from(stage.name == "b"), "{away:?}");
                for install in here {
                    let has_soaked =
                        matches!(install.health, Health::Ready { since } if self.now - since >= stage.soak_seconds);
                    assert!(install.revision == *id && has_soaked, "{install:?} at {}", self.now);
                }
            }
        }
    }

    fn check_writes(&self, plan: &Plan) {
        assert!(plan.writes.is_empty() || !self.spec.paused);
        assert_eq!(BTreeSet::from_iter(plan.writes.iter().map(|(index, _)| index)).len(), plan.writes.len());
        let is_unavailable = |it: &Install| matches!(it.health, Health::Changing | Health::Failed { .. });
        for (index, SetRevision { id, .. }) in &plan.writes {
            let install = &self.installs[*index];
            assert!(
                (0..install.stage).all(|stage| self.proved.contains(&(id.clone(), stage))),
                "{id} is early: {install:?}"
            );
            assert!(install.stage < MANUAL_STAGE || self.approved.contains(id), "{id} is not approved");
            assert!(!self.taken_back.contains(id), "{id} was taken back");
            if plan.rollout.phase == RolloutPhase::Progressing && *id == plan.rollout.revision.id {
                let reached = plan.stage.unwrap() + usize::from(plan.standing != Standing::AwaitingApproval);
                let has_failed = |it: &Install| it.revision == *id && matches!(it.health, Health::Failed { .. });
                assert!(!self.installs.iter().any(|it| it.stage < reached && has_failed(it)), "{id} is not halted");
            }
            if plan.rollout.phase == RolloutPhase::RollingBack {
                let is_left = |it: &Install| it.health != Health::Absent && it.revision != *id;
                assert!(
                    !self.installs.iter().any(|it| it.stage > install.stage && is_left(it)),
                    "a later stage is first"
                );
            }
        }
        for (index, stage) in stages(&self.spec).iter().enumerate() {
            let members: Vec<_> = self.installs.iter().filter(|install| install.stage == index).collect();
            let written = plan.writes.iter().map(|(index, revision)| (&self.installs[*index], revision));
            let is_risk = |(it, revision): &(&Install, &SetRevision)| match it.health {
                Health::Ready { .. } => true,
                Health::Absent => !self.proved.contains(&(revision.id.clone(), index)),
                _ => false,
            };
            let risked = written.filter(|(install, _)| install.stage == index).filter(is_risk).count();
            let unavailable = members.iter().filter(|install| is_unavailable(install)).count();
            assert!(risked == 0 || risked + unavailable <= stage.max_unavailable(members.len()), "{plan:?}");
        }
    }

    /// Lets everything go well, for as long as anything happens.
    fn run_out(&mut self) -> Standing {
        self.spec.paused = false;
        for install in self.installs.iter_mut().filter(|install| install.is_away) {
            install.is_away = false;
            install.health = if install.health == Health::Absent { Health::Absent } else { Health::Changing };
        }
        for _ in 0..self.installs.len() * 2 + 12 {
            [Step::Approve, Step::Reconcile(usize::MAX), Step::SettleAll, Step::Tick(SOAK)]
                .iter()
                .for_each(|it| self.take(it));
        }
        self.reconcile(0).standing
    }

    fn is_all_on(&self, id: &str) -> bool {
        self.installs.iter().all(|it| it.revision == id && matches!(it.health, Health::Ready { .. }))
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 300, ..Config::default() })]

    #[test]
    fn a_rollout_keeps_its_promises_and_ends(
        targets in prop::collection::vec(0..4usize, 1..14),
        rolls_back in any::<bool>(),
        starts_settled in any::<bool>(),
        steps in prop::collection::vec(step(), 0..150),
    ) {
        let mut world = World::new(&targets, if rolls_back { OnRolloutFailure::Rollback } else { OnRolloutFailure::Halt });
        if starts_settled {
            world.run_out();
            world.take(&Step::Publish { is_bad: false });
        }
        steps.iter().for_each(|step| world.take(step));

        world.take(&Step::Publish { is_bad: false });
        prop_assert_eq!(world.run_out(), Standing::Settled);
        let good = world.rollout.revision.id.clone();
        prop_assert!(world.is_all_on(&good) && world.rollout.phase == RolloutPhase::Complete);

        world.take(&Step::Publish { is_bad: true });
        let standing = world.run_out();
        prop_assert_eq!(world.is_all_on(&good), rolls_back);
        prop_assert_eq!(matches!(standing, Standing::Halted(_)), !rolls_back);
    }
}

#[test]
fn a_lapse_that_nobody_saw_restarts_the_soak() {
    let mut world = World::new(&[0, 1], OnRolloutFailure::Halt);
    let steps = [
        Step::Reconcile(9),
        Step::SettleAll,
        Step::Reconcile(9),
        Step::Tick(8),
        Step::Lapse(0),
        Step::SettleAll,
        Step::Tick(8),
    ];
    steps.iter().for_each(|step| world.take(step));
    assert_eq!(world.reconcile(9).standing, Standing::Soaking { until: 1000 + 8 + SOAK + 1 });
}

#[test]
fn a_failure_while_an_approval_is_awaited_restarts_the_soak() {
    let mut world = World::new(&[0, MANUAL_STAGE], OnRolloutFailure::Halt);
    [Step::Reconcile(9), Step::SettleAll, Step::Reconcile(9), Step::Tick(SOAK + 1)]
        .iter()
        .for_each(|step| world.take(step));
    assert_eq!(world.reconcile(9).standing, Standing::AwaitingApproval);
    world.installs[0].health = Health::Failed { certain_at: 0 };
    assert_eq!(world.reconcile(9).standing, Standing::Halted(0));
    [Step::Lapse(0), Step::Approve].iter().for_each(|step| world.take(step));
    assert_eq!(world.reconcile(9).standing, Standing::Updating);

    world.take(&Step::SettleAll);
    let (plan, until) = (world.reconcile(9), world.now + SOAK + 1);
    assert_eq!((plan.standing, plan.stage, plan.wake_at), (Standing::Soaking { until }, Some(0), Some(until)));
    assert_eq!(world.installs[1].health, Health::Absent);
    [Step::Tick(SOAK + 1), Step::Reconcile(9)].iter().for_each(|step| world.take(step));
    assert_eq!(world.installs[1].revision, "1-x");
}

#[test]
fn a_new_target_gets_what_its_stage_has_reached() {
    let mut world = World::new(&[0, 2], OnRolloutFailure::Halt);
    world.run_out();
    world.take(&Step::Publish { is_bad: false });
    for _ in 0..4 {
        [Step::Reconcile(9), Step::SettleAll, Step::Tick(SOAK)].iter().for_each(|step| world.take(step));
    }
    [Step::Publish { is_bad: false }, Step::Add(1), Step::Add(2), Step::Reconcile(9)]
        .iter()
        .for_each(|step| world.take(step));
    assert_eq!(Vec::from_iter(world.installs.iter().map(|it| it.revision.as_str())), ["3-x", "1-x", "2-x", "1-x"]);
}
