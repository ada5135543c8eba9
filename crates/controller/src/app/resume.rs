//! How an App that was in order is taken up after a restart: later, so that a fleet does not sync all at once.

use std::time::Instant;

use davit_api::{App, Phase};

use super::decide::{LastRun, Stamp};
use super::run::subscribe;
use crate::config::Config;
use crate::context::Context;
use crate::effective::app_sync_period;
use crate::names::Key;
use crate::schedule::first_run;

/// Stands in for the run that an earlier process made. A change to the App or to its inputs ends the delay.
pub(super) fn postponed_first_run(context: &Context, app: &App, config: &Config) -> Option<LastRun> {
    let since = *context.working_since.get_or_init(Instant::now);
    let summary = &app.status.as_ref()?.run.summary;
    if summary.observed_generation != app.metadata.generation || summary.phase() != Some(Phase::ReconcileSucceeded) {
        return None;
    }
    let delay = first_run(app_sync_period(&app.spec, &config.defaults), &Key::of(app), context.apps.len());
    subscribe(context, app);
    Some(LastRun { stamp: Stamp::of(app, config.revision), next_due: since + delay })
}
