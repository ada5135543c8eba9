//! Orders changes by their groups and rules.
//!
//! A group is a node of its own between its members and those that wait for it, so the graph grows with the number
//! of changes, not with its square.

use std::collections::HashMap;

use serde_json::Value;

use crate::config::{ChangeRule, Config, Operation};
use crate::object::Object;
use crate::{Error, ObjectRef, names};

pub(crate) struct Change<'a> {
    pub operation: Operation,
    pub key: &'a ObjectRef,
    pub object: &'a Value,
}

/// The first nodes are the changes, in their given order. The rest stand for groups, and take no time.
#[derive(Debug, Default)]
pub(crate) struct Graph {
    /// For each node, those that must wait for it.
    pub next: Vec<Vec<usize>>,
}

/// The changes that come all before, or all after, one group.
#[derive(Default)]
struct Constraint {
    members: Vec<usize>,
    holders: Vec<usize>,
    /// The holders come after the members.
    after: bool,
}

impl Graph {
    pub(crate) fn build(changes: &[Change], config: &Config) -> Result<Self, Error> {
        let (strict, weak) = constraints(changes, config)?;
        let mut graph = Self { next: vec![Vec::new(); changes.len()] };
        for Constraint { members, holders, after } in strict {
            // A member that waits for its own group waits for the others in it.
            let (inside, outside): (Vec<_>, Vec<_>) = holders.iter().partition(|h| members.binary_search(h).is_ok());
            graph.connect(&members, &outside, after);
            for &holder in inside.iter().take(2) {
                let others: Vec<_> = members.iter().copied().filter(|member| *member != holder).collect();
                graph.connect(&others, &[holder], after);
            }
        }
        if let Some(cycle) = graph.cycle(changes.len()) {
            let names: Vec<_> = cycle.iter().take(10).map(|index| changes[*index].key.to_string()).collect();
            let first = names.first().cloned().unwrap_or_default();
            return Err(Error::OrderCycle(format!("{} comes before {first}", names.join(" comes before "))));
        }
        graph.add_weak(&weak);
        graph.prune_last(changes);
        Ok(graph)
    }

    /// Returns the node between the two sides.
    fn connect(&mut self, members: &[usize], holders: &[usize], after: bool) -> usize {
        let (first, then) = if after { (members, holders) } else { (holders, members) };
        let between = self.next.len();
        self.next.push(then.to_vec());
        first.iter().for_each(|node| self.next[*node].push(between));
        between
    }

    /// Adds of each weak constraint all but the pairs that lie on a cycle together.
    fn add_weak(&mut self, weak: &[Constraint]) {
        let mut trial = Self { next: self.next.clone() };
        let nodes: Vec<_> = weak.iter().map(|rule| trial.connect(&rule.members, &rule.holders, rule.after)).collect();
        let component = trial.components();
        for (rule, between) in weak.iter().zip(nodes) {
            let on_cycle = |node: &usize| component[*node] == component[between];
            let (entangled, free): (Vec<_>, Vec<_>) = rule.holders.iter().copied().partition(on_cycle);
            self.connect(&rule.members, &free, rule.after);
            if !entangled.is_empty() {
                let free_members: Vec<_> = rule.members.iter().copied().filter(|member| !on_cycle(member)).collect();
                self.connect(&free_members, &entangled, rule.after);
            }
        }
    }

    /// Nothing is deleted until everything is applied and ready, unless a rule puts the deletion before an upsert.
    fn prune_last(&mut self, changes: &[Change]) {
        let of = |operation| (0..changes.len()).filter(move |index| changes[*index].operation == operation);
        let upserts: Vec<_> = of(Operation::Upsert).collect();
        let mut needed = vec![false; self.next.len()];
        let (previous, mut stack) = (self.reversed(), upserts.clone());
        while let Some(node) = stack.pop() {
            if !std::mem::replace(&mut needed[node], true) {
                stack.extend(&previous[node]);
            }
        }
        let deletes: Vec<_> = of(Operation::Delete).filter(|index| !needed[*index]).collect();
        self.connect(&upserts, &deletes, true);
    }

    fn reversed(&self) -> Vec<Vec<usize>> {
        let mut previous = vec![Vec::new(); self.next.len()];
        for (node, next) in self.next.iter().enumerate() {
            next.iter().for_each(|later| previous[*later].push(node));
        }
        previous
    }

