//! The fetch and template steps of a sync.

use std::sync::Arc;

use davit_api::{App, Inputs, OnFailure, StepStatus, StoredRender};
use davit_fetch::Fetched;
use davit_model::app::{Outcome, Source};
use davit_model::chart::has_chart;
use davit_model::conditions::{ExtraCondition, VALUES_VALID};
use davit_model::digest::versions_digest;
use davit_model::install::VERSION_ANNOTATION;
use davit_model::recipe::Recipe;
use davit_model::text::{MESSAGE_LIMIT, one_line};
use davit_model::{Failure, Reason};
use davit_pipeline::{ChartRequest, Kept, RenderRequest, Templated, sources, stored};
use kube::ResourceExt;

use super::journal::Step;
use super::run::{Run, Stop};
use super::supervise::{Meanwhile, supervise};
use super::{destination, record, report, revisions, secrecy, settled};
use crate::status::step_result;

pub(super) async fn render(run: &mut Run<'_>, source: Source) -> Result<Outcome, Stop> {
    let mut render = match source {
        Source::Spec => of_spec(run).await?,
        Source::Restored | Source::RestoredWithNewValues => of_restored(run, source).await?,
    };
    secrecy::note_secrets(run, &render);
    if let Templated::Made(made) = &mut render
        && let Some(earlier) = revisions::earlier_render(run, made).await?
    {
        *made = earlier;
    }
    let offer = render.offer();
    match render {
        Templated::Made(render) => run.renders.push(render),
        Templated::Kept(kept) => renew_recipe(run, kept).await?,
    }
    Ok(Outcome::Rendered(offer))
}

/// Where a source has moved on with the same files, the render is stored again with the recipe that gives it now.
async fn renew_recipe(run: &mut Run<'_>, Kept { record, recipe, .. }: Kept) -> Result<(), Failure> {
    let has_moved =
        |held: &StoredRender| held.secrets == record.secrets && held.package_digest != record.package_digest;
    if record.is_stored()
        && stored::held(&run.status).any(has_moved)
        && let Some(mut render) = stored::load(&run.context.client, &run.key.namespace, &record).await?
    {
        render.recipe = Some(recipe);
        run.renders.push(render);
    }
    Ok(())
}

async fn of_spec(run: &mut Run<'_>) -> Result<Templated, Stop> {
    if let Err(failure) = run.config.pipeline.deploy_options(&run.app.spec) {
        report::deploy_ended(run, "", Err(&failure));
        return Err(failure.into());
    }
    let request = request(run, Source::Spec, run.app.clone(), run.inputs.clone(), &run.memory.input_versions).await?;

    let fetched = match run.fetched.take().filter(|(_, versions)| *versions == run.memory.input_versions) {
        Some((fetched, _)) => fetched?,
        None => fetch_for_status(run, request.app.clone(), request.inputs.clone()).await??,
    };
    run.journal.log.push_str(fetched.lock_config());
    run.journal.sources = sources(&fetched, &request.key);
    if let Some(step) = &mut run.status.run.fetch {
        step.summary = one_line(&run.journal.sources.join("; "), MESSAGE_LIMIT);
    }

    let step = Step::start("template");
    let render = template(run, &request, fetched.clone()).await?;
    let log = render.as_ref().map(Templated::log);
    run.status.run.template = Some(step_result(step.started_at.clone(), "", log));
    run.journal.log.push_str(log.unwrap_or_default());
    record::step_ended(run, step);
    run.conditions.extra.retain(|condition| condition.kind != VALUES_VALID);
    let mut render = render?;

    if !render.values_problems().is_empty() {
        let (reason, message) = (Reason::ValuesInvalid.to_string(), render.values_problems().join("; "));
        run.conditions.extra.push(ExtraCondition { kind: VALUES_VALID.into(), holds: false, reason, message });
    }
    run.config.pipeline.enforce_values(&run.app.spec, render.values_problems())?;
    if let Templated::Made(render) = &render {
        render.migrate_digests(&mut run.status, &request);
        if render.is_self_contained() {
            settled::note_input(run, &fetched, &render.record.digest).await;
        }
    }
    // The first values that are read after a takeover are the ones that it was made with.
    if let Some(taken_over) = run.status.taken_over.as_mut().filter(|_| request.withholds_defaults()) {
        taken_over.values_digest.clone_from(&render.record_mut().values_digest);
    }
    Ok(render)
}

