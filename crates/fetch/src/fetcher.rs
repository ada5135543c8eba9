//! Runs an App's fetch steps.

use std::sync::Arc;
use std::time::Duration;

use davit_api::{FetchStep, HelmChartSource, Inputs, Verify, VersionSelection, WorkloadAccount};
use davit_model::install::ChartDetails;
use futures::FutureExt;

use crate::error::{Cause, Error};
use crate::helm::{ChartVersions, PublishedChart};
use crate::identity::{TokenIssuer, WrappedKey};
use crate::layout;
use crate::lock_config;
use crate::net::{Recipient, Undelivered};
use crate::oci::{Logins, Platform, PullSecrets, Reference, RepositoryClient};
use crate::settings::Settings;
use crate::shared::Shared;
use crate::signature::Demand;
use crate::sources::Sources;
use crate::tree::Tree;

const MAX_STEPS: usize = 100;

/// Fetches for all Apps. Clones share connections and the cache.
#[derive(Clone)]
pub struct Fetcher {
    shared: Arc<Shared>,
    controller_demand: Result<Option<Arc<Demand>>, Cause>,
    sources: Arc<Sources>,
    /// What image look-ups log in with.
    pull_secrets: Arc<PullSecrets>,
}

/// The result of all of an App's fetch steps. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Fetched {
    tree: Tree,
    lock_config: Arc<str>,
}

impl Fetched {
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// `sha256:<hex>` of the content, Secret files included.
    pub fn digest(&self) -> &str {
        self.tree.digest()
    }

    /// What each step resolved to, for `status.fetch.stdout`.
    pub fn lock_config(&self) -> &str {
        &self.lock_config
    }
}

/// Files that are already at hand, such as an author's folder.
impl From<Tree> for Fetched {
    fn from(tree: Tree) -> Self {
        Self { tree, lock_config: Arc::default() }
    }
}

impl Fetcher {
    /// Fails if a CA certificate, a proxy URL, a list of hosts or a mirror is malformed.
    pub fn new(settings: Settings) -> Result<Self, Error> {
        Self::build(settings, None, None)
    }

    /// For one user's commands: a registry request that would be anonymous uses `logins` instead.
    pub fn with_logins(settings: Settings, logins: Logins) -> Result<Self, Error> {
        Self::build(settings, Some(logins), None)
    }

    /// For the controller: steps can use the workload identity of the account in their inputs.
    pub fn with_token_issuer(settings: Settings, issuer: TokenIssuer) -> Result<Self, Error> {
        Self::build(settings, None, Some(issuer))
    }

    fn build(settings: Settings, logins: Option<Logins>, issuer: Option<TokenIssuer>) -> Result<Self, Error> {
        let controller_demand = Demand::of_controller(&settings).map(|demand| demand.map(Arc::new));
        let shared =
            Arc::new(Shared::new(settings, logins, issuer).map_err(|cause| Error::new("fetch settings", cause))?);
        Ok(Self {
            sources: Arc::new(Sources::new(shared.clone())),
            shared,
            controller_demand,
            pull_secrets: Arc::default(),
        })
    }

    /// The same fetcher, for one App's image look-ups.
    pub fn with_pull_secrets(&self, pull_secrets: PullSecrets) -> Self {
        Self { pull_secrets: pull_secrets.into(), ..self.clone() }
    }

    /// Covers all that image look-ups log in with. An answer holds only for fetchers that are equal in it.
    pub fn asker(&self) -> [u8; 32] {
        crate::fingerprint(&self.pull_secrets)
    }

    /// Runs the steps in order. Dropping the future cancels it without harm to others that share its downloads.
    pub async fn fetch(&self, steps: &[FetchStep], inputs: &Inputs) -> Result<Fetched, Error> {
        self.fetch_verified(steps, &[], inputs).await
    }

    /// As [`fetch`](Self::fetch), and every step must also meet each of `demands`.
    pub async fn fetch_verified(
        &self,
        steps: &[FetchStep],
        demands: &[Verify],
        inputs: &Inputs,
    ) -> Result<Fetched, Error> {
        let overall = |cause| Error::new("fetch", cause);
        if steps.is_empty() || steps.len() > MAX_STEPS {
            return Err(overall(Cause::Invalid(format!("at least one step is needed, and at most {MAX_STEPS}"))));
        }
        let directories = layout::directories(steps).map_err(overall)?;
        let demands = self.common_demands(steps, demands, inputs).map_err(overall)?;
        let attempt = || self.run_steps(steps, &directories, &demands, inputs).boxed();
        self.shared.settings.memory.run(attempt).await.map_err(|error| overall(Cause::NeverFits(error)))?
    }

