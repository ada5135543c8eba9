//! Runs a chart's hooks around the deletion of its objects, from the stored render.

use std::collections::BTreeMap;

use davit_api::{HookEvent, StoredRender, Tests};
use davit_deploy::Progress;
use davit_model::app::hooks::{self as model, HookStep, SKIP_DELETE_HOOKS_ANNOTATION, is_deleting};
use davit_model::{Failure, Reason};
use davit_pipeline::stored;
use davit_runtime::Event;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, ResourceExt};
use tokio::sync::watch;

use super::hooks::{self, Runner};
use super::run::{Run, Stop};
use super::supervise::Meanwhile;
use super::{destination, report};

pub(super) struct DeleteHooks {
    record: StoredRender,
    runner: Runner,
}

fn is_told_to_skip(run: &Run<'_>) -> bool {
    let says = |all: &BTreeMap<String, String>| all.get(SKIP_DELETE_HOOKS_ANNOTATION).is_some_and(|it| it == "true");
    says(run.app.annotations()) || report::owning_install(run).is_some_and(|install| says(install.annotations()))
}

/// Whether the annotation has come while a hook was being waited for.
pub(super) fn is_called_off(run: &Run<'_>) -> bool {
    run.status.hooks.as_ref().is_some_and(is_deleting) && is_told_to_skip(run)
}

impl DeleteHooks {
    /// `None` if there are none to run.
    pub async fn find(run: &mut Run<'_>) -> Result<Option<Self>, Stop> {
        // A change that was under way will never end.
        let so_far = run.status.hooks.take().filter(is_deleting);
        let Some(record) = run.state().release.in_force().cloned() else { return Ok(None) };
        let Some(fresh) = model::start(HookEvent::PreDelete, &record) else { return Ok(None) };
        let skip = async |run: &Run<'_>, why: &str| {
            let message = format!("The chart's delete hooks are not run, since {why}");
            report::announce_and_wait(run, Event::warning("HooksSkipped", &message)).await;
            Ok(None)
        };
        if is_told_to_skip(run) {
            return skip(run, "an annotation says so").await;
        }
        run.status.hooks = so_far.or(Some(fresh));
        if is_still_helms(run, &record).await? {
            run.status.hooks = None;
            return skip(run, "the release is still Helm's").await;
        }
        let render = stored::load(&run.context.client, &run.key.namespace, &record).await?;
        // A deletion that was cut off at its very end has deleted the render itself.
        if render.is_none() && run.status.hooks.as_ref().is_some_and(|it| model::have_succeeded(it, &record)) {
            return Ok(None);
        }
        // Nothing can be created in it, and its Secrets and accounts are going.
        if (render.is_none() || run.connection()?.remote.is_none()) && is_home_going(run).await? {
            run.status.hooks = None;
            return skip(run, "the namespace is being deleted").await;
        }
        let lost = || Failure::new(Reason::HookFailed, "The render that holds the chart's delete hooks is lost");
        let render = render.ok_or_else(|| with_way_out(run, lost()))?;
        hooks::name(run.status.hooks.as_mut());
        Ok(Some(Self { record, runner: Runner::new(render) }))
    }

    /// Those of `event` that have yet to succeed.
    pub async fn run(
        &mut self,
        run: &mut Run<'_>,
        event: HookEvent,
        progress: &watch::Sender<Progress>,
    ) -> Result<(), Stop> {
        let next = |run: &Run<'_>| HookStep::next(run.status.hooks.as_ref()?, &self.record, Tests::Never);
        while let Some(step) = next(run).filter(|step| step.event == event) {
            match self.runner.take(run, &step, progress, Meanwhile::Follow(&progress.subscribe())).await {
                // The progress must go on saying that these were a deletion's, in case the App cannot be let go yet.
                Ok(()) if step.is_cleanup && event == HookEvent::PostDelete => break,
                Ok(()) => run.status.hooks = Some(step.succeeded()),
                Err(Stop::Failed(failure)) => {
                    run.status.hooks = Some(step.failed(&failure));
                    return Err(with_way_out(run, failure).into());
                }
                Err(stop) => return Err(stop),
            }
        }
        Ok(())
    }
}

/// Whether an adoption stopped before it took anything from Helm. The hooks would tear down a release that stays.
async fn is_still_helms(run: &Run<'_>, record: &StoredRender) -> Result<bool, Failure> {
    let is_unproven = run.state().release.good().is_none();
    let Some(adopts) = record.adopts.as_ref().filter(|_| is_unproven) else { return Ok(false) };
    let connection = run.connection()?;
    let target = destination::target(run, &connection, &run.app.spec.default_namespace).await?;
    match davit_deploy::find_helm_release(&target, &adopts.name, false).await.map_err(Failure::from) {
        Ok(release) => Ok(release.is_some()),
        Err(failure) if failure.is_transient() => Err(failure),
        // Helm has a record, which is busy or cannot be read.
        Err(_) => Ok(true),
    }
}

async fn is_home_going(run: &Run<'_>) -> Result<bool, Failure> {
    let home = Api::<Namespace>::all(run.context.client.clone()).get_metadata_opt(&run.key.namespace).await;
    let home = home.map_err(|error| Failure::request("read the App's namespace", &error))?;
    Ok(home.is_none_or(|home| home.metadata.deletion_timestamp.is_some()))
}

/// An account that may not run a hook blocks the deletion too, even where no object is left.
fn with_way_out(run: &mut Run<'_>, failure: Failure) -> Failure {
    // An edit to the install wakes a blocked App.
    run.memory.observed.is_blocked = true;
    let (cause, rest) = failure.message.split_at(failure.cause().len());
    let cause = davit_model::text::cut(cause, 350);
    let message = format!("{cause}; to go on without delete hooks, annotate {SKIP_DELETE_HOOKS_ANNOTATION}=true{rest}");
    let reason = if failure.reason == Reason::Forbidden { Reason::HookFailed } else { failure.reason };
    Failure { reason, message, ..failure }
}
