//! Decides who gets how many bytes, and who goes next.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio::sync::oneshot;

use crate::cache::lock;

/// Bytes that work shares. Clones are one pool, and the default has no limit.
#[derive(Clone)]
pub struct Pool(Arc<Mutex<Ledger>>);

struct Ledger {
    capacity: usize,
    used: usize,
    /// By ticket, so the oldest is first.
    waiting: BTreeMap<u64, (usize, oneshot::Sender<Share>)>,
    tickets: u64,
    /// What others were given while the oldest waiter has been the oldest, and still hold.
    overtaken: Overtaken,
}

#[derive(Clone, Copy, Default)]
struct Overtaken {
    ticket: u64,
    bytes: usize,
}

/// Bytes of a pool, which go back when it is dropped.
pub(crate) struct Share {
    pool: Pool,
    bytes: usize,
    overtaken: Overtaken,
}

/// Work must leave this much free, so that there is always room for smaller work.
fn margin(bytes: usize) -> usize {
    bytes / 8
}

impl Ledger {
    fn has_room(&self, more: usize, whole: usize) -> bool {
        self.used.saturating_add(more).saturating_add(margin(whole)) <= self.capacity
    }

    /// Work may overtake the oldest waiter only with bytes that the waiter does not need. The waiter therefore starts
    /// at the latest when the work that ran before it has ended.
    fn take(&mut self, more: usize, whole: usize, overtaken: &mut Overtaken) -> bool {
        if !self.has_room(more, whole) {
            return false;
        }
        if let Some((&ticket, &(needed, _))) = self.waiting.first_key_value() {
            let all = self.overtaken.of(ticket) + more;
            if all + needed + margin(needed) > self.capacity {
                return false;
            }
            self.overtaken = Overtaken { ticket, bytes: all };
            *overtaken = Overtaken { ticket, bytes: overtaken.of(ticket) + more };
        }
        self.used += more;
        true
    }
}

impl Overtaken {
    fn of(self, ticket: u64) -> usize {
        if self.ticket == ticket { self.bytes } else { 0 }
    }
}

impl Pool {
    pub fn new(capacity: usize) -> Self {
        let (waiting, overtaken) = Default::default();
        Self(Arc::new(Mutex::new(Ledger { capacity, used: 0, waiting, tickets: 0, overtaken })))
    }

    pub fn capacity(&self) -> usize {
        lock(&self.0).capacity
    }

    /// The bytes that are given out, and how much work waits for some.
    pub fn usage(&self) -> (usize, usize) {
        let ledger = lock(&self.0);
        (ledger.used, ledger.waiting.len())
    }

    /// The most that one piece of work can have. The rest is for small work to go on beside it.
    pub fn largest_share(&self) -> usize {
        self.capacity() / 4 * 3
    }

    pub(super) fn empty_share(&self) -> Share {
        Share { pool: self.clone(), bytes: 0, overtaken: Overtaken::default() }
    }

    /// `bytes` must not be above [`Self::largest_share`]. Dropping the future gives up its place.
    pub(super) async fn wait_for(&self, bytes: usize) -> Share {
        let (sender, granted) = oneshot::channel();
        let place = {
            let mut ledger = lock(&self.0);
            ledger.tickets += 1;
            let ticket = ledger.tickets;
            ledger.waiting.insert(ticket, (bytes, sender));
            Place { pool: self, ticket }
        };
        self.hand_out();
        let share = granted.await.unwrap_or_else(|_| self.empty_share());
        drop(place);
        share
    }

    fn hand_out(&self) {
        let mut granted = Vec::new();
        let mut ledger = lock(&self.0);
        let waiting: Vec<_> = ledger.waiting.iter().map(|(ticket, (bytes, _))| (*ticket, *bytes)).collect();
        for (ticket, bytes) in waiting {
            let mut overtaken = Overtaken::default();
            if ledger.waiting.keys().next() == Some(&ticket) && ledger.has_room(bytes, bytes) {
                ledger.used += bytes;
            } else if !ledger.take(bytes, bytes, &mut overtaken) {
                continue;
            }
            let share = Share { pool: self.clone(), bytes, overtaken };
            granted.push((ledger.waiting.remove(&ticket), share));
        }
        // A share whose waiter has left is dropped here, which takes the lock.
        drop(ledger);
        for (waiter, share) in granted {
            let _ = waiter.map(|(_, sender)| sender.send(share));
        }
    }
}

