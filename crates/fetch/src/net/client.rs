//! Connection pools, built from the TLS and proxy settings.

use std::sync::OnceLock;

use reqwest::{Client, Url};
use rustls::ClientConfig;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::guard::GuardedResolver;
use super::proxy::Proxies;
use crate::error::Cause;
use crate::settings::Settings;

pub(super) struct Clients {
    /// `None` where only the system's certificates are trusted.
    tls: Option<ClientConfig>,
    proxies: Proxies,
    skip_tls_verify: Vec<String>,
    allow_link_local: bool,
    /// By whether the host bypasses the proxies, then by whether it goes unverified. Most are never needed.
    pools: [[OnceLock<Client>; 2]; 2],
}

impl Clients {
    pub(super) fn new(settings: &Settings) -> Result<Self, Cause> {
        let pem = davit_yaml::without_bom(&settings.ca_certs).trim();
        Ok(Self {
            tls: (!pem.is_empty()).then(|| trusting(pem)).transpose()?,
            proxies: Proxies::new(settings, |name| std::env::var(name).ok())?,
            skip_tls_verify: settings.skip_tls_verify.iter().map(|host| host.trim().to_lowercase()).collect(),
            allow_link_local: settings.allow_link_local,
            pools: Default::default(),
        })
    }

    pub(super) fn for_url(&self, url: &Url) -> Result<&Client, Cause> {
        let host = url.host_str().unwrap_or_default();
        let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
        self.pool(
            self.proxies.are_bypassed_for(url),
            self.skip_tls_verify.iter().any(|entry| entry == host || *entry == with_port),
        )
    }

    fn pool(&self, direct: bool, unverified: bool) -> Result<&Client, Cause> {
        let slot = &self.pools[usize::from(direct)][usize::from(unverified)];
        if let Some(client) = slot.get() {
            return Ok(client);
        }
        let mut builder = Client::builder()
            .user_agent(concat!("davit/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy()
            .pool_max_idle_per_host(4)
            .tls_danger_accept_invalid_certs(unverified);
        if let Some(tls) = self.tls.as_ref().filter(|_| !unverified) {
            builder = builder.tls_backend_preconfigured(tls.clone());
        }
        if !direct {
            builder = self.proxies.all.iter().cloned().fold(builder, reqwest::ClientBuilder::proxy);
        }
        if !self.allow_link_local {
            builder = builder.dns_resolver(GuardedResolver);
        }
        let client = builder.build().map_err(unusable)?;
        Ok(slot.get_or_init(|| client))
    }
}

fn trusting(pem: &str) -> Result<ClientConfig, Cause> {
    let read = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    let read = read.ok().filter(|certificates| !certificates.is_empty());
    let certificates = read.ok_or_else(|| Cause::Invalid("the CA certificates are not valid PEM".into()))?;
    super::trust::config(&certificates).map_err(unusable)
}

fn unusable(error: impl std::error::Error) -> Cause {
    Cause::Invalid(format!("cannot set up TLS: {}", super::root_cause(&error)))
}
