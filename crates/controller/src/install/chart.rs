//! Follows the versions in a chart's repository.
//!
//! The repository is read by a task beside the worker, so one that hangs holds no permit, and delays neither the
//! install's status nor its deletion.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use davit_api::version::{Version, parse_loose};
use davit_api::{ChartRef, Inputs, PackageInstall, Reference, WorkloadAccount};
use davit_fetch::ChartVersions;
use davit_model::conditions::{ExtraCondition, SOURCE_UNAVAILABLE};
use davit_model::destination::Access;
use davit_model::install::{Catalog, ChartVersion, chart_version_of, checks_kubernetes, package_version, wanted};
use davit_model::schedule::{Cause, next_run};
use davit_model::{Failure, Reason};
use davit_pipeline::ChartQuery;
use tokio::sync::oneshot::{self, error::TryRecvError};
use tokio::task::JoinSet;

use super::Pass;
use crate::references::Reader;

/// How long an edit waits for the repository, before it goes on with the versions that are known.
const PATIENCE: Duration = Duration::from_secs(5);

/// What a worker remembers of its chart's repository.
pub(super) struct Repository {
    question: Question,
    known: Option<Vec<ChartVersion>>,
    /// Why the last reading failed.
    failure: Option<Failure>,
    /// Readings in a row that gave no version to install.
    misses: u32,
    /// The time from the last reading to the next, and when that is.
    interval: Duration,
    due: Instant,
    reading: Option<Reading>,
}

/// When any of this changes, the repository is read at once.
#[derive(PartialEq)]
struct Question {
    chart: ChartRef,
    edit: (Option<String>, Option<i64>),
    secrets: Vec<u64>,
    account: Option<Arc<WorkloadAccount>>,
    config: u64,
    kubernetes: Option<String>,
}

struct Reading {
    result: oneshot::Receiver<Result<ChartVersions, Failure>>,
    awaited_until: Instant,
    /// Dropping it stops the task.
    _task: JoinSet<()>,
}

/// What there is to choose from.
pub(super) struct Offer {
    pub catalog: Catalog,
    pub kubernetes: Option<String>,
    /// The namespace of objects that name none, unless the install gives one.
    pub home: String,
    pub unavailable: Option<ExtraCondition>,
}

pub(super) enum Progress {
    /// The answer should come any moment, so nothing is done for this long.
    Awaited(Duration),
    /// It is late, and there is no version to go on with.
    Late(Failure),
    Done(Result<Offer, Failure>),
}

impl Repository {
    /// How soon the worker must run, whatever else it waits for.
    pub fn next_reading(&self) -> Duration {
        if self.reading.is_some() { self.interval } else { self.due.saturating_duration_since(Instant::now()) }
    }

    fn finished(&mut self) -> Option<Result<ChartVersions, Failure>> {
        let result = match self.reading.as_mut()?.result.try_recv() {
            Ok(result) => result,
            Err(TryRecvError::Empty) => return None,
            Err(TryRecvError::Closed) => Err(Failure::internal("reading the repository crashed; this is a bug")),
        };
        self.reading = None;
        Some(result)
    }

    /// Takes a reading in, and sets the time of the next. Only versions from `floor` up can still matter.
    fn take(
        &mut self,
        result: Result<ChartVersions, Failure>,
        install: &PackageInstall,
        floor: Option<Version>,
        period: Duration,
    ) {
        let (mut read_at, miss) = (Instant::now(), result.as_ref().err().cloned());
        self.failure.clone_from(&miss);
        let miss = result.map_or(miss, |mut listed| {
            let catalog = Catalog::of_chart(&self.question.chart, &listed.versions);
            let best = catalog.select(install, self.question.kubernetes.as_deref());
            if let Ok(best) = &best {
                let floor = floor.into_iter().fold(best.version.clone(), Version::min);
                listed.versions.retain(|it| parse_loose(&it.version).is_some_and(|version| version >= floor));
                listed.versions.shrink_to_fit();
            }
            (self.known, read_at) = (Some(listed.versions), listed.read_at);
            best.err()
        });
        self.misses = if miss.is_some() { self.misses.saturating_add(1) } else { 0 };
        // With no jitter, so that installs which share an index ask for it together.
        self.interval = next_run(period, Duration::ZERO, self.misses, miss.as_ref());
        self.due = read_at + self.interval;
    }
}

/// The Secrets that reading the repository needs, beside a kubeconfig.
pub(super) fn secrets(install: &PackageInstall) -> impl Iterator<Item = Reference> {
    let named = install.spec.chart.iter().flat_map(|chart| &chart.secret_ref);
    named.filter(|secret| !secret.name.is_empty()).map(|secret| Reference::Secret(secret.name.clone()))
}

/// The account whose workload identity may be needed to read the repository.
pub(super) fn account(install: &PackageInstall) -> Option<&str> {
    let is_registry = install.spec.chart.as_ref().is_some_and(|chart| chart.repository.trim().starts_with("oci://"));
    Some(install.spec.service_account_name.as_str()).filter(|name| is_registry && !name.is_empty())
}

