//! A running chart does not need its repository.

use super::action::Offer;
use super::release::{AppState, Release};
use super::spec::Spec;
use crate::Failure;

/// What a sync of one version of a chart goes on with after `failure`: the render that runs, if only the source is
/// missing and no other input has changed since.
pub fn offer_in_outage(spec: &Spec, state: &AppState, input_versions: &str, failure: &Failure) -> Option<Offer> {
    let Release::Deployed { current } = &state.release else { return None };
    let is_unchanged = current.spec_digest == spec.request_digest && current.input_versions == input_versions;
    (failure.lacks_source && is_unchanged && current.is_stored() && state.proposal.is_none())
        .then(|| Offer { render: current.clone(), is_repeatable: false })
}
