//! What stands in for the cluster in a render: the install, its values, and the Secrets and ConfigMaps around it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use davit_api::{App, AppSpec, Content, Inputs, InstallValues, KeyRef, Package, PackageInstall, Reference};
use davit_client::Values;
use davit_fetch::Fetched;
use davit_model::Reason;
use davit_pipeline::{Pipeline, context};
use davit_template::Rendered;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::Value;

use crate::{Author, Error, Result, documents, folder, packages, ytt_files};

/// What any cluster serves, for templates that ask.
const BUILT_IN_APIS: &str = "v1 admissionregistration.k8s.io/v1 apiextensions.k8s.io/v1 apiregistration.k8s.io/v1 \
    apps/v1 authentication.k8s.io/v1 authorization.k8s.io/v1 autoscaling/v1 autoscaling/v2 batch/v1 \
    certificates.k8s.io/v1 coordination.k8s.io/v1 discovery.k8s.io/v1 events.k8s.io/v1 \
    flowcontrol.apiserver.k8s.io/v1 networking.k8s.io/v1 node.k8s.io/v1 policy/v1 rbac.authorization.k8s.io/v1 \
    scheduling.k8s.io/v1 storage.k8s.io/v1";

/// What templates are told of a cluster that is not there.
#[derive(Debug, Clone, Default)]
pub struct Surroundings {
    /// Files of Secrets and ConfigMaps that the steps read, and at most one PackageInstall.
    pub objects: Vec<PathBuf>,
    pub kubernetes_version: Option<String>,
    /// Beside the built-in ones.
    pub api_versions: Vec<String>,
}

impl Surroundings {
    pub const DEFAULT_KUBERNETES_VERSION: &str = "1.34.0";

    pub fn parse_version(text: &str) -> Result<String, &'static str> {
        let version = [text.to_owned(), format!("{text}.0")].iter().find_map(|it| davit_api::version::parse_tag(it));
        version.map(|version| version.to_string()).ok_or("expected a version such as 1.33 or 1.33.2")
    }
}

#[derive(Clone, Default)]
pub(crate) struct Scenario {
    pub(crate) install: PackageInstall,
    pub(crate) inputs: Inputs,
    /// Whether the flags that give values mean what they do to Helm.
    pub(crate) has_helm_values: bool,
    pub(crate) surroundings: Surroundings,
    /// What messages call each values file, and its path.
    values_files: Vec<(String, String)>,
}

impl Scenario {
    pub(crate) fn new(author: &Author, surroundings: &Surroundings) -> Result<Self> {
        let mut scenario = Self { surroundings: surroundings.clone(), ..Self::default() };
        for path in &surroundings.objects {
            for object in documents::read(path)? {
                scenario.absorb(author, object, &path.display().to_string())?;
            }
        }
        Ok(scenario)
    }

