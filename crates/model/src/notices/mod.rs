//! What a Notifier tells of, when, and in which form.
//!
//! `facts` reads a status, `outbox` turns what is new in it into notices, and `payload` words those for a service.

mod facts;
mod outbox;
mod payload;
mod stages;
#[cfg(test)]
mod tests;

pub use facts::{Facts, News, Reported, repair};
pub use outbox::Outbox;
pub use payload::{ALERT_REFRESH, Message, address, messages, pace};
