//! Every decision that the controller makes. Nothing here does I/O or reads a clock.

pub mod destination;
pub mod digest;
pub mod takeover;
