//! Turns each name into a slot.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use davit_yaml::Text;
use foldhash::HashMap;

use super::ast::{
    Argument, Capture, Clause, Comprehension, Expr, ExprKind, Function, Global, Statement, StatementKind,
};
use crate::{Error, Limit, Quoted, Result, bail, builtins};

/// Suffixes and clauses deepen a tree on the left, where the parser does not recur, so the tree is measured here.
const MAX_HEIGHT: usize = 2000;

pub(super) fn file(top_level: &mut Function) -> Result<Vec<Global>> {
    let mut resolver = Resolver { scopes: vec![Scope::default()], ..Resolver::default() };
    bound_names(&top_level.body, &mut |name, is_loaded| {
        if let Entry::Vacant(entry) = resolver.global_slots.entry(name.clone()) {
            entry.insert(resolver.globals.len() as u32);
            resolver.globals.push(Global { name: name.clone(), is_exported: !is_loaded });
        }
    });
    resolver.assigned = vec![false; resolver.globals.len()];
    resolver.block(&mut top_level.body)?;
    top_level.slots = resolver.scopes.pop().map_or(0, |scope| scope.slots as usize);
    Ok(resolver.globals)
}

/// Visits each name that a body binds, and says whether `load` binds it.
fn bound_names(body: &[Statement], visit: &mut impl FnMut(&Text, bool)) {
    for statement in body {
        match &statement.kind {
            StatementKind::Assign(parts) | StatementKind::Update(_, parts) => {
                target_names(&parts[0], &mut |name| visit(name, false));
            }
            StatementKind::For(parts, body) => {
                target_names(&parts[0], &mut |name| visit(name, false));
                bound_names(body, visit);
            }
            StatementKind::While(_, body) => bound_names(body, visit),
            StatementKind::If(branches, otherwise) => {
                branches.iter().for_each(|(_, body)| bound_names(body, visit));
                bound_names(otherwise, visit);
            }
            StatementKind::Load(_, names) => {
                names.iter().for_each(|(_, target)| target_names(target, &mut |name| visit(name, true)));
            }
            _ => {}
        }
    }
}

fn target_names(target: &Expr, visit: &mut impl FnMut(&Text)) {
    match &target.kind {
        ExprKind::Name(name) => visit(name),
        ExprKind::List(items) | ExprKind::Tuple(items) => items.iter().for_each(|item| target_names(item, visit)),
        _ => {}
    }
}

#[derive(Default)]
struct Resolver {
    globals: Vec<Global>,
    global_slots: HashMap<Text, u32>,
    /// Top-level code sees a global only below its first assignment.
    assigned: Vec<bool>,
    /// The top level, then each enclosing function.
    scopes: Vec<Scope>,
    height: usize,
}

#[derive(Default)]
struct Scope {
    names: HashMap<Text, u32>,
    slots: u32,
    captures: Vec<Capture>,
    loops: usize,
}

impl Scope {
    /// Gives a name a new slot, and returns the one that it had.
    fn declare(&mut self, name: &Text) -> Option<u32> {
        self.slots += 1;
        self.names.insert(name.clone(), self.slots - 1)
    }
}

impl Resolver {
    fn scope(&mut self) -> &mut Scope {
        let last = self.scopes.len() - 1;
        &mut self.scopes[last]
    }

    fn block(&mut self, body: &mut [Statement]) -> Result<()> {
        body.iter_mut()
            .try_for_each(|statement| self.statement(&mut statement.kind).map_err(|error| error.at(statement.line)))
    }

    fn loop_body(&mut self, body: &mut [Statement]) -> Result<()> {
        self.scope().loops += 1;
        self.block(body)?;
        self.scope().loops -= 1;
        Ok(())
    }

    fn statement(&mut self, statement: &mut StatementKind) -> Result<()> {
        match statement {
            StatementKind::Expr(value) => self.expr(value),
            StatementKind::Hook(_, arguments) => self.arguments(arguments),
            StatementKind::Update(_, parts) if matches!(parts[0].kind, ExprKind::List(_) | ExprKind::Tuple(_)) => {
                bail!("can't use a list or tuple in an augmented assignment")
            }
            StatementKind::Assign(parts) | StatementKind::Update(_, parts) => {
                self.expr(&mut parts[1])?;
                self.target(&mut parts[0])
            }
            StatementKind::If(branches, otherwise) => {
                for (condition, body) in branches {
                    self.expr(condition)?;
                    self.block(body)?;
                }
                self.block(otherwise)
            }
            StatementKind::For(parts, body) => {
                self.expr(&mut parts[1])?;
                self.target(&mut parts[0])?;
                self.loop_body(body)
            }
            StatementKind::While(condition, body) => {
                self.expr(condition)?;
                self.loop_body(body)
            }
            StatementKind::Return(_) if self.scopes.len() == 1 => bail!("return statement not within a function"),
            StatementKind::Return(value) => value.iter_mut().try_for_each(|value| self.expr(value)),
            StatementKind::Break | StatementKind::Continue if self.scope().loops == 0 => {
                bail!("break or continue not in a loop")
            }
            StatementKind::Break | StatementKind::Continue => Ok(()),
            StatementKind::Load(..) if self.scopes.len() > 1 => bail!("load statement within a function"),
            StatementKind::Load(_, names) => names.iter_mut().try_for_each(|(_, target)| self.target(target)),
        }
    }

