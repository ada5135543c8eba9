/// Bounds on reading and writing. The defaults are safe on a 2 MiB stack.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Limits {
    /// Levels of nested mappings and sequences, aliases expanded.
    pub depth: usize,
    /// Nodes in one stream, not counting those that aliases add.
    pub nodes: usize,
    /// Nodes that aliases may add to one stream. Each 64 bytes of text count as a node.
    pub alias_nodes: usize,
    /// Bytes of text written.
    pub output_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { depth: 200, nodes: 2_000_000, alias_nodes: 250_000, output_bytes: 64 << 20 }
    }
}
