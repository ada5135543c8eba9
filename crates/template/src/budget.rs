//! The render limits, for the work done outside ytt.

use davit_fetch::memory::{self, NoRoom, Peak};
use davit_yaml::Value;
use serde_json::Value as Json;

use crate::{Error, ErrorKind, Limits};

/// JSON readers stop at 128 levels, and an object gains a few in a list or a watch event.
const MAX_DEPTH: usize = 120;
/// What `serde_json` allocates, roughly.
const MAP_BYTES: usize = 512;
const NODE_BYTES: usize = 64;

/// Bytes asked for beyond the need, so that the shared budget is seldom asked.
const GRANT_STEP: usize = 256 << 10;

/// Takes `bytes` for one step from the budget that all renders share. They count twice, since a step also holds what
/// the step before it made.
pub(crate) fn share_memory(bytes: usize) -> Result<(), NoRoom> {
    memory::reach(Peak::InProcess, bytes.saturating_mul(2))
}

impl From<NoRoom> for Error {
    fn from(error: NoRoom) -> Self {
        Self::new(ErrorKind::Limit, error.to_string())
    }
}

/// What one step has left.
pub(crate) struct Budget {
    limits: Limits,
    steps: u64,
    bytes: usize,
    /// What the shared budget has allowed so far.
    granted: usize,
}

impl Budget {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self { limits: limits.clone(), steps: 0, bytes: 0, granted: 0 }
    }

    pub(crate) fn yaml_limits(&self) -> davit_yaml::Limits {
        let mut limits = davit_yaml::Limits::default();
        limits.depth = self.limits.depth.min(MAX_DEPTH);
        limits.nodes = self.limits.memory_bytes / (2 * NODE_BYTES);
        limits.alias_nodes = self.limits.alias_nodes;
        limits.output_bytes = self.limits.output_bytes;
        limits
    }

    pub(crate) fn work(&mut self, steps: usize) -> Result<(), Error> {
        self.steps = self.steps.saturating_add(steps as u64);
        if self.steps > self.limits.steps {
            return Err(Error::new(
                ErrorKind::Limit,
                format!("the work exceeds the limit of {} steps", self.limits.steps),
            ));
        }
        Ok(())
    }

    pub(crate) fn allocate(&mut self, bytes: usize) -> Result<(), Error> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > self.limits.memory_bytes {
            let message = format!("the documents exceed the memory limit of {} bytes", self.limits.memory_bytes);
            return Err(Error::new(ErrorKind::Limit, message));
        }
        self.expect(0)
    }

    /// Asks the shared budget for about so many more bytes. An estimate that is past the limit is no error.
    fn expect(&mut self, bytes: usize) -> Result<(), Error> {
        let wanted = self.bytes.saturating_add(bytes).min(self.limits.memory_bytes);
        if wanted > self.granted {
            self.granted = wanted.saturating_add(GRANT_STEP).min(self.limits.memory_bytes);
            share_memory(self.granted)?;
        }
        Ok(())
    }

    /// Parses once the shared budget has room for the result.
    pub(crate) fn read_yaml(&mut self, text: &[u8]) -> Result<Vec<Value>, Error> {
        self.expect(davit_yaml::parsed_bytes(text, &self.yaml_limits()))?;
        Ok(davit_yaml::parse(text, &self.yaml_limits())?)
    }

    /// Converts after charging for the result: YAML shares the nodes that JSON has to copy.
    pub(crate) fn json(&mut self, document: &Value) -> Result<Json, Error> {
        self.charge(document, 0)?;
        Ok(document.to_json()?)
    }

    pub(crate) fn allocate_copy(&mut self, json: &Json) -> Result<(), Error> {
        self.allocate(NODE_BYTES + json.as_str().map_or(0, str::len))?;
        match json {
            Json::Array(items) => items.iter().try_for_each(|item| self.allocate_copy(item)),
            Json::Object(entries) => {
                self.allocate(MAP_BYTES + entries.keys().map(String::len).sum::<usize>())?;
                entries.values().try_for_each(|value| self.allocate_copy(value))
            }
            _ => Ok(()),
        }
    }

    /// Reads YAML or JSON text, leaving out null documents.
    pub(crate) fn parse(&mut self, text: &[u8]) -> Result<Vec<Json>, Error> {
        self.work(text.len() / 16)?;
        let documents = self.read_yaml(text)?;
        documents.iter().filter(|document| !document.is_null()).map(|document| self.json(document)).collect()
    }

    pub(crate) fn parse_yaml(&mut self, text: &[u8]) -> Result<Vec<Value>, Error> {
        self.work(text.len() / 16)?;
        let documents = self.read_yaml(text)?;
        documents.iter().try_for_each(|document| self.count(document))?;
        Ok(documents)
    }

    /// Charges for a value as if none of its nodes were shared, since that is what a walk over it costs.
    pub(crate) fn count(&mut self, value: &Value) -> Result<(), Error> {
        self.charge(value, 0)
    }

    pub(crate) fn bytes_left(&self) -> usize {
        self.limits.memory_bytes.saturating_sub(self.bytes)
    }

    fn charge(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        if depth > MAX_DEPTH {
            return Err(Error::new(ErrorKind::Limit, format!("a document exceeds the depth limit of {MAX_DEPTH}")));
        }
        let bytes = |value: &Value| match value {
            Value::String(text) => text.len(),
            Value::Mapping(_) => MAP_BYTES,
            _ => 0,
        };
        self.allocate(NODE_BYTES + bytes(value))?;
        value.children().into_iter().flat_map(|nodes| nodes.iter()).try_for_each(|node| {
            self.allocate(bytes(&node.key))?;
            self.charge(&node.value, depth + 1)
        })
    }
}
