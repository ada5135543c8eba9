//! Clears up after a crash or a failed request: AppRuns that were left open, and Secrets that no status lists.

use davit_model::Failure;
use davit_model::app::Outcome;
use kube::ResourceExt;

use super::run::{Run, Stop};
use super::{record, renders};

pub(super) async fn tidy(run: &mut Run<'_>) -> Result<Outcome, Stop> {
    run.memory.history_is_closed = false;
    record::close_abandoned_runs(run).await;
    delete_stray_secrets(run).await.inspect_err(|failure| tracing::warn!("{}", failure.cause()))?;
    run.memory.may_have_strays = false;
    if !run.memory.history_is_closed {
        return Err(Failure::internal("an AppRun is still open").into());
    }
    Ok(Outcome::Done)
}

async fn delete_stray_secrets(run: &Run<'_>) -> Result<(), Failure> {
    if !run.memory.may_have_strays && renders::are_in_order(run) {
        return Ok(());
    }
    let mut strays = renders::stored_names(run).await?;
    strays.retain(|name| renders::secrets_of(&run.status).all(|needed| needed != name));
    if strays.is_empty() {
        return Ok(());
    }
    // Only the API server's own copy is good enough to delete by.
    let live = run.context.apps.api(&run.key.namespace).get_opt(&run.key.name).await;
    let live = live.map_err(|error| Failure::request("read the App", &error))?;
    let Some(live) = live.filter(|live| live.uid() == run.app.uid()) else { return Ok(()) };
    renders::delete_unneeded(run, strays, &live.status.unwrap_or_default()).await
}
