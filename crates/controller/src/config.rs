//! Settings from the Secret or ConfigMap `kapp-controller-config`, which are reloaded when it changes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use davit_api::{Content, GoDuration, Reference};
use davit_fetch::Fetcher;
use davit_template::Renderer;

use crate::Settings;
use crate::context::Context;
use crate::failure::Failure;
use crate::names::Key;
use crate::queue::{Inbox, Next, Reconciler};
use crate::references::Reader;

pub(crate) const NAME: &str = "kapp-controller-config";
const RETRY: Duration = Duration::from_secs(10);

/// What applies where neither the consumer nor the author chose.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Defaults {
    pub install_sync_period: Duration,
    pub app_sync_period: Duration,
    pub minimum_sync_period: Duration,
    pub deploy_options: Vec<String>,
}

pub(crate) struct Config {
    pub defaults: Defaults,
    pub fetcher: Fetcher,
    pub renderer: Renderer,
    pub fetch_settings: davit_fetch::Settings,
    /// Rises with each change.
    pub revision: u64,
}

impl Config {
    /// Without a `kapp-controller-config`.
    pub fn initial(settings: &Settings) -> Result<Self, Failure> {
        Self::of(&Content::default(), settings)
    }

    pub fn of(content: &Content, settings: &Settings) -> Result<Self, Failure> {
        let (defaults, fetch_settings) = parse(content, settings)?;
        Self::build(defaults, fetch_settings, settings, 0)
    }

    fn build(
        defaults: Defaults,
        fetch_settings: davit_fetch::Settings,
        settings: &Settings,
        revision: u64,
    ) -> Result<Self, Failure> {
        let fetcher = Fetcher::new(fetch_settings.clone()).map_err(invalid)?;
        let renderer = Renderer::new(settings.template.clone(), fetcher.clone());
        Ok(Self { defaults, fetcher, renderer, fetch_settings, revision })
    }
}

fn invalid(problem: impl std::fmt::Display) -> Failure {
    Failure::new("InvalidConfig", format!("{NAME}: {problem}"))
}

/// Errors name the key and never the value, which may come from a Secret.
fn parse(content: &Content, settings: &Settings) -> Result<(Defaults, davit_fetch::Settings), Failure> {
    let text = |key: &str| {
        let value = String::from_utf8_lossy(content.data.get(key)?);
        Some(value.trim_start_matches('\u{feff}').trim().to_owned()).filter(|value| !value.is_empty())
    };
    let period =
        |key: &str, default: Duration, floor: Duration| match text(key).map(|value| value.parse::<GoDuration>()) {
            Some(Err(_)) => Err(invalid(format!("{key} is not a duration such as 30s or 10m"))),
            Some(Ok(period)) => Ok(period.get().max(floor)),
            None => Ok(default.max(floor)),
        };
    let minimum = period("appMinimumSyncPeriod", Duration::ZERO, settings.minimum_sync_period)?;
    let options = text("kappDeployRawOptions").map_or(Ok(Vec::new()), |json| serde_json::from_str(&json));
    let defaults = Defaults {
        install_sync_period: period("packageInstallDefaultSyncPeriod", Duration::from_secs(600), minimum)?,
        app_sync_period: period("appDefaultSyncPeriod", Duration::from_secs(30), minimum)?,
        minimum_sync_period: minimum,
        deploy_options: options.map_err(|_| invalid("kappDeployRawOptions is not a JSON array of strings"))?,
    };

    let mut fetch = settings.fetch.clone();
    let hosts = text("dangerousSkipTLSVerify").unwrap_or_default();
    fetch.skip_tls_verify = hosts.split(',').map(str::trim).filter(|host| !host.is_empty()).map(Into::into).collect();
    fetch.ca_certs = text("caCerts").unwrap_or_default();
    fetch.cosign_public_keys = text("cosignPublicKeys").unwrap_or_default();
    fetch.ssh_known_hosts = text("sshKnownHosts").unwrap_or_default();
    fetch.http_proxy = text("httpProxy");
    fetch.https_proxy = text("httpsProxy");
    // Only fetches use these proxies, so the API server needs no exception.
    fetch.no_proxy = text("noProxy").map(|list| {
        list.split(',')
            .map(str::trim)
            .filter(|host| *host != "KAPPCTRL_KUBERNETES_SERVICE_HOST")
            .collect::<Vec<_>>()
            .join(",")
    });
    Ok((defaults, fetch))
}

