//! Resource types, conditions, Go durations and version ranges.