/// Fetches the spec's sources, and shows how that went. The summary stays, as only a full sync can make one.
pub(super) async fn fetch_for_status(
    run: &mut Run<'_>,
    app: Arc<App>,
    inputs: Inputs,
) -> Result<Result<Fetched, Failure>, Stop> {
    let step = Step::start("fetch");
    let fetched = fetch(run, app, inputs).await?;
    let lock = fetched.as_ref().map_or("", Fetched::lock_config);
    let summary = run.status.run.fetch.take().filter(|_| fetched.is_ok()).map(|step| step.summary).unwrap_or_default();
    let result = step_result(step.started_at.clone(), lock, fetched.as_ref().map(|_| ""));
    run.status.run.fetch = Some(StepStatus { summary, ..result });
    record::step_ended(run, step);
    Ok(fetched)
}

/// The steps in the status stay those of the spec.
async fn of_restored(run: &mut Run<'_>, source: Source) -> Result<Templated, Stop> {
    let running = run.status.render.clone().unwrap_or_default();
    let mut recipe = Recipe::from_status(&running.restored_spec)?;
    if source == Source::RestoredWithNewValues {
        recipe = recipe.with_values_of(&run.app.spec)?;
    }
    let restored_spec = recipe.to_status();
    let mut app = App { spec: recipe.clone().within(&run.app.spec), metadata: run.app.metadata.clone(), status: None };
    if let Some(version) = app.annotations_mut().get_mut(VERSION_ANNOTATION) {
        version.clone_from(&running.package_version);
    }
    let snapshot = run.context.references.read(&run.key.namespace, &app.spec.references()).await?;
    let changed = || Failure::invalid_spec("the version that runs cannot be fetched again as it was");
    if restored_spec.is_empty() || recipe.package_digest(&snapshot.inputs) != running.package_digest {
        return Err(changed().into());
    }
    let request = request(run, source, app.into(), snapshot.inputs, &snapshot.versions).await?;
    let fetched = fetch(run, request.app.clone(), request.inputs.clone()).await??;
    let mut render = template(run, &request, fetched).await??;
    run.config.pipeline.enforce_values(&request.app.spec, render.values_problems())?;
    let record = render.record_mut();
    if !has_same_downloads(&request.app, record, &running) {
        return Err(changed().into());
    }
    (record.restored_spec, record.package_digest) = (restored_spec, running.package_digest);
    Ok(render)
}

/// Every other source is pinned in a recipe, or counts towards its digest or the values'.
fn has_same_downloads(app: &App, now: &StoredRender, before: &StoredRender) -> bool {
    let mut downloads = app.spec.fetch.iter().enumerate().filter(|(_, step)| step.http.is_some());
    downloads.all(|(index, _)| now.sources.get(index) == before.sources.get(index))
}

async fn request(
    run: &Run<'_>,
    source: Source,
    app: Arc<App>,
    inputs: Inputs,
    versions: &[u64],
) -> Result<Arc<RenderRequest>, Failure> {
    let inputs = run.context.identities.add_to(inputs, &run.key.namespace, &run.app.spec.service_account_name);
    let mut chart = None;
    if has_chart(&app.spec) {
        let target = destination::target(run, &*run.connection()?, &app.spec.default_namespace).await?;
        let refuses_rejected =
            source == Source::Spec && run.spec.on_failure == OnFailure::Rollback && !run.spec.is_diff_run;
        chart = Some(ChartRequest::new(target, &run.status, refuses_rejected));
    }
    Ok(Arc::new(RenderRequest {
        chart,
        app,
        inputs,
        key: run.digest_key()?,
        taken_over: run.status.taken_over.clone(),
        spec_digest: run.spec.request_digest.clone(),
        input_versions: versions_digest(versions),
    }))
}

async fn fetch(run: &mut Run<'_>, app: Arc<App>, inputs: Inputs) -> Result<Result<Fetched, Failure>, Stop> {
    let config = run.config.clone();
    let step = async move { config.pipeline.fetch(&app.spec, &inputs).await };
    supervise(run, step, Meanwhile::AwaitSource).await
}

async fn template(
    run: &mut Run<'_>,
    request: &Arc<RenderRequest>,
    fetched: Fetched,
) -> Result<Result<Templated, Failure>, Stop> {
    let (config, request, connection) = (run.config.clone(), request.clone(), run.connection()?);
    let step = async move { config.pipeline.render_if_new(&request, &fetched, &connection.cluster).await };
    let render = supervise(run, step, Meanwhile::RepairDrift).await?;
    Ok(render.map_err(|failure| failure.during("Templating dir")))
}
