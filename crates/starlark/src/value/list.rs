use std::cell::{Cell, Ref, RefCell, RefMut};
use std::rc::Rc;

use crate::budget::Lease;
use crate::{Result, Value, Vm, bail};

/// What one element is charged: its slot, and room for the buffer to double or for a small boxed value.
pub(crate) const ITEM_BYTES: usize = 2 * size_of::<Value>();

/// Says whether a container may be changed.
#[derive(Default)]
pub(crate) struct Guard {
    is_frozen: Cell<bool>,
    pub(super) loops: Cell<u32>,
    was_changed: Cell<bool>,
}

impl Guard {
    /// Returns whether this is news.
    pub(super) fn freeze(&self) -> bool {
        !self.is_frozen.replace(true)
    }

    pub(super) fn check(&self, type_name: &str) -> Result<()> {
        if self.is_frozen.get() {
            let error = crate::Error::new(format!("cannot change a frozen {type_name}"));
            return Err(error.with_hint("values from a loaded file are frozen; change a copy"));
        }
        if self.loops.get() > 0 {
            bail!("cannot change a {type_name} during iteration");
        }
        Ok(())
    }

    /// Only a container that was changed can be part of a cycle.
    pub(super) fn is_first_change(&self) -> bool {
        !self.was_changed.replace(true)
    }
}

pub struct List {
    items: RefCell<Vec<Value>>,
    pub(crate) guard: Guard,
    lease: Lease,
}

impl List {
    pub(crate) fn new(vm: &Vm, items: Vec<Value>) -> Result<Rc<Self>> {
        vm.charge_steps(2 + items.len() / 4)?;
        let lease = vm.lease(items.len() * ITEM_BYTES)?;
        Ok(Rc::new(Self { items: items.into(), guard: Guard::default(), lease }))
    }

    /// Do not run code while this is held.
    pub fn items(&self) -> Ref<'_, [Value]> {
        Ref::map(self.items.borrow(), Vec::as_slice)
    }

    /// Opens the list for a change that adds up to `more` items.
    pub(crate) fn change(self: &Rc<Self>, vm: &Vm, more: usize) -> Result<RefMut<'_, Vec<Value>>> {
        self.guard.check("list")?;
        self.force_change(vm, more)
    }

    /// A captured variable is a list of at most one item, which is set even when frozen.
    pub(crate) fn force_change(self: &Rc<Self>, vm: &Vm, more: usize) -> Result<RefMut<'_, Vec<Value>>> {
        let length = self.items().len();
        self.lease.resize(vm, (length + more + 2) * ITEM_BYTES)?;
        if self.guard.is_first_change() {
            vm.changed_lists.remember(self);
        }
        Ok(self.items.borrow_mut())
    }

    pub(crate) fn empty(&self) {
        self.lease.release(self.items.take());
    }
}

impl Drop for List {
    fn drop(&mut self) {
        self.empty();
    }
}

impl Vm {
    pub fn list(&self, items: Vec<Value>) -> Result<Value> {
        List::new(self, items).map(Value::List)
    }

    pub fn tuple(&self, items: Vec<Value>) -> Result<Value> {
        List::new(self, items).map(Value::Tuple)
    }

    /// Checks that a list of so many items would fit.
    pub fn check_items(&self, count: usize) -> Result<()> {
        self.check_memory(count.saturating_mul(ITEM_BYTES))
    }

    /// Adds to items that are not charged yet, if the list would fit.
    #[inline]
    pub fn push(&self, items: &mut Vec<Value>, item: Value) -> Result<()> {
        self.charge_steps(1)?;
        self.check_items(items.len() + 1)?;
        items.push(item);
        Ok(())
    }
}
