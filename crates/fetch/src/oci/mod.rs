//! The `image` and `imgpkgBundle` sources, and image look-ups.
//!
//! Manifests and error bodies are `oci_client`'s types. Requests go through [`crate::net`] instead of that crate's
//! client, which cannot bound a body, vet a redirect or an address, or show `Retry-After` and `Link` headers.

mod auth;
mod bundle;
mod chart_config;
mod client;
mod credentials;
mod digest;
mod distribution;
mod image;
mod layers;
mod mirror_logins;
mod platform;
mod pull_secrets;
mod reference;
mod registries;
mod session;
mod signatures;

use davit_api::TagSelection;

pub use self::client::{Logins, RepositoryClient};
pub(crate) use self::credentials::authorization;
pub(crate) use self::digest::Digest;
pub(crate) use self::mirror_logins::MirrorLogins;
pub use self::platform::Platform;
pub use self::pull_secrets::PullSecrets;
pub(crate) use self::reference::Repository;
pub use self::reference::{Reference, without_login};
pub(crate) use self::registries::Registries;
use crate::signature::Demand;
use crate::tree::Tree;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Flavor {
    Image,
    Bundle,
    Chart,
}

/// What a step wants from a registry.
pub(crate) struct Source<'a> {
    pub(crate) flavor: Flavor,
    pub(crate) reference: &'a str,
    pub(crate) selection: Option<&'a TagSelection>,
    pub(crate) secret: Option<&'a str>,
    pub(crate) demands: &'a [Demand],
}

pub(crate) struct Pulled {
    pub(crate) tree: Tree,
    /// `<repository>@<digest>`.
    pub(crate) pinned: String,
    /// The tag that was selected or written.
    pub(crate) tag: Option<String>,
}