impl Pass<'_> {
    /// Starts a reading if one is due or `is_asked_for`, and says what is known so far.
    pub(super) async fn follow_chart(
        &self,
        chart: &ChartRef,
        memory: &mut Option<Box<Repository>>,
        is_asked_for: bool,
    ) -> Progress {
        let (question, inputs, home) = match self.question(chart).await {
            Ok(found) => found,
            Err(failure) => {
                *memory = None;
                return Progress::Done(Err(failure));
            }
        };
        let (spec, now) = (&self.install.spec, Instant::now());
        let (_, period) = self.context.config().pipeline.defaults.install_sync_period(spec.sync_period.as_ref(), None);
        let period = period.value.map(|period| period.get()).unwrap_or_default();
        let repository = match memory.take() {
            Some(same) if same.question == question => memory.insert(same),
            before => {
                // After a restart, what another install has just read will do.
                let is_restart = before.is_none() && self.status.summary.observed_generation == question.edit.1;
                let known = before.filter(|it| it.question.chart == question.chart).and_then(|it| it.known);
                let max_age = if is_restart { period } else { Duration::ZERO };
                let reading = Some(self.start_reading(&question, &inputs, max_age, now + PATIENCE));
                let (failure, misses, interval, due) = (None, 0, period, now);
                memory.insert(Box::new(Repository { question, known, failure, misses, interval, due, reading }))
            }
        };
        if let Some(result) = repository.finished() {
            repository.take(result, self.install, self.lowest_version(), period);
        }
        if is_asked_for || (repository.reading.is_none() && repository.due <= now) {
            let max_age = if is_asked_for { Duration::ZERO } else { repository.interval };
            let awaited_until = repository.reading.as_ref().map_or(now, |reading| reading.awaited_until);
            repository.reading = Some(self.start_reading(&repository.question, &inputs, max_age, awaited_until));
        }
        match repository.reading.as_ref().map(|reading| reading.awaited_until).filter(|until| *until > now) {
            // A pause or a cancel must reach the App at once.
            Some(until) if !spec.paused && !spec.canceled => Progress::Awaited(until - now),
            _ => self.offer(repository, home),
        }
    }

    async fn question(&self, chart: &ChartRef) -> Result<(Question, Inputs, String), Failure> {
        let (context, install, access) = (self.context, self.install, self.destination()?);
        wanted(install)?;
        let read: BTreeSet<_> = secrets(install).chain(access.kubeconfig_secret()).collect();
        context.references.subscribe(Reader::Install, self.key, &read, account(install));
        let snapshot = context.references.read(&self.key.namespace, &read).await?;
        let connection = context.clusters.get(access, &snapshot.inputs).await?;
        let home = match (access, &connection.remote) {
            (Access::Kubeconfig { namespace: "", .. }, Some(remote)) => remote.default_namespace(),
            (Access::Kubeconfig { namespace, .. }, _) => namespace,
            (Access::Account(_), _) => self.key.namespace.as_str(),
        };
        let inputs =
            context.identities.add_to(snapshot.inputs, &self.key.namespace, &install.spec.service_account_name);
        let question = Question {
            chart: chart.clone(),
            edit: (install.metadata.uid.clone(), install.metadata.generation),
            secrets: snapshot.versions,
            account: inputs.account().cloned(),
            config: context.config().revision,
            kubernetes: if checks_kubernetes(install) { Some(connection.cluster.version().await?) } else { None },
        };
        Ok((question, inputs, home.to_owned()))
    }

    /// The lower of the version that runs and the one that the App was given.
    fn lowest_version(&self) -> Option<Version> {
        let given = self.app().and_then(|app| parse_loose(package_version(&app)));
        given.into_iter().chain(parse_loose(&self.status.running_version)).min()
    }

    fn start_reading(&self, question: &Question, inputs: &Inputs, max_age: Duration, until: Instant) -> Reading {
        let detailed_from = self.lowest_version().filter(|_| self.has_upgrade_rules());
        let query = ChartQuery { kubernetes: question.kubernetes.clone(), detailed_from, max_age };
        let (config, queue) = (self.context.config(), self.context.install_queue.clone());
        let (install, inputs, key) = (self.install.clone(), inputs.clone(), self.key.clone());
        let ((sender, result), mut task) = (oneshot::channel(), JoinSet::new());
        task.spawn(async move {
            let _ = sender.send(config.pipeline.chart_versions(&install, &inputs, &query).await.map_err(Failure::from));
            queue.wake(&key, Cause::Unblocked);
        });
        Reading { result, awaited_until: until, _task: task }
    }

    fn offer(&self, repository: &Repository, home: String) -> Progress {
        let Question { chart, kubernetes, .. } = &repository.question;
        let catalog = match &repository.known {
            Some(versions) => Catalog::of_chart(chart, versions),
            None => {
                let given = self.app().and_then(|app| chart_version_of(&app, chart));
                let mut catalog = Catalog::of_chart(chart, given.as_slice());
                catalog.is_partial = true;
                catalog
            }
        };
        if catalog.select(self.install, kubernetes.as_deref()).is_err() {
            if let Some(failure) = &repository.failure {
                return Progress::Done(Err(failure.clone()));
            }
            if catalog.is_partial {
                return Progress::Late(Failure::new(Reason::FetchFailed, "waiting for the chart's repository"));
            }
        }
        let unavailable = repository.failure.as_ref().map(|failure| ExtraCondition {
            kind: SOURCE_UNAVAILABLE.into(),
            holds: true,
            reason: failure.reason.as_str().into(),
            message: format!("Newer versions cannot be seen: {}", failure.cause()),
        });
        Progress::Done(Ok(Offer { catalog, kubernetes: kubernetes.clone(), home, unavailable }))
    }
}
