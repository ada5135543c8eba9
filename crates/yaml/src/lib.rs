//! YAML 1.1 as ytt reads and writes it.
