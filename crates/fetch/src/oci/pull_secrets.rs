//! An App's registry Secrets, and which of them may go to which registry.

use std::collections::BTreeMap;
use std::sync::Arc;

use davit_api::{AppSpec, FetchStep, Inputs, WorkloadAccount};

use super::credentials::Credentials;
use super::reference::{Reference, Repository};
use crate::error::Cause;

/// What an App's image look-ups may log in with: the Secrets of its kbld steps, then those of its registry steps,
/// then its account's workload identity.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct PullSecrets {
    secrets: Vec<PullSecret>,
    pub(super) account: Option<Arc<WorkloadAccount>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct PullSecret {
    name: String,
    data: BTreeMap<String, Vec<u8>>,
    /// The registry of the step that names it. A login that names no host goes nowhere else.
    registry: Option<String>,
}

impl PullSecrets {
    /// Fails if a Secret that a kbld step names is missing.
    pub fn of(spec: &AppSpec, inputs: &Inputs) -> Result<Self, davit_api::InputError> {
        let mut secrets = Vec::new();
        for secret in spec.template.iter().flat_map(|step| &step.kbld).flat_map(|kbld| &kbld.secret_refs) {
            secrets.push(PullSecret::read(&secret.name, None, inputs)?);
        }
        for (secret, registry) in spec.fetch.iter().filter_map(|step| step.secret_ref().zip(registry_of(step))) {
            // An author renders a folder in place of these steps, and has none of their Secrets.
            secrets.extend(PullSecret::read(&secret.name, Some(registry), inputs).ok());
        }
        // Apps whose placeholders are all empty are then equal, and share their work.
        let placeholder = davit_model::install::placeholder().data;
        secrets.retain(|secret| !secret.data.is_empty() && secret.data != placeholder);
        Ok(Self { secrets, account: inputs.account().cloned() })
    }

    /// Each login for `repository` once, in order.
    pub(super) fn credentials(&self, repository: &Repository) -> Result<Vec<Credentials>, Cause> {
        let mut all = Vec::new();
        for secret in &self.secrets {
            let credentials = secret.credentials(repository)?;
            if credentials != Credentials::Anonymous && !all.contains(&credentials) {
                all.push(credentials);
            }
        }
        Ok(all)
    }
}

impl PullSecret {
    pub(super) fn read(name: &str, registry: Option<String>, inputs: &Inputs) -> Result<Self, davit_api::InputError> {
        let data = inputs.get(&davit_api::Reference::Secret(name.to_owned()))?.data.clone();
        Ok(Self { name: name.to_owned(), data, registry })
    }

    pub(super) fn credentials(&self, repository: &Repository) -> Result<Credentials, Cause> {
        let data: BTreeMap<_, _> = self.data.iter().map(|(key, value)| (key.as_str(), value.as_slice())).collect();
        let has_text = |value: &&[u8]| !davit_yaml::without_bom(&String::from_utf8_lossy(value)).trim().is_empty();
        let names_hosts = [".dockerconfigjson", ".dockercfg"].iter().any(|key| data.contains_key(key))
            || data.get("hostname").is_some_and(has_text);
        match &self.registry {
            None if !names_hosts => Err(Cause::Invalid(format!(
                "Secret {:?} does not say which registry it is for; it needs .dockerconfigjson or hostname",
                self.name
            ))),
            Some(own) if !names_hosts && !own.eq_ignore_ascii_case(&repository.registry) => Ok(Credentials::Anonymous),
            _ => Credentials::from_secret(&self.name, &data, repository),
        }
    }
}

fn registry_of(step: &FetchStep) -> Option<String> {
    let chart = || {
        let chart = step.helm_chart.as_ref()?;
        let location = chart.repository.as_ref()?.url.trim().strip_prefix("oci://")?;
        Some(format!("{}/{}", location.trim_end_matches('/'), chart.name))
    };
    let image = step.image.as_ref().map(|image| image.url.clone());
    let text = image.or_else(|| Some(step.imgpkg_bundle.as_ref()?.image.clone())).or_else(chart)?;
    Some(Reference::parse(text.trim()).ok()?.repository.registry)
}

#[cfg(test)]
mod tests {
    use davit_api::Content;
    use serde_json::{Value, json};

    use super::*;

    /// The user names that would go to the registry of `image`.
    fn users(spec: Value, image: &str) -> Result<Vec<String>, String> {
        let config = r#"{"auths":{"b.example/team":{"username":"config","password":"p"}}}"#;
        let mut inputs = Inputs::default();
        for (name, data) in [
            ("bare", vec![("username", "bare"), ("password", "p"), ("hostname", "\u{feff}\r\n")]),
            ("named", vec![("username", "named"), ("password", "p"), ("hostname", "b.example")]),
            ("config", vec![(".dockerconfigjson", config)]),
        ] {
            let data = data.into_iter().map(|(key, text)| (key.to_owned(), text.into())).collect();
            inputs.insert(davit_api::Reference::Secret(name.into()), Content { data, ..Content::default() });
        }
        let secrets = PullSecrets::of(&serde_json::from_value(spec).unwrap(), &inputs).map_err(|it| it.to_string())?;
        let found = secrets.credentials(&Reference::parse(image).unwrap().repository).map_err(|it| it.to_string())?;
        let user = |it| if let Credentials::Basic { username, .. } = it { username } else { String::new() };
        Ok(found.into_iter().map(user).collect())
    }

    #[test]
    fn a_login_goes_only_to_the_host_that_it_or_its_step_names() {
        let chart = json!({"name": "web", "repository": {"url": "oci://c.example", "secretRef": {"name": "bare"}}});
        let spec = json!({
            "fetch": [
                {"imgpkgBundle": {"image": "a.example/web:1", "secretRef": {"name": "bare"}}},
                {"image": {"url": "a.example/web:1", "secretRef": {"name": "config"}}},
                {"http": {"url": "https://d.example/web", "secretRef": {"name": "bare"}}},
                {"helmChart": chart},
            ],
            "template": [{"kbld": {"secretRefs": [{"name": "named"}]}}],
        });
        for (image, expected) in [
            ("a.example/other", &["bare"][..]),
            ("a.example:5000/other", &[]),
            ("b.example/team/web", &["named", "config"]),
            ("b.example/web", &["named"]),
            ("c.example/web", &["bare"]),
            ("d.example/web", &[]),
            ("web", &[]),
        ] {
            assert_eq!(users(spec.clone(), image).unwrap(), expected, "{image}");
        }
    }

    #[test]
    fn a_secret_of_a_kbld_step_must_exist_and_name_its_host() {
        let naming = |name| users(json!({"template": [{"kbld": {"secretRefs": [{"name": name}]}}]}), "a.example/web");
        assert!(naming("bare").unwrap_err().contains("does not say which registry"));
        assert!(naming("absent").unwrap_err().contains("not found"));
    }
}