    async fn run_steps(
        &self,
        steps: &[FetchStep],
        directories: &[String],
        demands: &[Demand],
        inputs: &Inputs,
    ) -> Result<Fetched, Error> {
        let overall = |cause| Error::new("fetch", cause);
        let mut shares = Vec::new();
        let (mut contents, mut resolved, mut bytes, mut entries) = (Vec::new(), Vec::new(), 0, 0);
        for step in steps {
            let (content, record) = self.sources.fetch(step, demands, inputs).await?;
            (bytes, entries) = (bytes + content.content_bytes(), entries + content.entry_count());
            self.shared.settings.check_content(bytes, entries).map_err(overall)?;
            shares.extend(content.share().map_err(|error| overall(error.into()))?);
            contents.push(content);
            resolved.push(record);
        }
        let lock_config = lock_config::text(directories, resolved).map_err(overall)?.into();
        Ok(Fetched { tree: layout::join(steps, directories, &contents).holding(shares), lock_config })
    }

    /// The versions that a chart's repository has. A reading of its index that is younger than `max_age` will do.
    pub async fn chart_versions(
        &self,
        source: &HelmChartSource,
        inputs: &Inputs,
        max_age: Duration,
    ) -> Result<ChartVersions, Error> {
        let attempt = || self.sources.for_chart(source, self.sources.charts.versions(source, inputs, max_age)).boxed();
        self.shared.settings.memory.run(attempt).await.map_err(|error| Error::new("fetch", Cause::NeverFits(error)))?
    }

    /// For a version that [`Self::chart_versions`] gave without its details.
    pub async fn chart_details(&self, source: &HelmChartSource, inputs: &Inputs) -> Result<ChartDetails, Error> {
        let attempt = || self.sources.for_chart(source, self.sources.charts.details(source, inputs)).boxed();
        self.shared.settings.memory.run(attempt).await.map_err(|error| Error::new("fetch", Cause::NeverFits(error)))?
    }

    /// The chart that `source` would fetch, as it is published. No signature is checked.
    pub async fn published_chart(&self, source: &HelmChartSource, inputs: &Inputs) -> Result<PublishedChart, Error> {
        let attempt = || Box::pin(self.sources.for_chart(source, self.sources.charts.export(source, inputs)));
        self.shared.settings.memory.run(attempt).await.map_err(|error| Error::new("fetch", Cause::NeverFits(error)))?
    }

    /// Has later fetches ask their source themselves, and not wait for an answer that may be older than a push.
    pub fn outdate_requests(&self) {
        self.shared.era.end();
    }

    /// Sends a message, with the proxies, certificates and address rules of a fetch.
    pub async fn post(
        &self,
        to: &Recipient,
        headers: &[(&'static str, &str)],
        body: Vec<u8>,
    ) -> Result<(), Undelivered> {
        self.shared.network.post(to, headers, body).await
    }

    /// Has a key service decrypt a data key, as `account`.
    pub async fn decrypt_key(
        &self,
        account: Option<&Arc<WorkloadAccount>>,
        wrapped: &WrappedKey,
    ) -> Result<Vec<u8>, Error> {
        let plain = Box::pin(self.shared.identities.decrypt(account, wrapped)).await;
        plain.map_err(|cause| Error::new(wrapped.key.to_string(), cause))
    }

    /// Hits and misses of the cache so far.
    pub fn cache_lookups(&self) -> (u64, u64) {
        self.shared.store.lookups()
    }

    /// The digest that `image` has now.
    pub async fn resolve_digest(&self, image: &Reference) -> Result<String, Error> {
        self.sources.registries.resolve_digest(image, &self.pull_secrets).boxed().await
    }

    /// If `image` is an index, the digest of its one manifest for `platform`.
    pub async fn select_platform(&self, image: &Reference, platform: &Platform) -> Result<Option<String>, Error> {
        self.sources.registries.select_platform(image, platform, &self.pull_secrets).boxed().await
    }

    /// The highest tag in `image`'s repository that fits `selection`.
    pub async fn select_tag(&self, image: &Reference, selection: &VersionSelection) -> Result<String, Error> {
        self.sources.registries.select_tag(image, selection, &self.pull_secrets).boxed().await
    }

    /// Direct access to `image`'s repository.
    pub fn repository(&self, image: &Reference, may_push: bool) -> Result<RepositoryClient, Error> {
        self.sources.registries.client(image, may_push)
    }

    /// The demands on every step. A step that could never meet them is refused before anything is requested.
    fn common_demands(&self, steps: &[FetchStep], asked: &[Verify], inputs: &Inputs) -> Result<Vec<Demand>, Cause> {
        let mut demands = Vec::from_iter(self.controller_demand.clone()?.map(|demand| demand.as_of_now()));
        for verify in asked {
            demands.push(Demand::of(verify, inputs, &self.shared.settings)?);
        }
        let unsignable = steps
            .iter()
            .position(|step| step.image.is_none() && step.imgpkg_bundle.is_none() && step.helm_chart.is_none());
        match demands.first().zip(unsignable) {
            Some((Demand { origin, .. }, index)) => Err(Cause::Unverified(format!(
                "step {index} cannot be verified, and {origin} demands a signature; only image, imgpkgBundle and helmChart can be signed"
            ))),
            None => Ok(demands),
        }
    }
}
