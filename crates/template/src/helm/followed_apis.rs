//! A step with `kubernetesAPIs: {}` follows the cluster's APIs, but only in the groups that its chart or values name.
//! Otherwise any new CRD would upgrade it, and so would its own.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use davit_yaml::Value;
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use crate::Context;

/// Far more than a chart names.
const MAX_GROUPS: usize = 1000;

/// The API groups that a render has a use for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Groups(BTreeSet<String>);

/// The APIs that a render was made with.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FollowedApis {
    group_versions: Vec<String>,
    kinds: Vec<String>,
    groups: Groups,
}

impl Groups {
    /// Adds the group of each `group/v1` in `text`.
    pub(super) fn add_named(&mut self, text: &[u8]) {
        static API_VERSION: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new("([a-z0-9][a-z0-9.-]*)/v[0-9]").ok());
        for found in API_VERSION.iter().flat_map(|pattern| pattern.captures_iter(text)) {
            if self.0.len() < MAX_GROUPS {
                self.0.insert(String::from_utf8_lossy(&found[1]).into_owned());
            }
        }
    }

    /// Adds those of `named` that no CRD among `documents` defines.
    pub(super) fn add_foreign(&mut self, mut named: Self, documents: &[Value]) {
        let is_crd =
            |document: &&Value| document.get("kind").and_then(Value::as_str) == Some("CustomResourceDefinition");
        for own in documents.iter().filter(is_crd).filter_map(|crd| crd.get("spec")?.get("group")?.as_str()) {
            named.0.remove(own);
        }
        self.0.extend(named.0);
    }
}

impl FollowedApis {
    pub(crate) fn of(context: &Context, groups: Groups) -> Option<Self> {
        Some(Self {
            group_versions: context.group_versions.clone()?,
            kinds: context.group_version_kinds.clone(),
            groups,
        })
    }

    pub(crate) fn footprint(&self) -> usize {
        let texts = self.group_versions.iter().chain(&self.kinds).chain(&self.groups.0);
        texts.map(|text| size_of::<String>() + text.len()).sum()
    }

    /// `context` with these APIs in place of its own, unless the two differ in a group that matters.
    pub(crate) fn stand_in(&self, context: &Context) -> Option<Context> {
        let before = BTreeSet::from_iter(self.group_versions.iter().chain(&self.kinds));
        let now = BTreeSet::from_iter(context.group_versions.as_ref()?.iter().chain(&context.group_version_kinds));
        let matters = |api: &&String| api.split_once('/').is_some_and(|(group, _)| self.groups.0.contains(group));
        let (group_versions, group_version_kinds) = (Some(self.group_versions.clone()), self.kinds.clone());
        (!before.symmetric_difference(&now).any(matters)).then(|| Context {
            group_versions,
            group_version_kinds,
            ..context.clone()
        })
    }
}
