use std::cell::RefCell;
use std::rc::Rc;

use hashbrown::HashTable;

use super::compare::same_key;
use super::list::Guard;
use crate::budget::Lease;
use crate::{Result, Value, Vm};

const ENTRY_BYTES: usize = 2 * size_of::<Entry>() + 16;
/// Up to this many entries, a scan beats a hash table.
const SCAN: usize = 8;

/// A hash map that keeps insertion order. A set is one whose values are `None`.
pub struct Dict {
    table: RefCell<Table>,
    pub(crate) guard: Guard,
    lease: Lease,
}

struct Entry {
    hash: u64,
    key: Value,
    value: Value,
}

#[derive(Default)]
struct Table {
    /// A removal leaves a gap until half are gaps.
    entries: Vec<Option<Entry>>,
    /// Empty while `entries` is short.
    index: HashTable<u32>,
    length: usize,
    /// No entry comes before this position.
    first: usize,
}

impl Table {
    fn find(&self, hash: u64, key: &Value) -> Option<usize> {
        let is_key =
            |entry: &Option<Entry>| entry.as_ref().is_some_and(|entry| entry.hash == hash && same_key(&entry.key, key));
        if self.entries.len() <= SCAN {
            return self.entries.iter().position(is_key);
        }
        self.index.find(hash, |at| is_key(&self.entries[*at as usize])).map(|at| *at as usize)
    }

    fn push(&mut self, entry: Entry) {
        self.entries.push(Some(entry));
        self.length += 1;
        if self.entries.len() > SCAN {
            let start = if self.entries.len() == SCAN + 1 { 0 } else { self.entries.len() - 1 };
            let hash = |at: &u32| self.entries[*at as usize].as_ref().map_or(0, |entry| entry.hash);
            for at in (start as u32..self.entries.len() as u32).filter(|at| self.entries[*at as usize].is_some()) {
                self.index.insert_unique(hash(&at), at, hash);
            }
        }
    }

    fn remove(&mut self, at: usize) -> Option<Entry> {
        let entry = self.entries.get_mut(at)?.take()?;
        if let Ok(found) = self.index.find_entry(entry.hash, |other| *other as usize == at) {
            found.remove();
        }
        self.length -= 1;
        if self.length * 2 < self.entries.len() {
            std::mem::take(self).entries.into_iter().flatten().for_each(|entry| self.push(entry));
        }
        self.first += self.entries[self.first..].iter().take_while(|entry| entry.is_none()).count();
        Some(entry)
    }
}

impl Dict {
    pub fn new(vm: &Vm) -> Result<Rc<Self>> {
        vm.charge_steps(2)?;
        Ok(Rc::new(Self { table: RefCell::default(), guard: Guard::default(), lease: vm.lease(64)? }))
    }

    /// A repeated key keeps its first place and its last value.
    pub fn from_entries(vm: &Vm, entries: impl IntoIterator<Item = (Value, Value)>) -> Result<Rc<Self>> {
        let dict = Self::new(vm)?;
        entries.into_iter().try_for_each(|(key, value)| dict.fill(vm, key, value).map(drop))?;
        Ok(dict)
    }

    pub fn length(&self) -> usize {
        self.table.borrow().length
    }

    pub fn get(&self, vm: &Vm, key: &Value) -> Result<Option<Value>> {
        let hash = vm.hash(key)?;
        let table = self.table.borrow();
        Ok(table.find(hash, key).and_then(|at| table.entries[at].as_ref()).map(|entry| entry.value.clone()))
    }

    /// Sets a key of a dict that no program has seen yet. Returns whether the key is new.
    pub fn fill(&self, vm: &Vm, key: Value, value: Value) -> Result<bool> {
        let hash = vm.hash(&key)?;
        let mut table = self.table.borrow_mut();
        if let Some(entry) = table.find(hash, &key).and_then(|at| table.entries[at].as_mut()) {
            entry.value = value;
            return Ok(false);
        }
        self.lease.resize(vm, (table.entries.len() + 2) * ENTRY_BYTES)?;
        table.push(Entry { hash, key, value });
        Ok(true)
    }

    pub(crate) fn insert(self: &Rc<Self>, vm: &Vm, key: Value, value: Value) -> Result<()> {
        self.guard.check("dict")?;
        if self.guard.is_first_change() {
            vm.changed_dicts.remember(self);
        }
        self.fill(vm, key, value).map(drop)
    }

    pub(crate) fn remove(&self, vm: &Vm, key: &Value) -> Result<Option<Value>> {
        self.guard.check("dict")?;
        let hash = vm.hash(key)?;
        let mut table = self.table.borrow_mut();
        Ok(table.find(hash, key).and_then(|at| table.remove(at)).map(|entry| entry.value))
    }

    pub(crate) fn remove_first(&self) -> Result<Option<(Value, Value)>> {
        self.guard.check("dict")?;
        let mut table = self.table.borrow_mut();
        let first = table.first;
        Ok(table.remove(first).map(|entry| (entry.key, entry.value)))
    }

    pub(crate) fn clear(&self) -> Result<()> {
        self.guard.check("dict").map(|()| self.empty())
    }

    pub(crate) fn empty(&self) {
        let entries = self.table.take().entries.into_iter().flatten();
        let is_container =
            |value: &Value| !matches!(value, Value::None | Value::Bool(_) | Value::Int(_) | Value::String(_));
        self.lease.release(entries.flat_map(|entry| [entry.key, entry.value]).filter(is_container).collect());
    }

    /// The next entry at or after `position`, which moves past it.
    pub fn next(&self, position: &mut usize) -> Option<(Value, Value)> {
        let table = self.table.borrow();
        let start = table.first.max(*position);
        let (offset, entry) =
            table.entries.get(start..)?.iter().enumerate().find_map(|(at, entry)| Some((at, entry.as_ref()?)))?;
        *position = start + offset + 1;
        Some((entry.key.clone(), entry.value.clone()))
    }

    pub fn entries(&self) -> impl Iterator<Item = (Value, Value)> {
        let mut position = 0;
        std::iter::from_fn(move || self.next(&mut position))
    }

    pub fn keys(&self) -> impl Iterator<Item = Value> {
        self.entries().map(|(key, _)| key)
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = Value> {
        self.entries().map(|(_, value)| value)
    }
}

impl Drop for Dict {
    fn drop(&mut self) {
        self.empty();
    }
}
