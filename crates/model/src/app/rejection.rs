//! The input that was rolled back: how it is recognised, and what the status says of it.

use davit_api::{Rollback, StoredRender};

use super::action::Offer;
use super::release::Release;
use crate::text::{MESSAGE_LIMIT, one_line};
use crate::{Failure, Reason};

const KEPT_SHOWN: usize = 5;

pub(super) fn of(bad: &StoredRender, good: &StoredRender, cause: &Failure) -> Rollback {
    let rollback = Rollback {
        failed_version: bad.package_version.clone(),
        restored_version: good.package_version.clone(),
        message: one_line(&cause.message, MESSAGE_LIMIT),
        ..Rollback::default()
    };
    standing_for(bad, &rollback)
}

/// With no digest, it rejects nothing.
pub(super) fn standing_for(bad: &StoredRender, rollback: &Rollback) -> Rollback {
    Rollback {
        render_digest: bad.digest.clone(),
        input_digest: bad.input_digest.clone(),
        receipt: bad.receipt.clone(),
        package_digest: bad.package_digest.clone(),
        values_digest: bad.values_digest.clone(),
        ..rollback.clone()
    }
}

pub(super) fn is_in_force(rejected: &Rollback) -> bool {
    *rejected != standing_for(&StoredRender::default(), rejected)
}

/// Where the render's own digest is not known, the same package with no other values counts.
pub(super) fn covers(rejected: &Rollback, offer: &Offer) -> bool {
    match rejected.render_digest.as_str() {
        "" => rejected.package_digest == offer.render.package_digest && !has_other_values(rejected, offer),
        digest => offer.is(digest, &rejected.input_digest),
    }
}

/// Whether `offer` is the failed package again with other values, while another package runs.
pub(super) fn has_new_values(rejected: &Rollback, running: &StoredRender, offer: &Offer) -> bool {
    let failed = &rejected.package_digest;
    *failed == offer.render.package_digest && *failed != running.package_digest && has_other_values(rejected, offer)
}

fn has_other_values(rejected: &Rollback, offer: &Offer) -> bool {
    !rejected.values_digest.is_empty() && rejected.values_digest != offer.render.values_digest
}

/// What the conditions say while an input is rolled back.
pub fn describe_rollback(release: &Release) -> Option<Failure> {
    let Rollback { failed_version, restored_version, message, kept, values_digest, values_problem, .. } =
        release.rejected()?;
    let (reason, verb) = match release {
        Release::RollingBack { .. } => (Reason::RollingBack, "Rolling back"),
        _ => (Reason::RolledBack, "Rolled back"),
    };
    let versions = match failed_version == restored_version {
        true => "to the last good render".to_owned(),
        false => format!("from {failed_version} to {restored_version}"),
    };
    let running = &release.good()?.values_digest;
    let has_earlier_values = !values_digest.is_empty() && !running.is_empty() && values_digest != running;
    let values = if has_earlier_values { ", which runs with its earlier values and not the current ones" } else { "" };
    let kept = match kept.len() {
        0 => String::new(),
        1..=KEPT_SHOWN => format!(" (kept {})", kept.join(", ")),
        _ => format!(" (kept {} and more)", kept[..KEPT_SHOWN].join(", ")),
    };
    let problem = match values_problem.as_str() {
        "" => String::new(),
        problem => format!("With the current values it failed too: {problem}\n"),
    };
    let advice = "To try again, change the input, or pause and resume.";
    Some(Failure::new(reason, format!("{verb} {versions}{values}{kept}: {message}\n{problem}{advice}")))
}
