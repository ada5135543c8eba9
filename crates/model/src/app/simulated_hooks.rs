//! A chart's hooks in the simulation. Each is a Job that is deleted once its event is over.

use std::collections::{BTreeMap, BTreeSet};

use davit_api::{HookCount, HookEvent, HookProgress};

use super::hooks::HookStep;
use super::simulation::Input;
use super::{AppState, Outcome, Release};
use crate::{Failure, Reason};

const EACH_EVENT: u32 = 2;

impl Input {
    pub fn has_hooks(self) -> bool {
        !matches!(self.version, 0 | 6)
    }

    /// The second hook of this event fails.
    pub fn failing_event(self) -> Option<HookEvent> {
        match self.version {
            5 => Some(HookEvent::PostUpgrade),
            9 => Some(HookEvent::PreUpgrade),
            8 => Some(HookEvent::Test),
            _ => None,
        }
    }

    pub fn hook_counts(self) -> Vec<HookCount> {
        let count = |event| self.has_hooks().then_some(HookCount { event, count: EACH_EVENT });
        HookEvent::ALL.into_iter().filter_map(count).collect()
    }
}

#[derive(Default)]
pub struct Hooks {
    /// The version, event and index of each Job that was started.
    pub started: Vec<(u8, HookEvent, u32)>,
    /// The id and the count of failures that each was made with.
    jobs: BTreeMap<(HookEvent, u32), (String, u32)>,
    succeeded: BTreeSet<(String, HookEvent, u32)>,
}

impl Hooks {
    /// `written` is the state as the API server has it.
    pub fn take(&mut self, step: &HookStep, input: Input, written: &AppState, is_applied: bool) -> Outcome {
        let HookStep { id, event, index, is_cleanup, failures } = step.clone();
        assert!(!id.is_empty() && written.hooks.as_ref().is_some_and(|it| it.id == id), "{step:?} is not on record");
        assert!(written.release.attempt().is_some() || matches!(written.release, Release::RollingBack { .. }));
        let is_install = matches!(event, HookEvent::PreInstall | HookEvent::PostInstall);
        assert!(!is_install || written.release.good().is_none(), "{step:?} runs in an upgrade");
        assert!(event.is_before() || is_applied, "{step:?} runs ahead of the objects");
        assert!((0..index).all(|at| self.succeeded.contains(&(id.clone(), event, at))), "{step:?} is out of turn");
        if is_cleanup {
            self.jobs.retain(|(own, _), _| *own != event);
            return Outcome::Done;
        }
        let fails = input.failing_event() == Some(event) && index == 1;
        let is_there = self.jobs.get(&(event, index)).is_some_and(|it| it.0 == id && (!fails || it.1 == failures));
        if !is_there {
            self.jobs.insert((event, index), (id.clone(), failures));
            self.started.push((input.version, event, index));
            assert!(fails || self.succeeded.insert((id, event, index)), "{step:?} runs twice for one change");
        }
        if fails { Outcome::Failed(Failure::new(Reason::HookFailed, "exit code 1")) } else { Outcome::Done }
    }

    /// Objects are applied only once the hooks ahead of them have succeeded.
    pub fn check_apply(progress: Option<&HookProgress>) {
        assert!(!progress.and_then(|it| it.event).is_some_and(HookEvent::is_before), "applied ahead of {progress:?}");
    }
}
