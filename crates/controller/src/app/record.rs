//! Decides which runs get an AppRun, and writes it. History that cannot be written holds no deploy up.

use std::time::Instant;

use davit_api::{AppRun, AppRunSpec, AppRunStatus, RunResult, Timestamp, Trigger};
use davit_deploy::Outcome;
use kube::ResourceExt;

use super::journal::{Journal, Step};
use super::run::Run;
use crate::effective::run_ttl;
use crate::failure::Failure;
use crate::metrics::{Kind, Operation};
use crate::runs::{History, Output, completion};
use crate::status::Notice;

impl Run<'_> {
    pub fn history(&self) -> History<'_> {
        History { context: self.context, app: &self.app }
    }

    pub fn step_started(&self, name: &'static str) -> Step {
        Step { name, started_at: Timestamp::now(), clock: Instant::now() }
    }

    pub fn step_ended(&mut self, step: Step) {
        self.context.metrics.step_ended(Kind::App, self.key, step.name, step.clock.elapsed());
        self.journal.timed(step);
    }

    pub fn measure(&self, operation: Operation, succeeded: bool) {
        self.context.metrics.run_ended(Kind::App, self.key, operation, succeeded, self.started.elapsed());
    }

    /// Makes the AppRun ahead of the changes, so that a crash leaves a trace.
    pub async fn open_record(&mut self) {
        let journal = &self.journal;
        let spec = AppRunSpec {
            app_name: self.key.name.clone(),
            trigger: Some(journal.trigger),
            package_version: journal.package_version.clone(),
            sources: journal.sources.clone(),
            render_digest: journal.render_digest.clone(),
            ttl_after_completed: Some(run_ttl(&self.app.spec, &self.context.settings)),
        };
        match self.history().open(spec, &self.status.last_run).await {
            Ok(name) => {
                tracing::Span::current().record("run", &name);
                (self.status.last_run, self.journal.opened) = (name.clone(), Some(name));
            }
            Err(failure) => self.unrecorded(&failure),
        }
    }

    pub async fn record(&mut self, ending: Result<RunResult, &Failure>) {
        let is_news = self.journal.is_news || self.journal.changed_objects();
        if self.journal.opened.is_none() && !is_news && ending.is_ok() {
            return;
        }
        let status = self.journal.status(ending, Timestamp::now());
        if self.journal.opened.is_none() {
            if let Some(earlier) = self.repeated_failure(&status).filter(|_| !is_news) {
                tracing::Span::current().record("run", earlier.name_any());
                let counted = self.history().count_again(&earlier).await;
                return counted.unwrap_or_else(|failure| tracing::warn!("{}", failure.cause()));
            }
            self.open_record().await;
        }
        let Some(name) = self.journal.opened.take() else { return };
        let mut log = std::mem::take(&mut self.journal.log);
        log.extend(ending.err().map(|failure| format!("{}\n", failure.message)));
        let output = Output { log, diff: std::mem::take(&mut self.journal.diff) };
        if let Err(failure) = self.history().complete(&name, status, output).await {
            self.unrecorded(&failure);
        }
    }

    /// A repair can happen in the middle of a sync, whose journal is set aside meanwhile.
    pub async fn record_repair(&mut self, step: Step, diff: String, outcome: &Outcome) {
        let mut journal = Journal::new(Trigger::Drift, String::new());
        self.status.render.iter().for_each(|in_force| journal.deploys(in_force));
        journal.diff = diff;
        journal.timed(step);
        journal.finished(outcome);
        let of_sync = std::mem::replace(&mut self.journal, journal);
        self.record(Ok(RunResult::Succeeded)).await;
        self.journal = of_sync;
    }

    /// The last run other than a repair, if it failed in the same way on the same render.
    fn repeated_failure(&self, now: &AppRunStatus) -> Option<std::sync::Arc<AppRun>> {
        let last = self.history().runs().into_iter().rfind(|run| run.spec.trigger != Some(Trigger::Drift))?;
        let (before, now) = (last.completed()?, now.conditions.first()?);
        let same_input = (&last.spec.package_version, &last.spec.render_digest)
            == (&self.journal.package_version, &self.journal.render_digest);
        (same_input && (&before.reason, &before.message) == (&now.reason, &now.message)).then(|| last.clone())
    }

    /// Between runs none is under way, so one that is still open was cut off.
    pub async fn close_abandoned_runs(&mut self) {
        if std::mem::replace(&mut self.memory.history_is_closed, true) {
            return;
        }
        for run in self.history().runs().iter().filter(|run| run.completed().is_none()) {
            let message = "The controller stopped or lost the cluster before the run ended";
            let status = completion(RunResult::Interrupted, None, message, Timestamp::now());
            let output = Output { log: format!("{message}\n"), diff: String::new() };
            let closed = self.history().complete(&run.name_any(), status, output).await;
            self.memory.history_is_closed &= closed.is_ok();
        }
    }

    fn unrecorded(&mut self, failure: &Failure) {
        self.memory.history_is_closed = false;
        self.memory.tidy_soon();
        self.announce(Notice::warning("RunNotRecorded", failure.cause()));
    }
}
