//! Reconciles a PackageRepository: keeps the Packages and PackageMetadata that it offers present.

mod apply;
mod claim;
mod faults;
mod offers;
mod plan;
mod sync;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use davit_api::{PackageRepository, PackageRepositorySpec, RunStatus, Timestamp};
use davit_fetch::Fetched;
use davit_model::Failure;
use davit_model::conditions::{Conditions, Pause, SyncState};
use davit_model::digest::digest;
use davit_model::schedule::{Cause, KICK_DELAY, backoff, jitter, next_run};
use davit_runtime::{Inbox, Key, Next, Reconciler, Tell, write_status};

use self::apply::NamespaceLocks;
use self::faults::Fault;
use self::offers::{Offer, Offers};
use crate::context::Context;
use crate::metrics::{Kind, Operation};
use crate::references::Reader;
use crate::status::{clear_failed_steps, count_run, step_result};
use crate::uninstall::{self, Deletion};
use crate::{finalizer, owned_secrets};

pub(crate) use self::claim::{owner_of, slim_metadata};

pub(crate) struct Repositories {
    context: Arc<Context>,
    locks: NamespaceLocks,
}

#[derive(Default)]
pub(crate) struct Memory {
    failures: u32,
    next_due: Option<Instant>,
    synced: Option<Synced>,
}

/// Enough to tell, with no render, that the same content needs no write.
struct Synced {
    digest: String,
    offers: BTreeMap<claim::Id, Offer>,
    /// Those of the content itself.
    faults: Vec<Fault>,
}

impl Synced {
    /// Whether the cluster has all that is offered.
    fn is_intact(&self, context: &Context, key: &Key) -> bool {
        let plan = apply::changes(context, key, &self.offers, &self.faults);
        plan.changes.is_empty() && plan.conflicts.is_empty()
    }
}

impl Reconciler for Repositories {
    const KIND: &'static str = "PackageRepository";
    type Memory = Memory;

    async fn reconcile(&self, key: &Key, memory: &mut Memory, inbox: &Inbox) -> Next {
        let causes = inbox.take();
        let stored = self.context.repositories.get(key).filter(|it| self.context.settings.shard.holds(&**it));
        let Some(repository) = stored else {
            self.context.metrics.forget(Kind::Repository, key);
            self.context.references.unsubscribe(Reader::Repository, key);
            return Next::Never;
        };
        // Its own deletions wake it too, and need no answer.
        let left = memory.next_due.and_then(|due| due.checked_duration_since(Instant::now()));
        if let Some(left) =
            left.filter(|_| ![Cause::Changed, Cause::Input, Cause::AccountPresent].into_iter().any(|it| causes.has(it)))
            && memory.synced.as_ref().is_some_and(|synced| synced.is_intact(&self.context, key))
        {
            return Next::After(left);
        }
        let mut pass = Pass::new(self, repository, memory);
        let next = match pass.repository.metadata.deletion_timestamp {
            Some(_) => pass.delete().await,
            None if pass.repository.spec.paused => {
                pass.report().await.map_or(Next::After(backoff(2)), |()| Next::WhenWoken)
            }
            None => {
                let before = pass.repository.status.as_ref().filter(|it| it.spec_digest == pass.status.spec_digest);
                if before.is_some_and(|it| it.summary.observed_generation != pass.repository.metadata.generation) {
                    tokio::time::sleep(KICK_DELAY).await;
                }
                pass.sync(inbox).await
            }
        };
        memory.next_due = if let Next::After(delay) = next { Some(Instant::now() + delay) } else { None };
        next
    }
}

impl Repositories {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, locks: NamespaceLocks::default() }
    }
}

/// One reconcile of one repository.
struct Pass<'a> {
    context: &'a Context,
    locks: &'a NamespaceLocks,
    repository: Arc<PackageRepository>,
    memory: &'a mut Memory,
    status: RunStatus,
    state: SyncState,
}

impl<'a> Pass<'a> {
    fn new(shared: &'a Repositories, repository: Arc<PackageRepository>, memory: &'a mut Memory) -> Self {
        let mut status = repository.status.clone().unwrap_or_default();
        let spec_digest = digest(&PackageRepositorySpec { paused: false, ..repository.spec.clone() })[..32].to_owned();
        let stands = status.summary.observed_generation == repository.metadata.generation
            || (repository.spec.paused && status.spec_digest == spec_digest);
        status.spec_digest = spec_digest;
        let state = Conditions::read(&status.summary)
            .filter(|_| stands)
            .map(|conditions| conditions.state)
            .unwrap_or_else(|| {
                clear_failed_steps(&mut status);
                memory.failures = 0;
                SyncState::Working(String::new())
            });
        Self { context: &shared.context, locks: &shared.locks, repository, memory, status, state }
    }

