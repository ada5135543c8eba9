//! Doing nothing twice: a byte-bounded cache, and sharing of work in flight.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::OnceCell;

/// No code panics while holding one of these locks, and the data is only a cache.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A map that drops its least recently used entries to stay within a size.
pub struct Cache<K, V> {
    capacity: usize,
    state: Mutex<State<K, V>>,
}

struct State<K, V> {
    entries: HashMap<K, Entry<V>>,
    by_last_use: BTreeMap<u64, K>,
    clock: u64,
    size: usize,
    /// Hits and misses.
    lookups: (u64, u64),
}

struct Entry<V> {
    value: V,
    size: usize,
    last_use: u64,
}

impl<K: Hash + Eq + Clone, V: Clone> Cache<K, V> {
    pub fn new(capacity: usize) -> Self {
        let state = State { entries: HashMap::new(), by_last_use: BTreeMap::new(), clock: 0, size: 0, lookups: (0, 0) };
        Self { capacity, state: Mutex::new(state) }
    }

    pub fn get(&self, key: &K) -> Option<V> {
        let mut state = lock(&self.state);
        let found = state.touch(key);
        *if found.is_some() { &mut state.lookups.0 } else { &mut state.lookups.1 } += 1;
        found
    }

    /// Hits and misses so far.
    pub fn lookups(&self) -> (u64, u64) {
        lock(&self.state).lookups
    }

    pub fn remove(&self, key: &K) {
        let mut state = lock(&self.state);
        if let Some(entry) = state.entries.remove(key) {
            state.by_last_use.remove(&entry.last_use);
            state.size -= entry.size;
        }
    }

    /// Returns the value now stored under `key`: an earlier one wins. A value above the capacity is not kept.
    pub fn insert(&self, key: K, value: V, size: usize) -> V {
        let mut state = lock(&self.state);
        if let Some(earlier) = state.touch(&key) {
            return earlier;
        }
        if size > self.capacity {
            return value;
        }
        while state.size > self.capacity - size {
            let Some((_, oldest)) = state.by_last_use.pop_first() else { break };
            state.size -= state.entries.remove(&oldest).map_or(0, |entry| entry.size);
        }
        let last_use = state.clock;
        state.size += size;
        state.by_last_use.insert(last_use, key.clone());
        state.entries.insert(key, Entry { value: value.clone(), size, last_use });
        value
    }
}

impl<K: Hash + Eq, V: Clone> State<K, V> {
    fn touch(&mut self, key: &K) -> Option<V> {
        self.clock += 1;
        let entry = self.entries.get_mut(key)?;
        if let Some(key) = self.by_last_use.remove(&entry.last_use) {
            self.by_last_use.insert(self.clock, key);
        }
        entry.last_use = self.clock;
        Some(entry.value.clone())
    }
}

/// Lets concurrent callers with one key share one result. Nothing is kept once they have it.
pub struct InFlight<K, V> {
    running: Mutex<HashMap<K, Arc<OnceCell<V>>>>,
}

impl<K, V> Default for InFlight<K, V> {
    fn default() -> Self {
        Self { running: Mutex::default() }
    }
}

impl<K: Hash + Eq + Clone, V: Clone> InFlight<K, V> {
    /// Runs `work`, or waits for the caller that is running its own. If that one is cancelled, another takes over.
    pub async fn share(&self, key: K, work: impl Future<Output = V>) -> V {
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
    key: K,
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
