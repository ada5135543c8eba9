//! Sources to an in-memory file tree.