    /// Kinds that no render reads, such as the install's account, are passed over.
    pub(crate) fn absorb(&mut self, author: &Author, object: Value, file: &str) -> Result<()> {
        packages::check_kind(&object).map_err(|error| error.within(file))?;
        let name = object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        match object["kind"].as_str() {
            Some("Secret") => {
                // serde's own message can quote a value.
                let invalid =
                    |_| Error::new(format!("{file}: Secret {name:?} needs text in stringData, base64 in data"));
                let Secret { data, string_data, type_, .. } = documents::typed(object).map_err(invalid)?;
                let data = data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0));
                let data =
                    data.chain(string_data.into_iter().flatten().map(|(key, text)| (key, text.into()))).collect();
                self.inputs.insert(Reference::Secret(name), Content { secret_type: type_.unwrap_or_default(), data });
            }
            Some("ConfigMap") => {
                let map = documents::typed(object).map_err(|it| it.within(file))?;
                self.inputs.insert(Reference::ConfigMap(name), content_of(map));
            }
            Some("PackageInstall") if self.install != PackageInstall::default() => {
                return Err(Error::new(format!("{file}: only one PackageInstall can be rendered at a time")));
            }
            Some("PackageInstall") => self.install = author.resource(object, file)?,
            _ => {}
        }
        Ok(())
    }

    /// As `davit install` would store them, but in a ConfigMap, so that messages may quote them.
    pub(crate) fn add_values(&mut self, values: &Values) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        let data =
            if self.has_helm_values { values.as_helm(Default::default()) } else { values.over(Default::default()) };
        let data = data.map_err(Error::new)?;
        let sources = values.files.iter().map(|path| path.display().to_string()).chain(["--set".to_owned()]);
        self.add_values_files(data, sources);
        Ok(())
    }

    /// `sources` is what messages call each of `data`.
    pub(crate) fn add_values_files(&mut self, data: BTreeMap<String, Vec<u8>>, sources: impl Iterator<Item = String>) {
        // No real ConfigMap can have this name.
        const NAME: &str = "values:";
        self.values_files = data.keys().map(|key| format!("configmap/{NAME}/{key}")).zip(sources).collect();
        self.inputs.insert(Reference::ConfigMap(NAME.into()), Content { data, ..Content::default() });
        let config_map_ref = Some(KeyRef { name: NAME.into(), key: String::new() });
        self.install.spec.values.push(InstallValues { config_map_ref, ..InstallValues::default() });
    }

    /// The App that the controller would make.
    pub(crate) fn app(&self, pipeline: &Pipeline, package: &Package) -> Result<App> {
        let mut install = self.install.clone();
        let short_name = package.spec.ref_name.split('.').next().unwrap_or_default();
        install.metadata.name.get_or_insert_with(|| folder::label(short_name));
        install.metadata.namespace.get_or_insert_with(|| "default".into());
        let mut app = davit_model::install::desired_app(&install, package, &pipeline.defaults)?.into_app(&install);
        use_own_logins(&mut app.spec, &self.inputs);
        Ok(app)
    }

    pub(crate) async fn template(&self, pipeline: &Pipeline, app: &App, fetched: &Fetched) -> Result<Arc<Rendered>> {
        let Surroundings { kubernetes_version, api_versions, .. } = &self.surroundings;
        let mut context = context::of_app(app);
        let version = kubernetes_version.as_deref().unwrap_or(Surroundings::DEFAULT_KUBERNETES_VERSION);
        context.kubernetes_version = Some(version.to_owned());
        let apis = BUILT_IN_APIS.split(' ').map(str::to_owned).chain(api_versions.iter().cloned());
        context.group_versions = Some(apis.collect());
        pipeline.template(&app.spec, fetched, &self.inputs, &context).await.map_err(|error| {
            let cause = || ytt_files::hidden_cause(&ytt_files::of_steps(&app.spec.template, fetched.tree()));
            if let Some(cause) = (error.reason == Reason::TemplateFailed).then(cause).flatten() {
                return Error::new(format!("{cause}\n{}", error.message));
            }
            let message = self.values_files.iter().fold(error.message, |text, (name, path)| text.replace(name, path));
            Error::new(self.with_hint(app, message))
        })
    }

    /// A Secret or ConfigMap that the steps read, and that was not given.
    pub(crate) fn missing_input(&self, app: &App) -> Option<Reference> {
        app.spec.references().into_iter().find(|it| self.inputs.get(it).is_err())
    }

    pub(crate) fn with_hint(&self, app: &App, message: String) -> String {
        let Some(missing) = self.missing_input(app) else {
            return message;
        };
        let (cause, details) = message.split_at(message.find('\n').unwrap_or(message.len()));
        format!("{cause}; give {missing} with --with FILE{details}")
    }
}

/// Without `binaryData`, which the controller does not read.
fn content_of(map: ConfigMap) -> Content {
    let data = map.data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes())).collect();
    Content { data, ..Content::default() }
}

/// A registry Secret that only the cluster has gives way to Docker's credentials.
pub(crate) fn use_own_logins(app: &mut AppSpec, inputs: &Inputs) {
    for step in app.fetch.iter_mut().filter(|step| step.image.is_some() || step.imgpkg_bundle.is_some()) {
        if let Some(slot) = step.secret_ref_slot() {
            slot.take_if(|secret| inputs.get(&Reference::Secret(secret.name.clone())).is_err());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn binary_data_is_not_read() {
        let map = serde_json::json!({"metadata": {}, "data": {"a": "1"}, "binaryData": {"b": "Mg=="}});
        let content = content_of(serde_json::from_value(map).unwrap());
        assert_eq!(Vec::from_iter(content.data.into_keys()), ["a"]);
    }
}
