use std::fmt;
use std::hash::BuildHasher;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::Value;

/// Up to this many keys, a scan beats a hash table.
const SCAN: usize = 16;

/// Where a node was written. It takes no part in comparisons.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    /// [`ParseOptions::source`](crate::ParseOptions::source).
    pub source: u32,
    /// From 1; 0 for a node that was computed.
    pub line: u32,
    /// Free for the caller; 0 when parsed. ytt keeps the handle of a node's annotations here.
    pub note: u32,
}

/// A mapping's entry, or with a null key a sequence's item or a stream's document.
#[derive(Clone, Debug, Default)]
pub struct Node {
    pub key: Value,
    pub value: Value,
    pub origin: Origin,
}

impl Node {
    pub fn item(value: Value) -> Self {
        Self::entry(Value::Null, value)
    }

    pub fn entry(key: Value, value: Value) -> Self {
        Self { key, value, origin: Origin::default() }
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key && self.value == other.value
    }
}

/// The ordered children of a collection, copied on write, with hashed lookup by key.
#[derive(Clone, Default)]
pub struct Nodes(Arc<Shared>);

#[derive(Default)]
struct Shared {
    nodes: Vec<Node>,
    index: OnceLock<Box<KeyIndex>>,
    is_computed: AtomicBool,
}

#[derive(Default)]
struct KeyIndex {
    hasher: RandomState,
    positions: HashTable<u32>,
}

impl KeyIndex {
    fn find(&self, nodes: &[Node], key: &Value) -> Option<usize> {
        self.positions.find(self.hasher.hash_one(key), |at| nodes[*at as usize].key == *key).map(|at| *at as usize)
    }

    fn add(&mut self, nodes: &[Node], at: usize) {
        let key = &nodes[at].key;
        // NaN equals nothing, so a table of them would be one long chain.
        if !matches!(key, Value::Float(number) if number.is_nan()) && self.find(nodes, key).is_none() {
            let hash = |at: &u32| self.hasher.hash_one(&nodes[*at as usize].key);
            self.positions.insert_unique(hash(&(at as u32)), at as u32, hash);
        }
    }
}

#[inline]
fn scan(nodes: &[Node], key: &Value) -> Option<usize> {
    match key {
        // Nearly every key is a string, and this comparison needs no call.
        Value::String(text) => nodes.iter().position(|node| matches!(&node.key, Value::String(other) if other == text)),
        _ => nodes.iter().position(|node| node.key == *key),
    }
}

impl Nodes {
    /// The position of the first entry with this key.
    pub fn position(&self, key: &Value) -> Option<usize> {
        if self.len() <= SCAN {
            return scan(self, key);
        }
        let index = self.0.index.get_or_init(|| {
            let mut index = KeyIndex { positions: HashTable::with_capacity(self.len()), ..KeyIndex::default() };
            (0..self.len()).for_each(|at| index.add(self, at));
            Box::new(index)
        });
        index.find(self, key)
    }

    pub fn lookup(&self, key: &Value) -> Option<&Value> {
        self.position(key).map(|at| &self[at].value)
    }

    pub fn has_duplicate_keys(&self) -> bool {
        if self.len() <= SCAN {
            return (1..self.len()).any(|at| scan(&self[..at], &self[at].key).is_some());
        }
        self.iter().enumerate().skip(1).any(|(at, node)| self.position(&node.key).is_some_and(|first| first != at))
    }

    /// Appends without looking for an entry with the same key.
    pub fn push(&mut self, node: Node) {
        let shared = Arc::make_mut(&mut self.0);
        shared.nodes.push(node);
        if let Some(index) = shared.index.get_mut() {
            index.add(&shared.nodes, shared.nodes.len() - 1);
        }
    }

    pub fn pop(&mut self) -> Option<Node> {
        let shared = Arc::make_mut(&mut self.0);
        let node = shared.nodes.pop()?;
        if let Some(KeyIndex { hasher, positions }) = shared.index.get_mut().map(Box::as_mut)
            && let Ok(found) = positions.find_entry(hasher.hash_one(&node.key), |at| *at as usize == shared.nodes.len())
        {
            found.remove();
        }
        Some(node)
    }

    /// Replaces the entry with the same key where it stands, or appends.
    pub fn set(&mut self, node: Node) {
        match self.position(&node.key) {
            Some(at) => Arc::make_mut(&mut self.0).nodes[at] = node,
            None => self.push(node),
        }
    }

    /// Like indexing, this panics if `at` is out of range.
    pub fn value_mut(&mut self, at: usize) -> &mut Value {
        &mut Arc::make_mut(&mut self.0).nodes[at].value
    }

    /// Like indexing, this panics if `at` is out of range.
    pub fn origin_mut(&mut self, at: usize) -> &mut Origin {
        &mut Arc::make_mut(&mut self.0).nodes[at].origin
    }

    /// For any other change. The next lookup hashes the keys again.
    pub fn edit(&mut self) -> &mut Vec<Node> {
        let shared = Arc::make_mut(&mut self.0);
        shared.index.take();
        &mut shared.nodes
    }

    /// Whether code made this collection. It takes no part in comparisons, and is false until it is set.
    pub fn is_computed(&self) -> bool {
        self.0.is_computed.load(Ordering::Relaxed)
    }

    /// This holds for every clone that still shares the nodes.
    pub fn set_computed(&self, is_computed: bool) {
        self.0.is_computed.store(is_computed, Ordering::Relaxed);
    }

    /// Whether a change would have to copy the nodes first.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

impl Clone for Shared {
    fn clone(&self) -> Self {
        let is_computed = self.is_computed.load(Ordering::Relaxed).into();
        Self { nodes: self.nodes.clone(), index: OnceLock::new(), is_computed }
    }
}

/// Frees level by level, since a template can build a tree of any depth.
impl Drop for Shared {
    fn drop(&mut self) {
        let mut pending = Vec::new();
        let mut nodes = std::mem::take(&mut self.nodes);
        loop {
            for value in nodes.iter_mut().flat_map(|node| [&mut node.key, &mut node.value]) {
                if let Some(child) = value.children_mut().and_then(|child| Arc::get_mut(&mut child.0)) {
                    pending.push(std::mem::take(&mut child.nodes));
                } else if value.children().is_some() {
                    // Let go now: a sibling may be the last holder.
                    *value = Value::Null;
                }
            }
            match pending.pop() {
                Some(next) => nodes = next,
                None => return,
            }
        }
    }
}

impl Deref for Nodes {
    type Target = [Node];

    #[inline]
    fn deref(&self) -> &[Node] {
        &self.0.nodes
    }
}

impl From<Vec<Node>> for Nodes {
    fn from(nodes: Vec<Node>) -> Self {
        Self(Arc::new(Shared { nodes, index: OnceLock::new(), is_computed: false.into() }))
    }
}

impl FromIterator<Node> for Nodes {
    fn from_iter<I: IntoIterator<Item = Node>>(nodes: I) -> Self {
        Vec::from_iter(nodes).into()
    }
}

impl PartialEq for Nodes {
    fn eq(&self, other: &Self) -> bool {
        self[..] == other[..]
    }
}

impl fmt::Debug for Nodes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter().map(|node| (&node.key, &node.value))).finish()
    }
}
