//! The template step pipeline.
