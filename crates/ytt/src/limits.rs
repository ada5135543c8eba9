use std::time::Duration;

/// Bounds on one render. Each is charged before the work that it guards.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Levels of nesting in YAML, in code and in values. At most 1,000 take effect.
    pub depth: usize,
    /// Function calls, loads and libraries in progress at once.
    pub call_depth: usize,
    /// Nodes that aliases may add to one YAML file.
    pub alias_nodes: usize,
    /// Work: about one step for an expression, a node visited, 8 bytes scanned or 128 copied.
    pub steps: u64,
    /// Bytes held by parsed files, values and YAML nodes.
    pub memory_bytes: usize,
    /// Lets renders that run at once share memory.
    pub memory_gate: davit_starlark::MemoryGate,
    /// Size of the output, and of any one encoded value.
    pub output_bytes: usize,
    /// Wall time, as a backstop to `steps`.
    pub time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            depth: 200,
            call_depth: 1000,
            alias_nodes: 250_000,
            steps: 100_000_000,
            memory_bytes: 256 << 20,
            memory_gate: |_| true,
            output_bytes: 64 << 20,
            time: Duration::from_secs(60),
        }
    }
}

impl Limits {
    /// The stack has room for this many levels.
    pub(crate) fn nesting(&self) -> usize {
        self.depth.min(1000)
    }

    pub(crate) fn yaml(&self) -> davit_yaml::Limits {
        let mut limits = davit_yaml::Limits::default();
        limits.depth = self.nesting();
        limits.nodes = self.memory_bytes / 128;
        limits.alias_nodes = self.alias_nodes;
        limits.output_bytes = self.output_bytes;
        limits
    }
}
