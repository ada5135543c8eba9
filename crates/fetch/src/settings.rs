//! What an operator can tune.

use std::time::Duration;

use crate::error::Cause;
use crate::identity::IdentityConfig;
use crate::memory::Pool;

const MIB: u64 = 1 << 20;

/// Limits and network settings of a [`Fetcher`](crate::Fetcher). Start from the defaults and set fields.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// Most bytes that one step may download.
    pub max_download_bytes: u64,
    /// Most bytes that the content of one App may unpack to.
    pub max_unpacked_bytes: u64,
    /// Most files, directories and links in the content of one App.
    pub max_files: usize,
    /// How long a server may make no progress.
    pub stall_timeout: Duration,
    /// How long one step may take in all.
    pub step_timeout: Duration,
    /// The least time before a cached bundle is checked again for images that were copied to it later.
    pub relocation_recheck: Duration,
    /// Most bytes of unpacked content kept for later fetches.
    pub cache_bytes: usize,
    /// Bounds all fetches together, and the content that they gave for as long as it is in use.
    pub memory: Pool,
    /// `known_hosts` lines that every SSH fetch trusts beside those in its Secret.
    pub ssh_known_hosts: String,
    /// PEM certificates to trust beside the system's.
    pub ca_certs: String,
    /// Hosts, as `host` or `host:port`, whose TLS certificate is not checked.
    pub skip_tls_verify: Vec<String>,
    /// The audiences of service accounts' tokens, and where they are exchanged.
    pub workload_identity: IdentityConfig,
    /// Proxy for plain HTTP. With neither proxy set, the usual environment variables apply.
    pub http_proxy: Option<String>,
    /// Proxy for HTTPS.
    pub https_proxy: Option<String>,
    /// Comma-separated hosts, domains and CIDR ranges that bypass proxies, as Go reads them. Loopback always does.
    pub no_proxy: Option<String>,
    /// Registries that may lack TLS, in the syntax of `no_proxy`.
    pub plain_http_registries: String,
    /// YAML: a list of rules, each with a `prefix`, its `mirrors`, and optionally `mirrorsOnly`.
    pub mirrors: String,
    /// A Docker config with logins for those mirrors.
    pub mirror_credentials: String,
    /// Permits link-local addresses, where clouds serve node credentials.
    pub allow_link_local: bool,
    /// PEM public keys. This and the next two name the signers, one of whom must have signed the content of every step.
    /// With all three empty nothing is demanded. If one cannot be read, every fetch fails: a typo must not switch the
    /// demand off.
    pub cosign_public_keys: String,
    /// YAML in the shape of `verify.keyless`.
    pub cosign_identities: String,
    /// Armored PGP public keys, which count for charts.
    pub chart_public_keys: String,
    /// The `trusted_root.json` for keyless demands that name none. Empty stands for Sigstore's public one.
    pub sigstore_trusted_root: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_download_bytes: 64 * MIB,
            max_unpacked_bytes: 128 * MIB,
            max_files: 20_000,
            stall_timeout: Duration::from_secs(30),
            step_timeout: Duration::from_secs(600),
            relocation_recheck: Duration::from_secs(120),
            cache_bytes: 64 << 20,
            memory: Pool::default(),
            ssh_known_hosts: String::new(),
            ca_certs: String::new(),
            skip_tls_verify: Vec::new(),
            workload_identity: IdentityConfig::default(),
            http_proxy: None,
            https_proxy: None,
            no_proxy: None,
            plain_http_registries: String::new(),
            mirrors: String::new(),
            mirror_credentials: String::new(),
            allow_link_local: false,
            cosign_public_keys: String::new(),
            cosign_identities: String::new(),
            chart_public_keys: String::new(),
            sigstore_trusted_root: String::new(),
        }
    }
}

impl Settings {
    pub(crate) fn check_content(&self, bytes: usize, entries: usize) -> Result<(), Cause> {
        if bytes as u64 > self.max_unpacked_bytes {
            return Err(Cause::TooLarge { what: "unpacked content", limit: self.max_unpacked_bytes });
        }
        if entries > self.max_files { Err(Cause::TooManyFiles(self.max_files)) } else { Ok(()) }
    }
}

// Proxy URLs can hold a password, so they are left out.
impl std::fmt::Debug for Settings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Settings")
            .field("max_download_bytes", &self.max_download_bytes)
            .field("max_unpacked_bytes", &self.max_unpacked_bytes)
            .field("max_files", &self.max_files)
            .field("stall_timeout", &self.stall_timeout)
            .field("step_timeout", &self.step_timeout)
            .field("cache_bytes", &self.cache_bytes)
            .field("skip_tls_verify", &self.skip_tls_verify)
            .field("allow_link_local", &self.allow_link_local)
            .finish_non_exhaustive()
    }
}
