//! How an App that was in order is taken up after a restart: later, so that a fleet does not sync all at once.

use std::time::Instant;

use davit_api::{App, Phase};

use super::candidate::versions_digest;
use super::decide::{LastRun, Memory, Stamp};
use super::run::subscribe;
use crate::config::Config;
use crate::context::Context;
use crate::effective::app_sync_period;
use crate::names::Key;
use crate::references::Reader;
use crate::schedule::first_run;

/// So that a new leader knows, with no request, whose Secrets changed while nobody led.
pub(crate) fn follow_inputs_on_standby(context: &Context, key: &Key, app: Option<&App>) {
    match app {
        _ if context.app_queue.is_open() => {}
        Some(app) => drop(subscribe(context, app)),
        None => context.references.unsubscribe(Reader::App, key),
    }
}

impl Memory {
    /// Stands in for the run that an earlier process made. A change to the App or to its inputs ends the delay.
    pub(super) fn resume(&mut self, context: &Context, app: &App, config: &Config) {
        let (since, key) = (*context.working_since.get_or_init(Instant::now), Key::of(app));
        let Some(status) = &app.status else { return };
        let summary = &status.run.summary;
        if summary.observed_generation == app.metadata.generation && summary.phase() == Some(Phase::ReconcileSucceeded)
        {
            let versions = context.references.versions(&key.namespace, &subscribe(context, app));
            let delay = first_run(app_sync_period(&app.spec, &config.defaults), &key, context.apps.len());
            self.last = Some(LastRun { stamp: Stamp::of(app, config.revision), next_due: since + delay });
            if status.render.as_ref().is_some_and(|in_force| in_force.input_versions != versions_digest(&versions)) {
                tracing::debug!("a Secret or ConfigMap may have changed since its last sync");
                // A standby knows no version of a Secret that is older than its App, and a sync finds out.
                (self.last, self.has_news) = (None, !versions.contains(&0));
            }
        }
        self.tidy_after(self.last.as_ref().map_or_else(Instant::now, |last| last.next_due));
    }
}
