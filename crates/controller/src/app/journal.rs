//! What a run notes down for its AppRun.

use std::time::{Duration, Instant};

use davit_api::{AppRunStatus, RunResult, StepTime, StoredRender, Timestamp, Trigger};
use davit_deploy::{ObjectRef, Outcome, Progress};
use davit_model::Failure;

use crate::runs::completion;

const OBJECTS_LISTED: usize = 100;

pub(super) struct Journal {
    pub trigger: Trigger,
    pub package_version: String,
    pub sources: Vec<String>,
    pub render_digest: String,
    pub diff: String,
    pub log: String,
    /// The name of the AppRun, once there is one.
    pub opened: Option<String>,
    /// Whether the run is worth a record even if no object changed.
    pub is_news: bool,
    steps: Vec<StepTime>,
    /// Created, updated and deleted.
    changes: [Vec<ObjectRef>; 3],
}

pub(super) struct Step {
    pub name: &'static str,
    pub started_at: Timestamp,
    pub clock: Instant,
}

impl Step {
    pub fn start(name: &'static str) -> Self {
        Self { name, started_at: Timestamp::now(), clock: Instant::now() }
    }
}

impl Journal {
    pub fn new(trigger: Trigger, package_version: String) -> Self {
        Self {
            trigger,
            package_version,
            sources: Vec::new(),
            render_digest: String::new(),
            diff: String::new(),
            log: String::new(),
            opened: None,
            is_news: false,
            steps: Vec::new(),
            changes: Default::default(),
        }
    }

    pub fn deploys(&mut self, render: &StoredRender) {
        self.package_version.clone_from(&render.package_version);
        self.sources.clone_from(&render.sources);
        self.render_digest.clone_from(&render.digest);
    }

    pub fn timed(&mut self, Step { name, started_at, clock }: Step) {
        let duration = Duration::from_millis(clock.elapsed().as_millis().try_into().unwrap_or(u64::MAX));
        self.steps.push(StepTime { name: name.into(), started_at: Some(started_at), duration: Some(duration.into()) });
    }

    pub fn finished(&mut self, outcome: &Outcome) {
        self.changes = [&outcome.created, &outcome.updated, &outcome.deleted].map(Vec::clone);
        self.log.push_str(&outcome.log);
    }

    pub fn stopped_at(&mut self, progress: &Progress) {
        self.changes = [&progress.created, &progress.updated, &progress.deleted].map(Vec::clone);
        self.log.push_str(&progress.log);
        self.log.push_str(&progress.pod_logs);
    }

    pub fn changed_objects(&self) -> bool {
        self.changes.iter().any(|objects| !objects.is_empty())
    }

    pub fn status(&self, ending: Result<RunResult, &Failure>, now: Timestamp) -> AppRunStatus {
        let counts = ["created", "updated", "deleted"].iter().zip(&self.changes);
        let counts = counts.filter(|(_, all)| !all.is_empty()).map(|(verb, all)| format!("{} {verb}", all.len()));
        let counts = Some(counts.collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty());
        let status = match ending {
            Ok(result) => completion(result, None, counts.as_deref().unwrap_or("No object changed"), now),
            Err(failure) => completion(RunResult::Failed, Some(failure.reason.as_str()), failure.cause(), now),
        };
        let listed = |all: &Vec<ObjectRef>| all.iter().take(OBJECTS_LISTED).map(ObjectRef::to_string).collect();
        let [created, updated, deleted] = self.changes.each_ref().map(listed);
        AppRunStatus { created, updated, deleted, steps: self.steps.clone(), ..status }
    }
}
