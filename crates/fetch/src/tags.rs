//! Picking the highest of a registry's or repository's tags.

use davit_api::VersionSelection;
use davit_api::version::{Range, RangeError, parse_tag};

use crate::error::{Cause, one_line};

/// For refusing bad constraints before any request.
pub(crate) fn check(selection: &VersionSelection) -> Result<(), Cause> {
    selection.constraints.parse::<Range>().map(drop).map_err(invalid)
}

pub(crate) fn highest<T>(selection: &VersionSelection, tags: Vec<(&str, T)>) -> Result<T, Cause> {
    let count = tags.len();
    let versions: Vec<_> = tags.into_iter().filter_map(|(tag, item)| Some((parse_tag(tag)?, item))).collect();
    let (all, admitted) = (versions.len(), versions.iter().filter(|(version, _)| selection.admits(version)).count());
    selection.highest(versions).map_err(invalid)?.map(|(_, item)| item).ok_or_else(|| {
        Cause::NotFound(format!(
            "no tag fits the constraints {:?}: of {count} tags, {all} are versions and {admitted} pass the prerelease filter",
            one_line(&selection.constraints),
        ))
    })
}

fn invalid(error: RangeError) -> Cause {
    Cause::Invalid(one_line(&error.to_string()))
}
