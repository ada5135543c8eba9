//! kapp-controller fills in none of a schema's defaults. An install that davit takes over goes without them too, until
//! its version or values change, so that the move changes no object.

use davit_api::{AppStatus, TakenOver};

/// What to record, if kapp-controller wrote this status for an install that it had deployed.
pub fn found(status: &AppStatus, package_version: &str) -> Option<TakenOver> {
    let has_deployed = status.run.deploy.as_ref().is_some_and(|deploy| deploy.kapp.is_some());
    let is_takeover = status.run.spec_digest.is_empty() && has_deployed && !package_version.is_empty();
    is_takeover.then(|| TakenOver { package_version: package_version.to_owned(), values_digest: String::new() })
}

/// Whether a render of this version and these values goes without defaults.
pub fn withholds_defaults(taken_over: &TakenOver, package_version: &str, values_digest: &str) -> bool {
    taken_over.package_version == package_version
        && (taken_over.values_digest.is_empty() || taken_over.values_digest == values_digest)
}
