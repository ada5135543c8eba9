use std::hash::{Hash, Hasher};

use crate::{Node, Nodes, Text};

/// A YAML value. Cloning is cheap: collections are shared until one is changed.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    /// An integer above `i64::MAX`.
    UInt(u64),
    Float(f64),
    String(Text),
    Sequence(Nodes),
    /// Entries in written order. Keys need not be strings.
    Mapping(Nodes),
}

impl Value {
    pub fn sequence(items: impl IntoIterator<Item = Value>) -> Self {
        Self::Sequence(items.into_iter().map(Node::item).collect())
    }

    pub fn mapping<K: Into<Value>>(entries: impl IntoIterator<Item = (K, Value)>) -> Self {
        Self::Mapping(entries.into_iter().map(|(key, value)| Node::entry(key.into(), value)).collect())
    }

    /// The value under `key`, if this is a mapping that has it.
    pub fn get(&self, key: &str) -> Option<&Value> {
        match self {
            Self::Mapping(entries) => entries.lookup(&key.into()),
            _ => None,
        }
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Value> {
        match self {
            Self::Mapping(entries) => entries.position(&key.into()).map(|at| entries.value_mut(at)),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => text.as_str(),
            _ => None,
        }
    }

    /// The items of a sequence or the entries of a mapping.
    pub fn children(&self) -> Option<&Nodes> {
        match self {
            Self::Sequence(nodes) | Self::Mapping(nodes) => Some(nodes),
            _ => None,
        }
    }

    pub fn children_mut(&mut self) -> Option<&mut Nodes> {
        match self {
            Self::Sequence(nodes) | Self::Mapping(nodes) => Some(nodes),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Null, `{}` or `[]`: a document that ytt leaves out of its output.
    pub fn is_empty(&self) -> bool {
        self.is_null() || self.children().is_some_and(|nodes| nodes.is_empty())
    }
}

/// A collection is hashed by its length alone, which keeps hashing flat.
impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Null => {}
            Self::Bool(value) => value.hash(state),
            Self::Int(value) => value.hash(state),
            Self::UInt(value) => value.hash(state),
            // Adding zero turns -0 into 0, which it equals.
            Self::Float(value) => (value + 0.0).to_bits().hash(state),
            Self::String(text) => text.hash(state),
            Self::Sequence(nodes) | Self::Mapping(nodes) => nodes.len().hash(state),
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::String(text.into())
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        i64::try_from(number).map_or(Self::UInt(number), Self::Int)
    }
}
