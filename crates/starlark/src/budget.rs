//! Accounting for steps, memory, depth and time.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::Rc;
use std::time::{Duration, Instant};

use davit_yaml::Text;

use crate::{Error, Result, Value, Vm};

/// The stack that a [`Vm`] needs. Calls are refused once half is used; the rest is for one expression or value.
pub const STACK_BYTES: usize = 64 << 20;

/// Steps between looks at the clock.
const SLICE: u64 = 1 << 16;
/// Bytes asked for beyond the need, so that the gate is seldom asked.
const GRANT_STEP: usize = 256 << 10;
/// What an allocation costs beyond its contents.
const OVERHEAD: usize = 32;

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub steps: u64,
    pub memory_bytes: usize,
    /// Nesting in code and values. [`STACK_BYTES`] has room for 1,000.
    pub depth: usize,
    pub call_depth: usize,
    pub time: Duration,
}

/// A limit that can stop a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    Steps,
    Memory,
    Depth,
    CallDepth,
    Aliases,
    Output,
    Time,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Steps => "step",
            Self::Memory => "memory",
            Self::Depth => "depth",
            Self::CallDepth => "call depth",
            Self::Aliases => "alias",
            Self::Output => "output",
            Self::Time => "time",
        })
    }
}

pub(crate) struct Meter {
    budget: Budget,
    /// Steps left until the next look at the clock.
    slice: Cell<u64>,
    /// Steps left after that.
    reserve: Cell<u64>,
    started: Instant,
    calls: Cell<usize>,
    stack_base: usize,
    memory: Rc<Memory>,
    /// Bytes that may be used without asking the gate. It is never above the budget.
    granted: Cell<usize>,
    gate: Cell<MemoryGate>,
}

/// Is asked before a run grows to so many bytes, and stops the run by answering false.
pub type MemoryGate = fn(usize) -> bool;

/// Bytes in use. Containers share it, to give their bytes back when they are freed.
#[derive(Default)]
struct Memory {
    used: Cell<usize>,
    /// Every string on the heap. One that only this list holds is garbage.
    strings: RefCell<Vec<Text>>,
    sweep_at: Cell<usize>,
    dropping: Cell<usize>,
    deferred: RefCell<Vec<Vec<Value>>>,
}

impl Memory {
    fn sweep(&self) {
        self.strings.borrow_mut().retain(|text| {
            let is_live = text.holders() > 1;
            if !is_live {
                self.used.set(self.used.get().saturating_sub(text.len() + OVERHEAD));
            }
            is_live
        });
        self.sweep_at.set(self.used.get().saturating_mul(2).max(1 << 20));
    }
}

#[inline(always)]
fn stack_address() -> usize {
    let marker = 0u8;
    std::ptr::from_ref(std::hint::black_box(&marker)).addr()
}

impl Meter {
    pub(crate) fn new(budget: Budget) -> Self {
        Self {
            budget,
            slice: Cell::new(0),
            reserve: Cell::new(budget.steps),
            started: Instant::now(),
            calls: Cell::new(0),
            stack_base: stack_address(),
            memory: Rc::default(),
            granted: Cell::new(0),
            gate: Cell::new(|_| true),
        }
    }

    #[cold]
    fn next_slice(&self, steps: u64) -> Result<()> {
        let left = (self.reserve.take() + self.slice.take()).checked_sub(steps);
        let left = left.ok_or_else(|| {
            Error::past_limit(Limit::Steps, self.budget.steps).with_hint("look for a loop that does not end")
        })?;
        self.slice.set(left.min(SLICE));
        self.reserve.set(left - self.slice.get());
        if self.started.elapsed() > self.budget.time {
            return Err(Error::past_limit(Limit::Time, format_args!("{:?}", self.budget.time)));
        }
        Ok(())
    }
}

/// One level of calls, given back when it is dropped.
pub struct Level<'a>(&'a Cell<usize>);

impl Drop for Level<'_> {
    fn drop(&mut self) {
        self.0.set(self.0.get() - 1);
    }
}

impl Vm {
    pub fn budget(&self) -> &Budget {
        &self.meter.budget
    }

    #[inline]
    pub fn charge_steps(&self, steps: usize) -> Result<()> {
        match self.meter.slice.get().checked_sub(steps as u64) {
            Some(left) => {
                self.meter.slice.set(left);
                Ok(())
            }
            None => self.meter.next_slice(steps as u64),
        }
    }

    /// Charges for looking at each of so many bytes.
    #[inline]
    pub fn charge_scan(&self, bytes: usize) -> Result<()> {
        self.charge_steps(1 + bytes / 8)
    }

    /// Charges for copying, comparing or hashing so many bytes.
    #[inline]
    pub fn charge_copy(&self, bytes: usize) -> Result<()> {
        self.charge_steps(1 + bytes / 128)
    }

    /// Checks that so many more bytes would fit, for a buffer that is about to be filled.
    #[inline]
    pub fn check_memory(&self, bytes: usize) -> Result<()> {
        let is_granted = self.meter.memory.used.get().saturating_add(bytes) <= self.meter.granted.get();
        if is_granted { Ok(()) } else { self.find_memory(bytes) }
    }

