//! What a chart is told of its cluster, as `.Capabilities`.

use std::collections::{BTreeMap, BTreeSet};

use davit_api::{ApisOverride, VersionOverride};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Context;

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Capabilities {
    /// Such as `v1.34.3-gke.100`.
    pub(super) version: String,
    /// Each a `group/version` or a `group/version/Kind`.
    pub(super) apis: BTreeSet<String>,
}

/// Where a step's capabilities come from. What is not known is helm's own.
pub(super) struct Choice {
    version: Option<String>,
    /// The cluster's APIs.
    served: Option<BTreeSet<String>>,
    /// The step's, which stand in for those.
    given: Vec<String>,
}

impl Choice {
    pub(super) fn new(
        version: Option<&VersionOverride>,
        apis: Option<&ApisOverride>,
        context: &Context,
    ) -> Result<Self, String> {
        let version = match version {
            Some(given) => Some(context.version_or(given)?),
            None => context.kubernetes_version.as_deref(),
        };
        let version = version.map(|version| format!("v{}", version.trim_start_matches('v')));
        if let Some(bad) = version.as_ref().filter(|version| major_and_minor(version).is_none()) {
            return Err(format!("invalid kube version {:?}: it needs a major and a minor number", &bad[1..]));
        }
        let served = context.group_versions.as_ref().map(|it| it.iter().chain(&context.group_version_kinds));
        let given = apis.map(|given| given.group_versions.clone()).unwrap_or_default();
        Ok(Self { version, served: served.map(|served| served.cloned().collect()), given })
    }

    /// Helm installs `crds/` before it renders, so their kinds count as served.
    pub(super) fn add_crd(&mut self, crd: &Value) {
        let Some(served) = self.served.as_mut().filter(|_| crd["kind"] == "CustomResourceDefinition") else { return };
        let (spec, text) = (&crd["spec"], |value: &Value| value.as_str().unwrap_or_default().to_owned());
        for version in spec["versions"].as_array().into_iter().flatten().filter(|it| it["served"] == true) {
            let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
            served.extend([format!("{api_version}/{}", text(&spec["names"]["kind"])), api_version]);
        }
    }

    pub(super) fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    pub(super) fn served(&self) -> Option<&BTreeSet<String>> {
        self.served.as_ref()
    }

    /// `built_in` is called only if it is needed.
    pub(super) fn resolve<E>(&self, built_in: impl FnOnce() -> Result<Capabilities, E>) -> Result<Capabilities, E> {
        let served = self.served.clone().filter(|_| self.given.is_empty());
        if let (Some(version), Some(apis)) = (self.version.clone(), served.clone()) {
            return Ok(Capabilities { version, apis });
        }
        let Capabilities { version, mut apis } = built_in()?;
        apis.extend(self.given.iter().cloned());
        Ok(Capabilities { version: self.version.clone().unwrap_or(version), apis: served.unwrap_or(apis) })
    }
}

fn major_and_minor(version: &str) -> Option<(u32, u32)> {
    let mut parts = version.strip_prefix('v')?.split(['.', '-', '+']).map(str::parse);
    Some((parts.next()?.ok()?, parts.next()?.ok()?))
}

impl Capabilities {
    /// The API server's `/version`.
    pub(super) fn version_document(&self) -> Value {
        let (major, minor) = major_and_minor(&self.version).unwrap_or_default();
        json!({"gitVersion": self.version, "major": major.to_string(), "minor": minor.to_string()})
    }

    /// Aggregated discovery, which a client reads in one request.
    pub(super) fn discovery_document(&self) -> Value {
        let mut groups = BTreeMap::<&str, BTreeMap<&str, Vec<Value>>>::new();
        for api in &self.apis {
            let (group, version, kind) = match Vec::from_iter(api.split('/'))[..] {
                [version] => ("", version, None),
                ["v1", kind] => ("", "v1", Some(kind)),
                [group, version] => (group, version, None),
                [group, version, kind] => (group, version, Some(kind)),
                _ => continue,
            };
            let resource = kind.map(|kind| json!({"resource": kind, "responseKind": {"kind": kind}}));
            groups.entry(group).or_default().entry(version).or_default().extend(resource);
        }
        let items = groups.into_iter().map(|(name, versions)| {
            let versions = versions.into_iter().map(|(version, all)| json!({"version": version, "resources": all}));
            json!({"metadata": {"name": name}, "versions": Value::from_iter(versions)})
        });
        json!({"items": Value::from_iter(items)})
    }
}
