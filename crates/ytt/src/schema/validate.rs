//! `@schema/validation` and `@assert/validate`: rules that the final data values must meet.

use davit_starlark::{Error, Quoted, Result, Value, Vm, bail};
use davit_yaml::{Node, Origin, Value as Yaml};

use super::faults::{Faults, Trail};
use super::{Shape, Type};
use crate::annotation::{Annotation, Annotations, at};
use crate::convert::{to_fragment, to_value};
use crate::modules::assertion;
use crate::session::Session;
use crate::structure::{Role, Struct};

pub(super) struct Validation {
    /// Each description with its check. One for `not_null` comes first.
    rules: Vec<(String, Value)>,
    /// The keyword rules that hold for every value, with their arguments.
    pub(super) stated: Vec<(&'static str, Value)>,
    not_null: bool,
    when: Option<Value>,
    origin: Origin,
}

impl Validation {
    pub(super) fn of(vm: &Vm, annotation: &Annotation) -> Result<Self> {
        Self::read(vm, annotation)
            .map_err(|error| error.or_hint("a rule is a keyword such as min_len=1, or (\"description\", function)"))
            .map_err(|error| at(annotation.origin)(error.within(format_args!("@{}", annotation.name))))
    }

    fn read(vm: &Vm, annotation: &Annotation) -> Result<Self> {
        let [when, not_null, min_len, max_len, min, max, one_not_null, one_of] =
            annotation.keywords(["when", "not_null", "min_len", "max_len", "min", "max", "one_not_null", "one_of"])?;
        if annotation.args.positional.is_empty() && annotation.args.named.is_empty() {
            bail!("expected at least one rule");
        }
        if let Some(when) = when.filter(|when| !when.is_callable()) {
            return Err(when.mismatch("a function for 'when'"));
        }
        let not_null = not_null.map_or(Ok(false), Value::to_bool)?;
        let mut rules = Vec::from_iter(not_null.then(|| ("not null".into(), assertion::not_null())));
        for rule in &annotation.args.positional {
            rules.push(custom_rule(vm, rule)?);
        }
        let named: [(_, _, assertion::Maker); 6] = [
            ("length >=", min_len, assertion::min_len),
            ("length <=", max_len, assertion::max_len),
            ("a value >=", min, assertion::min),
            ("a value <=", max, assertion::max),
            ("exactly one child not null, of", one_not_null, assertion::one_not_null),
            ("one of", one_of, assertion::one_of),
        ];
        for (description, argument, make) in named {
            if let Some(argument) = argument {
                let shown =
                    if let Value::Bool(true) = argument { "all".into() } else { vm.quote(argument).to_string() };
                rules.push((format!("{description} {shown}"), make(vm, argument)?));
            }
        }
        vm.charge_memory(rules.iter().map(|(description, _)| 64 + description.len()).sum())?;
        let stated = [("min_len", min_len), ("max_len", max_len), ("min", min), ("max", max), ("one_of", one_of)];
        let stated = stated.into_iter().filter(|_| when.is_none());
        let stated = stated.filter_map(|(name, argument)| Some((name, argument?.clone()))).collect();
        Ok(Self { rules, stated, not_null, when: when.cloned(), origin: annotation.origin })
    }
}

fn custom_rule(vm: &Vm, rule: &Value) -> Result<(String, Value)> {
    let parts = if let Value::Tuple(_) = rule { vm.collect(rule)? } else { Vec::new() };
    let [Value::String(description), check] = &parts[..] else {
        bail!("expected a rule to be a tuple of a description and a function");
    };
    let check = if check.is_callable() { Some(check.clone()) } else { vm.attribute(check, &"check".into())? };
    let check = check
        .filter(Value::is_callable)
        .ok_or_else(|| Error::new("expected a rule to have a function or an assertion"))?;
    Ok((Quoted(description).to_string(), check))
}

/// Runs every rule on the final data values.
pub(crate) fn validate(vm: &Vm, schema: Option<&Type>, document: &Node) -> Result<()> {
    let mut validator = Validator { vm, root: &document.value, trail: Trail::default(), faults: Faults::default() };
    validator.visit(schema, document, &Yaml::Null)?;
    let hint = "set each value that is named to one that meets its rule";
    validator.faults.finish("validating final data values").map_err(|error| error.with_hint(hint))
}

struct Validator<'a> {
    vm: &'a Vm,
    root: &'a Yaml,
    trail: Trail,
    faults: Faults,
}

impl Validator<'_> {
    fn visit(&mut self, declared: Option<&Type>, node: &Node, parent: &Yaml) -> Result<()> {
        let vm = self.vm;
        vm.descend(self.trail.0.len())?;
        if let Some(annotation) = Annotations::of(vm, node.origin)?.get("assert/validate") {
            self.run(&Validation::of(vm, annotation)?, node, parent)?;
        }
        if let Some(validation) = declared.and_then(|declared| declared.validation.as_ref()) {
            self.run(validation, node, parent)?;
        }
        for (position, child) in node.value.children().iter().flat_map(|nodes| nodes.iter()).enumerate() {
            let declared = match declared.map(|declared| &declared.shape) {
                Some(Shape::Map(defaults, types)) => defaults.position(&child.key).map(|at| &types[at]),
                Some(Shape::Array(item)) => Some(&**item),
                _ => None,
            };
            self.trail.enter(&node.value, position, child);
            self.visit(declared, child, &node.value)?;
            self.trail.leave();
        }
        Ok(())
    }

    fn applies(&self, validation: &Validation, value: &Value, parent: &Yaml) -> Result<bool> {
        let Some(when) = &validation.when else { return Ok(true) };
        let args = match when.parameter_count() {
            Some(1) => [value.clone()].into(),
            Some(2) => {
                let context = [("parent".into(), to_fragment(parent)), ("root".into(), to_fragment(self.root))];
                [value.clone(), Struct::make(self.vm, Role::Data, context)?].into()
            }
            _ => bail!("the function must accept 1 or 2 arguments"),
        };
        self.vm.call(when, args)?.to_bool()
    }

    fn run(&mut self, validation: &Validation, node: &Node, parent: &Yaml) -> Result<()> {
        let (vm, value) = (self.vm, to_value(self.vm, &node.value, 0)?);
        let in_when =
            |error: Error| at(validation.origin)(error.within(format_args!("validating {}: when=", self.trail)));
        if (value.is_none() && !validation.not_null) || !self.applies(validation, &value, parent).map_err(in_when)? {
            return Ok(());
        }
        let session = Session::of(vm)?;
        for (description, check) in validation.rules.iter().take(if value.is_none() { 1 } else { usize::MAX }) {
            let found = match vm.call(check, [value.clone()].into()) {
                Ok(Value::Bool(true)) => continue,
                Ok(_) => String::new(),
                Err(error) if error.limit().is_some() => return Err(error),
                Err(error) => format!(
                    "; found: {}",
                    error.marked_message().trim_start_matches("check: ").trim_start_matches("fail: ")
                ),
            };
            self.faults.add(node.origin, || {
                let (place, rule) = (session.locate(node.origin), session.locate(validation.origin));
                format!("{} ({place}): must be: {description} (by {rule}){found}", self.trail)
            });
        }
        Ok(())
    }
}
