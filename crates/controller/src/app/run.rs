//! One run of an App. Its slow steps are tasks, which the run watches over and can stop.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use davit_api::{App, AppStatus, Inputs, Reference, Trigger};
use davit_deploy::Progress;
use kube::ResourceExt;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tracing::Instrument;

use super::decide::{LastRun, Memory, Stamp};
use super::journal::Journal;
use super::spec_digest;
use crate::clients::Destination;
use crate::config::Config;
use crate::context::Context;
use crate::effective::app_sync_period;
use crate::failure::Failure;
use crate::install::VERSION_ANNOTATION;
use crate::lock;
use crate::names::Key;
use crate::queue::{Cause, Inbox, Next};
use crate::references::{Reader, Snapshot};
use crate::schedule::{backoff, next_run};
use crate::status::{Hold, State, Verdict};
use crate::turns::Turn;

/// A run that ends sooner writes no status in between.
pub(super) const FIRST_REPORT_AFTER: Duration = Duration::from_secs(1);
const SLOW_SOURCE: Duration = Duration::from_millis(250);
const REPORT_EVERY: Duration = Duration::from_secs(2);

pub(super) struct Run<'a> {
    pub context: &'a Arc<Context>,
    pub key: &'a Key,
    /// Follows the stored App through pauses and metadata edits. Any other change ends the run.
    pub app: Arc<App>,
    pub config: Arc<Config>,
    pub memory: &'a mut Memory,
    /// The next status to write. Its summary is made from `verdict`.
    pub status: AppStatus,
    pub verdict: Verdict,
    pub inputs: Inputs,
    pub journal: Journal,
    pub turn: Option<Turn>,
    pub started: Instant,
    /// Whether the App was paused and resumed, which asks for another try.
    pub is_kicked: bool,
    /// Whether the render goes without the schema's defaults, once that is decided.
    pub withholds_defaults: Option<bool>,
    inbox: &'a Inbox,
    stamp: Stamp,
    pub next_report: Instant,
}

/// Why a run ended early.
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

/// What else to attend to while a step runs.
pub(super) enum Meanwhile<'a> {
    Nothing,
    /// The step does not touch deployed objects.
    RepairDrift,
    /// The same, and it may hang on a source, so give up the turn if it is slow.
    AwaitSource,
    /// Show the step's progress, and give up the turn once it waits.
    Follow(&'a watch::Receiver<Progress>),
}

impl<'a> Run<'a> {
    pub fn new(
        context: &'a Arc<Context>,
        key: &'a Key,
        app: Arc<App>,
        config: Arc<Config>,
        memory: &'a mut Memory,
        inbox: &'a Inbox,
    ) -> Self {
        let mut status = app.status.clone().unwrap_or_default();
        let digest = spec_digest(&app.spec);
        let is_observed = status.run.summary.observed_generation == app.metadata.generation;
        let is_kicked = status.run.spec_digest == digest && !is_observed;
        let describes_spec = is_kicked || is_observed;
        let verdict = Verdict::read(&status.run.summary).filter(|_| describes_spec);
        let version = app.annotations().get(VERSION_ANNOTATION).map_or("", String::as_str);
        status.taken_over = davit_model::takeover::found(&status, version).or(status.taken_over);
        status.run.spec_digest = digest;
        let mut run = Self {
            stamp: Stamp::of(&app, config.revision),
            next_report: Instant::now() + FIRST_REPORT_AFTER,
            verdict: State::Working(String::new()).into(),
            inputs: Inputs::default(),
            turn: None,
            started: Instant::now(),
            journal: Journal::new(Trigger::Sync, String::new()),
            is_kicked,
            withholds_defaults: None,
            context,
            key,
            app,
            config,
            memory,
            status,
            inbox,
        };
        match verdict {
            Some(verdict) => run.verdict = verdict,
            None => run.start_afresh(State::Working(String::new())),
        }
        run
    }

    pub fn is_new_generation(&self) -> bool {
        self.status.run.summary.observed_generation != self.app.metadata.generation
    }

    pub fn package_version(&self) -> String {
        self.app.annotations().get(VERSION_ANNOTATION).cloned().unwrap_or_default()
    }

