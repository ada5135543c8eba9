//! Previews a change, and stores it until it is approved or its window opens.

use davit_api::{PendingPlan, StoredRender};
use davit_deploy::Mode;
use davit_model::app::{Outcome, Proposal, hooks};
use davit_model::text::{OUTPUT_LIMIT, cut};

use super::run::{Run, Stop};
use super::supervise::{Meanwhile, supervise};
use super::{deploy, renders};

const HOOKS_LISTED: usize = 100;

pub(super) async fn propose(run: &mut Run<'_>, record: &StoredRender) -> Result<Outcome, Stop> {
    let Some(render) = renders::find(run, record).await? else { return Ok(Outcome::Lost(record.clone())) };
    let previewed = async {
        let (_, plan) = deploy::make_plan(run, &render, Mode::Preview).await?;
        Ok::<_, Stop>(supervise(run, async move { plan.preview().await }, Meanwhile::Nothing).await??)
    };
    let preview = previewed.await.map_err(|stop| stop.during("Planning"))?;
    let first = hooks::first_event(&run.state().release, record);
    let mut hooks = render.describe_hooks(hooks::events_from(first, run.spec.tests).collect()).await?;
    hooks.truncate(HOOKS_LISTED);
    let render = renders::store(run, render).await?;
    let digest = run.spec.plan_digest(run.state().release.in_force(), &render);
    let diff_secret_name = match preview.changed_paths {
        Some(_) => renders::store_diff(run, &digest, &preview.diff).await?,
        None => String::new(),
    };
    let count = |objects: usize| i64::try_from(objects).unwrap_or(i64::MAX);
    let plan = PendingPlan {
        digest,
        version: render.package_version.clone(),
        create: count(preview.created.len()),
        update: count(preview.updated.len()),
        delete: count(preview.deleted.len()),
        orphan: count(preview.orphaned.len()),
        unverified: count(preview.unverified.len()),
        hooks,
        diff: cut(preview.changed_paths.as_ref().unwrap_or(&preview.diff), OUTPUT_LIMIT),
        diff_secret_name,
        ..PendingPlan::default()
    };
    Ok(Outcome::Proposed(Proposal { plan, render }.into()))
}
