//! A sync: fetch, template, deploy, report.

use std::sync::Arc;
use std::time::Instant;

use davit_api::{DriftPolicy, Timestamp};
use davit_deploy::{Mode, Options, Outcome, Plan, Progress, Scope, Target};
use davit_template::Rendered;
use kube::ResourceExt;
use tokio::sync::watch;

use super::admission::Admission;
use super::decide::Depth;
use super::renders::{self, Render};
use super::report::step_result;
use super::run::{Meanwhile, Run, Stop};
use crate::clients::Connection;
use crate::effective::{Delivery, drift_policy};
use crate::failure::Failure;
use crate::install::VERSION_ANNOTATION;
use crate::queue::Cause;
use crate::status::{Hold, State};
use crate::{digest, finalizer};

const DEPLOYING: &str = "Deploying";

/// A render, and how to deploy it.
struct Candidate {
    rendered: Arc<Rendered>,
    delivery: Delivery,
    options: Options,
    /// Of `rendered` and `delivery`.
    digest: String,
    package_version: String,
}

impl Run<'_> {
    pub async fn sync(&mut self, depth: Depth) {
        if self.is_new_generation() {
            self.start_afresh(State::Working(String::new()));
            self.memory.failures = 0;
        }
        let failure = match self.try_sync(depth).await {
            Ok(()) => None,
            Err(Stop::Failed(failure)) => Some(failure),
            Err(Stop::Superseded) => return self.report_cancel().await,
        };
        self.count(failure.is_none());
        self.context.metrics.run_ended("sync", failure.is_none());
        self.verdict.state = failure.clone().map_or(State::Succeeded(String::new()), State::Failed);
        let reported = self.report().await;
        self.end(failure.as_ref().or(reported.as_ref().err()));
        // After a restart nothing is watched until a plan is made, and a sync that fails early makes none.
        if failure.is_some() && !self.memory.watching {
            self.memory.causes.add(Cause::Drift);
        }
    }

    async fn try_sync(&mut self, depth: Depth) -> Result<(), Stop> {
        let package_version = self.app.annotations().get(VERSION_ANNOTATION).cloned().unwrap_or_default();
        self.begin().await?;
        let connection = self.connect().await?;
        let policy = drift_policy(&self.app.spec, &self.context.settings);
        let delivery = Delivery::of(&self.app.spec, &self.config.defaults, &self.context.settings)?;
        let options = delivery.options(policy).inspect_err(|failure| self.deploy_ended("", Err(failure)))?;
        let fetched = self.fetch().await?;
        let rendered = self.render(fetched, connection.clone()).await?;
        let digest = format!("sha256:{}", digest(&(rendered.digest(), &delivery)));
        let candidate = Candidate { rendered, delivery, options, digest, package_version };

        let in_force = self.status.render.as_ref().is_some_and(|it| it.applied && it.digest == candidate.digest);
        let settled = depth == Depth::IfMoved && connection.cluster.is_settled(&self.key.app_id());
        if in_force && (settled || policy == DriftPolicy::Report) {
            if !settled {
                self.try_check_drift().await?;
            }
            self.status.package_version = candidate.package_version;
            self.deploy_ended("No new input, so nothing was applied.\n", Ok(""));
            return Ok(());
        }

        let clock = Instant::now();
        self.deploy_started();
        let (sender, progress) = watch::channel(Progress::default());
        let result = self.deploy(candidate, &connection, sender, &progress).await;
        self.context.metrics.step_ended("deploy", clock.elapsed());
        match result {
            Err(Stop::Failed(failure)) => {
                let (failure, log) = (failure.during(DEPLOYING), progress.borrow().log.clone());
                self.deploy_ended(&log, Err(&failure));
                Err(failure.into())
            }
            other => other,
        }
    }

    async fn deploy(
        &mut self,
        candidate: Candidate,
        connection: &Connection,
        sender: watch::Sender<Progress>,
        progress: &watch::Receiver<Progress>,
    ) -> Result<(), Stop> {
        let target = self.target(connection, &candidate.delivery.default_namespace).await?;
        let turn = self.supervise(Admission::wait(self.context.admissions.clone()), Meanwhile::RepairDrift).await?;
        let planning = plan(target.clone(), candidate.rendered.clone(), candidate.options.clone());
        let plan = self.supervise(planning, Meanwhile::Nothing).await??;
        let dry = candidate.options.is_diff_run();
        if dry {
            // Nothing may be repaired from an earlier render either.
            self.memory.disconnect(self.key);
        } else {
            self.commit_to(&candidate, &plan).await?;
        }

        let drift = plan.drift().to_vec();
        let execution = plan.execute(connection.write_slots.clone(), sender);
        let outcome = self.supervise(execution, Meanwhile::Follow(progress, Some(turn))).await??;
        self.deploy_ended(&outcome.log, Ok(&outcome.warnings.join("\n")));
        if !dry {
            self.repaired(drift.iter().chain(&outcome.repaired));
            self.deployed(outcome, candidate.package_version);
        }
        self.inspect(target, &candidate.delivery).await
    }

    /// Records all that recovery, repair and deletion need, before the first object is written.
    async fn commit_to(&mut self, candidate: &Candidate, plan: &Plan) -> Result<(), Failure> {
        self.memory.watching = true;
        finalizer::add(&self.context.apps, &self.app, finalizer::APP).await?;
        let is_new = self.status.render.as_ref().is_none_or(|stored| stored.digest != candidate.digest);
        if is_new {
            let (rendered, delivery) = (candidate.rendered.clone(), candidate.delivery.clone());
            let render = move || Ok(Render { delivery, documents: rendered.documents()? });
            let stored =
                renders::store(&self.context.client, &self.app, &candidate.digest, self.status.render.as_ref(), render);
            self.status.render = Some(stored.await?);
        }
        // A retry of the same render keeps showing its failure.
        let retrying = !is_new && matches!(self.verdict.state, State::Failed(_));
        if (is_new || plan.has_changes()) && !retrying {
            self.start_afresh(State::Working(String::new()));
        }
        if is_new || (plan.has_changes() && !retrying) || self.footprint().as_ref() != Some(plan.footprint()) {
            self.set_footprint(plan.footprint().clone());
            self.report().await?;
        }
        Ok(())
    }

    fn deployed(&mut self, outcome: Outcome, package_version: String) {
        self.set_footprint(outcome.footprint);
        self.status.package_version = package_version;
        if let Some(render) = &mut self.status.render {
            render.applied = true;
        }
        self.verdict.drifted = self.memory.fights.contested(Instant::now());
    }

    /// A failure here is shown, and does not fail the run.
    async fn inspect(&mut self, mut target: Target, delivery: &Delivery) -> Result<(), Stop> {
        self.status.inspect = None;
        if delivery.kapp.inspect.is_some() {
            let (started_at, options) = (Timestamp::now(), Options::parse(Scope::Inspect, &delivery.kapp, &[])?);
            target.known = self.footprint();
            let step = async move { davit_deploy::inspect(&target, &options).await.map_err(Failure::from) };
            let result = self.supervise(step, Meanwhile::Nothing).await?;
            let listing = result.as_deref().unwrap_or_default();
            self.status.inspect = Some(step_result(started_at, listing, result.as_ref().map(|_| "")));
        }
        Ok(())
    }

    /// Any other interruption is followed by a run that reports for itself.
    async fn report_cancel(&mut self) {
        if self.hold_requested() != Some(Hold::Canceled) || !matches!(self.verdict.state, State::Working(_)) {
            return;
        }
        let failure = Failure::new("Canceled", "Process was canceled").during(DEPLOYING);
        if let Some(log) =
            self.status.deploy.as_ref().filter(|it| it.finished == Some(false)).map(|it| it.step.stdout.clone())
        {
            self.deploy_ended(&log, Err(&failure));
            self.status.deploy.get_or_insert_default().step.exit_code = Some(-1);
        }
        self.count(false);
        self.verdict.state = State::Failed(failure);
        let _ = self.report().await;
    }
}

async fn plan(target: Target, rendered: Arc<Rendered>, options: Options) -> Result<Plan, Failure> {
    let documents = tokio::task::spawn_blocking(move || rendered.documents()).await??;
    Ok(davit_deploy::plan(&target, documents, &options, Mode::Sync).await?)
}
