//! Finds the nodes that `subset` or `map_key` might match without visiting each, so that many overlays on many
//! documents take linear time.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash, Hasher};

use davit_starlark::{Result, Vm};
use davit_yaml::{Node, Value as Yaml};

use super::matcher::Matcher;
use crate::convert::charge_leaf;

const MAX_SHAPES: usize = 16;
const MAX_PATHS: usize = 8;
const MAX_PATH_LENGTH: usize = 6;

#[derive(Default)]
pub(super) struct LeafIndex {
    shapes: Vec<Shape>,
}

/// Nodes by the hash of the scalars that they have at some paths.
#[derive(Default)]
struct Shape {
    paths: Vec<Vec<Yaml>>,
    hasher: foldhash::fast::RandomState,
    /// For each node; `None` if it lacks one of the paths.
    hashes: Vec<Option<u64>>,
    nodes: BTreeSet<(Option<u64>, usize)>,
}

impl Shape {
    fn hash(&self, vm: &Vm, value: &Yaml) -> Result<Option<u64>> {
        let mut hasher = self.hasher.build_hasher();
        for path in &self.paths {
            path.iter().try_for_each(|key| charge_leaf(vm, key))?;
            let found = path.iter().try_fold(value, |value, key| match value {
                Yaml::Mapping(entries) => entries.lookup(key),
                _ => None,
            });
            let Some(leaf) = found.filter(|leaf| leaf.children().is_none()) else { return Ok(None) };
            charge_leaf(vm, leaf)?;
            leaf.hash(&mut hasher);
        }
        Ok(Some(hasher.finish()))
    }

    /// `at` is a node that the shape has seen, or the next.
    fn update(&mut self, vm: &Vm, nodes: &[Node], at: usize) -> Result<()> {
        vm.charge_steps(4)?;
        let hash = self.hash(vm, &nodes[at].value)?;
        match self.hashes.get_mut(at) {
            Some(old) => drop(self.nodes.remove(&(std::mem::replace(old, hash), at))),
            None => self.hashes.push(hash),
        }
        self.nodes.insert((hash, at));
        Ok(())
    }
}

/// The first few paths through maps to a scalar.
fn leaf_paths(value: &Yaml, path: &mut Vec<Yaml>, paths: &mut Vec<Vec<Yaml>>) {
    match value {
        Yaml::Mapping(entries) if path.len() < MAX_PATH_LENGTH => {
            for entry in entries.iter().take(4) {
                path.push(entry.key.clone());
                leaf_paths(&entry.value, path, paths);
                path.pop();
            }
        }
        _ if value.children().is_none() && paths.len() < MAX_PATHS => paths.push(path.clone()),
        _ => {}
    }
}

impl LeafIndex {
    /// The positions, in order, that can match; `None` if any can.
    pub(super) fn candidates(
        &mut self,
        vm: &Vm,
        nodes: &[Node],
        matcher: &Matcher,
        right: &Yaml,
    ) -> Result<Option<Vec<usize>>> {
        let mut paths = Vec::new();
        let wanted = match matcher {
            Matcher::Subset(pattern) => {
                leaf_paths(pattern, &mut Vec::new(), &mut paths);
                pattern
            }
            Matcher::MapKey(key) => {
                paths.push(vec![key.clone()]);
                right
            }
            _ => return Ok(None),
        };
        let known = self.shapes.iter().position(|shape| shape.paths == paths);
        if paths.is_empty() || (known.is_none() && self.shapes.len() == MAX_SHAPES) {
            return Ok(None);
        }
        if known.is_none() {
            vm.charge_memory(nodes.len() * 8)?;
            let mut shape = Shape { paths, ..Shape::default() };
            (0..nodes.len()).try_for_each(|at| shape.update(vm, nodes, at))?;
            self.shapes.push(shape);
        }
        let shape = &self.shapes[known.unwrap_or(self.shapes.len() - 1)];
        let with = |hash| shape.nodes.range((hash, 0)..=(hash, usize::MAX)).map(|(_, at)| *at);
        // A missing key is an error for `map_key`, which a scan reports.
        let is_complete = matches!(matcher, Matcher::Subset(_)) || with(None).next().is_none();
        Ok(shape.hash(vm, wanted)?.filter(|_| is_complete).map(|hash| with(Some(hash)).collect()))
    }

    pub(super) fn update(&mut self, vm: &Vm, nodes: &[Node], at: usize) -> Result<()> {
        self.shapes.iter_mut().try_for_each(|shape| shape.update(vm, nodes, at))
    }
}
