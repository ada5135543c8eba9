//! Bounds how much work is under way, and decides whose goes next: new work first, then each namespace in turn.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::tasks::lock;

/// A permit ends by itself, so that a slow webhook or an unreachable cluster cannot starve other Apps.
const BASIC_TERM: Duration = Duration::from_secs(2);
/// A namespace with this many rounds of overdue work starts no more, or one slow burst would start all at once.
const MOST_OVERDUE_ROUNDS: usize = 10;
/// The last of a burst are still at work when its queue is empty.
const BUSY_FOR: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// Someone asked for a change.
    New,
    /// A period has passed, or the controller has started.
    Routine,
}

#[derive(Clone)]
pub struct Permits(Arc<Mutex<Ledger>>);

struct Ledger {
    at_once: usize,
    free: usize,
    /// By namespace: how much work goes on after its permit has ended.
    overdue: HashMap<String, usize>,
    /// By urgency.
    lanes: [Lane; 2],
    /// When new work last had to wait.
    queued_at: Option<Instant>,
}

#[derive(Default)]
struct Lane {
    /// The namespaces with someone waiting, next first.
    order: VecDeque<String>,
    waiting: HashMap<String, VecDeque<(Instant, oneshot::Sender<Slot>)>>,
}

/// Frees itself, even if its waiter has left by the time that it arrives.
struct Slot(Option<Permits>);

/// Dropping it ends the permit.
pub struct Permit {
    _ended: oneshot::Sender<()>,
}

impl Lane {
    fn pop(&mut self, may_start: impl Fn(&String) -> bool) -> Option<oneshot::Sender<Slot>> {
        let namespace = self.order.remove(self.order.iter().position(may_start)?)?;
        let queue = self.waiting.get_mut(&namespace)?;
        let (_, waiter) = queue.pop_front()?;
        if queue.is_empty() {
            self.waiting.remove(&namespace);
        } else {
            self.order.push_back(namespace);
        }
        Some(waiter)
    }
}

impl Ledger {
    fn has_new_work_waiting(&self) -> bool {
        !self.lanes[Urgency::New as usize].order.is_empty()
    }

    /// Grows as overdue work mounts, or a slow API server would be given ever more to do. One namespace adds one round
    /// at most: its trouble may be its own.
    fn term(&self) -> Duration {
        let overdue: usize = self.overdue.values().map(|count| self.at_once.min(*count)).sum();
        BASIC_TERM * u32::try_from(1 + overdue / self.at_once.max(1)).unwrap_or(u32::MAX)
    }
}

impl Permits {
    pub fn new(at_once: usize) -> Self {
        let ledger =
            Ledger { at_once, free: at_once, overdue: HashMap::new(), lanes: Default::default(), queued_at: None };
        Self(Arc::new(Mutex::new(ledger)))
    }

    /// Takes its place in the queue at once. Dropping the future gives that up.
    pub fn wait(&self, namespace: &str, urgency: Urgency) -> impl Future<Output = Permit> + use<> {
        let (waiter, granted) = oneshot::channel();
        let mut ledger = lock(&self.0);
        let lane = &mut ledger.lanes[urgency as usize];
        if !lane.waiting.contains_key(namespace) {
            lane.order.push_back(namespace.to_owned());
        }
        lane.waiting.entry(namespace.to_owned()).or_default().push_back((Instant::now(), waiter));
        self.hand_out(&mut ledger);
        let (permits, namespace) = (self.clone(), namespace.to_owned());
        async move {
            let slot = granted.await.ok();
            let (sender, ended) = oneshot::channel();
            tokio::spawn(permits.time(namespace, slot, ended));
            Permit { _ended: sender }
        }
    }

    async fn time(self, namespace: String, slot: Option<Slot>, mut ended: oneshot::Receiver<()>) {
        let length = lock(&self.0).term();
        if tokio::time::timeout(length, &mut ended).await.is_ok() {
            return;
        }
        *lock(&self.0).overdue.entry(namespace.clone()).or_default() += 1;
        drop(slot);
        let _ = ended.await;
        let mut ledger = lock(&self.0);
        if let Entry::Occupied(mut count) = ledger.overdue.entry(namespace) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
        self.hand_out(&mut ledger);
    }

