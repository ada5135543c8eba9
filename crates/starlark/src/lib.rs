//! ytt's Starlark dialect, with budgets.
//!
//! Blocks close with `end` and indentation means nothing; `while`, recursion, floats, sets and top-level control
//! flow are allowed; strings are bytes.
//!
//! [`Program::compile`] parses source and resolves each name to a slot. A program is immutable and can be shared
//! between threads. A [`Vm`] runs programs on one thread within a [`Budget`], and a [`Host`] gives it modules and
//! the meaning of the hooks that a template compiler placed in the source.

mod args;
mod budget;
mod builtins;
mod error;
mod eval;
mod syntax;
mod value;

pub use args::Args;
pub use budget::{Budget, Lease, Level, Limit, MemoryGate, STACK_BYTES};
pub use error::{Error, Frame, Quoted, Result, rewrite_quoted};
pub use eval::{Host, Module, Vm};
pub use syntax::{Program, Source};
pub use value::{Dict, Native, Object, Value};
