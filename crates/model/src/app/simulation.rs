//! A worker, a user and a cluster of three objects, with no I/O. It checks the state machine's promises as it goes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use davit_api::{AppStatus, Approval, DriftPolicy, OnFailure, PendingPlan, StoredRender, Tests};

use super::simulated_hooks::Hooks;
use super::*;
use crate::schedule::Cause;
use crate::upgrades::Calendar;
use crate::{Failure, Reason, Waiting};

/// The objects are applied in this order, so a hook that fails must keep the workload as it is.
pub const HOOK: usize = 1;
pub const WORKLOAD: usize = 2;
const MOST_ACTIONS: usize = 120;

/// What a render is made from. Its version decides how it fares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Input {
    pub version: u8,
    pub values: u8,
}

impl Input {
    fn renders(self) -> bool {
        self.version % 8 != 7
    }

    fn fails_its_hook(self) -> bool {
        self.version % 4 == 2 || self.values % 8 == 5
    }

    fn is_random(self) -> bool {
        self.version % 8 == 3
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Event {
    Version(u8),
    Values(u8),
    Approve,
    Manual(bool),
    Rollback(bool),
    Report(bool),
    Kick,
    Pause(bool),
    Dependency(bool),
    SourceDown(bool),
    /// The next so many writes of objects or of the status meet an API server that is down.
    Outage(u8),
    Drift(usize),
    LoseSecrets,
    /// The worker is killed after so many more actions.
    Crash(u8),
    Wait(u16),
    /// Whether changes go out only in the first ten minutes of each half hour.
    Window(bool),
    /// A freeze of so many seconds from now, in place of any other.
    Freeze(u16),
}

pub struct World {
    pub spec: Spec,
    pub input: Input,
    pub observed: Observed,
    /// As the API server has it.
    pub status: AppStatus,
    /// What each object was last written from. `None` if it is gone.
    pub objects: [Option<Input>; 3],
    pub ending: Option<Ending>,
    /// Each input that a sync began to apply for the first time, or again.
    pub attempts: Vec<Input>,
    pub hooks: Hooks,
    pub times: Times,
    now: Instant,
    /// The worker's copy of the status.
    working: AppStatus,
    /// What each object would be but for drift.
    inventory: [Option<Input>; 3],
    /// Each holds a render and the key.
    secrets: BTreeMap<String, (Input, u32)>,
    made: BTreeMap<String, Input>,
    planned: Option<StoredRender>,
    /// Digests are made with it. The worker knows it until it restarts.
    key: u32,
    knows_key: bool,
    serial: u32,
    is_kicked: bool,
    seen: (Option<i64>, u8),
    dependency_is_ready: bool,
    source_is_down: bool,
    outage: u8,
    crash_in: Option<u8>,
    /// Inputs that a person has approved, or that were taken on under automatic approval.
    allowed: BTreeSet<Input>,
    /// The input that was rolled back, until a person asks for something.
    rolled_back: Option<Input>,
}

/// The clock, the window and the freeze, in seconds. It tells by its own sums whether a change may go out.
#[derive(Default)]
pub struct Times {
    pub now: i64,
    has_window: bool,
    freeze: std::ops::Range<i64>,
    has_succeeded: bool,
    /// The render that a person approved, until it is applied.
    approved: Option<String>,
}

impl Times {
    fn is_open(&self) -> bool {
        (!self.has_window || self.now % 1800 < 600) && !self.freeze.contains(&self.now)
    }

    fn at(second: i64) -> jiff::Timestamp {
        jiff::Timestamp::from_second(1_800_000_000 + second).unwrap()
    }

    fn calendar(&self) -> Calendar {
        let duration = Some(Duration::from_secs(600).into());
        let window = davit_api::Window { schedule: "*/30 * * * *".into(), duration, ..Default::default() };
        let [from, until] = [self.freeze.start, self.freeze.end].map(|second| Self::at(second).to_string());
        let freeze = davit_api::Freeze { from, until, ..Default::default() };
        let own = davit_api::Upgrades {
            windows: Vec::from_iter(self.has_window.then_some(window)),
            freezes: Vec::from_iter((!self.freeze.is_empty()).then_some(freeze)),
            ..Default::default()
        };
        Calendar::new(&own, &Default::default()).unwrap()
    }
}

fn down() -> Outcome {
    Outcome::Failed(Failure::new(Reason::ClusterUnavailable, "no answer"))
}

impl World {
    pub fn new() -> Self {
        let spec = Spec {
            uid: None,
            generation: Some(1),
            revision: 1,
            request_digest: "1".into(),
            package_version: "0".into(),
            deletion: Deletion::NotAsked,
            is_paused: false,
            is_diff_run: false,
            approval: Approval::Automatic,
            approved_plan: String::new(),
            calendar: Ok(Calendar::default()),
            has_lost_good_render: false,
            on_failure: OnFailure::Rollback,
            tests: Tests::AfterChange,
            is_test_due: false,
            drift_policy: DriftPolicy::Repair,
            sync_period: Duration::from_secs(600),
            ways_back: Vec::new(),
            jitter: Duration::ZERO,
        };
        Self {
            spec,
            input: Input { version: 0, values: 0 },
            observed: Observed::default(),
            status: AppStatus::default(),
            objects: [None; 3],
            ending: None,
            attempts: Vec::new(),
            hooks: Hooks::default(),
            times: Times::default(),
            now: Instant::now(),
            working: AppStatus::default(),
            inventory: [None; 3],
            secrets: BTreeMap::new(),
            made: BTreeMap::new(),
            planned: None,
            key: 0,
            knows_key: true,
            serial: 0,
            is_kicked: false,
            seen: (None, 0),
            dependency_is_ready: true,
            source_is_down: false,
            outage: 0,
            crash_in: None,
            allowed: BTreeSet::new(),
            rolled_back: None,
        }
    }

    pub fn state(&self) -> AppState {
        AppState::read(&self.status)
    }

    /// Lets the worker answer `event`, until it sleeps.
    pub fn happen(&mut self, event: Event) {
        match event {
            Event::Version(version) => {
                self.rolled_back.take_if(|_| version != self.input.version);
                self.input.version = version;
                self.edit(|spec| spec.package_version = version.to_string());
            }
            Event::Values(values) => {
                self.rolled_back.take_if(|_| values != self.input.values);
                self.input.values = values;
                self.observed.causes.add(Cause::Input);
            }
            Event::Approve => {
                if let Some(Proposal { plan, render }) = self.state().proposal {
                    self.allowed.insert(self.made[&render.digest]);
                    self.times.approved = Some(render.digest);
                    self.touch(|spec| spec.approved_plan = plan.digest);
                }
            }
            Event::Manual(on) => {
                self.edit(|spec| spec.approval = if on { Approval::Manual } else { Approval::Automatic })
            }
            Event::Rollback(on) => {
                self.rolled_back.take_if(|_| !on);
                self.edit(|spec| spec.on_failure = if on { OnFailure::Rollback } else { OnFailure::Retry });
            }
            Event::Report(on) => {
                self.edit(|spec| spec.drift_policy = if on { DriftPolicy::Report } else { DriftPolicy::Repair })
            }
            Event::Kick | Event::Pause(false) => {
                (self.is_kicked, self.rolled_back) = (true, None);
                self.touch(|spec| spec.is_paused = false);
            }
            Event::Pause(true) => self.touch(|spec| spec.is_paused = true),
            Event::Dependency(is_ready) => {
                self.dependency_is_ready = is_ready;
                self.observed.causes.add(Cause::Unblocked);
            }
            Event::SourceDown(is_down) => self.source_is_down = is_down,
            Event::Outage(writes) => self.outage = writes,
            Event::Drift(object) => {
                self.objects[object] = None;
                self.observed.causes.add(Cause::Drift);
            }
            Event::LoseSecrets => self.secrets.clear(),
            Event::Crash(actions) => self.crash_in = Some(actions),
            Event::Wait(seconds) => {
                self.now += Duration::from_secs(seconds.into());
                self.times.now += i64::from(seconds);
            }
            Event::Window(on) => {
                self.times.has_window = on;
                let calendar = self.times.calendar();
                self.edit(|spec| spec.calendar = Ok(calendar));
            }
            // This one is the controller's, so the App's spec stays as it is.
            Event::Freeze(seconds) => {
                self.times.freeze = self.times.now..self.times.now + i64::from(seconds);
                (self.spec.calendar, self.spec.revision) = (Ok(self.times.calendar()), self.spec.revision + 1);
            }
        }
        self.work();
    }

    /// Ends every outage, and lets all that is due happen.
    pub fn calm_down(&mut self) {
        (self.outage, self.crash_in, self.source_is_down) = (0, None, false);
        (0..4).for_each(|_| self.happen(Event::Wait(700)));
    }

    fn touch(&mut self, change: impl FnOnce(&mut Spec)) {
        change(&mut self.spec);
        self.spec.revision += 1;
        self.spec.generation = self.spec.generation.map(|generation| generation + 1);
    }

    fn edit(&mut self, change: impl FnOnce(&mut Spec)) {
        self.touch(change);
        self.spec.request_digest = self.spec.revision.to_string();
    }

    fn work(&mut self) {
        let mut done = Vec::new();
        loop {
            assert!(done.len() < MOST_ACTIONS, "the worker does not come to rest: {done:#?}");
            let state = AppState::read(&self.working);
            self.observed.time = Times::at(self.times.now);
            self.spec.has_lost_good_render = self.working.lost_good_render;
            let action = next(&self.spec, &state, &self.observed, self.now);
            self.check_times(&state, &action);
            if let Action::Sleep(until) = action {
                return assert!(until.is_some_and(|until| until > self.now) && self.observed.stage().is_none());
            }
            self.observed.begin(&self.spec, &action);
            let outcome = self.act(&state, &action);
            let now = after(AppState { hooks: self.working.hooks.clone(), ..state.clone() }, &action, &outcome);
            self.check(&state, &action, &now);
            self.working.lost_good_render |= matches!((&action, &outcome), (Action::RollBack(..), Outcome::Lost(_)));
            now.clone().write(&mut self.working);
            assert_eq!(AppState::read(&self.working), now, "the state does not read back");
            if matches!((&action, &outcome), (Action::Repair(_), Outcome::Lost(_))) {
                self.status = self.working.clone();
            }
            self.observed.end(&self.spec, &action, outcome, self.now);
            // Between tasks a worker reads the App again, so what it could not write is gone.
            if self.observed.stage().is_none() && !matches!(action, Action::Note(_)) {
                self.working = self.status.clone();
            }
            if self.crash_in.take_if(|left| std::mem::replace(left, left.saturating_sub(1)) == 0).is_some() {
                (self.observed, self.working, self.knows_key) = (Observed::default(), self.status.clone(), false);
            } else if action == Action::Pause {
                return;
            }
            done.push(action);
        }
    }

    fn check(&mut self, before: &AppState, action: &Action, now: &AppState) {
        let good = |state: &AppState| state.release.good().map(|render| render.package_digest.clone());
        let may_lose_good = matches!(
            action,
            Action::Apply(_) | Action::Complete | Action::RollBack(..) | Action::Note(_) | Action::Store(_)
        );
        assert!(may_lose_good || good(before) == good(now), "{action:?} let the good render go before all was applied");
        assert!(
            self.objects[WORKLOAD].is_none_or(|input| !input.fails_its_hook()),
            "{action:?} went past a failed hook"
        );
        for input in self.objects.iter().flatten() {
            assert!(self.allowed.contains(input), "{action:?} applied {input:?}, which nobody approved");
        }
    }

    /// No change is applied in a freeze, or outside a window, without approval. And none sleeps through its opening.
    fn check_times(&mut self, state: &AppState, action: &Action) {
        self.times.has_succeeded |= self.state().release.good().is_some();
        let input = |render: &StoredRender| (render.package_digest.clone(), render.input_versions.clone());
        match action {
            Action::Plan(render, _) if state.release.in_force() != Some(render) => {
                let mut known = [state.release.in_force(), state.release.good()].into_iter().flatten();
                let is_known = known.any(|known| {
                    input(known) == input(render) || self.made.get(&known.digest) == self.made.get(&render.digest)
                });
                let is_rollback = matches!(state.release, Release::RollingBack { .. }) && render.is_restored();
                let is_approved = match self.spec.approval {
                    Approval::Manual => self.allowed.contains(&self.made[&render.digest]),
                    Approval::Automatic => self.times.approved.as_ref() == Some(&render.digest),
                };
                assert!(
                    self.times.is_open() || !self.times.has_succeeded || is_known || is_rollback || is_approved,
                    "{render:?} goes out at a time when it may not"
                );
            }
            Action::Apply(_) => {
                self.times.approved.take_if(|it| self.planned.as_ref().is_some_and(|render| render.digest == *it));
            }
            Action::Sleep(Some(until)) => {
                let opening = state.proposal.as_ref().and_then(|it| it.plan.not_before.as_ref());
                let wait = opening.map(|it| it.get().duration_since(self.observed.time)).filter(|it| it.is_positive());
                assert!(wait.is_none_or(|wait| *until <= self.now + wait.unsigned_abs()), "it sleeps past the opening");
            }
            _ => {}
        }
    }

    fn is_down(&mut self) -> bool {
        let is_down = self.outage > 0;
        self.outage = self.outage.saturating_sub(1);
        is_down
    }

    fn write_status(&mut self) -> Outcome {
        if self.is_down() {
            return down();
        }
        let before = self.state();
        (self.status, self.is_kicked) = (self.working.clone(), false);
        let state = self.state();
        if let (Some(attempt), Release::RollingBack { .. }) = (before.release.attempt(), &state.release) {
            // Only what the spec still asks for is at stake.
            self.rolled_back = self
                .made
                .get(&attempt.render.digest)
                .copied()
                .filter(|input| *input == self.input)
                .or(self.rolled_back);
        }
        Outcome::Done
    }

    fn load(&self, render: &StoredRender) -> Result<Input, Outcome> {
        self.secrets.get(&render.secrets[0]).map(|(input, _)| *input).ok_or_else(|| Outcome::Lost(render.clone()))
    }

    fn store(&mut self, render: &StoredRender) -> StoredRender {
        self.serial += 1;
        self.secrets.insert(self.serial.to_string(), (self.made[&render.digest], self.key));
        StoredRender { secrets: vec![self.serial.to_string()], ..render.clone() }
    }

    fn render(&mut self, input: Input, is_restored: bool) -> Outcome {
        if self.source_is_down {
            return Outcome::Failed(Failure::new(Reason::FetchFailed, "no answer"));
        } else if !input.renders() {
            return Outcome::Failed(Failure::new(Reason::TemplateFailed, "division by zero"));
        }
        self.serial += 1;
        let (key, noise) = (self.key, if input.is_random() { self.serial } else { 0 });
        let render = StoredRender {
            digest: format!("{key} {input:?} {noise}"),
            input_digest: format!("{key} {input:?}"),
            package_digest: input.version.to_string(),
            values_digest: format!("{key} {}", input.values),
            spec_digest: self.spec.request_digest.clone(),
            package_version: input.version.to_string(),
            input_versions: input.values.to_string(),
            hooks: input.hook_counts(),
            restored_spec: if is_restored { "recipe".into() } else { String::new() },
            ..StoredRender::default()
        };
        self.made.insert(render.digest.clone(), input);
        Outcome::Rendered(Offer { render, is_repeatable: !input.is_random() })
    }

    fn act(&mut self, state: &AppState, action: &Action) -> Outcome {
        self.try_act(state, action).unwrap_or_else(|outcome| outcome)
    }

    fn try_act(&mut self, state: &AppState, action: &Action) -> Result<Outcome, Outcome> {
        Ok(match action {
            Action::Sleep(_) | Action::Delete | Action::Test | Action::Tidy | Action::Complete | Action::Note(_) => {
                Outcome::Done
            }
            Action::Pause => self.write_status(),
            Action::CompareInputs if self.seen.1 == self.input.values => Outcome::Done,
            Action::CompareInputs => Outcome::InputChanged,
            Action::StartSync { trusts_watches } => Outcome::Started(self.start(state, *trusts_watches)),
            Action::CheckDependencies => {
                self.observed.is_blocked = !self.dependency_is_ready;
                let waiting = Waiting { reason: Reason::DependencyNotReady, message: String::new() };
                Outcome::Dependencies((!self.dependency_is_ready).then_some(waiting))
            }
            Action::Render(Source::Spec) => self.render(self.input, false),
            // The values are in one Secret, so the earlier ones cannot be read again.
            Action::Render(_) => {
                let version = state.release.in_force().unwrap().package_version.parse().unwrap();
                self.render(Input { version, ..self.input }, true)
            }
            Action::Propose(render) => {
                let plan = PendingPlan {
                    digest: self.spec.plan_digest(state.release.in_force(), render),
                    ..Default::default()
                };
                Outcome::Proposed(Proposal { plan, render: self.store(render) }.into())
            }
            Action::Store(render) => Outcome::Stored(self.store(render)),
            Action::Plan(render, _) => {
                let stored =
                    if render.is_stored() { self.load(render).map(|_| render.clone())? } else { self.store(render) };
                if self.spec.approval == Approval::Automatic {
                    self.allowed.insert(self.made[&render.digest]);
                }
                assert!(
                    self.dependency_is_ready || state.release.in_force() == Some(render),
                    "a dependency is not ready"
                );
                self.planned = Some(stored.clone());
                Outcome::Stored(stored)
            }
            Action::Commit(_) => {
                self.serial += 1;
                self.working
                    .hooks
                    .iter_mut()
                    .filter(|it| it.id.is_empty())
                    .for_each(|it| it.id = self.serial.to_string());
                self.write_status()
            }
            Action::Hook(step, _) => match self.write_status() {
                Outcome::Done => {
                    let (input, written) = (self.made[&state.release.in_force().unwrap().digest], self.state());
                    self.hooks.take(step, input, &written, self.inventory == [Some(input); 3])
                }
                unwritten => unwritten,
            },
            Action::Apply(_) => self.apply(state),
            Action::RollBack(good, _) if !good.is_stored() => Outcome::Lost(good.clone()),
            Action::RollBack(good, _) => {
                if !good.is_restored() {
                    self.load(good)?;
                }
                Outcome::Stored(StoredRender { restored_spec: "recipe".into(), ..good.clone() })
            }
            Action::Repair(passes) => self.repair(passes)?,
            Action::Finish(ending) => {
                self.ending = Some(ending.clone());
                self.write_status()
            }
        })
    }

    fn start(&mut self, state: &AppState, trusts_watches: bool) -> Started {
        let renders = [state.release.in_force(), state.release.good(), state.proposal.as_ref().map(|it| &it.render)];
        let mut names = renders.into_iter().flatten().flat_map(|render| &render.secrets);
        if !std::mem::replace(&mut self.knows_key, true) {
            let kept = names.find_map(|name| self.secrets.get(name)).map(|(_, key)| *key);
            self.serial += 1;
            self.key = kept.unwrap_or(self.serial);
        }
        let id = std::mem::replace(&mut self.working.digest_key_id, self.key.to_string());
        let lost_key = !id.is_empty() && id != self.working.digest_key_id;
        let seen = std::mem::replace(&mut self.seen, (self.spec.generation, self.input.values));
        Started {
            is_kicked: self.is_kicked,
            has_new_input: seen != self.seen,
            is_settled: trusts_watches && self.objects == self.inventory && self.observed.failures == 0,
            is_unchanged: false,
            input_versions: self.input.values.to_string(),
            lost_key,
            ..Started::default()
        }
    }

    fn apply(&mut self, state: &AppState) -> Outcome {
        let render = self.planned.take().unwrap();
        assert_eq!(self.state().release.in_force(), Some(&render), "a render is applied before the status has it");
        let input = self.made[&render.digest];
        assert_ne!(Some(input), self.rolled_back, "the input that was rolled back is tried again");
        Hooks::check_apply(state.hooks.as_ref());
        self.attempts.extend(state.release.attempt().map(|_| input));
        for object in 0..self.objects.len() {
            if self.is_down() {
                return down();
            }
            (self.objects[object], self.inventory[object]) = (Some(input), Some(input));
            if object == HOOK && input.fails_its_hook() {
                return Outcome::Failed(Failure::new(Reason::ObjectFailed, "the hook failed"));
            }
        }
        Outcome::Applied(Vec::new())
    }

    fn repair(&mut self, passes: &[(RepairScope, StoredRender)]) -> Result<Outcome, Outcome> {
        let mut attempted = None;
        for (scope, render) in passes {
            let input = self.load(render)?;
            for (object, applied) in self.objects.iter_mut().zip(&mut self.inventory) {
                let is_in_scope = match scope {
                    RepairScope::All => applied.is_some(),
                    RepairScope::Reached => *applied == Some(input),
                    RepairScope::Unreached => applied.is_some() && *applied != attempted,
                };
                if is_in_scope && object != applied && self.spec.drift_policy == DriftPolicy::Repair {
                    (*object, *applied) = (Some(input), Some(input));
                }
            }
            attempted = Some(input);
        }
        let is_gone = self.objects[WORKLOAD].is_none() && self.spec.drift_policy == DriftPolicy::Report;
        Ok(Outcome::Checked(is_gone.then(|| "the workload is gone".to_owned())))
    }
}
