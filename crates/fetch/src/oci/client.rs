//! Requests to one repository, for the commands that push and copy. The controller has no use for them.

use std::sync::Arc;

use bytes::Bytes;
use reqwest::{Method, Response};

use super::digest::Digest;
use super::session::{Call, Session};
use crate::error::{Cause, Error};
use crate::net::Upload;

/// The user's own login for a registry host, as the keys of a registry Secret, or why it cannot be had.
pub type Logins = Arc<dyn Fn(&str) -> Result<Vec<(&'static str, String)>, String> + Send + Sync>;

/// Deals with the scheme, challenges and throttling. Every error names the repository.
pub struct RepositoryClient(pub(super) Session);

impl RepositoryClient {
    /// `target` is a path below the repository, such as `manifests/1.0`, or an upload's `Location`.
    /// Any status is a success.
    pub async fn send(
        &self,
        method: Method,
        target: &str,
        accept: Option<&str>,
        upload: Option<Upload<'_>>,
    ) -> Result<Response, Error> {
        let is_location = target.starts_with('/') || target.starts_with("http://") || target.starts_with("https://");
        let path = if is_location { target.to_owned() } else { self.0.path(target) };
        self.named(self.0.call(Call { method, path: &path, accept, upload }).await)
    }

    /// Turns any status but 2xx into the registry's explanation.
    pub async fn expect_success(&self, response: Response, what: &str) -> Result<Response, Error> {
        self.named(self.0.expect_success(response, what).await)
    }

    /// A whole body, of at most `limit` bytes.
    pub async fn read(&self, response: Response, what: &'static str, limit: u64) -> Result<Vec<u8>, Error> {
        self.named(self.0.network.read(response, what, limit).await)
    }

    /// The next piece of a body.
    pub async fn chunk(&self, response: &mut Response) -> Result<Option<Bytes>, Error> {
        self.named(self.0.network.chunk(response).await)
    }

    /// The digests that the referrers API lists for `subject`. Empty where the registry lacks that API.
    pub async fn referrers(&self, subject: &str) -> Result<Vec<String>, Error> {
        let referrers = self.named(self.0.referrers(&self.named(Digest::parse(subject))?).await)?;
        Ok(referrers.into_iter().map(|referrer| referrer.digest).collect())
    }

    fn named<T>(&self, result: Result<T, Cause>) -> Result<T, Error> {
        result.map_err(|cause| Error::new(self.0.repository.to_string(), cause))
    }
}
