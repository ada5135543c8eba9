//! The files in a package's `tests/`.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::assertion::Assertion;
use crate::packages::check_object_name;
use crate::scenario::Scenario;
use crate::{Author, Error, Result, Surroundings, files, ytt_files};

pub(super) const DIRECTORY: &str = "tests";
const EXPECTED: &str = ".expected.yml";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Case {
    values: Option<serde_json::Map<String, Value>>,
    /// For the version that a cluster upgrades from. Default: `values`.
    previous_values: Option<serde_json::Map<String, Value>>,
    pub(super) name: Option<String>,
    namespace: Option<String>,
    kube_version: Option<String>,
    api_versions: Vec<String>,
    /// Secrets and ConfigMaps that the steps read.
    pub(super) with: Vec<Value>,
    /// A part of the message with which the render must fail.
    pub(super) error: Option<String>,
    pub(super) assert: Vec<Assertion>,
    /// False keeps it out of a cluster.
    pub(super) cluster: Option<bool>,
    /// Both sets of values as text, with their keys in the order in which they were written.
    #[serde(skip)]
    pub(super) values_text: String,
    #[serde(skip)]
    pub(super) previous_values_text: String,
}

pub(super) struct CaseFile {
    pub(super) name: String,
    pub(super) path: PathBuf,
}

impl CaseFile {
    pub(super) fn expected(&self) -> PathBuf {
        self.path.with_file_name(format!("{}{EXPECTED}", self.name))
    }

    pub(super) fn read(&self) -> Result<Case> {
        let read = || -> Result<Case> {
            let mut documents = davit_yaml::parse(&files::read(&self.path)?, &Default::default())?;
            documents.retain(|document| !document.is_null());
            let document = match &documents[..] {
                [] => return Ok(Case::default()),
                [document] => document,
                _ => return Err(Error::new("a case is one document; give each a file")),
            };
            let mut case: Case = serde_path_to_error::deserialize(document.to_json()?).map_err(Error::new)?;
            let text = |key, is_set: bool| match document.get(key).filter(|_| is_set) {
                Some(values) => davit_yaml::to_yaml([values], &Default::default()).map(Some),
                None => Ok(None),
            };
            case.values_text = text("values", case.values.is_some())?.unwrap_or_default();
            case.previous_values_text =
                text("previousValues", case.previous_values.is_some())?.unwrap_or(case.values_text.clone());
            case.name.iter().chain(&case.namespace).try_for_each(|name| check_object_name(name))?;
            match &case.error {
                Some(text) if text.is_empty() => Err(Error::new("error needs a part of the message")),
                Some(_) if !case.assert.is_empty() => {
                    Err(Error::new("a case that expects an error has no objects to assert on"))
                }
                _ => Ok(case),
            }
        };
        read().map_err(|error| error.within(self.path.display()))
    }
}

impl Case {
    pub(super) fn scenario(&self, author: &Author, around: &Surroundings, file: &Path) -> Result<Scenario> {
        let mut surroundings = around.clone();
        if let Some(text) = &self.kube_version {
            let version =
                Surroundings::parse_version(text).map_err(|problem| Error::new(format!("kubeVersion: {problem}")))?;
            surroundings.kubernetes_version = Some(version);
        }
        surroundings.api_versions.extend(self.api_versions.clone());
        let mut scenario = Scenario::new(author, &surroundings)?;
        self.with.iter().try_for_each(|object| scenario.absorb(author, object.clone(), &file.display().to_string()))?;
        let metadata = &mut scenario.install.metadata;
        metadata.name = self.name.clone().or(metadata.name.take());
        metadata.namespace = self.namespace.clone().or(metadata.namespace.take());
        if !self.values_text.is_empty() {
            let data = [("values.yml".to_owned(), self.values_text.clone().into_bytes())];
            scenario.add_values_files(data.into(), ["values".to_owned()].into_iter());
        }
        Ok(scenario)
    }
}

/// By name. A file that looks like a part of a case, and is none, is an error.
pub(super) fn list(root: &Path) -> Result<Vec<CaseFile>> {
    let (directory, mut cases, mut expected) = (root.join(DIRECTORY), Vec::new(), Vec::new());
    if !directory.exists() {
        return Ok(cases);
    }
    for entry in std::fs::read_dir(&directory).map_err(Error::io("read", &directory))? {
        let path = entry.map_err(Error::io("read", &directory))?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if name.ends_with(EXPECTED) {
            expected.push(path);
        } else if ytt_files::is_yaml_or_json(&name) && !name.starts_with('.') {
            cases.push(CaseFile { name: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), path });
        }
    }
    cases.sort_by(|a, b| a.name.cmp(&b.name));
    if let Some([one, other]) = cases.windows(2).find(|pair| pair[0].name == pair[1].name) {
        return Err(Error::new(format!("{} and {} are cases of one name", one.path.display(), other.path.display())));
    }
    match expected.iter().find(|path| !cases.iter().any(|case| case.expected() == **path)) {
        Some(stray) => {
            Err(Error::new(format!("{} belongs to no case; delete it, or bring its case back", stray.display())))
        }
        None => Ok(cases),
    }
}
