//! The interpreter: it walks the resolved syntax tree.

mod call;
mod expression;
mod statement;

use std::any::Any;
use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use davit_yaml::Text;
use foldhash::HashMap;

pub(crate) use call::Closure;

use crate::budget::Meter;
use crate::value::List;
use crate::{Args, Budget, Dict, Program, Result, Value};

/// What a program can reach outside the language.
pub trait Host: Any {
    /// The value of `name` in the module that `from` loads as `path`.
    fn load(&self, vm: &Vm, from: &Module, path: &Text, name: &Text) -> Result<Value>;

    /// Runs a statement added with [`Source::hook`](crate::Source::hook).
    fn hook(&self, vm: &Vm, module: &Module, id: u32, args: Args) -> Result<()>;

    /// A function with hooks of this group starts.
    fn begin(&self, group: u8);

    /// That function ends, perhaps with an error. Unless it returns a value of its own, this is its result.
    fn end(&self, vm: &Vm) -> Result<Value>;

    fn print(&self, vm: &Vm, text: &Text) -> Result<()>;
}

/// One run of a program, with its globals.
pub struct Module {
    program: Arc<Program>,
    globals: RefCell<Vec<Option<Value>>>,
    exports: std::cell::OnceCell<HashMap<Text, usize>>,
    context: Box<dyn Any>,
}

impl Module {
    /// What the host passed to [`Vm::run`].
    pub fn context<T: Any>(&self) -> Option<&T> {
        self.context.downcast_ref()
    }

    /// A global that the program assigned itself.
    pub fn export(&self, name: &Text) -> Option<Value> {
        let exports = self.exports.get_or_init(|| {
            let exported = self.program.globals.iter().enumerate().filter(|(_, global)| global.is_exported);
            exported.map(|(slot, global)| (global.name.clone(), slot)).collect()
        });
        self.globals.borrow().get(*exports.get(name)?)?.clone()
    }
}

/// Runs programs within one budget. Dropping it empties the values that it made, so that cycles are freed.
///
/// It needs [`STACK_BYTES`](crate::STACK_BYTES) of stack below the place where it is created.
pub struct Vm {
    pub(crate) meter: Meter,
    pub(crate) hasher: foldhash::fast::RandomState,
    pub(crate) changed_lists: Registry<List>,
    pub(crate) changed_dicts: Registry<Dict>,
    pub(crate) host: Box<dyn Host>,
    modules: RefCell<Vec<Rc<Module>>>,
}

/// Containers that may be part of a cycle.
pub(crate) struct Registry<T>(RefCell<Vec<Weak<T>>>);

impl<T> Registry<T> {
    pub(crate) fn remember(&self, container: &Rc<T>) {
        let mut containers = self.0.borrow_mut();
        if containers.len() == containers.capacity() {
            containers.retain(|container| container.strong_count() > 0);
            let live = containers.len();
            containers.reserve(live + 16);
        }
        containers.push(Rc::downgrade(container));
    }

    fn for_each(&self, action: impl Fn(&T)) {
        self.0.take().iter().filter_map(Weak::upgrade).for_each(|container| action(&container));
    }
}

impl Vm {
    pub fn new(budget: Budget, host: impl Host) -> Self {
        Self {
            meter: Meter::new(budget),
            hasher: foldhash::fast::RandomState::default(),
            changed_lists: Registry(RefCell::default()),
            changed_dicts: Registry(RefCell::default()),
            host: Box::new(host),
            modules: RefCell::default(),
        }
    }

    /// The host, if it is a `T`.
    pub fn host<T: Host>(&self) -> Result<&T> {
        (&*self.host as &dyn Any).downcast_ref().ok_or_else(|| crate::Error::new("this function needs another host"))
    }

    /// Runs a program's top level, then freezes its globals.
    pub fn run(&self, program: &Arc<Program>, context: impl Any) -> Result<Rc<Module>> {
        let _level = self.enter()?;
        self.charge_memory(256 + (program.globals.len() + program.top_level.slots) * 2 * size_of::<Value>())?;
        let module = Rc::new(Module {
            program: program.clone(),
            globals: vec![None; program.globals.len()].into(),
            exports: std::cell::OnceCell::new(),
            context: Box::new(context),
        });
        self.modules.borrow_mut().push(module.clone());
        let mut frame = Frame { vm: self, module: &module, slots: vec![Slot::Unset; program.top_level.slots] };
        frame.block(&program.top_level.body).map_err(|error| error.in_frame("<toplevel>", program.source, 0))?;
        module.globals.borrow().iter().flatten().try_for_each(|value| value.freeze(self))?;
        Ok(module)
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        self.changed_lists.for_each(List::empty);
        self.changed_dicts.for_each(Dict::empty);
        self.modules.borrow().iter().for_each(|module| drop(module.globals.take()));
    }
}

/// A function in progress.
struct Frame<'a> {
    vm: &'a Vm,
    module: &'a Rc<Module>,
    slots: Vec<Slot>,
}

#[derive(Clone)]
enum Slot {
    Unset,
    Own(Value),
    /// Shared with a closure: a list that is empty until the variable is set.
    Shared(Rc<List>),
}
