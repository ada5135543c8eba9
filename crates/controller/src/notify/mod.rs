//! Reconciles a Notifier: delivers what its outbox holds, and reports on that.
//!
//! The status names a state as told before its notice is sent, so a restart repeats nothing.

mod outboxes;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use davit_api::{Notice, Notifier, NotifierStatus, Reference, Timestamp};
use davit_fetch::{Recipient, Undelivered};
use davit_model::conditions::{Conditions, SyncState};
use davit_model::notices::{ALERT_REFRESH, Message, Outbox, address, messages, pace};
use davit_model::schedule::{Cause, backoff};
use davit_model::signing::{SIGNATURE_HEADER, sign, trimmed};
use davit_model::{Failure, Reason};
use davit_runtime::{Inbox, Key, Next, Reconciler, Tell, lock, write_status};
use k8s_openapi::jiff;

use crate::context::Context;
use crate::references::Reader;

pub(crate) use self::outboxes::{Outboxes, changed, run_changed};

/// Notices that are sent between two writes of the status.
const BATCH: usize = 20;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

pub(crate) struct Notifiers(pub Arc<Context>);

#[derive(Default)]
pub(crate) struct Memory {
    /// The uid and generation for which the outbox has caught up.
    edit: (Option<String>, Option<i64>),
    status: NotifierStatus,
    /// Why the last delivery failed, until one succeeds.
    failure: Option<Failure>,
    failures: u32,
    not_before: Option<Instant>,
    alerts_due: Option<Instant>,
}

struct Destination {
    recipient: Recipient,
    key: Option<Vec<u8>>,
}

impl Reconciler for Notifiers {
    const KIND: &'static str = "Notifier";
    type Memory = Memory;

    async fn reconcile(&self, key: &Key, memory: &mut Memory, inbox: &Inbox) -> Next {
        let (context, causes) = (&*self.0, inbox.take());
        let Some(notifier) = context.notifiers.get(key).filter(|it| context.settings.shard.holds(&**it)) else {
            context.outboxes.forget(key);
            context.references.unsubscribe(Reader::Notifier, key);
            return Next::Never;
        };
        let outbox = context.outboxes.of(&notifier);
        let edit = (notifier.metadata.uid.clone(), notifier.metadata.generation);
        if memory.edit != edit {
            // The stores are read under the lock, so that no later change is taken in before them.
            let mut outbox = lock(&outbox);
            outbox.catch_up(outboxes::in_view(context, &notifier), &Timestamp::now());
            *memory = Memory { edit, ..Memory::resumed(&notifier) };
        }
        if causes.has(Cause::Input) {
            // What the old address answered says nothing of the new one.
            (memory.failure, memory.failures, memory.not_before, memory.status.retry_at) = (None, 0, None, None);
        }
        let mut pass = Pass { context, notifier: &notifier, outbox: &outbox, memory };
        Box::pin(pass.run()).await.unwrap_or_else(|failure| {
            tracing::warn!("{}", failure.cause());
            Next::After(backoff(2))
        })
    }
}

impl Memory {
    fn resumed(notifier: &Notifier) -> Self {
        let mut status = notifier.status.clone().unwrap_or_default();
        let is_current = status.summary.observed_generation == notifier.metadata.generation;
        status.retry_at.take_if(|_| !is_current);
        let failure = match Conditions::read(&status.summary).map(|conditions| conditions.state) {
            Some(SyncState::Failed(failure)) if is_current && failure.reason == Reason::DeliveryFailed => Some(failure),
            _ => None,
        };
        let left = status.retry_at.as_ref().map(|at| (at.unix_seconds() - Timestamp::now().unix_seconds()).max(0));
        let not_before =
            left.map(|left| Instant::now() + Duration::from_secs(left.unsigned_abs()).min(MAX_RETRY_AFTER));
        Self { status, failure, not_before, ..Self::default() }
    }
}

/// One reconcile of one Notifier.
struct Pass<'a> {
    context: &'a Context,
    notifier: &'a Notifier,
    outbox: &'a Mutex<Outbox>,
    memory: &'a mut Memory,
}

