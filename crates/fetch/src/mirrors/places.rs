//! The name, and for a URL the login, that something has at each of its places.

use percent_encoding::percent_decode_str;

use super::rules::Name;
use super::{Mirrors, Place};
use crate::error::Cause;
use crate::net::Remote;
use crate::oci::Repository;

impl Mirrors {
    pub(crate) fn of_repository(&self, origin: &Repository) -> Result<Vec<Place<Repository>>, Cause> {
        self.places(origin.clone(), &Name::of_repository(&origin.to_string()), |name| origin.mirrored_at(name))
    }

    /// The query of `origin` may hold a token, so like its password it goes to no other server.
    pub(crate) fn of_url(&self, origin: &Remote) -> Result<Vec<Place<Remote>>, Cause> {
        self.places(origin.clone(), &Name::of_url(&origin.url), |url| {
            let mut mirror = origin.follow(url)?;
            // A server that decodes it would step out of the mirror's directory, with the operator's login.
            if percent_decode_str(mirror.url.path()).decode_utf8_lossy().split(['/', '\\', ';']).any(|it| it == "..") {
                return Err(Cause::Invalid("a mirrored URL must have no .. in its path".into()));
            }
            if mirror.url.origin() == origin.url.origin() {
                mirror.url.set_query(origin.url.query());
            }
            if mirror.authorization.is_none() {
                mirror.authorization = self.logins.for_url(&mirror.url)?;
            }
            Ok(mirror)
        })
    }

    /// For the archive at `url`, as the index at `index` has it for the chart repository `origin`. A mirror's index is
    /// often a plain copy, so an archive on a server that no rule names is looked for beside that index.
    pub(crate) fn of_archive(&self, origin: &Remote, index: &Remote, url: &str) -> Result<Vec<Place<Remote>>, Cause> {
        let archive = index.join(url)?;
        let is_elsewhere = archive.url.origin() != index.url.origin();
        if index.url == origin.url || !is_elsewhere || self.rules.find(&Name::of_url(&archive.url)).is_some() {
            return self.of_url(&archive);
        }
        let file = archive.url.path().rsplit('/').next().unwrap_or_default();
        self.of_url(&index.join(&format!("./{file}"))?)
    }

    fn places<T>(&self, origin: T, name: &Name, at: impl Fn(&str) -> Result<T, Cause>) -> Result<Vec<Place<T>>, Cause> {
        let origin = Place { target: origin, mirror: None };
        let Some((rule, rest)) = self.rules.find(name) else { return Ok(vec![origin]) };
        let mirrors = rule.mirrors.iter().map(|mirror| {
            Ok(Place { target: at(&format!("{}{rest}", mirror.location))?, mirror: Some(mirror.location.clone()) })
        });
        mirrors.chain((!rule.mirrors_only).then_some(Ok(origin))).collect()
    }
}