struct Place<'a> {
    pool: &'a Pool,
    ticket: u64,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let gave_up = lock(&self.pool.0).waiting.remove(&self.ticket);
        if gave_up.is_some() {
            self.pool.hand_out();
        }
    }
}

impl Share {
    /// Never waits. `beside` is what the same work holds in other shares.
    pub(super) fn grow_to(&mut self, bytes: usize, beside: usize) -> bool {
        if bytes <= self.bytes {
            return true;
        }
        let whole = bytes.saturating_add(beside);
        let grown = whole <= self.pool.largest_share()
            && lock(&self.pool.0).take(bytes - self.bytes, whole, &mut self.overtaken);
        if grown {
            self.bytes = bytes;
        }
        grown
    }

    /// Moves up to `bytes` into a share of their own.
    pub(super) fn split_off(&mut self, bytes: usize) -> Self {
        let bytes = bytes.min(self.bytes);
        let overtaken = Overtaken { bytes: self.overtaken.bytes.min(bytes), ..self.overtaken };
        self.bytes -= bytes;
        self.overtaken.bytes -= overtaken.bytes;
        Self { pool: self.pool.clone(), bytes, overtaken }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if self.bytes == 0 {
            return;
        }
        let mut ledger = lock(&self.pool.0);
        ledger.used -= self.bytes;
        ledger.overtaken.bytes -= self.overtaken.of(ledger.overtaken.ticket);
        drop(ledger);
        self.pool.hand_out();
    }
}

impl Default for Pool {
    fn default() -> Self {
        Self::new(usize::MAX / 2)
    }
}

impl PartialEq for Pool {
    fn eq(&self, other: &Self) -> bool {
        self.capacity() == other.capacity()
    }
}

impl Eq for Pool {}

impl std::fmt::Debug for Pool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Pool({} bytes)", self.capacity())
    }
}

impl std::fmt::Debug for Share {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Share({} bytes)", self.bytes)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn at_once(pool: &Pool, bytes: usize) -> Option<Share> {
        let mut share = pool.empty_share();
        share.grow_to(bytes, 0).then_some(share)
    }

    #[test]
    fn small_work_overtakes_large_work_and_cannot_keep_it_waiting() {
        let pool = Pool::new(1000);
        let running = at_once(&pool, 600).unwrap();
        let mut large = Box::pin(pool.wait_for(750));
        assert!((&mut large).now_or_never().is_none());
        (0..100).for_each(|_| drop(at_once(&pool, 100).unwrap()));
        let small: Vec<_> = std::iter::from_fn(|| at_once(&pool, 10)).collect();
        assert_eq!(small.len(), 15);
        drop(running);
        assert_eq!(large.now_or_never().unwrap().bytes, 750);
    }

    #[test]
    fn a_waiter_that_leaves_holds_nobody_up() {
        let pool = Pool::new(1000);
        let _running = at_once(&pool, 400).unwrap();
        let (mut first, mut second) = (Box::pin(pool.wait_for(750)), Box::pin(pool.wait_for(300)));
        assert!((&mut first).now_or_never().is_none() && (&mut second).now_or_never().is_none());
        drop(first);
        assert!(second.now_or_never().is_some());
        assert_eq!(pool.usage(), (400, 0));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_capacity_holds_and_every_waiter_is_served(moves in prop::collection::vec((0..6u8, 1..=750usize), 0..80)) {
            let pool = Pool::new(1000);
            let (mut held, mut waiting) = (Vec::<Share>::new(), Vec::new());
            let ending = std::iter::repeat_n((4, 0), 2 * moves.len());
            for (action, number) in moves.into_iter().chain(ending) {
                let at = number % held.len().max(1);
                match (action, held.get_mut(at)) {
                    (0, _) => waiting.push(Box::pin(pool.wait_for(number))),
                    (1, _) => held.extend(at_once(&pool, number / 8)),
                    (2, Some(share)) => drop(share.grow_to(number, 0)),
                    (3, Some(share)) => {
                        let part = share.split_off(number / 4);
                        held.push(part);
                    }
                    (4, Some(_)) => drop(held.swap_remove(at)),
                    (5, _) if !waiting.is_empty() => drop(waiting.remove(number % waiting.len())),
                    _ => {}
                }
                waiting.retain_mut(|waiter| waiter.now_or_never().map(|share| held.push(share)).is_none());
                prop_assert!(held.iter().map(|share| share.bytes).sum::<usize>() <= 1000);
            }
            prop_assert_eq!((pool.usage(), waiting.len()), ((0, 0), 0));
        }
    }
}
