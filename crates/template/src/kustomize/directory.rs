//! A fetched directory with a kustomization.

use std::collections::BTreeSet;

use davit_fetch::{Tree, clean_path};
use serde_json::{Value, json};

use crate::Error;
use crate::budget::Budget;

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The lists whose entries can be other kustomizations.
const INCLUDES: [&str; 6] = ["resources", "bases", "components", "generators", "transformers", "validators"];

pub(super) struct Directory {
    pub(super) path: String,
    /// The path of its kustomization.
    pub(super) file: String,
    kustomization: Value,
}

impl Directory {
    /// Refuses one that includes anything but fetched files. The sandbox would too, with an error that names no cause.
    pub(super) fn read(path: &str, tree: &Tree, budget: &mut Budget) -> Result<Self, Error> {
        let top = Self::find(clean_path(path).unwrap_or_default(), tree, budget)?;
        let top = top.ok_or_else(|| Error::invalid(format!("path {path:?} has no {}", FILE_NAMES[0])))?;
        let (mut seen, mut open) = (BTreeSet::from([top.path.clone()]), top.includes(tree)?);
        while let Some(path) = open.pop() {
            if seen.insert(path.clone())
                && let Some(included) = Self::find(path, tree, budget)?
            {
                open.extend(included.includes(tree)?);
            }
        }
        Ok(top)
    }

    fn find(path: String, tree: &Tree, budget: &mut Budget) -> Result<Option<Self>, Error> {
        let mut files = FILE_NAMES.iter().filter_map(|name| clean_path(&format!("{path}/{name}")));
        let Some((content, file)) = files.find_map(|file| Some((tree.file(&file)?.content(), file))) else {
            return Ok(None);
        };
        let documents = budget.parse(content).map_err(|error| error.within(&file))?;
        let kustomization = documents.into_iter().find(Value::is_object).unwrap_or_else(|| json!({}));
        Ok(Some(Self { path, file, kustomization }))
    }

    /// The directories that it includes. An entry is not quoted, as a URL can hold a token.
    fn includes(&self, tree: &Tree) -> Result<Vec<String>, Error> {
        let refuse = |place: &str, why: &str| Err(Error::invalid(format!("{}: {place} {why}", self.file)));
        if self.kustomization["helmCharts"].as_array().is_some_and(|charts| !charts.is_empty()) {
            return refuse("helmCharts", "is not supported; put a helmTemplate step ahead of this one");
        }
        let mut directories = Vec::new();
        for list in INCLUDES {
            for (index, entry) in self.kustomization[list].as_array().into_iter().flatten().enumerate() {
                // A generator or a transformer can be written in place.
                let Some(entry) = entry.as_str().filter(|it| !it.contains('\n') && !it.starts_with('{')) else {
                    continue;
                };
                let place = format!("{list}[{index}]");
                match clean_path(&format!("{}/{entry}", self.path)).filter(|_| !entry.starts_with('/')) {
                    Some(path) if tree.is_directory(&path) => directories.push(path),
                    Some(path) if tree.file(&path).is_some() => {}
                    _ if entry.contains([':', '@', '?']) || entry.starts_with("github.com") => {
                        return refuse(&place, "is remote, which is not allowed; fetch it in a step of its own");
                    }
                    _ => return refuse(&place, "is not among the fetched files"),
                }
            }
        }
        Ok(directories)
    }

    /// Its kustomization, with `name` ahead of its own resources.
    pub(super) fn with_resource(&self, name: &str) -> String {
        let mut kustomization = self.kustomization.clone();
        let own = kustomization["resources"].as_array().cloned().unwrap_or_default();
        kustomization["resources"] = [json!(name)].into_iter().chain(own).collect();
        kustomization.to_string()
    }
}
