//! The one place where settings are resolved: the consumer's, then the author's, then the controller's.

use std::time::Duration;

use davit_api::{
    AppSpec, ChosenSyncPeriod, DriftPolicy, GoDuration, HealthCheck, Kapp, PackageRepositorySpec, RemoteCluster,
    Source, ValuesValidation,
};
use serde::{Deserialize, Serialize};

use crate::Failure;

/// What applies where neither the consumer nor the author chose.
#[derive(Clone, Debug, PartialEq)]
pub struct Defaults {
    pub install_sync_period: Duration,
    pub app_sync_period: Duration,
    pub minimum_sync_period: Duration,
    pub deploy_options: Vec<String>,
    pub drift_policy: DriftPolicy,
    pub values_validation: ValuesValidation,
    /// How long a completed AppRun stays.
    pub run_ttl: GoDuration,
    pub managed_by: Option<String>,
    /// Its freezes apply whatever the consumer chose.
    pub upgrades: davit_api::Upgrades,
}

impl Default for Defaults {
    fn default() -> Self {
        Self {
            install_sync_period: Duration::from_secs(600),
            app_sync_period: Duration::from_secs(30),
            minimum_sync_period: Duration::from_secs(30),
            deploy_options: Vec::new(),
            drift_policy: DriftPolicy::Repair,
            values_validation: ValuesValidation::Warn,
            run_ttl: GoDuration::hours(24),
            managed_by: None,
            upgrades: davit_api::Upgrades::default(),
        }
    }
}

impl Defaults {
    /// The period to write into an install's App, and what the install's status says about it.
    pub fn install_sync_period(
        &self,
        consumer: Option<&GoDuration>,
        author: Option<&GoDuration>,
    ) -> (GoDuration, ChosenSyncPeriod) {
        let (asked, source) = match (consumer, author) {
            (Some(period), _) => (period.clone(), Source::PackageInstall),
            (None, Some(period)) => (period.clone(), Source::Package),
            (None, None) => (self.install_sync_period.into(), Source::Controller),
        };
        let raised_from = (asked.get() < self.minimum_sync_period).then(|| asked.clone());
        let value = if raised_from.is_some() { self.minimum_sync_period.into() } else { asked.clone() };
        (asked, ChosenSyncPeriod { value: Some(value), source: Some(source), raised_from })
    }

    pub fn app_sync_period(&self, spec: &AppSpec) -> Duration {
        spec.sync_period.as_ref().map_or(self.app_sync_period, GoDuration::get).max(self.minimum_sync_period)
    }

    pub fn repository_sync_period(&self, spec: &PackageRepositorySpec) -> Duration {
        spec.sync_period.as_ref().map_or(Duration::from_secs(600), GoDuration::get).max(self.minimum_sync_period)
    }

    pub fn drift_policy(&self, spec: &AppSpec) -> DriftPolicy {
        spec.drift_policy.unwrap_or(self.drift_policy)
    }

    pub fn values_validation(&self, spec: &AppSpec) -> ValuesValidation {
        spec.values_validation.unwrap_or(self.values_validation)
    }

    pub fn run_ttl(&self, spec: &AppSpec) -> GoDuration {
        let asked = spec.change.run_template.as_ref().and_then(|template| template.ttl_after_completed.clone());
        asked.unwrap_or_else(|| self.run_ttl.clone())
    }

    pub fn delivery(&self, spec: &AppSpec) -> Result<Delivery, Failure> {
        let kapp = spec.deploy.first().and_then(|step| step.kapp.as_ref());
        let kapp =
            kapp.ok_or_else(|| Failure::invalid_spec("the App needs a deploy step, such as `deploy: [kapp: {}]`"))?;
        let delivery = Delivery {
            kapp: Kapp { raw_options: layer_options(&self.deploy_options, &kapp.raw_options), ..kapp.clone() },
            default_namespace: spec.default_namespace.clone(),
            managed_by: spec.managed_by.clone().or_else(|| self.managed_by.clone()),
            cluster: spec.cluster.clone().filter(|_| spec.service_account_name.is_empty()),
            health_check_exprs: spec.health_check_exprs.clone(),
        };
        Ok(delivery.without_kubeconfig())
    }
}

/// The name of a raw option: `--wait` for `--wait=false`.
pub fn option_name(raw: &str) -> &str {
    raw.split_once('=').map_or(raw, |(name, _)| name)
}

/// `weaker` followed by `stronger`, as later values win. Values of a list option would add up instead, so there the
/// weaker ones are dropped.
pub(crate) fn layer_options(weaker: &[String], stronger: &[String]) -> Vec<String> {
    let is_list = |name: &str| name == "--map-ns" || name.starts_with("--filter");
    let beaten = |name| is_list(name) && stronger.iter().any(|option| option_name(option) == name);
    weaker.iter().filter(|option| !beaten(option_name(option))).chain(stronger).cloned().collect()
}

/// The author's health checks, with the consumer's in place of those for the same kinds.
pub(crate) fn layer_health_checks(weaker: &[HealthCheck], stronger: &[HealthCheck]) -> Vec<HealthCheck> {
    fn kind(check: &HealthCheck) -> (&str, &str) {
        (check.api_version.split_once('/').map_or("", |(group, _)| group), &check.kind)
    }
    let stays = |check: &&HealthCheck| stronger.iter().all(|other| kind(other) != kind(check));
    weaker.iter().filter(stays).chain(stronger).cloned().collect()
}

/// All that decides what a render becomes in the cluster. It is stored with the render, so the format is a promise.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Delivery {
    /// With the controller's options folded in.
    pub kapp: Kapp,
    pub default_namespace: String,
    pub managed_by: Option<String>,
    pub cluster: Option<RemoteCluster>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub health_check_exprs: Vec<HealthCheck>,
}

impl Delivery {
    /// Other credentials for the same cluster are no change, and a sync refuses another cluster.
    pub fn without_kubeconfig(mut self) -> Self {
        self.cluster.iter_mut().for_each(|cluster| cluster.kubeconfig_secret_ref = None);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_consumer_beats_the_author_who_beats_the_controller() {
        let chosen = |consumer: Option<&str>, author: Option<&str>| {
            let [consumer, author] = [consumer, author].map(|text| text.map(|text| text.parse().unwrap()));
            let (asked, chosen) = Defaults::default().install_sync_period(consumer.as_ref(), author.as_ref());
            (asked.to_string(), chosen.value.unwrap().get().as_secs(), chosen.source.unwrap())
        };
        assert_eq!(chosen(Some("2m"), Some("5m")), ("2m".into(), 120, Source::PackageInstall));
        assert_eq!(chosen(None, Some("5m")), ("5m".into(), 300, Source::Package));
        assert_eq!(chosen(None, None), ("10m0s".into(), 600, Source::Controller));
        assert_eq!(chosen(Some("1s"), None), ("1s".into(), 30, Source::PackageInstall));
    }

    #[test]
    fn a_stronger_list_option_replaces_the_weaker() {
        let weaker = ["--wait=true", "--filter-kind=A", "--filter-ns=n"].map(String::from);
        let stronger = ["--wait=false", "--filter-kind=B"].map(String::from);
        let expected = ["--wait=true", "--filter-ns=n", "--wait=false", "--filter-kind=B"];
        assert_eq!(layer_options(&weaker, &stronger), expected);
    }
}
