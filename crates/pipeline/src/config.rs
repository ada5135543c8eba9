//! The settings in the Secret or ConfigMap `kapp-controller-config`.

use std::time::Duration;

use davit_api::{Content, Freeze, GoDuration, Upgrades};
use davit_model::defaults::Defaults;
use davit_model::{Failure, Reason};

use crate::settings::Settings;

pub const NAME: &str = "kapp-controller-config";

pub(crate) fn invalid(problem: impl std::fmt::Display) -> Failure {
    Failure::new(Reason::InvalidConfig, format!("{NAME}: {problem}"))
}

fn text_of(content: &Content, key: &str) -> Option<String> {
    yaml_of(content, key).map(|value| value.trim().to_owned())
}

/// Not trimmed, as that would take the indentation off its first line alone.
fn yaml_of(content: &Content, key: &str) -> Option<String> {
    let value = String::from_utf8_lossy(content.data.get(key)?);
    Some(davit_yaml::without_bom(&value).to_owned()).filter(|value| !value.trim().is_empty())
}

fn upgrades(content: &Content, flags: &Defaults) -> Result<Upgrades, Failure> {
    yaml_of(content, "upgrades").map_or(Ok(flags.upgrades.clone()), |yaml| crate::upgrade_defaults::parse(&yaml))
}

/// The rules to obey while `content` is refused. A mistake must not let changes out, so rules that can be read count
/// whatever else is wrong, and rules that cannot are a freeze with no end.
pub fn upgrades_while_refused(content: &Content, flags: &Defaults, in_force: &Upgrades) -> Upgrades {
    upgrades(content, flags).unwrap_or_else(|failure| {
        let (from, until) = ("1970-01-01T00:00:00Z".to_owned(), "9999-12-31T23:59:59Z".to_owned());
        Upgrades { freezes: vec![Freeze { from, until, reason: failure.message }], ..in_force.clone() }
    })
}

/// Lays `content` over the flags. Errors name the key and never the value, which may come from a Secret.
pub fn apply(content: &Content, settings: &Settings) -> Result<Settings, Failure> {
    let text = |key: &str| text_of(content, key);
    let period =
        |key: &str, default: Duration, floor: Duration| match text(key).map(|value| value.parse::<GoDuration>()) {
            Some(Err(_)) => Err(invalid(format!("{key} is not a duration such as 30s or 10m"))),
            Some(Ok(period)) => Ok(period.get().max(floor)),
            None => Ok(default.max(floor)),
        };
    let flags = &settings.defaults;
    let minimum = period("appMinimumSyncPeriod", Duration::ZERO, flags.minimum_sync_period)?;
    let options = text("kappDeployRawOptions").map_or(Ok(Vec::new()), |json| serde_json::from_str(&json));
    let defaults = Defaults {
        install_sync_period: period("packageInstallDefaultSyncPeriod", flags.install_sync_period, minimum)?,
        app_sync_period: period("appDefaultSyncPeriod", flags.app_sync_period, minimum)?,
        minimum_sync_period: minimum,
        deploy_options: options.map_err(|_| invalid("kappDeployRawOptions is not a JSON array of strings"))?,
        upgrades: upgrades(content, flags)?,
        ..flags.clone()
    };

    let mut fetch = settings.fetch.clone();
    let hosts = text("dangerousSkipTLSVerify").unwrap_or_default();
    fetch.skip_tls_verify = hosts.split(',').map(str::trim).filter(|host| !host.is_empty()).map(Into::into).collect();
    fetch.ca_certs = text("caCerts").unwrap_or_default();
    fetch.cosign_public_keys = text("cosignPublicKeys").unwrap_or_default();
    fetch.cosign_identities = yaml_of(content, "cosignIdentities").unwrap_or_default();
    fetch.chart_public_keys = text("chartPublicKeys").unwrap_or_default();
    fetch.sigstore_trusted_root = text("sigstoreTrustedRoot").unwrap_or_default();
    fetch.ssh_known_hosts = text("sshKnownHosts").unwrap_or_default();
    let identity =
        yaml_of(content, "workloadIdentity").map(|yaml| davit_fetch::IdentityConfig::parse(&yaml)).transpose();
    fetch.workload_identity = identity.map_err(|why| invalid(format!("workloadIdentity: {why}")))?.unwrap_or_default();
    fetch.plain_http_registries = text("plainHTTPRegistries").unwrap_or_default();
    fetch.mirrors = yaml_of(content, "mirrors").unwrap_or_default();
    fetch.mirror_credentials = text("mirrorCredentials").unwrap_or_default();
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
    Ok(Settings { defaults, fetch, ..settings.clone() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(entries: &[(&str, &str)]) -> Result<(Defaults, davit_fetch::Settings), Failure> {
        let data = entries.iter().map(|(key, value)| (key.to_string(), value.as_bytes().to_vec())).collect();
        apply(&Content { data, ..Content::default() }, &Settings::default()).map(|it| (it.defaults, it.fetch))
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
    fn yaml_may_be_indented() {
        let identities = "  - issuer: a\n    subject: b\n  - issuer: c\n    subject: d\n";
        let upgrades = "\u{feff}  minimumAge: 1h\r\n  step: Minor\r\n";
        let (defaults, fetch) = parsed(&[("cosignIdentities", identities), ("upgrades", upgrades)]).unwrap();
        assert_eq!(fetch.cosign_identities, identities);
        assert_eq!(serde_json::json!(defaults.upgrades)["step"], "Minor");
    }

    #[test]
    fn network_keys_reach_the_fetcher() {
        let entries = [("dangerousSkipTLSVerify", "a, b:5000"), ("noProxy", "KAPPCTRL_KUBERNETES_SERVICE_HOST, c")];
        let (_, fetch) = parsed(&entries).unwrap();
        assert_eq!((fetch.skip_tls_verify, fetch.no_proxy), (vec!["a".into(), "b:5000".into()], Some("c".into())));
    }

    #[test]
    fn a_mistake_lets_no_change_out() {
        let hold = |upgrades: &str| {
            let entries = [("upgrades", upgrades), ("appDefaultSyncPeriod", "soon")];
            let data = entries.iter().map(|(key, value)| (key.to_string(), value.as_bytes().to_vec())).collect();
            let (content, none) = (Content { data, ..Content::default() }, Upgrades::default());
            let rules = upgrades_while_refused(&content, &Settings::default().defaults, &none);
            davit_model::upgrades::Calendar::new(&none, &rules).unwrap().hold("2027-06-01T00:00:00Z".parse().unwrap())
        };
        let mistyped = hold("windows: [{schedule: nightly, duration: 1h}]").unwrap();
        assert!(mistyped.freeze_reason.contains("upgrades.windows[0].schedule"), "{mistyped}");
        assert_eq!(mistyped.not_before, None);
        assert_eq!(hold("windows: [{schedule: '0 2 * * *', duration: 1h}]").unwrap().by, davit_api::HeldBy::Window);
        assert_eq!(hold(""), None);
    }

    #[test]
    fn a_bad_value_is_named_by_its_key_alone() {
        for key in ["kappDeployRawOptions", "appDefaultSyncPeriod"] {
            let message = parsed(&[(key, "hunter2")]).unwrap_err().message;
            assert!(message.contains(key) && !message.contains("hunter2"), "{message}");
        }
    }
}
