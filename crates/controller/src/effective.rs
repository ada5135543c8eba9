//! The one place where settings are resolved: the consumer's, then the author's, then the controller's.

use std::time::Duration;

use davit_api::{
    AppSpec, ChosenSyncPeriod, DriftPolicy, GoDuration, Kapp, PackageRepositorySpec, RemoteCluster, Source,
    ValuesValidation,
};
use davit_deploy::{ManagedBy, OnDrift, Options, Scope, option_name};
use serde::{Deserialize, Serialize};

use crate::Settings;
use crate::config::Defaults;
use crate::failure::Failure;

/// The period to write into an install's App, and what the install's status says about it.
pub(crate) fn install_sync_period(
    consumer: Option<&GoDuration>,
    author: Option<&GoDuration>,
    defaults: &Defaults,
) -> (GoDuration, ChosenSyncPeriod) {
    let (asked, source) = match (consumer, author) {
        (Some(period), _) => (period.clone(), Source::PackageInstall),
        (None, Some(period)) => (period.clone(), Source::Package),
        (None, None) => (defaults.install_sync_period.into(), Source::Controller),
    };
    let raised_from = (asked.get() < defaults.minimum_sync_period).then(|| asked.clone());
    let value = if raised_from.is_some() { defaults.minimum_sync_period.into() } else { asked.clone() };
    (asked, ChosenSyncPeriod { value: Some(value), source: Some(source), raised_from })
}

pub(crate) fn app_sync_period(spec: &AppSpec, defaults: &Defaults) -> Duration {
    spec.sync_period.as_ref().map_or(defaults.app_sync_period, GoDuration::get).max(defaults.minimum_sync_period)
}

pub(crate) fn repository_sync_period(spec: &PackageRepositorySpec, defaults: &Defaults) -> Duration {
    spec.sync_period.as_ref().map_or(Duration::from_secs(600), GoDuration::get).max(defaults.minimum_sync_period)
}

pub(crate) fn drift_policy(spec: &AppSpec, settings: &Settings) -> DriftPolicy {
    spec.drift_policy.unwrap_or(settings.drift_policy)
}

pub(crate) fn values_validation(spec: &AppSpec, settings: &Settings) -> ValuesValidation {
    spec.values_validation.unwrap_or(settings.values_validation)
}

pub(crate) fn run_ttl(spec: &AppSpec, settings: &Settings) -> GoDuration {
    let asked = spec.change.run_template.as_ref().and_then(|template| template.ttl_after_completed.clone());
    asked.unwrap_or_else(|| settings.run_ttl.clone())
}

/// `weaker` followed by `stronger`, as later values win. Values of a list option would add up instead, so there the
/// weaker ones are dropped.
pub(crate) fn layer_options(weaker: &[String], stronger: &[String]) -> Vec<String> {
    let is_list = |name: &str| name == "--map-ns" || name.starts_with("--filter");
    let beaten = |name| is_list(name) && stronger.iter().any(|option| option_name(option) == name);
    weaker.iter().filter(|option| !beaten(option_name(option))).chain(stronger).cloned().collect()
}

/// All that decides what a render becomes in the cluster. It is stored with the render, so the format is a promise.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Delivery {
    /// With the controller's options folded in.
    pub kapp: Kapp,
    pub default_namespace: String,
    pub managed_by: Option<String>,
    pub cluster: Option<RemoteCluster>,
}

impl Delivery {
    pub fn of(spec: &AppSpec, defaults: &Defaults, settings: &Settings) -> Result<Self, Failure> {
        let kapp = spec.deploy.first().and_then(|step| step.kapp.as_ref());
        let kapp =
            kapp.ok_or_else(|| Failure::invalid_spec("the App needs a deploy step, such as `deploy: [kapp: {}]`"))?;
        Ok(Self {
            kapp: Kapp { raw_options: layer_options(&defaults.deploy_options, &kapp.raw_options), ..kapp.clone() },
            default_namespace: spec.default_namespace.clone(),
            managed_by: spec.managed_by.clone().or_else(|| settings.managed_by.clone()),
            cluster: spec.cluster.clone().filter(|_| spec.service_account_name.is_empty()),
        }
        .without_kubeconfig())
    }

    /// Other credentials for the same cluster are no change, and a run refuses another cluster.
    pub fn without_kubeconfig(mut self) -> Self {
        self.cluster.iter_mut().for_each(|cluster| cluster.kubeconfig_secret_ref = None);
        self
    }

    pub fn options(&self, policy: DriftPolicy) -> Result<Options, Failure> {
        // A bad option for deletion would otherwise show only when it blocks one.
        Options::parse(Scope::Delete, &self.kapp, &[])?;
        Options::parse(Scope::Inspect, &self.kapp, &[])?;
        let on_drift = match policy {
            DriftPolicy::Repair => OnDrift::Repair,
            DriftPolicy::Report => OnDrift::Report,
            DriftPolicy::Ignore => OnDrift::Ignore,
        };
        let managed_by = ManagedBy::new(self.managed_by.as_deref())?;
        Ok(Options::parse(Scope::Deploy, &self.kapp, &[])?.with_managed_by(managed_by).with_on_drift(on_drift))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    #[test]
    fn the_consumer_beats_the_author_who_beats_the_controller() {
        let defaults = Config::initial(&Settings::default()).unwrap().defaults;
        let chosen = |consumer: Option<&str>, author: Option<&str>| {
            let [consumer, author] = [consumer, author].map(|text| text.map(|text| text.parse().unwrap()));
            let (asked, chosen) = install_sync_period(consumer.as_ref(), author.as_ref(), &defaults);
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
