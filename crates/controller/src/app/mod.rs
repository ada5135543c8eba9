//! Reconciles an App: fetch, template, deploy; then keep in sync, repair drift, and delete.

mod approval;
mod candidate;
mod choose;
mod decide;
mod delete;
mod deploy;
mod digest_key;
mod drift;
mod fights;
mod gate;
mod journal;
mod orphans;
mod prepare;
mod record;
mod renders;
mod report;
mod resume;
mod rollback;
mod run;
mod secrecy;
mod sync;
mod target;
pub(crate) mod template_context;
mod tidy;

use std::sync::Arc;
use std::time::{Duration, Instant};

use davit_api::AppSpec;

pub(crate) use self::candidate::kept_render;
use self::decide::{Action, Memory, decide, urgency};
pub(crate) use self::renders::load_key;
pub(crate) use self::resume::follow_inputs_on_standby;
use self::run::Run;
use crate::context::Context;
use crate::metrics::Kind;
use crate::names::Key;
use crate::queue::{Inbox, Next, Reconciler};
use crate::references::Reader;
use crate::turns::Urgency;

pub(crate) struct Apps(pub Arc<Context>);

/// Identifies what a spec asks for. Pausing and resuming leave it the same.
pub(crate) fn spec_digest(spec: &AppSpec) -> String {
    crate::digest(&AppSpec { paused: false, canceled: false, ..spec.clone() })[..32].to_owned()
}

impl Reconciler for Apps {
    const KIND: &'static str = "App";
    type Memory = Memory;

    async fn reconcile(&self, key: &Key, memory: &mut Memory, inbox: &Inbox) -> Next {
        let context = &self.0;
        memory.causes.merge(inbox.take());
        let app = context.apps.get(key).filter(|app| context.reconciles(app));
        let (uid, config) = (app.as_ref().and_then(|app| app.metadata.uid.clone()), context.config());
        if memory.uid != uid {
            memory.disconnect(key);
            *memory = Memory { uid, ..Memory::default() };
            app.iter().for_each(|app| memory.resume(context, app, &config));
            context.metrics.forget(Kind::App, key);
        }
        let Some(app) = app else {
            context.references.unsubscribe(Reader::App, key);
            crate::lock(&context.awaited_groups).remove(key);
            crate::lock(&context.awaiting_dependencies).remove(key);
            return Next::Never;
        };
        let (action, turn) = (decide(&app, config.revision, memory, Instant::now()), memory.turn.take());
        if let Action::Wait(next) = action {
            return next;
        }
        if turn.is_none() && matches!(action, Action::Sync(_) | Action::Delete) {
            let stale = app.status.as_ref().filter(|it| it.run.summary.observed_generation != app.metadata.generation);
            if stale.is_some_and(|status| status.run.spec_digest == spec_digest(&app.spec)) && action != Action::Delete
            {
                tokio::time::sleep(crate::schedule::KICK_DELAY).await;
            }
            let urgency = urgency(&app, memory);
            drop((app, config));
            tokio::select! {
                turn = context.app_turns.wait(&key.namespace, urgency) => memory.turn = Some(turn),
                () = inbox.filled(), if urgency == Urgency::Routine => {}
            }
            return Next::After(Duration::ZERO);
        }
        // Boxed, so that a worker that waits for its turn is small.
        Box::pin(async move {
            let mut run = Run::new(context, key, app, config, memory, inbox);
            run.turn = turn;
            match action {
                Action::Hold => return run.hold().await,
                Action::Sync(depth) => run.sync(depth).await,
                Action::CompareInputs => run.compare_inputs().await,
                Action::CheckDrift => run.check_drift().await,
                Action::Tidy => run.tidy().await,
                Action::Delete => run.delete().await,
                Action::Wait(_) => {}
            }
            // More may have happened meanwhile, so decide again.
            Next::After(Duration::ZERO)
        })
        .await
    }
}
