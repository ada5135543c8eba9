//! What to say of a repository that fails, to someone who is looking for its Packages.

use davit_api::{PackageRepository, Phase};
use kube::ResourceExt;

use crate::text::one_line;

const NAMED: usize = 3;
const CAUSE_LIMIT: usize = 300;

/// One line, if its last sync failed.
pub fn fault(repository: &PackageRepository) -> Option<String> {
    let summary = &repository.status.as_ref()?.summary;
    (summary.phase() == Some(Phase::ReconcileFailed)).then(|| {
        let cause = one_line(summary.useful_error_message.lines().next().unwrap_or_default(), CAUSE_LIMIT);
        let namespace = repository.namespace().unwrap_or_default();
        format!("PackageRepository {namespace}/{} is failing: {cause}", repository.name_any())
    })
}

/// Adds them to the message for a package or version that is not found.
pub fn with_faults(message: &str, faults: &[String]) -> String {
    let more = faults.len().checked_sub(NAMED).filter(|more| *more > 0).map(|more| format!("{more} more are failing"));
    let named = faults.iter().take(NAMED).map(String::as_str);
    [message].into_iter().chain(named).chain(more.as_deref()).collect::<Vec<_>>().join("; ")
}
