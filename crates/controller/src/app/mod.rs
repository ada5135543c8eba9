//! Reconciles an App: it asks the state machine in `davit_model::app` for one action at a time, and carries it out.

mod delete;
mod delete_hooks;
mod deploy;
mod destination;
mod digest_key;
mod finish;
mod gates;
mod health;
mod hooks;
mod journal;
mod memory;
mod orphans;
mod outage;
mod propose;
mod record;
mod render;
mod renders;
mod repair;
mod report;
mod revisions;
mod rights;
mod run;
mod secrecy;
mod settled;
mod stale;
mod start;
mod supervise;
mod test;
mod tidy;

use std::sync::Arc;
use std::time::{Duration, Instant};

use davit_api::{App, Phase};
use davit_model::app::{Action, AppState, Observed, Outcome, Spec, after, next};
use davit_model::digest::spec_digest;
use davit_model::schedule::{KICK_DELAY, backoff};
use davit_runtime::{Inbox, Key, Next, Reconciler, Urgency, lock};
use k8s_openapi::jiff;

use self::memory::Memory;
pub(crate) use self::memory::follow_inputs_on_standby;
use self::run::{Run, Stop};
use crate::context::Context;
use crate::metrics::Kind;
use crate::references::Reader;

pub(crate) struct Apps(pub Arc<Context>);

impl Reconciler for Apps {
    const KIND: &'static str = "App";
    type Memory = Memory;

    async fn reconcile(&self, key: &Key, memory: &mut Memory, inbox: &Inbox) -> Next {
        let context = &self.0;
        memory.observed.causes.merge(inbox.take());
        let app = match crate::shards::own_app(context, key).await {
            Ok(app) => app,
            Err(failure) => {
                tracing::warn!("{}; retrying", failure.cause());
                return Next::After(backoff(2));
            }
        };
        let (uid, config) = (app.as_ref().and_then(|app| app.metadata.uid.clone()), context.config());
        let is_another = memory.uid != uid;
        if is_another {
            memory.disconnect(key);
            *memory = Memory::of(uid);
            context.metrics.forget(Kind::App, key);
        }
        let Some(app) = app else {
            context.references.unsubscribe(Reader::App, key);
            lock(&context.awaited_groups).remove(key);
            lock(&context.awaiting_dependencies).remove(key);
            return Next::Never;
        };
        let spec = run::spec_of(&app, &config);
        if is_another {
            memory.resume(context, &app, &spec);
        }
        let permit = memory.permit.take();
        memory.observed.time = jiff::Timestamp::now();
        match first_action(&app, &spec, &memory.observed) {
            Action::Sleep(until) => {
                return until
                    .map_or(Next::WhenWoken, |until| Next::After(until.saturating_duration_since(Instant::now())));
            }
            action @ (Action::StartSync { .. } | Action::Delete) if permit.is_none() => {
                if action != Action::Delete && run::is_kicked(&app, || spec_digest(&app.spec)) {
                    tokio::time::sleep(KICK_DELAY).await;
                }
                let urgency = urgency(&app, &memory.observed);
                drop((app, config));
                tokio::select! {
                    permit = context.app_permits.wait(&key.namespace, urgency) => memory.permit = Some(permit),
                    () = inbox.filled(), if urgency == Urgency::Routine => {}
                }
                return Next::After(Duration::ZERO);
            }
            _ => {}
        }
        // Boxed, so that a worker that waits for its permit is small.
        Box::pin(async move { work(&mut Run::new(context, key, app, (config, spec), memory, inbox, permit)).await })
            .await
    }
}

/// The first action that takes more than a note, since only that may have to wait for a permit.
fn first_action(app: &App, spec: &Spec, observed: &Observed) -> Action {
    let mut state = app.status.as_ref().map(AppState::read).unwrap_or_default();
    loop {
        match next(spec, &state, observed, Instant::now()) {
            note @ Action::Note(_) => state = after(state, &note, &Outcome::Done),
            action => return action,
        }
    }
}

/// Carries out one sync, or one action between syncs. The App may have changed by then, so it is read again.
async fn work(run: &mut Run<'_>) -> Next {
    loop {
        run.memory.observed.time = jiff::Timestamp::now();
        let action = next(&run.spec, &run.state(), &run.memory.observed, Instant::now());
        run.memory.observed.begin(&run.spec, &action);
        let outcome = act(run, &action).await.unwrap_or_else(Outcome::from);
        after(run.state(), &action, &outcome).write(&mut run.status);
        let has_failed = matches!(outcome, Outcome::Failed(_));
        if run.memory.observed.stage().is_none() && matches!(outcome, Outcome::Lost(_)) {
            // If this fails, the next repair finds the loss again.
            let _ = report::write(run).await;
        }
        run.memory.observed.end(&run.spec, &action, outcome, Instant::now());
        match action {
            Action::Pause if has_failed => return Next::After(backoff(2)),
            Action::Pause => return Next::WhenWoken,
            Action::Note(_) => {}
            _ if run.memory.observed.stage().is_none() => return Next::After(Duration::ZERO),
            _ => {}
        }
    }
}

/// The larger actions are boxed, or each run would hold room for the largest.
async fn act(run: &mut Run<'_>, action: &Action) -> Result<Outcome, Stop> {
    match action {
        Action::Sleep(_) | Action::Note(_) => Ok(Outcome::Done),
        Action::Pause => finish::pause(run).await,
        Action::Delete => Box::pin(delete::delete(run)).await,
        Action::CompareInputs => Ok(start::compare_inputs(run).await),
        Action::Test => Box::pin(test::test(run)).await,
        Action::Tidy => tidy::tidy(run).await,
        Action::Repair(passes) if run.memory.observed.stage().is_some() => Box::pin(repair::repair(run, passes)).await,
        Action::Repair(passes) => Ok(Box::pin(repair::repair_and_report(run, passes)).await),
        Action::StartSync { trusts_watches } => {
            Ok(Outcome::Started(Box::pin(start::start(run, *trusts_watches)).await?))
        }
        Action::CheckDependencies => Ok(Outcome::Dependencies(gates::unmet_dependencies(run).await?)),
        Action::Render(source) => Box::pin(outage::render_or_keep(run, *source)).await,
        Action::Propose(record) => Box::pin(propose::propose(run, record)).await,
        Action::Store(record) => renders::store_offered(run, record).await,
        Action::Plan(record, mode) => Box::pin(deploy::plan(run, record, *mode)).await,
        Action::Commit(mode) => deploy::commit(run, *mode).await,
        Action::Apply(mode) => Box::pin(deploy::apply(run, *mode)).await,
        Action::Hook(step, _) => Box::pin(hooks::around_deploy(run, step)).await,
        Action::Complete => deploy::complete(run).await,
        Action::RollBack(good, _) => Box::pin(deploy::roll_back(run, good)).await,
        Action::Finish(ending) => finish::finish(run, ending).await,
    }
}

/// Periodic syncs and retries give way to changes.
fn urgency(app: &App, observed: &Observed) -> Urgency {
    let summary = app.status.as_ref().map(|status| &status.run.summary);
    let phase = summary.filter(|it| it.observed_generation == app.metadata.generation).and_then(|it| it.phase());
    let has_ended = matches!(phase, Some(Phase::ReconcileSucceeded | Phase::ReconcileFailed | Phase::DeleteFailed));
    if has_ended && !observed.is_urgent && !observed.is_unblocked() { Urgency::Routine } else { Urgency::New }
}
