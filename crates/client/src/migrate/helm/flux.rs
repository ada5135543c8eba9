//! What a HelmRelease of Flux says about its release that Helm's record does not.

use davit_api::KustomizePatch;
use serde::Deserialize;
use serde_json::Value;

use super::HelmRelease;
use crate::error::{Attempt, Error, Result};
use crate::install::ChartAddress;
use crate::session::{Session, checked};

/// Newest first. A cluster serves at least one of them.
const HELM_VERSIONS: [&str; 3] = ["v2", "v2beta2", "v2beta1"];
const SOURCE_VERSIONS: [&str; 2] = ["v1", "v1beta2"];
/// Without these the objects would differ.
const NEEDED: [&str; 3] = ["/chart/spec/valuesFiles", "/commonMetadata", "/postRenderers/*/kustomize/images"];
const NOT_CARRIED: [&str; 5] =
    ["/dependsOn", "/driftDetection/ignore", "/healthCheckExprs", "/test/enable", "/chart/spec/verify"];

#[derive(Default)]
pub(super) struct FluxSettings {
    pub chart: Option<ChartAddress>,
    pub secret: Option<String>,
    pub patches: Vec<KustomizePatch>,
    pub warnings: Vec<String>,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Those of `paths` that `spec` sets, in dotted form.
fn set_among(spec: &Value, paths: &[&str]) -> Vec<String> {
    let is_set =
        |value: &Value, path: &str| value.pointer(path).is_some_and(|it| *it != false && *it != Value::Array(vec![]));
    let is_set = |path: &&&str| match path.split_once("/*") {
        Some((list, rest)) => spec.pointer(list).is_some_and(|list| items(list).iter().any(|it| is_set(it, rest))),
        None => is_set(spec, path),
    };
    paths.iter().filter(is_set).map(|path| format!("spec{}", path.replace("/*", "[]").replace('/', "."))).collect()
}

impl Session {
    pub(super) async fn flux_settings(&self, release: &HelmRelease) -> Result<FluxSettings> {
        let Some((namespace, name)) = release.flux_owner() else { return Ok(FluxSettings::default()) };
        let Some(spec) = self.flux_spec(("helm", &HELM_VERSIONS), "helmreleases", namespace, name).await? else {
            return Ok(FluxSettings::default());
        };
        let owner = format!("Flux's HelmRelease {namespace}/{name}");
        if let [first, ..] = &set_among(&spec, &NEEDED)[..] {
            return Err(Error::new(format!("{owner} sets {first}; move that into its values or patches first")));
        }
        let patches = items(&spec["postRenderers"]).iter().flat_map(|it| items(&it["kustomize"]["patches"]));
        let mut settings = FluxSettings {
            patches: patches.map(KustomizePatch::deserialize).collect::<Result<_, _>>()?,
            warnings: vec![format!("{owner} will be suspended; then take it out of git, which deletes nothing")],
            ..FluxSettings::default()
        };
        let lost = set_among(&spec, &NOT_CARRIED).into_iter();
        settings.warnings.extend(lost.map(|path| format!("{path} of {owner} is not carried over")));
        self.add_flux_source(&mut settings, &spec, namespace).await?;
        Ok(settings)
    }

    /// A chart in a git repository or a bucket has no source that an install can name.
    async fn add_flux_source(&self, settings: &mut FluxSettings, release: &Value, home: &str) -> Result<()> {
        let namespace_of = |reference: &Value, or: &str| reference["namespace"].as_str().unwrap_or(or).to_owned();
        let read = async |plural, namespace: &str, reference: &Value| {
            let found = self.flux_spec(("source", &SOURCE_VERSIONS), plural, namespace, text(&reference["name"])).await;
            found.map(Option::unwrap_or_default)
        };
        let (reference, mut chart) = (&release["chartRef"], release["chart"]["spec"].clone());
        let mut namespace = namespace_of(reference, home);
        if reference["kind"] == "HelmChart" {
            chart = read("helmcharts", &namespace, reference).await?;
        }
        let (source, suffix) = if reference["kind"] == "OCIRepository" {
            (read("ocirepositories", &namespace, reference).await?, "")
        } else if chart["sourceRef"]["kind"] == "HelmRepository" {
            namespace = namespace_of(&chart["sourceRef"], &namespace);
            (read("helmrepositories", &namespace, &chart["sourceRef"]).await?, text(&chart["chart"]))
        } else {
            return Ok(());
        };
        let Some(url) = source["url"].as_str() else { return Ok(()) };
        settings.chart = Some(format!("{}/{suffix}", url.trim_end_matches('/')).parse()?);
        settings.secret = source["secretRef"]["name"].as_str().map(Into::into);
        if let Some(secret) = settings.secret.as_ref().filter(|_| namespace != self.namespace) {
            settings.warnings.push(format!("the install needs a copy of Secret {namespace}/{secret} beside it"));
        }
        Ok(())
    }

    /// `None` if there is no such object, or Flux is gone.
    async fn flux_spec(
        &self,
        (toolkit, versions): (&str, &[&str]),
        plural: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>> {
        for version in versions {
            let place = format!("namespaces/{}/{plural}/{}", checked(namespace)?, checked(name)?);
            let request = http::Request::get(format!("/apis/{toolkit}.toolkit.fluxcd.io/{version}/{place}"));
            match self.client.request::<Value>(request.body(Vec::new()).map_err(Error::new)?).await {
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                found => return Ok(Some(found.to(format!("read Flux's {plural} {namespace}/{name}"))?["spec"].take())),
            }
        }
        Ok(None)
    }
}