    async fn sync(&mut self, inbox: &Inbox) -> Next {
        let started = Instant::now();
        let Some(result) = self.try_sync(inbox).await.transpose() else { return Next::After(Duration::ZERO) };
        count_run(&mut self.status, result.is_ok());
        self.measure(Operation::Sync, result.is_ok(), started);
        self.state = result.clone().map_or_else(SyncState::Failed, |()| SyncState::Succeeded(String::new()));
        let failure = result.and(self.report().await).err();
        self.memory.failures = failure.as_ref().map_or(0, |_| self.memory.failures.saturating_add(1));
        let period = self.context.config().pipeline.defaults.repository_sync_period(&self.repository.spec);
        Next::After(next_run(
            period,
            jitter(period, &Key::of(&*self.repository)),
            self.memory.failures,
            failure.as_ref(),
        ))
    }

    /// `None` if a newer spec overtook it.
    async fn try_sync(&mut self, inbox: &Inbox) -> Result<Option<()>, Failure> {
        self.report().await?;
        finalizer::add(&self.context.repositories, &self.repository, finalizer::REPOSITORY).await?;
        let started_at = Timestamp::now();
        let fetched = tokio::select! {
            fetched = sync::fetch(self.context, &self.repository) => fetched,
            () = inbox.holds(Cause::Changed) => return Ok(None),
        };
        let fetched = fetched.map_err(|failure| failure.during("Fetching resources"));
        let lock = fetched.as_ref().map_or("", Fetched::lock_config);
        self.status.fetch = Some(step_result(started_at, lock, fetched.as_ref().map(|_| "")));
        let fetched = fetched?;
        // New content may prune Packages, so the spec that led to it has to be the live one.
        let digest = sync::content_digest(&self.repository, &fetched);
        if self.memory.synced.as_ref().is_none_or(|synced| synced.digest != digest)
            && !self.context.repositories.confirm(&self.repository).await?
        {
            return Ok(None);
        }
        sync::apply(self.context, self.locks, &self.repository, &fetched, self.memory, &mut self.status).await.map(Some)
    }

    async fn delete(&mut self) -> Next {
        self.memory.synced = None;
        let started = Instant::now();
        let result = self.try_delete().await;
        self.measure(Operation::Delete, result.is_ok(), started);
        let Err(failure) = result else { return Next::WhenWoken };
        self.state = SyncState::DeleteFailed(failure);
        let _ = self.report().await;
        self.memory.failures = self.memory.failures.saturating_add(1);
        Next::After(backoff(self.memory.failures))
    }

    async fn try_delete(&mut self) -> Result<(), Failure> {
        let (context, key) = (self.context, Key::of(&*self.repository));
        let finalizers = [finalizer::OLD_REPOSITORY, finalizer::REPOSITORY];
        if !finalizers.iter().any(|it| finalizer::has(&*self.repository, it)) {
            return Ok(());
        }
        if uninstall::examine(&context.client, &context.repositories, &*self.repository).await? != Deletion::Wanted {
            return Ok(());
        }
        if !matches!(self.state, SyncState::DeleteFailed(_)) {
            self.state = SyncState::Deleting(String::new());
            self.report().await?;
        }
        let (nothing, _lock) = (Offers::default(), self.locks.take(&key.namespace).await);
        apply::execute(context, &key, &nothing).await?;
        owned_secrets::delete_all(&context.client, &*self.repository).await;
        for name in finalizers {
            finalizer::remove(&context.repositories, &self.repository, name).await?;
        }
        Ok(())
    }

    fn measure(&self, operation: Operation, succeeded: bool, started: Instant) {
        let key = Key::of(&*self.repository);
        self.context.metrics.run_ended(Kind::Repository, &key, operation, succeeded, started.elapsed());
    }

    async fn report(&mut self) -> Result<(), Failure> {
        let metadata = &self.repository.metadata;
        let pause = Pause::of(self.repository.spec.paused && metadata.deletion_timestamp.is_none(), false);
        let conditions = Conditions { pause, ..self.state.clone().into() };
        self.status.summary = conditions.summary(metadata.generation, &self.status.summary, &Timestamp::now());
        if let Some(pause) = pause {
            self.status.summary.friendly_description = pause.as_str().to_owned();
        }
        write_status(&self.context.client, &self.context.repositories, &self.repository, &self.status, Tell::Changes)
            .await
    }
}
