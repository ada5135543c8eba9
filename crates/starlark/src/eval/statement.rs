use super::{Frame, Slot};
use crate::syntax::ast::{Expr, ExprKind, Operator, Statement, StatementKind};
use crate::{Quoted, Result, Value, bail};

/// How a block ended.
pub(super) enum Flow {
    Next,
    Break,
    Continue,
    Return(Option<Value>),
}

impl Frame<'_> {
    pub(super) fn block(&mut self, body: &[Statement]) -> Result<Flow> {
        for statement in body {
            match self.statement(&statement.kind).map_err(|error| error.at(statement.line))? {
                Flow::Next => {}
                flow => return Ok(flow),
            }
        }
        Ok(Flow::Next)
    }

    #[inline]
    fn statement(&mut self, statement: &StatementKind) -> Result<Flow> {
        let vm = self.vm;
        vm.charge_steps(1)?;
        match statement {
            StatementKind::Expr(value) => drop(self.eval(value)?),
            StatementKind::Hook(id, arguments) => vm.host.hook(vm, self.module, *id, self.arguments(arguments)?)?,
            StatementKind::Assign(parts) => {
                let value = self.eval(&parts[1])?;
                self.assign(&parts[0], value)?;
            }
            StatementKind::Update(operator, parts) => self.update(*operator, &parts[0], &parts[1])?,
            StatementKind::If(branches, otherwise) => {
                for (condition, body) in branches {
                    if self.eval(condition)?.is_true() {
                        return self.block(body);
                    }
                }
                return self.block(otherwise);
            }
            StatementKind::For(parts, body) => {
                for item in vm.iterate(&self.eval(&parts[1])?)? {
                    self.assign(&parts[0], item)?;
                    if let Some(flow) = self.turn(body)? {
                        return Ok(flow);
                    }
                }
            }
            StatementKind::While(condition, body) => {
                while self.eval(condition)?.is_true() {
                    if let Some(flow) = self.turn(body)? {
                        return Ok(flow);
                    }
                }
            }
            StatementKind::Return(value) => {
                return Ok(Flow::Return(value.as_ref().map(|value| self.eval(value)).transpose()?));
            }
            StatementKind::Break => return Ok(Flow::Break),
            StatementKind::Continue => return Ok(Flow::Continue),
            StatementKind::Load(path, names) => {
                for (name, target) in names {
                    self.assign(target, vm.host.load(vm, self.module, path, name)?)?;
                }
            }
        }
        Ok(Flow::Next)
    }

    /// Runs a loop's body once, and returns how the loop ends if it does.
    #[inline]
    fn turn(&mut self, body: &[Statement]) -> Result<Option<Flow>> {
        Ok(match self.block(body)? {
            Flow::Next | Flow::Continue => None,
            Flow::Break => Some(Flow::Next),
            flow => Some(flow),
        })
    }

    pub(super) fn assign(&mut self, target: &Expr, value: Value) -> Result<()> {
        self.vm.charge_steps(1)?;
        match &target.kind {
            ExprKind::Local(slot, _) => match &mut self.slots[*slot as usize] {
                Slot::Shared(cell) => *cell.force_change(self.vm, 0)? = vec![value],
                slot => *slot = Slot::Own(value),
            },
            ExprKind::Global(slot) => self.module.globals.borrow_mut()[*slot as usize] = Some(value),
            ExprKind::Index(parts) => self.vm.set_index(&self.eval(&parts[0])?, self.eval(&parts[1])?, value)?,
            ExprKind::List(targets) | ExprKind::Tuple(targets) => {
                let items: Vec<_> = self.vm.iterate(&value)?.take(targets.len() + 1).collect();
                if items.len() != targets.len() {
                    let problem = if items.len() < targets.len() { "few" } else { "many" };
                    bail!("too {problem} values to unpack (want {})", targets.len());
                }
                targets.iter().zip(items).try_for_each(|(target, item)| self.assign(target, item))?;
            }
            ExprKind::Attribute(owner, name) => {
                bail!("can't assign to .{} field of {}", Quoted(name), self.eval(owner)?.type_name())
            }
            _ => bail!("can't assign to this expression"),
        }
        Ok(())
    }

    fn update(&mut self, operator: Operator, target: &Expr, operand: &Expr) -> Result<()> {
        if let ExprKind::Index(parts) = &target.kind {
            let (container, key) = (self.eval(&parts[0])?, self.eval(&parts[1])?);
            let value = self.updated(operator, self.vm.index(&container, &key)?, operand)?;
            return self.vm.set_index(&container, key, value);
        }
        let old = self.eval(target)?;
        let value = self.updated(operator, old, operand)?;
        self.assign(target, value)
    }

    fn updated(&mut self, operator: Operator, old: Value, operand: &Expr) -> Result<Value> {
        let operand = self.eval(operand)?;
        if let (Operator::Add, Value::List(list)) = (operator, &old) {
            let more = self.vm.collect(&operand)?;
            list.change(self.vm, more.len())?.extend(more);
            return Ok(old);
        }
        self.vm.binary(operator, &old, &operand)
    }
}
