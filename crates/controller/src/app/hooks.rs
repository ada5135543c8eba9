//! Takes the steps of a chart's hooks: around a deploy, and for whoever else has some to run.

use std::sync::Arc;

use davit_api::HookProgress;
use davit_deploy::{Hooks, Progress};
use davit_model::app::Outcome;
use davit_model::app::hooks::HookStep;
use davit_pipeline::Render;
use k8s_openapi::jiff::Timestamp;
use tokio::sync::watch;

use super::run::{Planned, Run, Stop};
use super::supervise::{Meanwhile, supervise};
use super::{deploy, destination, gates, report, secrecy};

/// The hooks of one render, for one run.
pub(super) struct Runner {
    render: Render,
    /// `None` until the run's first step.
    hooks: Option<Arc<Hooks>>,
}

/// Gives new progress the id that marks its objects. Says whether it was new.
pub(super) fn name(progress: Option<&mut HookProgress>) -> bool {
    let unnamed = progress.filter(|progress| progress.id.is_empty());
    unnamed.map(|progress| progress.id = format!("{:x}", Timestamp::now().as_nanosecond())).is_some()
}

impl Runner {
    pub fn new(render: Render) -> Self {
        Self { render, hooks: None }
    }

    /// Writes the status first, so that what the step before did is on record.
    pub async fn take(
        &mut self,
        run: &mut Run<'_>,
        step: &HookStep,
        progress: &watch::Sender<Progress>,
        meanwhile: Meanwhile<'_>,
    ) -> Result<(), Stop> {
        report::write(run).await?;
        let is_resumed = self.hooks.is_none();
        let hooks = match self.hooks.clone() {
            Some(hooks) => hooks,
            None => self.hooks.insert(self.render.runnable_hooks().await?.into()).clone(),
        };
        let (connection, render) = (run.connection()?, &self.render);
        let target = destination::target(run, &connection, &render.delivery.default_namespace).await?;
        let options = render.options(run.spec.drift_policy)?.with_secrecy(secrecy::of(run, render.secret_values()));
        let (step, slots, progress) = (step.clone(), connection.write_slots(&run.key.namespace), progress.clone());
        let taking = async move { hooks.take((&step, is_resumed), target, &options, slots, progress).await };
        let result = supervise(run, taking, meanwhile).await?;
        Ok(result.inspect_err(|error| gates::await_kinds(run, error))?)
    }
}

/// One step of a deploy.
pub(super) async fn around_deploy(run: &mut Run<'_>, step: &HookStep) -> Result<Outcome, Stop> {
    let mut planned = deploy::take_plan(run)?;
    if let Err(stop) = take(run, &mut planned, step).await {
        return Err(deploy::stopped(run, planned, stop));
    }
    run.planned = Some(planned);
    Ok(Outcome::Done)
}

async fn take(run: &mut Run<'_>, planned: &mut Planned, step: &HookStep) -> Result<(), Stop> {
    let shown = planned.progress.subscribe();
    // A hook can change what the plan has read, so the objects are planned again afterwards.
    if let Some(plan) = planned.plan.take() {
        let slots = run.connection()?.write_slots(&run.key.namespace);
        supervise(run, plan.execute_crds(slots, planned.progress.clone()), Meanwhile::Follow(&shown)).await??;
    }
    planned.hooks.take(run, step, &planned.progress, Meanwhile::Follow(&shown)).await
}
