//! All that a revision installs, fixed when it is made, so that the last stage gets what the first one proved.

use std::collections::{BTreeMap, BTreeSet};

use davit_api::{
    Inputs, InstallSetSpec, InstallTemplate, InstallValues, KeyRef, Reference, SetRevision, ValuesOverride,
    VersionSelection,
};
use serde::{Deserialize, Serialize};

use crate::Failure;
use crate::digest::digest;

const FORMAT: u32 = 1;
/// No file has this name, as each of theirs starts with a digest.
const MANIFEST: &str = "revision.json";

type Files = BTreeMap<String, Vec<u8>>;

/// A set's spec with its version pinned. Each `secretRef` of its values has no name, and its key is one of `files`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub(super) template: InstallTemplate,
    pub(super) overrides: Vec<ValuesOverride>,
    #[serde(skip)]
    pub(super) files: Files,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    version: u32,
    pub input: Input,
    /// Keeps a reader of the status from testing guesses of a value against the checksum.
    salt: String,
    /// Changes only along with the files, and says nothing of them. Their copies are named after it.
    pub(super) files_id: String,
}

fn named(values: &InstallValues) -> Option<(Reference, &str)> {
    let secret = values.secret_ref.as_ref().map(|it| (Reference::Secret(it.name.clone()), it.key.as_str()));
    secret.or_else(|| values.config_map_ref.as_ref().map(|it| (Reference::ConfigMap(it.name.clone()), it.key.as_str())))
}

/// The Secrets and ConfigMaps beside the set that hold values.
pub fn values_references(spec: &InstallSetSpec) -> BTreeSet<Reference> {
    let all = spec.template.spec.values.iter().chain(spec.overrides.iter().flat_map(|each| &each.values));
    all.filter_map(named).map(|(reference, _)| reference).collect()
}

impl Input {
    /// `inputs` holds what [`values_references`] names.
    pub fn new(spec: &InstallSetSpec, version: &str, inputs: &Inputs) -> Result<Self, Failure> {
        let (mut template, mut overrides, mut files) = (spec.template.clone(), spec.overrides.clone(), Files::new());
        *template.spec.version_selection_mut() =
            VersionSelection { constraints: version.to_owned(), prereleases: None };
        template.spec.change = template.spec.change.for_app();
        for values in overrides.iter_mut().map(|each| &mut each.values).chain([&mut template.spec.values]) {
            for entry in std::mem::take(values) {
                let kinds = [entry.secret_ref.is_some(), entry.config_map_ref.is_some(), entry.inline.is_some()];
                if kinds.into_iter().filter(|is_set| *is_set).count() != 1 {
                    return Err(Failure::invalid_spec(
                        "each of values needs one of secretRef, configMapRef and inline",
                    ));
                }
                let Some((reference, key)) = named(&entry) else {
                    values.push(entry);
                    continue;
                };
                for (name, content) in inputs.entries(&reference, key).map_err(Failure::invalid_spec)? {
                    let key = format!("{}-{name}", &digest(&reference.to_string())[..8]);
                    files.insert(key.clone(), content.to_vec());
                    let secret_ref = Some(KeyRef { name: String::new(), key });
                    values.push(InstallValues { secret_ref, config_map_ref: None, ..entry.clone() });
                }
            }
        }
        Ok(Self { template, overrides, files })
    }

    pub fn version(&self) -> &str {
        self.template.spec.version_selection().map_or("", |selection| &selection.constraints)
    }

    pub fn source_name(&self) -> &str {
        self.template.spec.source_name()
    }
}

impl Snapshot {
    pub fn new(input: Input, random: [u8; 32], earlier: Option<&Self>) -> Self {
        let (salt, files_id) = (hex::encode(&random[..24]), hex::encode(&random[24..]));
        let files_id = earlier.filter(|it| it.input.files == input.files).map_or(files_id, |it| it.files_id.clone());
        Self { version: FORMAT, input, salt, files_id }
    }

    /// The data of its Secret, and how a status names it.
    pub fn write(&self, number: u64) -> (Files, SetRevision) {
        let mut data = self.input.files.clone();
        data.insert(MANIFEST.to_owned(), serde_json::to_vec(self).unwrap_or_default());
        let checksum = digest(&data)[..32].to_owned();
        let id = format!("{number}-{}", &checksum[..8]);
        (data, SetRevision { id, version: self.input.version().to_owned(), checksum })
    }

    /// `None` unless `data` is what was written for `revision`.
    pub fn read(mut data: Files, revision: &SetRevision) -> Option<Self> {
        let is_intact = digest(&data)[..32] == revision.checksum;
        let mut snapshot: Self = serde_json::from_slice(&data.remove(MANIFEST).filter(|_| is_intact)?).ok()?;
        snapshot.input.files = data;
        Some(snapshot)
    }
}
