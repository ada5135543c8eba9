//! The nodes on the left of one level while an overlay changes them.

use davit_starlark::{Result, Value, Vm};
use davit_yaml::{Node, Nodes, Value as Yaml};
use foldhash::HashSet;

use super::Kind;
use super::index::LeafIndex;
use super::matcher::Matcher;
use crate::convert::{self, NODE_BYTES, to_fragment};

/// Below this many nodes, a scan beats an index.
const SCAN: usize = 32;

pub(super) struct Siblings<'a> {
    pub(super) kind: Kind,
    pub(super) nodes: &'a mut Nodes,
    /// Removed nodes stay until `compact`, so that positions and indexes hold.
    removed: HashSet<usize>,
    index: LeafIndex,
}

impl<'a> Siblings<'a> {
    pub(super) fn new(vm: &Vm, kind: Kind, nodes: &'a mut Nodes) -> Result<Self> {
        vm.charge_memory(if nodes.is_shared() { nodes.len() * NODE_BYTES } else { 0 })?;
        Ok(Self { kind, nodes, removed: HashSet::default(), index: LeafIndex::default() })
    }

    pub(super) fn with_key(&self, vm: &Vm, key: &Yaml) -> Result<Vec<usize>> {
        convert::charge_leaf(vm, key)?;
        Ok(self.nodes.position(key).filter(|at| !self.removed.contains(at)).into_iter().collect())
    }

    pub(super) fn matching(&mut self, vm: &Vm, matcher: &Matcher, right: &Yaml) -> Result<Vec<usize>> {
        if let Matcher::Index(wanted) = matcher
            && self.kind != Kind::Map
            && self.removed.is_empty()
        {
            return Ok(usize::try_from(*wanted).into_iter().filter(|at| *at < self.nodes.len()).collect());
        }
        let narrowed =
            if self.nodes.len() > SCAN { self.index.candidates(vm, self.nodes, matcher, right)? } else { None };
        let candidates = narrowed.unwrap_or_else(|| (0..self.nodes.len()).collect());
        vm.charge_steps(candidates.len())?;
        let mut found = Vec::new();
        // A matcher that an index serves does not look at the position.
        for (position, at) in candidates.into_iter().filter(|at| !self.removed.contains(at)).enumerate() {
            let node = &self.nodes[at];
            let label = if self.kind == Kind::Map { to_fragment(&node.key) } else { Value::from(position) };
            if matcher.matches(vm, label, &node.value, right)? {
                found.push(at);
            }
        }
        Ok(found)
    }

    /// Call after changing a node's value.
    pub(super) fn changed(&mut self, vm: &Vm, at: usize) -> Result<()> {
        self.index.update(vm, self.nodes, at)
    }

    /// A document's key names its file, which a new document takes from its neighbour.
    fn beside(&self, at: usize, node: Node) -> Node {
        match self.nodes.get(at) {
            Some(neighbour) if self.kind == Kind::Documents => Node { key: neighbour.key.clone(), ..node },
            _ => node,
        }
    }

    pub(super) fn append(&mut self, vm: &Vm, node: Node) -> Result<()> {
        vm.charge_memory(NODE_BYTES)?;
        if self.kind == Kind::Map && self.nodes.position(&node.key).is_some() {
            vm.charge_steps(self.nodes.len())?;
            self.compact();
            self.index = LeafIndex::default();
            self.nodes.set(node);
            return Ok(());
        }
        self.nodes.push(self.beside(self.nodes.len().saturating_sub(1), node));
        self.changed(vm, self.nodes.len() - 1)
    }

    pub(super) fn replace(&mut self, vm: &Vm, at: usize, node: Node) -> Result<()> {
        if self.kind == Kind::Map && node.key != self.nodes[at].key {
            vm.charge_steps(self.nodes.len())?;
            let holder = self.nodes.position(&node.key);
            if holder.is_some_and(|other| !self.removed.contains(&other)) {
                davit_starlark::bail!("replacing would give the map this key twice");
            }
            let nodes = self.nodes.edit();
            let old_key = std::mem::replace(&mut nodes[at].key, node.key);
            // A removed entry gives up the key, or a look-up would find it first.
            if let Some(other) = holder {
                nodes[other].key = old_key;
            }
        }
        *self.nodes.value_mut(at) = node.value;
        *self.nodes.origin_mut(at) = node.origin;
        self.changed(vm, at)
    }

    pub(super) fn remove(&mut self, at: usize) {
        self.removed.insert(at);
    }

    /// Inserts each node beside the position that it comes with. Positions are in order.
    pub(super) fn insert(&mut self, vm: &Vm, additions: Vec<(usize, Node)>, before: bool, after: bool) -> Result<()> {
        vm.charge_memory(additions.len() * 2 * NODE_BYTES)?;
        vm.charge_steps(self.nodes.len() / 2)?;
        let additions: Vec<_> = additions.into_iter().map(|(at, node)| (at, self.beside(at, node))).collect();
        let mut additions = additions.into_iter().peekable();
        let nodes = self.nodes.edit();
        for (at, old) in std::mem::take(nodes).into_iter().enumerate() {
            let new = additions.next_if(|(position, _)| *position == at).map(|(_, node)| node);
            nodes.extend(new.clone().filter(|_| before));
            nodes.extend((!self.removed.remove(&at)).then_some(old));
            nodes.extend(new.filter(|_| after));
        }
        self.index = LeafIndex::default();
        Ok(())
    }

    pub(super) fn compact(&mut self) {
        if !self.removed.is_empty() {
            let mut positions = 0..;
            self.nodes.edit().retain(|_| !positions.next().is_some_and(|at| self.removed.remove(&at)));
        }
    }
}