/// Reads the configuration, and wakes every worker if it changed.
async fn reload(context: &Context) -> Result<(), Failure> {
    let settings = &context.settings;
    let (secret, config_map) = (Reference::Secret(NAME.into()), Reference::ConfigMap(NAME.into()));
    let references = BTreeSet::from([secret.clone(), config_map.clone()]);
    context.references.subscribe(Reader::Config, &Key::new(&settings.system_namespace, NAME), &references, None);
    let inputs = context.references.read(&settings.system_namespace, &references).await?.inputs;
    let absent = Content::default();
    let (defaults, fetch) = parse(inputs.get(&secret).or(inputs.get(&config_map)).unwrap_or(&absent), settings)?;
    let current = context.config();
    if (&defaults, &fetch) != (&current.defaults, &current.fetch_settings) {
        context.set_config(Config::build(defaults, fetch, settings, current.revision + 1)?);
        tracing::info!("loaded {NAME}");
    }
    Ok(())
}

/// A bad value is an error. An API server that fails is waited for, as a restart would lose the watches.
pub(crate) async fn load_first(context: &Context) -> Result<(), Failure> {
    loop {
        match reload(context).await {
            Err(failure) if failure.reason == "ClusterUnavailable" => tracing::warn!("{}; retrying", failure.cause()),
            result => return result,
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

pub(crate) struct Reloader(pub Arc<Context>);

impl Reconciler for Reloader {
    const KIND: &'static str = "Config";
    type Memory = ();

    async fn reconcile(&self, _: &Key, (): &mut (), inbox: &Inbox) -> Next {
        inbox.take();
        let Err(failure) = reload(&self.0).await else { return Next::WhenWoken };
        tracing::error!("{}; keeping the settings in force", failure.cause());
        if failure.reason == "InvalidConfig" { Next::WhenWoken } else { Next::After(RETRY) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(entries: &[(&str, &str)]) -> Result<(Defaults, davit_fetch::Settings), Failure> {
        let data = entries.iter().map(|(key, value)| (key.to_string(), value.as_bytes().to_vec())).collect();
        parse(&Content { data, ..Content::default() }, &Settings::default())
    }

    #[test]
    fn periods_default_and_never_go_below_the_minimum() {
        let seconds = |entries: &[_]| {
            let (defaults, _) = parsed(entries).unwrap();
            [defaults.install_sync_period, defaults.app_sync_period, defaults.minimum_sync_period].map(|d| d.as_secs())
        };
        assert_eq!(seconds(&[]), [600, 30, 30]);
        assert_eq!(seconds(&[("packageInstallDefaultSyncPeriod", "1s"), ("appMinimumSyncPeriod", "1s")]), [30, 30, 30]);
        assert_eq!(seconds(&[("appMinimumSyncPeriod", "\u{feff}2m\r\n")]), [600, 120, 120]);
    }

    #[test]
    fn network_keys_reach_the_fetcher() {
        let entries = [("dangerousSkipTLSVerify", "a, b:5000"), ("noProxy", "KAPPCTRL_KUBERNETES_SERVICE_HOST, c")];
        let (_, fetch) = parsed(&entries).unwrap();
        assert_eq!((fetch.skip_tls_verify, fetch.no_proxy), (vec!["a".into(), "b:5000".into()], Some("c".into())));
    }

    #[test]
    fn a_bad_value_is_named_by_its_key_alone() {
        for key in ["kappDeployRawOptions", "appDefaultSyncPeriod"] {
            let message = parsed(&[(key, "hunter2")]).unwrap_err().message;
            assert!(message.contains(key) && !message.contains("hunter2"), "{message}");
        }
    }
}
