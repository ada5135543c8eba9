//! What templates may learn about the App and its cluster.

use std::collections::BTreeMap;

use davit_api::TemplateStep;

/// The source of `downwardAPI` values. Only what the steps read affects the render cache.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Context {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// As the API server reports it, such as `v1.34.3+k3s1`. Needed only if [`cluster_needs`] says so.
    pub kubernetes_version: Option<String>,
    /// Each served `group/version`, or `v1`. Needed only if [`cluster_needs`] says so.
    pub group_versions: Option<Vec<String>>,
    /// What `kappControllerVersion` gives.
    pub controller_version: String,
}

/// Which parts of a [`Context`] have to be asked of the cluster.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClusterNeeds {
    pub version: bool,
    pub apis: bool,
}

pub fn cluster_needs(steps: &[TemplateStep]) -> ClusterNeeds {
    let mut needs = ClusterNeeds::default();
    for step in steps {
        let sources = (step.ytt.iter().flat_map(|ytt| &ytt.values_from))
            .chain(step.helm_template.iter().flat_map(|helm| &helm.values_from))
            .chain(step.cue.iter().flat_map(|cue| &cue.values_from));
        let items = sources.flat_map(|source| &source.downward_api).flat_map(|downward| &downward.items);
        let requests = (items.map(|item| (&item.kubernetes_version, &item.kubernetes_apis)))
            .chain(step.helm_template.iter().map(|helm| (&helm.kubernetes_version, &helm.kubernetes_apis)));
        for (version, apis) in requests {
            needs.version |= version.as_ref().is_some_and(|given| given.version.is_empty());
            needs.apis |= apis.as_ref().is_some_and(|given| given.group_versions.is_empty());
        }
    }
    needs
}
