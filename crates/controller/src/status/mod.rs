//! What `kubectl` shows: conditions, descriptions and Events.

mod events;
mod summary;
mod text;
mod writer;

pub(crate) use events::{Notice, announce};
pub(crate) use summary::{Drifted, Hold, State, Verdict};
pub(crate) use text::{DESCRIPTION_LIMIT, MESSAGE_LIMIT, OUTPUT_LIMIT, cut, one_line};
pub(crate) use writer::write;
