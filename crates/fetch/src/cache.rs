//! Doing nothing twice: a byte-bounded cache, and sharing of work in flight.

use std::collections::HashMap;
use std::convert::Infallible;
use std::hash::Hash;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use quick_cache::Weighter;
use tokio::sync::OnceCell;

/// No code panics while holding one of these locks, and the data is only a cache.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A map that stays within a size in bytes, by dropping what was not used lately.
pub struct Cache<K, V>(quick_cache::sync::Cache<K, (V, usize), StatedSize>);

#[derive(Clone)]
struct StatedSize;

impl<K, V> Weighter<K, (V, usize)> for StatedSize {
    fn weight(&self, _: &K, (_, size): &(V, usize)) -> u64 {
        *size as u64
    }
}

impl<K: Hash + Eq + Clone, V: Clone> Cache<K, V> {
    pub fn new(capacity: usize) -> Self {
        // An estimate of one entry gives one shard, so that a large value may take nearly all of the capacity.
        Self(quick_cache::sync::Cache::with_weighter(1, capacity as u64, StatedSize))
    }

    pub fn get(&self, key: &K) -> Option<V> {
        self.0.get(key).map(|(value, _)| value)
    }

    /// Hits and misses so far.
    pub fn lookups(&self) -> (u64, u64) {
        (self.0.hits(), self.0.misses())
    }

    pub fn remove(&self, key: &K) {
        self.0.remove(key);
    }

    /// Replaces an earlier value, and returns the new one. One that is about as large as the capacity is not kept.
    pub fn insert(&self, key: K, value: V, size: usize) -> V {
        self.0.insert(key, (value.clone(), size));
        value
    }

    /// Concurrent callers all get the same value. `make` also gives its size.
    pub(crate) fn get_or_insert_with(&self, key: &K, make: impl FnOnce() -> (V, usize)) -> V {
        let Ok((value, _)) = self.0.get_or_insert_with(key, || Ok::<_, Infallible>(make()));
        value
    }
}

/// The time between two pushes. What a source answered in one may be out of date in the next.
#[derive(Clone, Default)]
pub(crate) struct Era(Arc<AtomicU64>);

impl Era {
    pub(crate) fn end(&self) {
        self.0.fetch_add(1, Ordering::SeqCst);
    }

    /// Flights that are shared only by callers of one era.
    pub(crate) fn flights<K, V>(&self) -> InFlight<K, V> {
        InFlight { running: Mutex::default(), era: self.clone() }
    }
}

/// Lets concurrent callers with one key share one result. Nothing is kept once they have it.
pub struct InFlight<K, V> {
    running: Mutex<HashMap<(K, u64), Awaited<V>>>,
    era: Era,
}

type Awaited<V> = Arc<OnceCell<V>>;

impl<K, V> Default for InFlight<K, V> {
    fn default() -> Self {
        Era::default().flights()
    }
}

impl<K: Hash + Eq + Clone, V: Clone> InFlight<K, V> {
    /// Runs `work`, or waits for the caller that is running its own. If that one is cancelled, another takes over.
    pub async fn share(&self, key: K, work: impl Future<Output = V>) -> V {
        let key = (key, self.era.0.load(Ordering::SeqCst));
        let cell = lock(&self.running).entry(key.clone()).or_default().clone();
        let seat = Seat { flights: self, key, cell };
        let work = || async {
            let result = work.await;
            crate::memory::stop_if_refused().await;
            result
        };
        seat.cell.get_or_init(work).await.clone()
    }
}

struct Seat<'a, K: Hash + Eq, V> {
    flights: &'a InFlight<K, V>,
    key: (K, u64),
    cell: Arc<OnceCell<V>>,
}

impl<K: Hash + Eq, V> Drop for Seat<'_, K, V> {
    fn drop(&mut self) {
        let mut running = lock(&self.flights.running);
        // Given up under the lock, so that the last of several leaving callers sees that it is the last.
        let cell = std::mem::take(&mut self.cell);
        let over = cell.initialized() || Arc::strong_count(&cell) <= 2;
        if over && running.get(&self.key).is_some_and(|current| Arc::ptr_eq(current, &cell)) {
            running.remove(&self.key);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn the_least_recently_used_entry_goes_first() {
        let cache = Cache::new(10);
        cache.insert("a", 1, 4);
        cache.insert("b", 2, 4);
        cache.get(&"a");
        cache.insert("c", 3, 4);
        cache.insert("huge", 4, 11);
        assert_eq!(["a", "b", "c", "huge"].map(|key| cache.get(&key)), [Some(1), None, Some(3), None]);
    }

    #[tokio::test]
    async fn work_from_before_a_push_is_not_shared_after_it() {
        let era = Era::default();
        let flights = era.flights();
        let mut earlier = Box::pin(flights.share("key", std::future::pending()));
        assert_eq!((&mut earlier).now_or_never(), None);
        era.end();
        assert_eq!(flights.share("key", async { 2 }).now_or_never(), Some(2));
    }

    #[tokio::test]
    async fn a_waiter_takes_over_from_a_cancelled_caller() {
        let flights = InFlight::default();
        let mut first = Box::pin(flights.share("key", std::future::pending()));
        let mut second = Box::pin(flights.share("key", async { 2 }));
        assert_eq!(((&mut first).now_or_never(), (&mut second).now_or_never()), (None, None));
        drop(first);
        assert_eq!(second.await, 2);
        assert_eq!(flights.share("other", std::future::pending()).now_or_never(), None);
        assert!(lock(&flights.running).is_empty());
    }
}
