//! One worker for each resource, asleep until it is woken or due.
//!
//! A worker is a task, not a slot in a pool, so a slow or waiting resource delays no other.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use davit_model::schedule::{Cause, Causes};
use futures::FutureExt;
use prometheus_client::metrics::counter::Counter;
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::key::Key;
use crate::tasks::lock;

const PAUSE_AFTER_PANIC: Duration = Duration::from_secs(30);

/// The causes that a worker has not looked at yet.
#[derive(Default)]
pub struct Inbox {
    causes: Mutex<Causes>,
    notify: Notify,
}

impl Inbox {
    pub fn take(&self) -> Causes {
        std::mem::take(&mut lock(&self.causes))
    }

    fn is_empty(&self) -> bool {
        *lock(&self.causes) == Causes::default()
    }

    /// Returns once `cause` is there, and leaves it there. Safe to cancel.
    pub async fn holds(&self, cause: Cause) {
        while !lock(&self.causes).has(cause) {
            self.notify.notified().await;
        }
    }

    /// Returns once there is a cause. Safe to cancel.
    pub async fn filled(&self) {
        while self.is_empty() {
            self.notify.notified().await;
        }
    }
}

/// When a worker runs again, unless it is woken first.
#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    After(Duration),
    WhenWoken,
    /// The worker ends, as the resource is gone or there is nothing to remember. A wake-up starts another.
    Never,
}

pub trait Reconciler: Send + Sync + 'static {
    const KIND: &'static str;
    /// What a worker remembers between reconciles. It is lost on a restart.
    type Memory: Default + Send;

    /// Must empty `inbox` before it reads the state that it acts on.
    fn reconcile(&self, key: &Key, memory: &mut Self::Memory, inbox: &Inbox) -> impl Future<Output = Next> + Send;
}

#[derive(Clone)]
pub struct Queue {
    inboxes: Arc<Mutex<HashMap<Key, Arc<Inbox>>>>,
    newcomers: mpsc::UnboundedSender<(Key, Arc<Inbox>)>,
    is_open: Arc<AtomicBool>,
}

/// Starts workers for a queue. Until it runs, wake-ups are kept.
pub struct Dispatcher {
    queue: Queue,
    newcomers: mpsc::UnboundedReceiver<(Key, Arc<Inbox>)>,
}

impl Queue {
    pub fn new() -> (Self, Dispatcher) {
        let (queue, dispatcher) = Self::closed();
        queue.open();
        (queue, dispatcher)
    }

    /// Drops wake-ups until it is opened.
    pub fn closed() -> (Self, Dispatcher) {
        let (sender, newcomers) = mpsc::unbounded_channel();
        let queue = Self { inboxes: Arc::default(), newcomers: sender, is_open: Arc::default() };
        (queue.clone(), Dispatcher { queue, newcomers })
    }

    pub fn open(&self) {
        self.is_open.store(true, Ordering::SeqCst);
    }

    pub fn is_open(&self) -> bool {
        self.is_open.load(Ordering::SeqCst)
    }

    pub fn wake(&self, key: &Key, cause: Cause) {
        if !self.is_open() {
            return;
        }
        let mut inboxes = lock(&self.inboxes);
        let inbox = inboxes.entry(key.clone()).or_insert_with(|| {
            let inbox = Arc::<Inbox>::default();
            // This fails only during shutdown.
            let _ = self.newcomers.send((key.clone(), inbox.clone()));
            inbox
        });
        lock(&inbox.causes).add(cause);
        inbox.notify.notify_one();
    }

    pub fn has_worker(&self, key: &Key) -> bool {
        lock(&self.inboxes).contains_key(key)
    }

    /// Forgets a worker, unless it has been woken again.
    fn retire(&self, key: &Key, inbox: &Inbox) -> bool {
        let mut inboxes = lock(&self.inboxes);
        inbox.is_empty() && inboxes.remove(key).is_some()
    }
}

impl Dispatcher {
    /// Dropping the future stops every worker.
    pub async fn run<R: Reconciler>(self, reconciler: R, panics: &Counter) {
        // As a task, it starts a worker without waking another thread.
        let mut task = JoinSet::new();
        task.spawn(self.dispatch(reconciler, panics.clone()));
        task.join_next().await;
    }

    async fn dispatch<R: Reconciler>(mut self, reconciler: R, panics: Counter) {
        let reconciler = Arc::new(reconciler);
        let mut workers = JoinSet::new();
        loop {
            tokio::select! {
                Some((key, inbox)) = self.newcomers.recv() => {
                    workers.spawn(work(self.queue.clone(), reconciler.clone(), key, inbox, panics.clone()));
                }
                Some(_) = workers.join_next() => {}
                else => return,
            }
        }
    }
}

async fn work<R: Reconciler>(queue: Queue, reconciler: Arc<R>, key: Key, inbox: Arc<Inbox>, panics: Counter) {
    let mut memory = R::Memory::default();
    loop {
        let span = tracing::info_span!("reconcile", kind = R::KIND, resource = %key, run = tracing::field::Empty);
        // Boxed, so that a sleeping worker is small.
        let reconcile = Box::pin(reconciler.reconcile(&key, &mut memory, &inbox).instrument(span));
        match AssertUnwindSafe(reconcile).catch_unwind().await {
            Ok(Next::After(Duration::ZERO)) => tokio::task::yield_now().await,
            Ok(Next::After(delay)) => drop(tokio::time::timeout(delay, inbox.filled()).await),
            Ok(Next::WhenWoken) => inbox.filled().await,
            Ok(Next::Never) if queue.retire(&key, &inbox) => return,
            Ok(Next::Never) => memory = R::Memory::default(),
            Err(_) => {
                panics.inc();
                tracing::error!(kind = R::KIND, resource = %key, "the reconcile panicked; this is a bug in davit");
                memory = R::Memory::default();
                tokio::time::sleep(PAUSE_AFTER_PANIC).await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    /// Reports each reconcile with what it remembers. The first of `bad` panics.
    struct Fragile(mpsc::UnboundedSender<(String, u32)>, Instant);

    impl Reconciler for Fragile {
        const KIND: &'static str = "Test";
        type Memory = u32;

        async fn reconcile(&self, key: &Key, runs: &mut u32, inbox: &Inbox) -> Next {
            inbox.take();
            *runs += 1;
            assert!(key.name != "bad" || self.1.elapsed() > Duration::ZERO, "a bug");
            self.0.send((key.name.clone(), *runs)).unwrap();
            Next::WhenWoken
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_panic_pauses_its_own_resource_and_no_other() {
        let ((queue, dispatcher), (sender, mut done)) = (Queue::new(), mpsc::unbounded_channel());
        let (panics, start) = (Counter::default(), Instant::now());
        let counter = panics.clone();
        tokio::spawn(async move { dispatcher.run(Fragile(sender, start), &counter).await });
        queue.wake(&Key::new("team", "bad"), Cause::Changed);
        for runs in 1..=2 {
            queue.wake(&Key::new("team", "good"), Cause::Changed);
            assert_eq!(done.recv().await.unwrap(), ("good".to_owned(), runs));
        }
        assert_eq!((panics.get(), start.elapsed()), (1, Duration::ZERO));
        // It is tried again unasked, with nothing of what the broken run left in memory.
        assert_eq!(done.recv().await.unwrap(), ("bad".to_owned(), 1));
        assert_eq!((panics.get(), start.elapsed()), (1, PAUSE_AFTER_PANIC));
    }
}
