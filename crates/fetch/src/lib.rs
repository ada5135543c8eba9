//! An App's fetch steps to an in-memory file tree.
//!
//! `sources` hands each step to the module for its kind, and `layout` joins the resulting trees. Sources
//! share `net` for HTTP, `mirrors` for where to ask, `archive` for unpacking, and `store` as their cache. Nothing here touches Kubernetes,
//! and only an SSH key is ever written to disk.

mod archive;
mod cache;
mod download;
mod error;
mod fetcher;
mod fingerprint;
mod git;
mod helm;
mod http;
mod identity;
mod inline;
mod layout;
mod links;
mod lock_config;
pub mod memory;
mod mirrors;
mod net;
mod oci;
mod path;
mod relocation;
mod secret;
mod settings;
mod shared;
mod signature;
mod sources;
mod store;
mod tags;
mod tree;

pub use cache::{Cache, InFlight};
pub use error::{Error, ErrorKind};
pub use fetcher::{Fetched, Fetcher};
pub use fingerprint::fingerprint;
pub use git::{read_git_pack, unknown_ssh_host};
pub use helm::{ChartForm, ChartVersions, PublishedChart};
pub use identity::{IDENTITY_ANNOTATIONS, IdentityConfig, ServiceKey, TokenIssuer, WrappedKey};
pub use inline::inline_files;
pub use net::{Recipient, Undelivered, Upload, leads_to_link_local, unlisted_plain_registry};
pub use oci::{Logins, Platform, PullSecrets, Reference, RepositoryClient, without_login};
pub use path::clean_path;
pub use relocation::Relocation;
pub use settings::Settings;
pub use tree::{File, Tree, TreeBuilder};

use error::Cause;

/// Runs CPU work away from the async threads.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T, Cause> + Send + 'static) -> Result<T, Cause> {
    tokio::task::spawn_blocking(memory::carry(work)).await.map_err(|_| crashed())?
}

fn crashed() -> Cause {
    Cause::Malformed("reading the content failed unexpectedly; this is a bug in davit".into())
}
