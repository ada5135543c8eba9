//! What templates may learn about the App and its cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use davit_api::{ApisOverride, TemplateStep, VersionOverride};
use davit_model::chart::History;

use crate::input_digest::digest;
use crate::{Account, Adopted};

/// The source of `downwardAPI` values. Only what the steps read affects the render cache.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Context {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// As the API server reports it, such as `v1.34.3+k3s1`. [`cluster_needs`] says whether a step asks for this
    /// and the next two. A chart is told them in any case, or else helm's own.
    pub kubernetes_version: Option<String>,
    /// Each served `group/version`, or `v1`.
    pub group_versions: Option<Vec<String>>,
    /// Each served `group/version/Kind`, or `v1/Kind`.
    pub group_version_kinds: Vec<String>,
    /// What `kappControllerVersion` gives.
    pub controller_version: String,
    /// The values get none of the schema's defaults, as under kapp-controller. They are still checked against it.
    pub withholds_defaults: bool,
    /// What a chart is told of its release.
    pub history: History,
    /// Without one, a chart's `lookup` finds nothing. It needs the cluster's APIs and kinds.
    pub account: Option<Account>,
    /// The release that Helm made, if this render adopts it.
    pub adopted: Option<Arc<Adopted>>,
}

impl Context {
    /// Covers what a chart sees beside its input, and whose render it is, since no other App or account may get it.
    pub(crate) fn chart_digest(&self) -> [u8; 32] {
        let account = self.account.as_ref().map(|it| (&it.name, (&it.app_label, &it.default_namespace)));
        let apis = (self.group_versions.iter().flatten()).chain(&self.group_version_kinds);
        let capabilities = (&self.kubernetes_version, BTreeSet::from_iter(apis));
        let history = (self.history.revision.to_string(), (self.history.is_upgrade, self.adopted.is_some()));
        digest(&(((&self.uid, &self.namespace), (&self.name, account)), (capabilities, history)))
    }

    /// The given version, or else the cluster's without its suffixes, which would fail most version ranges.
    pub(crate) fn version_or<'a>(&'a self, given: &'a VersionOverride) -> Result<&'a str, &'static str> {
        if !given.version.is_empty() {
            return Ok(&given.version);
        }
        let version = self.kubernetes_version.as_deref().ok_or("the cluster's version is not known")?;
        Ok(version.trim_start_matches('v').split(['-', '+']).next().unwrap_or_default())
    }

    /// The given APIs, or else the cluster's, sorted so that the order of discovery cannot change a render.
    pub(crate) fn apis_or<'a>(&'a self, given: &'a ApisOverride) -> Result<Vec<&'a str>, &'static str> {
        if !given.group_versions.is_empty() {
            return Ok(given.group_versions.iter().map(String::as_str).collect());
        }
        let served = self.group_versions.as_ref().ok_or("the cluster's APIs are not known")?;
        Ok(BTreeSet::from_iter(served.iter().map(String::as_str)).into_iter().collect())
    }
}

/// Which parts of a [`Context`] the steps ask for. These count as input.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClusterNeeds {
    pub version: bool,
    pub apis: bool,
    pub kinds: bool,
    /// A step takes the list of APIs among its values.
    pub(crate) apis_as_values: bool,
}

pub fn cluster_needs(steps: &[TemplateStep]) -> ClusterNeeds {
    let mut needs = ClusterNeeds::default();
    for step in steps {
        let helm_apis = step.helm_template.as_ref().and_then(|helm| helm.kubernetes_apis.as_ref());
        needs.kinds |= helm_apis.is_some_and(|given| given.group_versions.is_empty());
        let sources = (step.ytt.iter().flat_map(|ytt| &ytt.values_from))
            .chain(step.helm_template.iter().flat_map(|helm| &helm.values_from))
            .chain(step.cue.iter().flat_map(|cue| &cue.values_from));
        let items = sources.flat_map(|source| &source.downward_api).flat_map(|downward| &downward.items);
        let mut lists = items.clone().flat_map(|item| &item.kubernetes_apis);
        needs.apis_as_values |= lists.any(|given| given.group_versions.is_empty());
        let requests = (items.map(|item| (&item.kubernetes_version, &item.kubernetes_apis)))
            .chain(step.helm_template.iter().map(|helm| (&helm.kubernetes_version, &helm.kubernetes_apis)));
        for (version, apis) in requests {
            needs.version |= version.as_ref().is_some_and(|given| given.version.is_empty());
            needs.apis |= apis.as_ref().is_some_and(|given| given.group_versions.is_empty());
        }
    }
    needs
}