    fn target(&mut self, target: &mut Expr) -> Result<()> {
        match &mut target.kind {
            ExprKind::Name(name) => {
                if self.scopes.len() == 1
                    && !self.scopes[0].names.contains_key(name)
                    && let Some(slot) = self.global_slots.get(name)
                {
                    self.assigned[*slot as usize] = true;
                }
                self.expr(target)
            }
            ExprKind::List(items) | ExprKind::Tuple(items) => items.iter_mut().try_for_each(|item| self.target(item)),
            ExprKind::Index(_) | ExprKind::Attribute(..) => self.expr(target),
            _ => bail!("can't assign to this expression"),
        }
    }

    fn arguments(&mut self, arguments: &mut [Argument]) -> Result<()> {
        arguments.iter_mut().try_for_each(|argument| self.expr(&mut argument.value))
    }

    fn all(&mut self, values: &mut [Expr]) -> Result<()> {
        values.iter_mut().try_for_each(|value| self.expr(value))
    }

    fn expr(&mut self, expr: &mut Expr) -> Result<()> {
        self.height += 1;
        if self.height > MAX_HEIGHT {
            return Err(Error::past_limit(Limit::Depth, MAX_HEIGHT));
        }
        match &mut expr.kind {
            ExprKind::Name(name) => expr.kind = self.name(name).map_err(|error| error.at(expr.line))?,
            ExprKind::List(items) | ExprKind::Tuple(items) => self.all(items)?,
            ExprKind::Dict(entries) => self.all(entries.as_flattened_mut())?,
            ExprKind::Comprehension(comprehension) => self.comprehension(comprehension)?,
            ExprKind::Unary(_, value) | ExprKind::Attribute(value, _) => self.expr(value)?,
            ExprKind::Binary(first, chain) => {
                self.expr(first)?;
                chain.iter_mut().try_for_each(|(_, value)| self.expr(value))?;
            }
            ExprKind::Conditional(parts) => self.all(&mut parts[..])?,
            ExprKind::Index(parts) => self.all(&mut parts[..])?,
            ExprKind::Slice(parts) => self.all(&mut parts[..])?,
            ExprKind::Call(callee, arguments) => {
                self.expr(callee)?;
                self.arguments(arguments)?;
            }
            ExprKind::Function(function) => {
                Arc::get_mut(function).map_or(Ok(()), |function| self.function(function))?
            }
            _ => {}
        }
        self.height -= 1;
        Ok(())
    }

    fn name(&mut self, name: &Text) -> Result<ExprKind> {
        if let Some(found) = self.scopes.iter().rposition(|scope| scope.names.contains_key(name)) {
            let mut slot = self.scopes[found].names[name];
            for scope in &mut self.scopes[found + 1..] {
                scope.captures.push(Capture { outer: slot, inner: scope.slots });
                slot = scope.slots;
                scope.declare(name);
            }
            return Ok(ExprKind::Local(slot, name.clone()));
        }
        match (self.global_slots.get(name), name.as_bytes()) {
            (Some(slot), _) if self.scopes.len() > 1 || self.assigned[*slot as usize] => Ok(ExprKind::Global(*slot)),
            (_, b"None") => Ok(ExprKind::None),
            (_, b"True") => Ok(ExprKind::Bool(true)),
            (_, b"False") => Ok(ExprKind::Bool(false)),
            _ => builtins::function(name).map(ExprKind::Native).ok_or_else(|| undefined(name)),
        }
    }

    fn comprehension(&mut self, comprehension: &mut Comprehension) -> Result<()> {
        if let Some(Clause::For(_, source)) = comprehension.clauses.first_mut() {
            self.expr(source)?;
        }
        let mut shadowed = Vec::new();
        for clause in &comprehension.clauses {
            if let Clause::For(target, _) = clause {
                target_names(target, &mut |name| shadowed.push((name.clone(), self.scope().declare(name))));
            }
        }
        self.height += comprehension.clauses.len();
        for (position, clause) in comprehension.clauses.iter_mut().enumerate() {
            match clause {
                Clause::For(target, _) if position == 0 => self.target(target)?,
                Clause::For(target, source) => self.expr(source).and_then(|()| self.target(target))?,
                Clause::If(condition) => self.expr(condition)?,
            }
        }
        comprehension.key.iter_mut().chain([&mut comprehension.value]).try_for_each(|value| self.expr(value))?;
        self.height -= comprehension.clauses.len();
        for (name, slot) in shadowed.into_iter().rev() {
            match slot {
                Some(slot) => self.scope().names.insert(name, slot),
                None => self.scope().names.remove(&name),
            };
        }
        Ok(())
    }

    fn function(&mut self, function: &mut Function) -> Result<()> {
        function
            .parameters
            .iter_mut()
            .flat_map(|parameter| &mut parameter.default)
            .try_for_each(|value| self.expr(value))?;
        let mut scope = Scope::default();
        for name in
            function.parameters.iter().map(|parameter| &parameter.name).chain(&function.rest).chain(&function.keywords)
        {
            if scope.declare(name).is_some() {
                bail!("duplicate parameter: {}", Quoted(name));
            }
        }
        bound_names(&function.body, &mut |name, _| {
            if !scope.names.contains_key(name) {
                scope.declare(name);
            }
        });
        self.scopes.push(scope);
        self.block(&mut function.body)?;
        let scope = self.scopes.pop().unwrap_or_default();
        (function.slots, function.captures) = (scope.slots as usize, scope.captures);
        Ok(())
    }
}

fn undefined(name: &Text) -> Error {
    Error::new(format!("undefined: {}", Quoted(name))).with_hint(match name.as_bytes() {
        b"true" => "use 'True' instead of 'true' in code",
        b"false" => "use 'False' instead of 'false' in code",
        b"null" | b"nil" | b"none" => "use 'None' to indicate no value in code",
        _ => "define or load the name above this line, or quote it if it is a string",
    })
}
