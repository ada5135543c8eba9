//! The interpreter on its own. The language is tested through templates, in `davit-ytt`'s fixtures.
#![cfg(test)]

mod memory;
mod properties;

use std::sync::Arc;
use std::time::Duration;

use davit_starlark::{Args, Budget, Host, Module, Program, Result, Source, Value, Vm, bail};
use davit_yaml::Text;

/// Gives every `load` the one value that it holds.
struct Bare(Value);

impl Host for Bare {
    fn load(&self, _: &Vm, _: &Module, _: &Text, _: &Text) -> Result<Value> {
        Ok(self.0.clone())
    }

    fn hook(&self, _: &Vm, _: &Module, _: u32, _: Args) -> Result<()> {
        bail!("no hooks")
    }

    fn begin(&self, _: u8) {}

    fn end(&self, _: &Vm) -> Result<Value> {
        Ok(Value::None)
    }

    fn print(&self, _: &Vm, _: &Text) -> Result<()> {
        Ok(())
    }
}

/// Runs code in 1 MiB of memory, and returns the `repr` of its global `result`.
fn run_with(code: &str, loaded: Value) -> Result<String> {
    let budget =
        Budget { steps: 5_000_000, memory_bytes: 1 << 20, depth: 30, call_depth: 10, time: Duration::from_secs(60) };
    let mut source = Source::default();
    source.code(code.as_bytes(), 1);
    let vm = Vm::new(budget, Bare(loaded));
    let module = vm.run(&Arc::new(Program::compile(&source, 1, budget.depth)?), ())?;
    Ok(vm.repr(&module.export(&"result".into()).unwrap_or_default())?.to_string())
}

fn run(code: &str) -> Result<String> {
    run_with(code, Value::None)
}
