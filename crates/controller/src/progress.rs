//! When a status that only says that work is under way is worth its write.

use std::time::{Duration, Instant};

use crate::context::Context;

/// Work that ends sooner writes no status in between.
pub(crate) const FIRST_REPORT_AFTER: Duration = Duration::from_secs(1);
/// While Apps queue, each report makes the queue slower, and so causes more reports.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);

/// How much longer progress that has been unreported `since` then waits. `None` if it is due.
pub(crate) fn patience(context: &Context, since: Instant) -> Option<Duration> {
    let silence = if context.app_permits.is_busy() { LONGEST_SILENCE } else { FIRST_REPORT_AFTER };
    let left = silence.checked_sub(since.elapsed()).filter(|left| !left.is_zero())?;
    Some(left.min(FIRST_REPORT_AFTER))
}
