//! What every source works with.

use crate::cache::Era;
use crate::error::Cause;
use crate::identity::{Identities, TokenIssuer};
use crate::net::Network;
use crate::oci::Logins;
use crate::settings::Settings;
use crate::store::Store;

pub(crate) struct Shared {
    pub(crate) settings: Settings,
    pub(crate) network: std::sync::Arc<Network>,
    pub(crate) store: Store,
    pub(crate) logins: Option<Logins>,
    pub(crate) identities: Identities,
    pub(crate) era: Era,
}

impl Shared {
    pub(crate) fn new(settings: Settings, logins: Option<Logins>, issuer: Option<TokenIssuer>) -> Result<Self, Cause> {
        let (network, store) = (std::sync::Arc::new(Network::new(&settings)?), Store::new(settings.cache_bytes));
        let identities = Identities::new(settings.workload_identity.clone(), network.clone(), issuer);
        Ok(Self { network, store, settings, logins, identities, era: Era::default() })
    }

    /// Holds `work` to the time limit of one step.
    pub(crate) async fn in_time<T>(&self, work: impl Future<Output = Result<T, Cause>>) -> Result<T, Cause> {
        let limit = self.settings.step_timeout;
        tokio::time::timeout(limit, work).await.unwrap_or(Err(Cause::TimedOut(limit)))
    }
}
