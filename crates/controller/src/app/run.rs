//! What the actions of one run share. A run is a sync, a deletion, or one action between syncs.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Instant;

use davit_api::{App, AppStatus, Approval, Inputs, OnFailure, Settled, Trigger};
use davit_deploy::{Footprint, Plan, Progress, Target};
use davit_fetch::Fetched;
use davit_model::app::hooks::test_request;
use davit_model::app::{AppState, Deletion, Outcome, Spec};
use davit_model::conditions::{Conditions, Pause, SyncState};
use davit_model::digest::{DigestKey, request_digest, spec_digest};
use davit_model::install::package_version;
use davit_model::schedule::jitter;
use davit_model::upgrades::Calendar;
use davit_model::{Failure, takeover};
use davit_pipeline::Render;
use davit_runtime::{Inbox, Key, Permit};
use tokio::sync::watch;

use super::hooks::Runner;
use super::journal::{Journal, Step};
use super::memory::{Memory, subscribe};
use crate::clusters::Connection;
use crate::context::{Config, Context};
use crate::finalizer;
use crate::progress::FIRST_REPORT_AFTER;
use crate::references::Snapshot;

pub(super) struct Run<'a> {
    pub context: &'a Arc<Context>,
    pub key: &'a Key,
    /// Follows the stored App through pauses and metadata edits. Any other change ends the run.
    pub app: Arc<App>,
    pub config: Arc<Config>,
    /// As it was when the run began.
    pub spec: Spec,
    pub memory: &'a mut Memory,
    pub inbox: &'a Inbox,
    /// The next status to write. Its summary is made from `conditions`.
    pub status: AppStatus,
    /// Only shown. No decision reads them.
    pub conditions: Conditions,
    pub inputs: Inputs,
    /// What this run has rendered.
    pub renders: Vec<Render>,
    /// What the start of the sync fetched before it found that there is work, and the input versions at the time.
    pub fetched: Option<(Result<Fetched, Failure>, Vec<u64>)>,
    /// What this sync's render came from, if the same is sure to give it again.
    pub settled: Option<Settled>,
    pub planned: Option<Planned>,
    pub journal: Journal,
    pub permit: Option<Permit>,
    pub started: Instant,
    /// When the status was last written, or else the run began.
    pub reported: Instant,
    pub next_report: Instant,
    pub is_kicked: bool,
}

/// A deploy, from its plan to its end.
pub(super) struct Planned {
    pub step: Step,
    pub render: Render,
    pub target: Target,
    /// Gone once it is executed, or a hook has run.
    pub plan: Option<Plan>,
    pub hooks: Runner,
    /// The plan was executed with hooks still to follow.
    pub awaits_hooks: bool,
    pub progress: watch::Sender<Progress>,
    pub warnings: Vec<String>,
}

/// Why an action ended early.
pub(super) enum Stop {
    Failed(Failure),
    /// Newer input or settings, a cancel or a deletion made it pointless.
    Superseded,
}

impl<E: Into<Failure>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

impl From<Stop> for Outcome {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Failed(failure) => Self::Failed(failure),
            Stop::Superseded => Self::Interrupted,
        }
    }
}

impl Stop {
    pub fn during(self, activity: &str) -> Self {
        if let Self::Failed(failure) = self { Self::Failed(failure.during(activity)) } else { self }
    }
}

pub(super) fn spec_of(app: &App, config: &Config) -> Spec {
    let (meta, spec, defaults) = (&app.metadata, &app.spec, &config.pipeline.defaults);
    // This hash is never stored.
    let mut revision = DefaultHasher::new();
    (meta.generation, &meta.labels, &meta.annotations, config.revision).hash(&mut revision);
    let sync_period = defaults.app_sync_period(spec);
    Spec {
        uid: meta.uid.clone(),
        generation: meta.generation,
        revision: revision.finish(),
        request_digest: request_digest(spec),
        package_version: package_version(app).to_owned(),
        deletion: match meta.deletion_timestamp {
            None => Deletion::NotAsked,
            Some(_) if finalizer::has(app, finalizer::APP) => Deletion::Asked,
            Some(_) => Deletion::Done,
        },
        is_paused: spec.paused || spec.canceled,
        is_diff_run: config.pipeline.deploy_options(spec).is_ok_and(|options| options.is_diff_run()),
        approval: spec.change.approval.unwrap_or(Approval::Automatic),
        approved_plan: spec.change.approved_plan.clone(),
        ways_back: davit_model::revision::ways_back(app),
        calendar: Calendar::of_app(app, &defaults.upgrades),
        has_lost_good_render: app.status.as_ref().is_some_and(|status| status.lost_good_render),
        on_failure: spec.change.on_failure.unwrap_or(OnFailure::Retry),
        tests: spec.change.tests.unwrap_or_default(),
        is_test_due: test_request(app).is_some(),
        drift_policy: defaults.drift_policy(spec),
        sync_period,
        jitter: jitter(sync_period, &Key::of(app)),
    }
}

