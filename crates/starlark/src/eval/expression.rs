use std::rc::Rc;

use super::{Frame, Slot};
use crate::syntax::ast::{Argument, ArgumentKind, Clause, Comprehension, Expr, ExprKind, Operator};
use crate::{Args, Dict, Error, Quoted, Result, Value, bail, builtins};

impl Frame<'_> {
    pub(super) fn eval(&mut self, expr: &Expr) -> Result<Value> {
        self.value_of(&expr.kind).map_err(|error| error.at(expr.line))
    }

    #[inline]
    fn value_of(&mut self, expr: &ExprKind) -> Result<Value> {
        let vm = self.vm;
        vm.charge_steps(1)?;
        match expr {
            ExprKind::None => Ok(Value::None),
            ExprKind::Bool(value) => Ok(Value::Bool(*value)),
            ExprKind::Int(number) => Ok(Value::Int(*number)),
            ExprKind::BigInt(number) => vm.integer(number.clone()),
            ExprKind::Float(number) => Ok(Value::Float(*number)),
            ExprKind::String(text) => Ok(Value::String(text.clone())),
            ExprKind::Name(name) => Err(unset("global", name)),
            ExprKind::Local(slot, name) => match &self.slots[*slot as usize] {
                Slot::Own(value) => Ok(value.clone()),
                Slot::Shared(cell) => cell.items().first().cloned().ok_or_else(|| unset("local", name)),
                Slot::Unset => Err(unset("local", name)),
            },
            ExprKind::Global(slot) => {
                let value = self.module.globals.borrow().get(*slot as usize).cloned().flatten();
                value.ok_or_else(|| unset("global", &self.module.program.globals[*slot as usize].name))
            }
            ExprKind::Native(native) => Ok(Value::Native(native)),
            ExprKind::List(items) => vm.list(self.all(items)?),
            ExprKind::Tuple(items) => vm.tuple(self.all(items)?),
            ExprKind::Dict(entries) => self.dict(entries),
            ExprKind::Comprehension(comprehension) => self.comprehension(comprehension),
            ExprKind::Unary(operator, value) => vm.unary(*operator, self.eval(value)?),
            ExprKind::Binary(first, chain) => self.chain(first, chain),
            ExprKind::Conditional(parts) => {
                let chosen = if self.eval(&parts[0])?.is_true() { 1 } else { 2 };
                self.eval(&parts[chosen])
            }
            ExprKind::Attribute(owner, name) => vm.required_attribute(&self.eval(owner)?, name),
            ExprKind::Index(parts) => vm.index(&self.eval(&parts[0])?, &self.eval(&parts[1])?),
            ExprKind::Slice(parts) => {
                self.all(&parts[..]).and_then(|parts| vm.slice(&parts[0], &parts[1], &parts[2], &parts[3]))
            }
            ExprKind::Call(callee, arguments) => self.call(callee, arguments),
            ExprKind::Function(function) => self.closure(function),
        }
    }

    fn all(&mut self, items: &[Expr]) -> Result<Vec<Value>> {
        let mut values = Vec::with_capacity(items.len());
        for item in items {
            values.push(self.eval(item)?);
        }
        Ok(values)
    }

    fn chain(&mut self, first: &Expr, chain: &[(Operator, Expr)]) -> Result<Value> {
        let mut value = self.eval(first)?;
        for (operator, operand) in chain {
            value = match operator {
                Operator::Or | Operator::And if value.is_true() == (*operator == Operator::Or) => continue,
                Operator::Or | Operator::And => self.eval(operand)?,
                _ => self.vm.binary(*operator, &value, &self.eval(operand)?).map_err(|error| error.at(operand.line))?,
            };
        }
        Ok(value)
    }

    fn dict(&mut self, entries: &[[Expr; 2]]) -> Result<Value> {
        let dict = Dict::new(self.vm)?;
        for [key, value] in entries {
            let key = self.eval(key)?;
            if !dict.fill(self.vm, key.clone(), self.eval(value)?)? {
                bail!("duplicate key: {}", self.vm.quote(&key));
            }
        }
        Ok(Value::Dict(dict))
    }

    fn comprehension(&mut self, comprehension: &Comprehension) -> Result<Value> {
        let vm = self.vm;
        let Comprehension { key, value, clauses } = comprehension;
        if let Some(key) = key {
            let dict = Dict::new(vm)?;
            self.clauses(clauses, &mut |frame| dict.fill(vm, frame.eval(key)?, frame.eval(value)?).map(drop))?;
            return Ok(Value::Dict(dict));
        }
        let list = crate::value::List::new(vm, Vec::new())?;
        self.clauses(clauses, &mut |frame| {
            let item = frame.eval(value)?;
            list.change(vm, 1).map(|mut items| items.push(item))
        })?;
        Ok(Value::List(list))
    }

    fn clauses(&mut self, clauses: &[Clause], emit: &mut dyn FnMut(&mut Self) -> Result<()>) -> Result<()> {
        match clauses.split_first() {
            None => emit(self),
            Some((Clause::If(condition), rest)) => {
                if self.eval(condition)?.is_true() {
                    self.clauses(rest, emit)
                } else {
                    Ok(())
                }
            }
            Some((Clause::For(target, source), rest)) => self.vm.iterate(&self.eval(source)?)?.try_for_each(|item| {
                self.assign(target, item)?;
                self.clauses(rest, emit)
            }),
        }
    }

    fn call(&mut self, callee: &Expr, arguments: &[Argument]) -> Result<Value> {
        let vm = self.vm;
        let function = match &callee.kind {
            ExprKind::Attribute(owner, name) => {
                let owner = self.eval(owner)?;
                if let Some(method) = builtins::method(&owner, name) {
                    return vm.call_native(method, &owner, self.arguments(arguments)?);
                }
                vm.required_attribute(&owner, name)?
            }
            _ => self.eval(callee)?,
        };
        vm.call(&function, self.arguments(arguments)?)
    }

    pub(super) fn arguments(&mut self, arguments: &[Argument]) -> Result<Args> {
        let mut args = Args::default();
        for argument in arguments {
            let value = self.eval(&argument.value)?;
            match &argument.kind {
                ArgumentKind::Positional => args.positional.push(value),
                ArgumentKind::Named(name) => args.named.push((name.clone(), value)),
                ArgumentKind::Rest => args.positional.extend(self.vm.collect(&value)?),
                ArgumentKind::Keywords => {
                    for (key, value) in self.vm.entries(&value)?.ok_or_else(|| value.mismatch("a mapping after **"))? {
                        args.named.push((key.to_text().map_err(|error| error.within("keyword"))?.clone(), value));
                    }
                }
            }
        }
        Ok(args)
    }

    /// Turns a slot into a cell that a closure can hold.
    pub(super) fn share(&mut self, slot: u32) -> Result<Rc<crate::value::List>> {
        let slot = &mut self.slots[slot as usize];
        let cell = match std::mem::replace(slot, Slot::Unset) {
            Slot::Shared(cell) => cell,
            Slot::Own(value) => crate::value::List::new(self.vm, vec![value])?,
            Slot::Unset => crate::value::List::new(self.vm, Vec::new())?,
        };
        *slot = Slot::Shared(cell.clone());
        Ok(cell)
    }
}

#[cold]
fn unset(scope: &str, name: &davit_yaml::Text) -> Error {
    Error::new(format!("{scope} variable {} referenced before assignment", Quoted(name)))
}