impl Pass<'_> {
    async fn run(&mut self) -> Result<Next, Failure> {
        let has_notices = lock(self.outbox).expire(&Timestamp::now());
        let destination = match self.destination().await {
            Ok(destination) => destination,
            Err(failure) => {
                let next =
                    if failure.reason == Reason::InvalidSpec { Next::WhenWoken } else { Next::After(backoff(3)) };
                return self.report(Some(failure)).await.map(|()| next);
            }
        };
        let now = Instant::now();
        let has_alerts = lock(self.outbox).alerts().next().is_some();
        let alerts_due = has_alerts.then(|| self.memory.alerts_due.unwrap_or(now));
        let due = if has_notices { Some(now) } else { alerts_due };
        match due.map(|due| due.max(self.memory.not_before.unwrap_or(now))) {
            Some(due) if due <= now => {
                // A busy queue must not let the alerts that fire run out.
                match self.memory.alerts_due.filter(|due| has_alerts && *due <= now).is_some() || !has_notices {
                    true => self.repeat_alerts(&destination).await,
                    false => self.deliver(&destination).await?,
                }
                Ok(Next::After(Duration::ZERO))
            }
            due => {
                self.memory.status.retry_at.take_if(|_| due.is_none());
                self.report(None).await?;
                Ok(due.map_or(Next::WhenWoken, |due| Next::After(due - now)))
            }
        }
    }

    async fn destination(&self) -> Result<Destination, Failure> {
        let (context, spec, key) = (self.context, &self.notifier.spec, Key::of(self.notifier));
        if spec.all_namespaces && !outboxes::may_hear_everything(context, self.notifier) {
            let system = &context.settings.pipeline.system_namespace;
            return Err(Failure::invalid_spec(format!(
                "allNamespaces is only for a Notifier in the namespace {system}"
            )));
        }
        let secret = Reference::Secret(spec.secret_ref.name.clone());
        let read = BTreeSet::from([secret.clone()]);
        context.references.subscribe(Reader::Notifier, &key, &read, None);
        let inputs = context.references.read(&key.namespace, &read).await?.inputs;
        let data = &inputs.get(&secret).map_err(Failure::invalid_spec)?.data;
        let invalid = |problem: &str| Failure::invalid_spec(format!("{secret} {problem}"));
        let given = String::from_utf8_lossy(trimmed(data.get("address").ok_or_else(|| invalid("has no key address"))?));
        let recipient = Recipient::parse(&address(spec.format, &given));
        let recipient = recipient.ok_or_else(|| invalid("has an address that is no http:// or https:// URL"))?;
        match data.get("hmacKey").map(|key| trimmed(key)) {
            Some([]) => Err(invalid("has an empty hmacKey")),
            key => Ok(Destination { recipient, key: key.map(Vec::from) }),
        }
    }

    async fn deliver(&mut self, destination: &Destination) -> Result<(), Failure> {
        let mut batch = lock(self.outbox).take(BATCH);
        let recorded = self.report_with(None, if self.memory.failure.is_some() { &batch } else { &[] }).await;
        let (format, now, mut done) = (self.notifier.spec.format, Timestamp::now(), 0);
        for message in messages(format, &batch, &now).filter(|_| recorded.is_ok()) {
            let count = message.notices;
            match self.send(destination, message).await {
                Ok(()) => {
                    let status = &mut self.memory.status;
                    status.sent = status.sent.saturating_add(count as i64);
                    status.last_sent_at = Some(Timestamp::now());
                }
                Err(error) if error.may_pass => break,
                Err(_) => lock(self.outbox).count_dropped(count),
            }
            done += count;
            if self.memory.not_before.is_some_and(|time| time > Instant::now()) {
                break;
            }
        }
        lock(self.outbox).put_back(batch.split_off(done));
        self.memory.alerts_due.get_or_insert_with(|| Instant::now() + ALERT_REFRESH);
        recorded
    }

    /// Alertmanager ends an alert that it does not hear of again.
    async fn repeat_alerts(&mut self, destination: &Destination) {
        let (alerts, now) = (Vec::from_iter(lock(self.outbox).alerts().cloned()), Timestamp::now());
        self.memory.alerts_due = Some(Instant::now() + ALERT_REFRESH);
        for message in messages(self.notifier.spec.format, &alerts, &now) {
            if self.send(destination, message).await.is_err() {
                break;
            }
        }
    }

    /// Also sets the time before which nothing more is sent.
    async fn send(&mut self, destination: &Destination, message: Message) -> Result<(), Undelivered> {
        let signature = destination.key.as_ref().map(|key| sign(key, &message.body));
        let mut headers = vec![("content-type", message.content_type)];
        headers.extend(signature.as_deref().map(|signature| (SIGNATURE_HEADER, signature)));
        let result = self.context.config().pipeline.fetcher.post(&destination.recipient, &headers, message.body).await;
        let (memory, mut wait) = (&mut *self.memory, pace(self.notifier.spec.format));
        memory.status.retry_at = None;
        memory.failure = result.as_ref().err().map(|error| Failure::new(Reason::DeliveryFailed, error));
        memory.failures = if result.is_ok() { 0 } else { memory.failures.saturating_add(1) };
        if let Err(error) = &result {
            (memory.status.last_error, memory.status.last_error_at) = (error.to_string(), Some(Timestamp::now()));
            if error.may_pass {
                wait = backoff(memory.failures - 1).max(error.retry_after.unwrap_or_default().min(MAX_RETRY_AFTER));
                // A stored time is in whole seconds, and must not be early.
                let retry_at = jiff::Timestamp::now().checked_add(wait + Duration::from_secs(1));
                memory.status.retry_at = retry_at.ok().map(Timestamp::from);
            }
        }
        memory.not_before = (!wait.is_zero()).then(|| Instant::now() + wait);
        result
    }

    async fn report(&mut self, obstacle: Option<Failure>) -> Result<(), Failure> {
        self.report_with(obstacle, &[]).await
    }

    /// `retried` stay in the status while they are tried, as they are likely to fail again.
    async fn report_with(&mut self, obstacle: Option<Failure>, retried: &[Notice]) -> Result<(), Failure> {
        let failure = obstacle.or_else(|| self.memory.failure.clone());
        let conditions = Conditions::from(failure.map_or(SyncState::Succeeded(String::new()), SyncState::Failed));
        let status = &mut self.memory.status;
        status.summary = conditions.summary(self.notifier.metadata.generation, &status.summary, &Timestamp::now());
        lock(self.outbox).write(status);
        status.pending = retried.iter().cloned().chain(std::mem::take(&mut status.pending)).collect();
        write_status(&self.context.client, &self.context.notifiers, self.notifier, status, Tell::Changes).await
    }
}