    fn hand_out(&self, ledger: &mut Ledger) {
        let most = ledger.at_once.saturating_mul(MOST_OVERDUE_ROUNDS);
        let may_start = |namespace: &String| ledger.overdue.get(namespace).is_none_or(|count| *count < most);
        while ledger.free > 0
            && let Some(waiter) = ledger.lanes.iter_mut().find_map(|lane| lane.pop(may_start))
        {
            match waiter.send(Slot(Some(self.clone()))) {
                Ok(()) => ledger.free -= 1,
                Err(mut unused) => unused.0 = None,
            }
        }
        if ledger.has_new_work_waiting() {
            ledger.queued_at = Some(Instant::now());
        }
    }

    /// Whether new work waits for a permit, or did a moment ago.
    pub fn is_busy(&self) -> bool {
        let ledger = lock(&self.0);
        ledger.has_new_work_waiting() || ledger.queued_at.is_some_and(|at| at.elapsed() < BUSY_FOR)
    }

    /// How many wait, and for how long the oldest has.
    pub fn backlog(&self) -> (usize, Duration) {
        let ledger = lock(&self.0);
        let waiting = ledger.lanes.iter().flat_map(|lane| lane.waiting.values().flatten());
        let ages = waiting.filter(|(_, waiter)| !waiter.is_closed()).map(|(since, _)| since.elapsed());
        ages.fold((0, Duration::ZERO), |(count, oldest), age| (count + 1, oldest.max(age)))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Some(permits) = self.0.take() {
            let mut ledger = lock(&permits.0);
            ledger.free += 1;
            permits.hand_out(&mut ledger);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::StreamExt;
    use futures::stream::FuturesUnordered;

    use super::Urgency::{New, Routine};
    use super::*;

    #[tokio::test]
    async fn new_work_goes_first_and_namespaces_alternate() {
        let permits = Permits::new(1);
        let first = permits.wait("busy", New).await;
        let queued = [("idle", Routine), ("busy", New), ("busy", New), ("busy", New), ("other", New)];
        let wait = |(namespace, urgency)| {
            let permit = permits.wait(namespace, urgency);
            async move { (namespace, permit.await).0 }
        };
        let waiters: FuturesUnordered<_> = queued.into_iter().map(wait).collect();
        drop(permits.wait("gone", New));
        assert_eq!(permits.backlog().0, 5);
        drop(first);
        assert_eq!(waiters.collect::<Vec<_>>().await, ["busy", "other", "busy", "busy", "idle"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_permit_that_is_held_too_long_ends() {
        let (permits, start) = (Permits::new(1), Instant::now());
        let _held = permits.wait("a", New).await;
        permits.wait("b", New).await;
        assert_eq!(start.elapsed(), BASIC_TERM);
    }

    #[tokio::test(start_paused = true)]
    async fn permits_lengthen_while_work_is_overdue_and_shorten_once_it_ends() {
        let permits = Permits::new(1);
        for _ in 0..2 {
            let (start, mut held) = (Instant::now(), Vec::new());
            for (namespace, expected) in [("a", 0), ("b", 1), ("c", 3), ("d", 6)] {
                held.push(permits.wait(namespace, New).await);
                assert_eq!(start.elapsed(), BASIC_TERM * expected);
            }
            drop(held);
            tokio::time::sleep(BASIC_TERM).await;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn one_slow_namespace_delays_another_by_two_basic_terms_at_most() {
        let (permits, mut held) = (Permits::new(2), Vec::new());
        for _ in 0..2 * MOST_OVERDUE_ROUNDS {
            held.push(permits.wait("slow", New).await);
        }
        let start = Instant::now();
        permits.wait("other", New).await;
        assert_eq!(start.elapsed(), BASIC_TERM * 2);
    }

    #[tokio::test(start_paused = true)]
    async fn a_namespace_with_much_overdue_work_starts_no_more_until_some_ends() {
        let (permits, mut held) = (Permits::new(1), Vec::new());
        for _ in 0..MOST_OVERDUE_ROUNDS {
            held.push(permits.wait("slow", New).await);
        }
        let mut next = Box::pin(permits.wait("slow", New));
        assert!(tokio::time::timeout(BASIC_TERM * 100, &mut next).await.is_err());
        let start = Instant::now();
        permits.wait("other", Routine).await;
        held.pop();
        next.await;
        assert_eq!(start.elapsed(), Duration::ZERO);
    }
}
