//! Making and calling functions.

use std::rc::Rc;
use std::sync::Arc;

use davit_yaml::Text;

use super::statement::Flow;
use super::{Frame, Module, Slot};
use crate::syntax::ast::Function;
use crate::value::List;
use crate::{Args, Dict, Native, Quoted, Result, Value, Vm, bail};

pub struct Closure {
    function: Arc<Function>,
    module: Rc<Module>,
    /// The captured cells, then the default values.
    pub(crate) environment: Rc<List>,
}

impl Closure {
    pub(crate) fn name(&self) -> &Text {
        &self.function.name
    }

    pub(crate) fn parameter_count(&self) -> usize {
        self.function.parameters.len() + self.function.rest.iter().chain(&self.function.keywords).count()
    }

    fn bind(&self, vm: &Vm, args: Args) -> Result<Vec<Slot>> {
        let function = &self.function;
        let name = Quoted(&function.name);
        let given = args.positional.len();
        let mut positional = args.positional.into_iter();
        let mut slots = Vec::with_capacity(function.slots);
        slots.extend(positional.by_ref().take(function.positional).map(Slot::Own));
        slots.resize(function.slots, Slot::Unset);
        let mut next = function.parameters.len();
        if function.rest.is_some() {
            slots[next] = Slot::Own(vm.tuple(positional.collect())?);
            next += 1;
        } else if given > function.positional {
            let plural = if function.positional == 1 { "" } else { "s" };
            bail!("function {name} accepts {} positional argument{plural} ({given} given)", function.positional);
        }
        let keywords = function.keywords.as_ref().map(|_| Dict::new(vm)).transpose()?;
        for (key, value) in args.named {
            vm.charge_steps(1 + function.parameters.len() / 8)?;
            let is_new = match (function.parameters.iter().position(|parameter| parameter.name == key), &keywords) {
                (Some(at), _) => matches!(std::mem::replace(&mut slots[at], Slot::Own(value)), Slot::Unset),
                (None, Some(keywords)) => keywords.fill(vm, Value::String(key.clone()), value)?,
                (None, None) => bail!("function {name} got an unexpected keyword argument {}", Quoted(key)),
            };
            if !is_new {
                bail!("function {name} got multiple values for parameter {}", Quoted(key));
            }
        }
        if let Some(keywords) = keywords {
            slots[next] = Slot::Own(Value::Dict(keywords));
        }
        self.fill_from_environment(&mut slots).map(|()| slots)
    }

    fn fill_from_environment(&self, slots: &mut [Slot]) -> Result<()> {
        let environment = self.environment.items();
        let mut environment = environment.iter();
        for capture in &self.function.captures {
            if let Some(Value::List(cell)) = environment.next() {
                slots[capture.inner as usize] = Slot::Shared(cell.clone());
            }
        }
        let mut missing = Vec::new();
        for (parameter, slot) in self.function.parameters.iter().zip(slots) {
            match (&slot, parameter.default.as_ref().and_then(|_| environment.next())) {
                (Slot::Unset, Some(default)) => *slot = Slot::Own(default.clone()),
                (Slot::Unset, None) => missing.push(parameter.name.to_string()),
                _ => {}
            }
        }
        if !missing.is_empty() {
            let (count, plural) = (missing.len(), if missing.len() == 1 { "" } else { "s" });
            bail!("function {} missing {count} argument{plural} ({})", Quoted(self.name()), Quoted(missing.join(", ")));
        }
        Ok(())
    }

    fn call(&self, vm: &Vm, args: Args) -> Result<Value> {
        let function = &self.function;
        vm.charge_steps(function.slots / 4)?;
        // Recursion multiplies a frame, so a large one is charged.
        let _lease = (function.slots > 64).then(|| vm.lease(function.slots * size_of::<Slot>())).transpose()?;
        let slots = self.bind(vm, args).map_err(|error| error.or_hint("compare the call with the function's 'def'"))?;
        let mut frame = Frame { vm, module: &self.module, slots };
        if function.collects != 0 {
            vm.host.begin(function.collects);
        }
        let flow = frame.block(&function.body);
        let collected = if function.collects != 0 { vm.host.end(vm) } else { Ok(Value::None) };
        match flow {
            Ok(Flow::Return(Some(value))) => Ok(value),
            Ok(_) => collected,
            Err(error) => Err(error.in_frame(&function.name.to_string_lossy(), self.module.program.source, 0)),
        }
    }
}

impl Frame<'_> {
    pub(super) fn closure(&mut self, function: &Arc<Function>) -> Result<Value> {
        let mut environment = Vec::new();
        for capture in &function.captures {
            environment.push(Value::List(self.share(capture.outer)?));
        }
        for default in function.parameters.iter().flat_map(|parameter| &parameter.default) {
            environment.push(self.eval(default)?);
        }
        let environment = List::new(self.vm, environment)?;
        Ok(Value::Function(Rc::new(Closure { function: function.clone(), module: self.module.clone(), environment })))
    }
}

impl Vm {
    pub fn call(&self, function: &Value, args: Args) -> Result<Value> {
        let _level = self.enter()?;
        let count = args.positional.len() + 2 * args.named.len();
        let _lease = (count > 64).then(|| self.lease(count * size_of::<Value>())).transpose()?;
        match function {
            Value::Function(closure) => closure.call(self, args),
            Value::Native(native) => self.call_native(native, &Value::None, args),
            Value::Bound(bound) => self.call_native(bound.0, &bound.1, args),
            _ => bail!("invalid call of non-function ({})", function.type_name()),
        }
    }

    pub(super) fn call_native(&self, native: &Native, receiver: &Value, args: Args) -> Result<Value> {
        self.charge_steps(2)?;
        (native.call)(self, receiver, args).map_err(|error| {
            if native.name == "lambda" || !error.frames().is_empty() { error } else { error.within(native.name) }
        })
    }
}
