//! The operator's logins for mirrors. They are used only where a rule leads, never for a name that a tenant wrote.

use std::collections::BTreeMap;

use reqwest::Url;
use reqwest::header::HeaderValue;

use super::credentials::Credentials;
use super::reference::Repository;
use crate::error::Cause;
use crate::net::host_of;

/// A Docker config.
pub(crate) struct MirrorLogins(String);

impl MirrorLogins {
    pub(crate) fn new(json: &str) -> Result<Self, Cause> {
        let logins = Self(json.to_owned());
        logins.for_repository(&Repository::new("", "")).map(|_| logins)
    }

    pub(super) fn for_repository(&self, mirror: &Repository) -> Result<Credentials, Cause> {
        Credentials::from_secret("", &BTreeMap::from([(".dockerconfigjson", self.0.as_bytes())]), mirror)
            .map_err(|_| Cause::Invalid("mirrorCredentials is not a valid Docker config".into()))
    }

    pub(crate) fn for_url(&self, mirror: &Url) -> Result<Option<HeaderValue>, Cause> {
        Ok(self.for_repository(&Repository::new(&host_of(mirror), mirror.path().trim_matches('/')))?.header())
    }
}
