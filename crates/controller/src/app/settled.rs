//! Ends a periodic sync after its fetch, if the status shows that the same input and objects were found in order before.
//!
//! Such a sync reads neither the values nor the stored render, which is most of what one costs after a restart.

use std::collections::BTreeSet;
use std::sync::Arc;

use davit_api::{AppSpec, Inputs, Reference, Settled, Timestamp};
use davit_fetch::Fetched;
use davit_model::app::{Ending, Release};
use davit_model::conditions::SyncState;
use davit_model::digest::{digest, versions_digest};
use davit_model::install::placeholder;
use davit_model::revision::last_success;

use super::memory::subscribe;
use super::run::{Run, Stop};
use super::supervise::{Meanwhile, supervise};
use super::{destination, render, renders};
use crate::clusters::app_id;

const DIGEST_LENGTH: usize = 32;

fn fetch_references(AppSpec { fetch, required_signatures, .. }: &AppSpec) -> BTreeSet<Reference> {
    AppSpec { fetch: fetch.clone(), required_signatures: required_signatures.clone(), ..AppSpec::default() }
        .references()
}

/// The digest of the render in force, if nothing else is under way, held or undone.
fn deployed(run: &Run<'_>) -> Option<String> {
    let state = run.state();
    let Release::Deployed { current } = state.release else { return None };
    // A kubeconfig would have to be read in any case, and a takeover's values are known only by a keyed digest.
    let is_plain = run.app.spec.cluster.is_none() && run.status.taken_over.is_none() && !run.spec.is_diff_run;
    (is_plain && current.is_stored() && state.proposal.is_none() && state.hooks.is_none()).then_some(current.digest)
}

async fn input_digest(run: &Run<'_>, fetched: &Fetched, render: &str) -> Option<String> {
    let (versions, connection) = (versions_digest(&run.memory.input_versions), run.connection().ok()?);
    let input = run.config.pipeline.plain_input_digest(&run.app, fetched, &versions, &connection.cluster).await;
    Some(digest(&(input.ok()??, render))[..DIGEST_LENGTH].to_owned())
}

/// For a sync whose input gave a self-contained render with this digest.
pub(super) async fn note_input(run: &mut Run<'_>, fetched: &Fetched, render: &str) {
    let is_unfilled = |reference| run.inputs.get(reference).is_ok_and(|content| *content == placeholder());
    let is_anonymous = fetch_references(&run.app.spec).iter().all(is_unfilled);
    let input = input_digest(run, fetched, render).await;
    run.settled = input.map(|input| Settled { input, is_anonymous, objects: String::new() });
}

/// Puts on record what the next sync can compare with.
pub(super) fn record(run: &mut Run<'_>, ending: &Ending) {
    // Only a full sync has the values, to make up for a revision that could not be kept.
    let kept = last_success(&run.status.revisions).map_or("", |revision| &revision.digest);
    let has_revision = run.status.render.as_ref().is_some_and(|render| render.revision_digest == kept);
    let is_in_order = *ending == Ending::Deployed && deployed(run).is_some() && has_revision;
    run.status.settled = run.settled.take().filter(|_| is_in_order).and_then(|settled| {
        let objects = run.memory.connection.as_ref()?.cluster.settled_digest(&app_id(run.key))?;
        Some(Settled { objects, ..settled })
    });
}

/// Whether all is as the last sync left it. Whatever fails here is left for the full sync to find and report.
pub(super) async fn still_holds(run: &mut Run<'_>) -> Result<bool, Stop> {
    let (Some(settled), Some(in_force)) = (run.status.settled.clone(), deployed(run)) else { return Ok(false) };
    let versions = run.context.references.versions(&run.key.namespace, &subscribe(run.context, &run.app));
    let has_same_inputs = run.status.render.as_ref().is_some_and(|it| it.input_versions == versions_digest(&versions));
    let has_succeeded = matches!(run.conditions.state, SyncState::Succeeded(_)) && !run.is_new_generation();
    if !(has_same_inputs && has_succeeded && renders::are_in_order(run) && objects_rest(run, &settled).await?) {
        return Ok(false);
    }
    let Some(inputs) = fetch_inputs(run, &settled).await else { return Ok(false) };
    run.memory.input_versions.clone_from(&versions);
    let inputs = run.context.identities.add_to(inputs, &run.key.namespace, &run.app.spec.service_account_name);
    let fetched = render::fetch_for_status(run, run.app.clone(), inputs).await?;
    let is_same = match &fetched {
        Ok(fetched) => input_digest(run, fetched, &in_force).await.is_some_and(|input| input == settled.input),
        Err(_) => false,
    };
    if !(is_same && run.connection()?.cluster.is_settled(&app_id(run.key))) {
        run.fetched = Some((fetched, versions));
        return Ok(false);
    }
    if let Some(step) = &mut run.status.run.template {
        (step.started_at, step.updated_at) = (Some(Timestamp::now()), Some(Timestamp::now()));
    }
    run.settled = Some(settled);
    Ok(true)
}

/// After a restart, this has the watches follow the App's objects again.
async fn objects_rest(run: &mut Run<'_>, settled: &Settled) -> Result<bool, Stop> {
    if run.memory.is_watching {
        return Ok(run.connection()?.cluster.is_settled(&app_id(run.key)));
    }
    if destination::connect(run).await.is_err() {
        return Ok(false);
    }
    let Ok(target) = destination::target(run, &*run.connection()?, "").await else { return Ok(false) };
    let resuming = davit_deploy::resume(target, settled.objects.clone());
    run.memory.is_watching = supervise(run, resuming, Meanwhile::Nothing).await?;
    Ok(run.memory.is_watching)
}

async fn fetch_inputs(run: &Run<'_>, settled: &Settled) -> Option<Inputs> {
    let references = fetch_references(&run.app.spec);
    if !settled.is_anonymous {
        return run.context.references.read(&run.key.namespace, &references).await.ok().map(|read| read.inputs);
    }
    let (mut inputs, unfilled) = (Inputs::default(), Arc::new(placeholder()));
    references.into_iter().for_each(|reference| inputs.insert(reference, unfilled.clone()));
    Some(inputs)
}
