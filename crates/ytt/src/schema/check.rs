//! Checking values against their types.

use davit_starlark::{Result, Vm};
use davit_yaml::{Nodes, Origin, Value as Yaml};

use super::faults::{Faults, Step, Trail};
use super::{Shape, Type};
use crate::convert::{self, NODE_BYTES};
use crate::session::Session;

/// Checks a value's type, and adds the defaults of the keys that its maps lack.
pub(crate) fn conform(vm: &Vm, wanted: &Type, value: &mut Yaml, origin: Origin) -> Result<()> {
    let mut checker = Checker { vm, session: Session::of(vm)?, trail: Trail::default(), faults: Faults::default() };
    checker.check(wanted, value, origin)?;
    let hint = "each value needs a key and a type that the schema declares; quotes make a string";
    checker.faults.finish("one or more data values were invalid").map_err(|error| error.with_hint(hint))
}

struct Checker<'a> {
    vm: &'a Vm,
    session: &'a Session,
    trail: Trail,
    faults: Faults,
}

impl Checker<'_> {
    fn check(&mut self, wanted: &Type, value: &mut Yaml, origin: Origin) -> Result<()> {
        self.vm.descend(self.trail.0.len())?;
        let found = convert::type_name(value);
        let expected = match (&wanted.shape, value) {
            (Shape::Any, _) => return Ok(()),
            (_, Yaml::Null) if wanted.is_nullable => return Ok(()),
            (Shape::Scalar(name), _) if *name == found || (*name, found) == ("float", "integer") => return Ok(()),
            (Shape::Map(defaults, types), Yaml::Mapping(entries)) => {
                return self.map(wanted, defaults, types, entries, origin);
            }
            (Shape::Array(item), Yaml::Sequence(items)) => {
                self.charge_copy(items)?;
                for position in 0..items.len() {
                    self.trail.0.push(Step::Position(position));
                    self.child(item, items, position, origin)?;
                }
                return Ok(());
            }
            (Shape::Scalar(name), _) => name,
            (Shape::Map(..), _) => "map",
            (Shape::Array(_), _) => "array",
        };
        self.faults.add(origin, || {
            let (place, schema) = (self.session.locate(origin), self.session.locate(wanted.origin));
            format!("{} ({place}): found {found}, expected {expected} (by {schema})", self.trail)
        });
        Ok(())
    }

    fn charge_copy(&self, nodes: &Nodes) -> Result<()> {
        self.vm.charge_memory(if nodes.is_shared() { nodes.len() * NODE_BYTES } else { 0 })
    }

    /// Checks the child that the trail has entered, and leaves it.
    fn child(&mut self, wanted: &Type, nodes: &mut Nodes, position: usize, outer: Origin) -> Result<()> {
        let origin = Some(nodes[position].origin).filter(|origin| origin.line > 0).unwrap_or(outer);
        self.check(wanted, nodes.value_mut(position), origin)?;
        self.trail.leave();
        Ok(())
    }

    fn map(
        &mut self,
        wanted: &Type,
        defaults: &Nodes,
        types: &[Type],
        entries: &mut Nodes,
        origin: Origin,
    ) -> Result<()> {
        self.charge_copy(entries)?;
        for position in 0..entries.len() {
            let entry = &entries[position];
            convert::charge_leaf(self.vm, &entry.key)?;
            self.trail.0.push(Step::Key(entry.key.clone()));
            if let Some(field) = defaults.position(&entry.key) {
                self.child(&types[field], entries, position, origin)?;
                continue;
            }
            self.faults.add(entry.origin, || {
                let (place, schema) = (self.session.locate(entry.origin), self.session.locate(wanted.origin));
                let keys: Vec<_> =
                    defaults.iter().take(30).map(|field| convert::quote(&field.key).to_string()).collect();
                let known = if keys.is_empty() { "an empty map".into() } else { format!("one of {}", keys.join(", ")) };
                format!(
                    "{} ({place}): the key is not declared in the schema; expected {known} (by {schema})",
                    self.trail
                )
            });
            self.trail.leave();
        }
        for default in defaults.iter() {
            convert::charge_leaf(self.vm, &default.key)?;
            if entries.position(&default.key).is_none() {
                self.vm.charge_memory(NODE_BYTES)?;
                entries.push(default.clone());
            }
        }
        Ok(())
    }
}
