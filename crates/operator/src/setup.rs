//! How the controller in this cluster is set up, as far as the user may see.

use davit_api::{Content, GoDuration, Reference};
use davit_controller::Settings;
use davit_controller::stages::CONFIG_NAME;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde::de::DeserializeOwned;

use crate::error::{Result, Tolerate};
use crate::session::Session;

pub(crate) struct Setup {
    pub settings: Settings,
    /// Whether the settings come from the controller's Deployment. If not, they are the defaults.
    pub is_known: bool,
}

/// The value of a flag in a Deployment's first container, given with one dash or two.
pub(crate) fn flag(deployment: &Deployment, name: &str) -> Option<String> {
    let container = deployment.spec.as_ref()?.template.spec.as_ref()?.containers.first()?;
    let mut words = container.command.iter().chain(&container.args).flatten();
    while let Some(word) = words.next() {
        match word.strip_prefix('-').and_then(|word| word.trim_start_matches('-').strip_prefix(name)) {
            Some("") => return words.next().cloned(),
            Some(rest) if rest.starts_with('=') => return Some(rest[1..].to_owned()),
            _ => {}
        }
    }
    let variable = format!("DAVIT_{}", name.to_uppercase().replace('-', "_"));
    container.env.iter().flatten().find(|entry| entry.name == variable)?.value.clone()
}

/// The controller takes these in any case.
fn policy<T: DeserializeOwned>(text: String) -> Option<T> {
    let (first, rest) = text.split_at_checked(1)?;
    serde_json::from_value((first.to_uppercase() + &rest.to_lowercase()).into()).ok()
}

/// So that a package which the controller accepts also renders here.
fn take_limits(settings: &mut Settings, given: impl Fn(&str) -> Option<String>) {
    let number = |name| given(name)?.parse::<usize>().ok();
    let bytes = |name| number(name)?.checked_mul(1 << 20);
    let time = |name| Some(given(name)?.parse::<GoDuration>().ok()?.get());
    settings.minimum_sync_period = time("minimum-sync-period").unwrap_or(settings.minimum_sync_period);
    let (fetch, limits) = (&mut settings.fetch, &mut settings.template.limits);
    fetch.max_download_bytes = bytes("fetch-max-download-mib").map_or(fetch.max_download_bytes, |it| it as u64);
    fetch.max_unpacked_bytes = bytes("fetch-max-unpacked-mib").map_or(fetch.max_unpacked_bytes, |it| it as u64);
    fetch.max_files = number("fetch-max-files").unwrap_or(fetch.max_files);
    fetch.step_timeout = time("fetch-timeout").unwrap_or(fetch.step_timeout);
    limits.depth = number("template-max-depth").filter(|depth| *depth <= 1000).unwrap_or(limits.depth);
    limits.call_depth = number("template-max-call-depth").unwrap_or(limits.call_depth);
    limits.alias_nodes = number("template-max-alias-nodes").unwrap_or(limits.alias_nodes);
    limits.steps = number("template-max-steps").map_or(limits.steps, |it| it as u64);
    limits.memory_bytes = bytes("template-max-memory-mib").unwrap_or(limits.memory_bytes);
    limits.output_bytes = bytes("template-max-output-mib").unwrap_or(limits.output_bytes);
    limits.time = time("template-timeout").unwrap_or(limits.time);
}

impl Session {
    pub(crate) async fn setup(&self) -> Result<&Setup> {
        self.setup
            .get_or_try_init(|| async {
                let deployment = self.get::<Deployment>(&self.connection.system_namespace, "davit").await;
                let deployment = deployment.unless(&[403])?.flatten();
                let given = |name: &str| flag(deployment.as_ref()?, name);
                let mut settings = Settings::default();
                settings.system_namespace.clone_from(&self.connection.system_namespace);
                let global = self.connection.global_namespace.clone().or_else(|| given("packaging-global-namespace"));
                settings.global_namespace = global.unwrap_or(settings.global_namespace);
                settings.drift_policy = given("drift-policy").and_then(policy).unwrap_or(settings.drift_policy);
                settings.values_validation =
                    given("values-validation").and_then(policy).unwrap_or(settings.values_validation);
                settings.run_ttl = given("run-ttl").and_then(|ttl| ttl.parse().ok()).unwrap_or(settings.run_ttl);
                settings.managed_by = given("managed-by");
                take_limits(&mut settings, given);
                Ok(Setup { settings, is_known: deployment.is_some() })
            })
            .await
    }

    /// The controller's `kapp-controller-config`, if there is one that the user may read.
    pub(crate) async fn controller_config(&self) -> Result<Option<Content>> {
        for reference in [Reference::Secret(CONFIG_NAME.into()), Reference::ConfigMap(CONFIG_NAME.into())] {
            match self.content(&self.connection.system_namespace, &reference).await.unless(&[403])? {
                Some(None) => {}
                found => return Ok(found.flatten()),
            }
        }
        Ok(None)
    }

    pub(crate) async fn content(&self, namespace: &str, reference: &Reference) -> Result<Option<Content>> {
        Ok(match reference {
            Reference::Secret(name) => self.get::<Secret>(namespace, name).await?.map(|secret| Content {
                secret_type: secret.type_.unwrap_or_default(),
                data: secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect(),
            }),
            Reference::ConfigMap(name) => self.get::<ConfigMap>(namespace, name).await?.map(|map| Content {
                secret_type: String::new(),
                data: map.data.into_iter().flatten().map(|(key, value)| (key, value.into_bytes())).collect(),
            }),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_flag_is_found_in_any_spelling_and_beats_its_variable() {
        let env = json!([{"name": "DAVIT_RUN_TTL", "value": "1h"}, {"name": "DAVIT_A", "value": "beaten"}]);
        let container = json!({"name": "c", "args": ["--ab=0", "-a=1", "--b", "2"], "env": env});
        let spec = json!({"selector": {}, "template": {"spec": {"containers": [container]}}});
        let deployment = serde_json::from_value(json!({"spec": spec})).unwrap();
        let found = ["a", "b", "run-ttl", "c"].map(|name| flag(&deployment, name).unwrap_or_default());
        assert_eq!(found, ["1", "2", "1h", ""]);
    }

    #[test]
    fn the_controllers_limits_hold_here_too() {
        let mut settings = Settings::default();
        take_limits(&mut settings, |name| name.ends_with("-mib").then(|| "900".into()));
        assert_eq!((settings.fetch.max_download_bytes, settings.template.limits.output_bytes), (900 << 20, 900 << 20));
        assert_eq!(settings.fetch.max_files, Settings::default().fetch.max_files);
    }
}
