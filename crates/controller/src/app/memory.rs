//! What an App's worker keeps between runs, and how it takes an App up after a restart.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use davit_api::{App, Phase, Reference};
use davit_model::app::{Observed, Spec};
use davit_model::destination::Access;
use davit_model::digest::{DigestKey, versions_digest};
use davit_model::fights::Fights;
use davit_model::schedule::{Cause, first_run};
use davit_runtime::{Key, Permit};

use crate::clusters::{Connection, app_id};
use crate::context::Context;
use crate::references::Reader;

#[derive(Default)]
pub(crate) struct Memory {
    pub(super) uid: Option<String>,
    pub(super) observed: Observed,
    /// Of the Secrets and ConfigMaps that the last sync read.
    pub(super) input_versions: Vec<u64>,
    pub(super) digest_key: Option<DigestKey>,
    pub(super) fights: Fights,
    pub(super) connection: Option<Arc<Connection>>,
    /// Whether a plan has told the connection's watches about the App's objects.
    pub(super) is_watching: bool,
    /// Granted for the next run.
    pub(super) permit: Option<Permit>,
    /// Whether every AppRun so far is known to be completed.
    pub(super) history_is_closed: bool,
    /// The last write of the status failed, so the next sync repeats what is already on record.
    pub(super) is_unreported: bool,
    /// A write went wrong, and the watch may be as unwell as the request was.
    pub(super) may_have_strays: bool,
}

impl Memory {
    pub(super) fn of(uid: Option<String>) -> Self {
        Self { uid, ..Self::default() }
    }

    /// Stops watching the App's objects.
    pub(super) fn disconnect(&mut self, key: &Key) {
        if let Some(connection) = self.connection.take() {
            connection.cluster.forget(&app_id(key));
        }
        (self.is_watching, self.observed.drift_recheck) = (false, None);
        self.observed.causes.take(Cause::Drift);
    }

    pub(super) fn tidy_soon(&mut self) {
        self.may_have_strays = true;
        self.observed.tidy_after(Instant::now());
    }

    /// Puts off the first sync of an App that was in order, so that a fleet does not sync all at once. A change to the
    /// App or to its inputs ends the delay.
    pub(super) fn resume(&mut self, context: &Context, app: &App, spec: &Spec) {
        let (since, key) = (*context.working_since.get_or_init(Instant::now), Key::of(app));
        let Some(status) = &app.status else { return };
        let summary = &status.run.summary;
        if summary.observed_generation != app.metadata.generation || summary.phase() != Some(Phase::ReconcileSucceeded)
        {
            return self.tidy_soon();
        }
        let versions = context.references.versions(&key.namespace, &subscribe(context, app));
        if status.render.as_ref().is_some_and(|in_force| in_force.input_versions != versions_digest(&versions)) {
            tracing::debug!("a Secret or ConfigMap may have changed since its last sync");
            // A standby knows no version of a Secret that is older than its App, and a sync finds out.
            self.observed.is_urgent = !versions.contains(&0);
            return self.tidy_soon();
        }
        let due = since + first_run(spec.sync_period, &key, context.apps.count());
        self.observed.sync_at(spec, due);
        self.observed.tidy_after(due);
    }
}

/// Has the App woken by its account, Secrets and ConfigMaps. Deletion needs no Secret but the kubeconfig.
pub(super) fn subscribe(context: &Context, app: &App) -> BTreeSet<Reference> {
    let access = Access::of(&app.spec.service_account_name, app.spec.cluster.as_ref()).ok();
    let mut references: BTreeSet<_> = access.and_then(Access::kubeconfig_secret).into_iter().collect();
    if app.metadata.deletion_timestamp.is_none() {
        references.extend(app.spec.references());
    }
    context.references.subscribe(Reader::App, &Key::of(app), &references, access.and_then(Access::account));
    references
}

/// A new leader then knows, with no request, whose Secrets changed while nobody led.
pub(crate) fn follow_inputs_on_standby(context: &Context, key: &Key, app: Option<&App>) {
    match app {
        _ if context.app_queue.is_open() => {}
        Some(app) if context.reconciles(app) => drop(subscribe(context, app)),
        _ => context.references.unsubscribe(Reader::App, key),
    }
}
