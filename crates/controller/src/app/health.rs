//! Keeps `status.healthy`, by which an App that is not Ready can still meet a dependency.

use davit_deploy::Progress;
use davit_model::app::{Ending, RepairScope};
use davit_model::dependencies::is_ill_health;

use super::repair;
use super::run::{Run, Stop};
use crate::dependencies::Graph;

/// A deploy that has neither written nor waited has left the objects as they were.
pub(super) fn follow(run: &mut Run<'_>, progress: &Progress) {
    let has_written = [&progress.created, &progress.updated, &progress.deleted].iter().any(|all| !all.is_empty());
    if has_written || progress.waiting.is_some() {
        run.status.healthy = Some(false);
    }
}

/// A sync that stops short of a deploy has not seen the objects, so it looks, if anyone may rely on the answer.
pub(super) async fn review(run: &mut Run<'_>, ending: &Ending) {
    let reason = match ending {
        Ending::Waiting(waiting) => waiting.reason,
        Ending::Failed(failure) => failure.reason,
        _ => return,
    };
    if is_ill_health(reason) {
        run.status.healthy = Some(false);
    } else if (run.status.healthy == Some(false) || Graph(run.context).may_be_needed(run.key))
        && let Ok(Some(is_ready)) = look(run).await
    {
        run.status.healthy = Some(is_ready);
    }
}

/// `None` if there is no deployed render to look at.
async fn look(run: &mut Run<'_>) -> Result<Option<bool>, Stop> {
    let release = run.state().release;
    let Some(record) = release.good().filter(|it| it.is_stored() && release.attempt().is_none()) else {
        return Ok(None);
    };
    let Some(render) = super::renders::find(run, record).await? else { return Ok(None) };
    let Some(plan) = repair::plan(run, &render, RepairScope::All).await? else { return Ok(None) };
    Ok(Some(repair::unless_interrupted(run, plan.unready()).await??.is_none()))
}
