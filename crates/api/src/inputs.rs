//! The Secrets and ConfigMaps that an App reads, as a plain value.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use crate::{AppSpec, Inline, ValuesSource, Verify};

/// A Secret or ConfigMap in the App's namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reference {
    Secret(String),
    ConfigMap(String),
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Secret(name) => write!(f, "Secret {name:?}"),
            Self::ConfigMap(name) => write!(f, "ConfigMap {name:?}"),
        }
    }
}

/// What a Secret or ConfigMap holds.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Content {
    /// A Secret's `type`; empty for a ConfigMap.
    pub secret_type: String,
    pub data: BTreeMap<String, Vec<u8>>,
}

impl fmt::Debug for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.data.keys()).finish()
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum InputError {
    #[error("{0} not found")]
    Missing(Reference),
    #[error("{reference} has no key {key:?}; its keys are {keys:?}")]
    MissingKey { reference: Reference, key: String, keys: Vec<String> },
}

/// A service account that has an identity in a cloud or in Vault.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WorkloadAccount {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// Only those that say which identity.
    pub annotations: BTreeMap<String, String>,
}

/// The content of everything in [`AppSpec::references`], and the account that the steps act as.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inputs {
    contents: BTreeMap<Reference, Arc<Content>>,
    account: Option<Arc<WorkloadAccount>>,
}

impl Inputs {
    pub fn with_account(self, account: Option<Arc<WorkloadAccount>>) -> Self {
        Self { account, ..self }
    }

    pub fn account(&self) -> Option<&Arc<WorkloadAccount>> {
        self.account.as_ref()
    }

    pub fn insert(&mut self, reference: Reference, content: impl Into<Arc<Content>>) {
        self.contents.insert(reference, content.into());
    }

    pub fn get(&self, reference: &Reference) -> Result<&Content, InputError> {
        self.contents.get(reference).map(Arc::as_ref).ok_or_else(|| InputError::Missing(reference.clone()))
    }

    /// The entry named `key`, or all entries in key order if `key` is empty.
    pub fn entries(&self, reference: &Reference, key: &str) -> Result<Vec<(&str, &[u8])>, InputError> {
        let data = &self.get(reference)?.data;
        if !key.is_empty() && !data.contains_key(key) {
            let keys = data.keys().cloned().collect();
            return Err(InputError::MissingKey { reference: reference.clone(), key: key.to_owned(), keys });
        }
        let wanted = data.iter().filter(|(name, _)| key.is_empty() || *name == key);
        Ok(wanted.map(|(name, value)| (name.as_str(), value.as_slice())).collect())
    }
}

impl AppSpec {
    /// Whether it fetches or renders a Helm chart.
    pub fn has_chart(&self) -> bool {
        self.fetch.iter().any(|it| it.helm_chart.is_some()) || self.template.iter().any(|it| it.helm_template.is_some())
    }

    /// Every Secret and ConfigMap that the fetch and template steps read.
    pub fn references(&self) -> BTreeSet<Reference> {
        let mut found = BTreeSet::new();
        for step in &self.fetch {
            found.extend(step.secret_ref().map(|secret| Reference::Secret(secret.name.clone())));
            found.extend(step.inline.iter().flat_map(inline_references));
            let keys = step.verify().into_iter().flat_map(Verify::secret_refs);
            found.extend(keys.map(|secret| Reference::Secret(secret.name.clone())));
        }
        let keys = self.required_signatures.iter().flat_map(Verify::secret_refs);
        found.extend(keys.map(|secret| Reference::Secret(secret.name.clone())));
        for step in &self.template {
            let values = [
                step.ytt.as_ref().map(|ytt| &ytt.values_from),
                step.helm_template.as_ref().map(|helm| &helm.values_from),
                step.cue.as_ref().map(|cue| &cue.values_from),
            ];
            found.extend(values.into_iter().flatten().flatten().flat_map(values_references));
            found.extend(step.ytt.iter().flat_map(|ytt| &ytt.inline).flat_map(inline_references));
            let pull_secrets = step.kbld.iter().flat_map(|kbld| &kbld.secret_refs);
            found.extend(pull_secrets.map(|secret| Reference::Secret(secret.name.clone())));
            let keys = step.sops.iter().flat_map(|sops| [&sops.pgp, &sops.age]).flatten();
            let secrets = keys.flat_map(|keys| &keys.private_keys_secret_ref);
            found.extend(secrets.map(|secret| Reference::Secret(secret.name.clone())));
        }
        found
    }
}

fn inline_references(inline: &Inline) -> impl Iterator<Item = Reference> {
    inline.paths_from.iter().flat_map(|source| {
        let secret = source.secret_ref.iter().map(|secret| Reference::Secret(secret.name.clone()));
        secret.chain(source.config_map_ref.iter().map(|map| Reference::ConfigMap(map.name.clone())))
    })
}

fn values_references(source: &ValuesSource) -> impl Iterator<Item = Reference> {
    let secret = source.secret_ref.iter().map(|secret| Reference::Secret(secret.name.clone()));
    secret.chain(source.config_map_ref.iter().map(|map| Reference::ConfigMap(map.name.clone())))
}
