//! Plan, apply, wait and prune.