/// Whether the App was paused and resumed: it has a new generation that asks for the same.
pub(super) fn is_kicked(app: &App, spec_digest: impl FnOnce() -> String) -> bool {
    let unobserved = app.status.as_ref().filter(|it| it.run.summary.observed_generation != app.metadata.generation);
    unobserved.is_some_and(|status| status.run.spec_digest == spec_digest())
}

impl<'a> Run<'a> {
    pub fn new(
        context: &'a Arc<Context>,
        key: &'a Key,
        app: Arc<App>,
        (config, spec): (Arc<Config>, Spec),
        memory: &'a mut Memory,
        inbox: &'a Inbox,
        permit: Option<Permit>,
    ) -> Self {
        let (mut status, digest) = (app.status.clone().unwrap_or_default(), spec_digest(&app.spec));
        let is_kicked = is_kicked(&app, || digest.clone());
        let describes_spec = is_kicked || status.run.summary.observed_generation == app.metadata.generation;
        let shown = Conditions::read(&status.run.summary).filter(|_| describes_spec);
        if shown.is_none() {
            crate::status::clear_failed_steps(&mut status.run);
        }
        status.taken_over = takeover::found(&status, &spec.package_version).or(status.taken_over);
        status.run.spec_digest = digest;
        Self {
            conditions: shown.unwrap_or_else(|| SyncState::Working(String::new()).into()),
            inputs: Inputs::default(),
            renders: Vec::new(),
            fetched: None,
            settled: None,
            planned: None,
            journal: Journal::new(Trigger::Sync, String::new()),
            started: Instant::now(),
            reported: Instant::now(),
            next_report: Instant::now() + FIRST_REPORT_AFTER,
            context,
            key,
            app,
            config,
            spec,
            memory,
            inbox,
            status,
            permit,
            is_kicked,
        }
    }

    pub fn state(&self) -> AppState {
        AppState::read(&self.status)
    }

    pub fn is_new_generation(&self) -> bool {
        self.status.run.summary.observed_generation != self.app.metadata.generation
    }

    pub fn pause_requested(&self) -> Option<Pause> {
        Pause::of(self.app.spec.paused, self.app.spec.canceled)
            .filter(|_| self.app.metadata.deletion_timestamp.is_none())
    }

    pub fn connection(&self) -> Result<Arc<Connection>, Failure> {
        self.memory.connection.clone().ok_or_else(|| Failure::internal("the run has no connection"))
    }

    pub fn digest_key(&self) -> Result<DigestKey, Failure> {
        self.memory.digest_key.ok_or_else(|| Failure::internal("the run has no key for its digests"))
    }

    /// Where the App's objects are, if it has ever begun to deploy.
    pub fn footprint(&self) -> Option<Footprint> {
        Footprint::from_status(self.status.run.deploy.as_ref()?.kapp.as_ref()?.associated_resources.as_ref()?)
    }

    pub async fn snapshot(&self) -> Result<Snapshot, Failure> {
        self.context.references.read(&self.key.namespace, &subscribe(self.context, &self.app)).await
    }

    /// Takes in new wake-ups and the stored App. Fails if the run should stop.
    pub fn catch_up(&mut self) -> Result<(), Stop> {
        self.memory.observed.causes.merge(self.inbox.take());
        let latest = self.context.apps.get(self.key).filter(|app| self.context.reconciles(app));
        let latest = latest.ok_or(Stop::Superseded)?;
        let (before, now) = (&self.app.metadata, &latest.metadata);
        let same_spec = before.generation == now.generation || spec_digest(&latest.spec) == self.status.run.spec_digest;
        if before.uid != now.uid || before.deletion_timestamp != now.deletion_timestamp || !same_spec {
            return Err(Stop::Superseded);
        }
        self.app = latest;
        match self.pause_requested() {
            Some(Pause::Canceled) => Err(Stop::Superseded),
            // Otherwise a run that waits would keep the old settings until it timed out.
            None if self.context.config().revision != self.config.revision => Err(Stop::Superseded),
            _ if super::delete_hooks::is_called_off(self) => Err(Stop::Superseded),
            _ => Ok(()),
        }
    }
}