    #[cold]
    fn find_memory(&self, bytes: usize) -> Result<()> {
        let (memory, limit) = (&self.meter.memory, self.meter.budget.memory_bytes);
        let fits = || memory.used.get().saturating_add(bytes) <= limit;
        if !fits() {
            self.charge_steps(memory.strings.borrow().len())?;
            memory.sweep();
            if !fits() {
                return Err(Error::past_limit(Limit::Memory, format_args!("{limit} bytes")));
            }
        }
        self.expect_memory(bytes)
    }

    /// Asks the gate for about so many more bytes. An estimate that is past the budget is no error.
    pub fn expect_memory(&self, bytes: usize) -> Result<()> {
        let Meter { memory, granted, gate, budget, .. } = &self.meter;
        let wanted = memory.used.get().saturating_add(bytes).min(budget.memory_bytes);
        if wanted > granted.get() {
            let wanted = wanted.saturating_add(GRANT_STEP).min(budget.memory_bytes);
            if !gate.get()(wanted) {
                return Err(Error::past_limit(Limit::Memory, format_args!("{} bytes", granted.get())));
            }
            granted.set(wanted);
        }
        Ok(())
    }

    pub fn set_memory_gate(&self, gate: MemoryGate) {
        self.meter.gate.set(gate);
    }

    /// Charges bytes that stay in use until the run ends.
    #[inline]
    pub fn charge_memory(&self, bytes: usize) -> Result<()> {
        self.check_memory(bytes)?;
        self.meter.memory.used.set(self.meter.memory.used.get() + bytes);
        self.charge_copy(bytes)
    }

    /// Charges one step, at this depth of a nested value.
    #[inline]
    pub fn descend(&self, depth: usize) -> Result<usize> {
        if depth > self.meter.budget.depth {
            let error = Error::past_limit(Limit::Depth, self.meter.budget.depth);
            return Err(error.with_hint("a value may contain itself"));
        }
        self.charge_steps(1).map(|()| depth + 1)
    }

    /// Starts a call, a load or anything else that can recur.
    pub fn enter(&self) -> Result<Level<'_>> {
        let meter = &self.meter;
        if meter.calls.get() >= meter.budget.call_depth || stack_address().abs_diff(meter.stack_base) > STACK_BYTES / 2
        {
            let error = Error::past_limit(Limit::CallDepth, meter.calls.get());
            return Err(error.with_hint("look for recursion that does not end"));
        }
        self.charge_steps(4)?;
        meter.calls.set(meter.calls.get() + 1);
        Ok(Level(&meter.calls))
    }

    /// A string that is charged for as long as it is in use.
    pub fn text(&self, bytes: &[u8]) -> Result<Text> {
        let memory = &self.meter.memory;
        self.check_memory(bytes.len())?;
        let text = Text::new(bytes);
        if text.holders() > 0 {
            self.charge_memory(bytes.len() + OVERHEAD)?;
            if memory.used.get() > memory.sweep_at.get() {
                self.charge_steps(memory.strings.borrow().len() / 4)?;
                memory.sweep();
            }
            memory.strings.borrow_mut().push(text.clone());
        }
        Ok(text)
    }

    pub fn string(&self, bytes: impl AsRef<[u8]>) -> Result<Value> {
        self.text(bytes.as_ref()).map(Value::String)
    }

    /// Appends to a buffer that is not charged yet, if the result would fit.
    #[inline]
    pub fn append(&self, buffer: &mut Vec<u8>, bytes: &[u8]) -> Result<()> {
        self.charge_copy(bytes.len())?;
        // The buffer is copied once it is complete.
        self.check_memory((buffer.len() + bytes.len()).saturating_mul(2))?;
        buffer.extend_from_slice(bytes);
        Ok(())
    }

    /// Charges bytes until the result is dropped.
    pub fn lease(&self, bytes: usize) -> Result<Lease> {
        let lease = Lease { memory: self.meter.memory.clone(), bytes: Cell::new(0) };
        lease.resize(self, bytes.saturating_add(4 * OVERHEAD))?;
        Ok(lease)
    }
}

/// A share of the memory budget.
pub struct Lease {
    memory: Rc<Memory>,
    bytes: Cell<usize>,
}

impl Lease {
    /// Grows to at least this many bytes. Like the container's buffer, it never shrinks.
    #[inline]
    pub fn resize(&self, vm: &Vm, bytes: usize) -> Result<()> {
        if bytes > self.bytes.get() {
            vm.charge_memory(bytes - self.bytes.get())?;
            self.bytes.set(bytes);
        }
        Ok(())
    }

    /// Frees a container's values. Past a few levels they wait in a queue, so any depth can be freed.
    pub(crate) fn release(&self, values: Vec<Value>) {
        let memory = &self.memory;
        let depth = memory.dropping.get();
        if depth >= 32 {
            return memory.deferred.borrow_mut().push(values);
        }
        memory.dropping.set(depth + 1);
        drop(values);
        let next = || if depth == 0 { memory.deferred.borrow_mut().pop() } else { None };
        while let Some(values) = next() {
            drop(values);
        }
        memory.dropping.set(depth);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.memory.used.set(self.memory.used.get().saturating_sub(self.bytes.get()));
    }
}
