//! The rules of `spec.upgrades`: when a change may go out, and which version comes next.

mod available;
mod calendar;
mod choice;
mod hold;
mod path;
mod sightings;
mod takeover;
#[cfg(test)]
mod tests;

pub use self::available::{Outlook, Shortfall, withdrawn_condition};
pub use self::calendar::{Calendar, CalendarError, NOT_BEFORE_ANNOTATION};
pub use self::choice::{Choice, Position, Question, Rules};
pub use self::hold::{Hold, held_condition};
pub use self::sightings::Sightings;
pub use self::takeover::rule_lost;
