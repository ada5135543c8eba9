//! What `kubectl` shows: conditions, descriptions and Events.

mod events;
mod steps;
mod summary;
mod text;
mod writer;

pub(crate) use events::{Notice, announce, record};
pub(crate) use steps::{clear_failed_steps, count_run, step_result};
pub(crate) use summary::{Drifted, Hold, Remark, State, Verdict, Waiting};
pub(crate) use text::{DESCRIPTION_LIMIT, MESSAGE_LIMIT, OUTPUT_LIMIT, cut, one_line};
pub(crate) use writer::write;
