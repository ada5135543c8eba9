//! The reconcilers, their indexes, the status writer and metrics.