    pub fn hold_requested(&self) -> Option<Hold> {
        Hold::of(self.app.spec.paused, self.app.spec.canceled)
            .filter(|_| self.app.metadata.deletion_timestamp.is_none())
    }

    pub fn destination(&self) -> Result<Destination<'_>, Failure> {
        Destination::of(&self.app.spec.service_account_name, self.app.spec.cluster.as_ref())
    }

    async fn snapshot(&self) -> Result<Snapshot, Failure> {
        self.context.references.read(&self.key.namespace, &subscribe(self.context, &self.app)).await
    }

    /// Starts a sync or a deletion, which answers every wake-up so far but drift.
    pub async fn begin(&mut self) -> Result<(), Failure> {
        // A new CRD takes a moment to be served, so the backoff starts over.
        if std::mem::take(&mut self.memory.is_blocked) && self.memory.causes.has(Cause::Unblocked) {
            self.memory.failures = 0;
        }
        lock(&self.context.awaited_groups).remove(self.key);
        for cause in [Cause::Input, Cause::AccountPresent, Cause::AccountGone, Cause::Unblocked, Cause::Resync] {
            self.memory.causes.take(cause);
        }
        (self.memory.last, self.memory.has_news) = (None, false);
        let snapshot = self.snapshot().await?;
        let before = &self.memory.input_versions;
        if matches!(self.journal.trigger, Trigger::Sync | Trigger::Retry)
            && !before.is_empty()
            && *before != snapshot.versions
        {
            self.journal.trigger = Trigger::InputChange;
        }
        (self.inputs, self.memory.input_versions) = (snapshot.inputs, snapshot.versions);
        Ok(())
    }

    /// Schedules the next run.
    pub fn end(&mut self, failure: Option<&Failure>) {
        let period = app_sync_period(&self.app.spec, &self.config.defaults);
        // No watch tells of a new right to read a dependency.
        let period = if self.memory.is_blocked { period.min(backoff(u32::MAX)) } else { period };
        self.memory.failures = failure.map_or(0, |_| self.memory.failures.saturating_add(1));
        let wait = next_run(period, self.key, self.memory.failures, failure);
        self.memory.last = Some(LastRun { stamp: self.stamp, next_due: Instant::now() + wait });
    }

    /// Brings the next run forward if a Secret or ConfigMap really changed: a watch can lag behind a read.
    pub async fn compare_inputs(&mut self) {
        self.memory.causes.take(Cause::Input);
        let unchanged = self.snapshot().await.is_ok_and(|snapshot| snapshot.versions == self.memory.input_versions);
        if let Some(last) = self.memory.last.as_mut().filter(|_| !unchanged) {
            (last.next_due, self.memory.failures, self.memory.has_news) = (Instant::now(), 0, true);
        }
    }

    pub async fn hold(&mut self) -> Next {
        self.memory.disconnect(self.key);
        (self.memory.last, self.memory.failures, self.verdict.drifted) = (None, 0, None);
        self.context.references.unsubscribe(Reader::App, self.key);
        self.close_abandoned_runs().await;
        self.drop_stale_plan();
        if let State::Working(detail) = &mut self.verdict.state {
            *detail = "this spec is not deployed until it is resumed".to_owned();
        }
        match self.report().await {
            Ok(()) => Next::WhenWoken,
            Err(_) => Next::After(backoff(2)),
        }
    }

    /// Takes in new wake-ups and the stored App. Fails if the run should stop.
    pub fn catch_up(&mut self) -> Result<(), Stop> {
        self.memory.causes.merge(self.inbox.take());
        let latest = self.context.apps.get(self.key).filter(|app| self.context.reconciles(app));
        let latest = latest.ok_or(Stop::Superseded)?;
        let (before, now) = (&self.app.metadata, &latest.metadata);
        let same_spec = before.generation == now.generation || spec_digest(&latest.spec) == self.status.run.spec_digest;
        if before.uid != now.uid || before.deletion_timestamp != now.deletion_timestamp || !same_spec {
            return Err(Stop::Superseded);
        }
        self.app = latest;
        match self.hold_requested() {
            Some(Hold::Canceled) => Err(Stop::Superseded),
            // Otherwise a run that waits would keep the old settings until it timed out.
            None if self.context.config().revision != self.config.revision => Err(Stop::Superseded),
            _ => Ok(()),
        }
    }

    /// Returns once the App is superseded or put on hold. Safe to cancel.
    pub async fn interruption(&mut self) {
        while self.catch_up().is_ok() && self.hold_requested().is_none() {
            self.inbox.filled().await;
        }
    }

    /// Runs `step` as a task until it ends or is superseded. Status writes happen here and are never cut off, so one
    /// cannot land after a later one.
    pub async fn supervise<T: Send + 'static>(
        &mut self,
        step: impl Future<Output = T> + Send + 'static,
        meanwhile: Meanwhile<'_>,
    ) -> Result<T, Stop> {
        let mut task = tokio::spawn(step.in_current_span());
        let result = self.attend(&mut task, meanwhile).await;
        if !task.is_finished() {
            task.abort();
            let _ = task.await;
        }
        result
    }

    async fn attend<T>(&mut self, task: &mut JoinHandle<T>, meanwhile: Meanwhile<'_>) -> Result<T, Stop> {
        let repairs = matches!(meanwhile, Meanwhile::RepairDrift | Meanwhile::AwaitSource);
        let slow_at = matches!(meanwhile, Meanwhile::AwaitSource).then(|| Instant::now() + SLOW_SOURCE);
        let mut progress = if let Meanwhile::Follow(progress) = meanwhile { Some(progress.clone()) } else { None };
        let (mut unreported, mut input_touched) = (true, false);
        let result = loop {
            self.catch_up()?;
            if self.memory.causes.take(Cause::Input) {
                input_touched = true;
                if self.hold_requested().is_none() && self.snapshot().await.is_ok_and(|now| now.inputs != self.inputs) {
                    break Err(Stop::Superseded);
                }
            }
            if let Some(connection) = self.memory.connection.as_ref().filter(|_| progress.is_some()) {
                connection.cluster.hold_repairs(&self.key.app_id(), self.hold_requested().is_some());
            }
            if self.verdict.hold != self.hold_requested() && self.verdict.hold.is_none() {
                (unreported, self.next_report) = (true, Instant::now());
            }
            unreported |= self.is_new_generation();
            let drift_due =
                self.memory.drift_due(Instant::now()).filter(|_| repairs && self.hold_requested().is_none());
            tokio::select! {
                biased;
                result = &mut *task => break result.map_err(Stop::from),
                () = self.inbox.filled() => {}
                () = sleep_until(slow_at), if self.turn.is_some() => self.turn = None,
                () = sleep_until(drift_due) => self.check_drift().await,
                () = sleep_until(unreported.then_some(self.next_report)) => {
                    if let Some(progress) = &progress {
                        self.show_progress(&progress.borrow());
                    }
                    unreported = self.report().await.is_err();
                    self.next_report = Instant::now() + REPORT_EVERY;
                }
                waiting = changed(&mut progress) => {
                    unreported = true;
                    if waiting {
                        self.turn = None;
                    }
                }
            }
        };
        if input_touched {
            self.memory.causes.add(Cause::Input);
        }
        result
    }
}

/// Has the App woken by its account, Secrets and ConfigMaps. Deletion needs no Secret but the kubeconfig.
pub(super) fn subscribe(context: &Context, app: &App) -> BTreeSet<Reference> {
    let destination = Destination::of(&app.spec.service_account_name, app.spec.cluster.as_ref()).ok();
    let mut references: BTreeSet<_> = destination.and_then(Destination::kubeconfig_secret).into_iter().collect();
    if app.metadata.deletion_timestamp.is_none() {
        references.extend(app.spec.references());
    }
    context.references.subscribe(Reader::App, &Key::of(app), &references, destination.and_then(Destination::account));
    references
}

async fn sleep_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
        None => std::future::pending().await,
    }
}

/// Returns on new progress, and says whether the step now waits.
async fn changed(progress: &mut Option<watch::Receiver<Progress>>) -> bool {
    if let Some(progress) = progress
        && progress.changed().await.is_ok()
    {
        return progress.borrow().waiting.is_some();
    }
    std::future::pending().await
}