    /// For each node, a number that it shares with exactly the nodes on a cycle with it (Kosaraju).
    fn components(&self) -> Vec<usize> {
        let mut finished = Vec::with_capacity(self.next.len());
        let mut entered = vec![false; self.next.len()];
        let mut stack: Vec<_> = (0..self.next.len()).map(|node| (node, false)).collect();
        while let Some((node, leaving)) = stack.pop() {
            if leaving {
                finished.push(node);
            } else if !std::mem::replace(&mut entered[node], true) {
                stack.push((node, true));
                stack.extend(self.next[node].iter().map(|later| (*later, false)));
            }
        }
        let previous = self.reversed();
        let mut component = vec![usize::MAX; self.next.len()];
        for root in finished.into_iter().rev() {
            let mut stack = vec![root];
            while let Some(node) = stack.pop() {
                if component[node] == usize::MAX {
                    component[node] = root;
                    stack.extend(&previous[node]);
                }
            }
        }
        component
    }

    /// The changes on one cycle, in order.
    fn cycle(&self, changes: usize) -> Option<Vec<usize>> {
        let component = self.components();
        let onward = |node: usize| self.next[node].iter().copied().find(|later| component[*later] == component[node]);
        let mut node = (0..changes).find(|node| onward(*node).is_some())?;
        let (mut trail, mut positions) = (Vec::new(), HashMap::new());
        while !positions.contains_key(&node) {
            positions.insert(node, trail.len());
            trail.push(node);
            node = onward(node)?;
        }
        Some(trail.split_off(positions[&node]).into_iter().filter(|node| *node < changes).collect())
    }
}

/// The strict constraints, and those that give way in a cycle. Their lists are sorted.
fn constraints(changes: &[Change], config: &Config) -> Result<(Vec<Constraint>, Vec<Constraint>), Error> {
    fn add_once(list: &mut Vec<usize>, index: usize) {
        if list.last() != Some(&index) {
            list.push(index);
        }
    }
    let mut members: HashMap<(String, Operation), Vec<usize>> = HashMap::new();
    let mut holders: HashMap<((String, Operation), bool, bool), Vec<usize>> = HashMap::new();
    for (index, change) in changes.iter().enumerate() {
        let bindings = config.documents().flat_map(|document| &document.change_group_bindings);
        let bound = bindings.filter(|b| b.resource_matchers.matches(change.object)).map(|b| b.name.as_str());
        for group in bound.chain(change.object.annotation_family(names::CHANGE_GROUP).map(|(_, name)| name)) {
            add_once(members.entry((fill(group, change), change.operation)).or_default(), index);
        }
        let mut hold = |rule: &ChangeRule, weak: bool| {
            if rule.own == change.operation {
                add_once(
                    holders.entry(((fill(&rule.group, change), rule.theirs), rule.after, weak)).or_default(),
                    index,
                );
            }
        };
        let bindings = config.documents().flat_map(|document| &document.change_rule_bindings);
        for binding in bindings.filter(|binding| binding.resource_matchers.matches(change.object)) {
            binding.rules.iter().for_each(|rule| hold(rule, binding.ignore_if_cyclical));
        }
        for (annotation, text) in change.object.annotation_family(names::CHANGE_RULE) {
            match text.parse() {
                Ok(rule) => hold(&rule, false),
                // A bad annotation on a live object must not make it impossible to remove.
                Err(_) if change.operation == Operation::Delete => {}
                Err(problem) => return Err(Error::manifest(change.key, format!("annotation {annotation}: {problem}"))),
            }
        }
    }
    let (mut strict, mut weak) = (Vec::new(), Vec::new());
    for ((group, after, is_weak), holders) in holders {
        if let Some(members) = members.get(&group).cloned() {
            if is_weak { &mut weak } else { &mut strict }.push(Constraint { members, holders, after });
        }
    }
    // So that the same cycle is reported each time.
    strict.sort_by(|a, b| (&a.holders, &a.members).cmp(&(&b.holders, &b.members)));
    Ok((strict, weak))
}

fn fill(group: &str, Change { key, object, .. }: &Change) -> String {
    if !group.contains('{') {
        return group.into();
    }
    let spec = &object["spec"];
    let placeholders = [
        ("{api-group}", key.group.as_str()),
        ("{kind}", &key.kind),
        ("{name}", &key.name),
        ("{namespace}", &key.namespace),
        ("{crd-group}", spec["group"].text()),
        ("{crd-kind}", spec["names"]["kind"].text()),
    ];
    placeholders.iter().fold(group.to_owned(), |group, (placeholder, value)| group.replace(placeholder, value))
}
