//! What a pending plan says of the window or freeze that it waits for.

use std::fmt;

use davit_api::{HeldBy, PendingPlan};
use jiff::Timestamp;

use crate::conditions::{CHANGE_HELD, ExtraCondition};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    pub by: HeldBy,
    /// `None` if no opening is in sight.
    pub not_before: Option<Timestamp>,
    pub freeze_reason: String,
}

impl Hold {
    pub fn of(plan: &PendingPlan) -> Option<Self> {
        let not_before = plan.not_before.as_ref().map(davit_api::Timestamp::get);
        Some(Self { by: plan.held_by?, not_before, freeze_reason: plan.freeze_reason.clone() })
    }

    pub(crate) fn write(hold: Option<&Self>, plan: &mut PendingPlan) {
        plan.held_by = hold.map(|hold| hold.by);
        plan.not_before = hold.and_then(|hold| hold.not_before).map(Into::into);
        plan.freeze_reason = hold.map(|hold| hold.freeze_reason.clone()).unwrap_or_default();
    }
}

/// Follows "the change is".
impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.by, self.freeze_reason.as_str()) {
            (HeldBy::Window, _) => f.write_str("held for a window")?,
            (HeldBy::MinimumAge, _) => f.write_str("held for its minimum age")?,
            (HeldBy::Freeze, "") => f.write_str("held by a freeze")?,
            (HeldBy::Freeze, reason) => write!(f, "held by a freeze ({reason})")?,
        }
        self.not_before.map_or(Ok(()), |time| write!(f, " until {time}"))
    }
}

pub fn held_condition(plan: &PendingPlan) -> Option<ExtraCondition> {
    let hold = Hold::of(plan)?;
    let message = format!("A change is {hold}; to send it out now, set spec.approvedPlan to {}", plan.digest);
    Some(ExtraCondition { kind: CHANGE_HELD.into(), holds: true, reason: format!("{:?}", hold.by), message })
}
