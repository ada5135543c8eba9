//! What a registry or git host says was pushed, and who uses that.

mod sender;
mod source;

pub use sender::{Malformed, Proof, Sender};
pub use source::{Source, Use, uses};
