//! What `--chart` names: `REPOSITORY/CHART`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;

use davit_api::ChartRef;
use davit_yaml::Value;

use crate::error::{Error, Result};

const FORM: &str =
    "a chart is REPOSITORY/CHART, such as https://charts.example.com/web or oci://example.com/charts/web";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChartAddress {
    pub repository: String,
    pub name: String,
}

impl FromStr for ChartAddress {
    type Err = Error;

    /// The repository can also be a name from `helm repo add`.
    fn from_str(text: &str) -> Result<Self> {
        let (repository, name) = text.trim().trim_end_matches('/').rsplit_once('/').ok_or_else(|| Error::new(FORM))?;
        let repository = match repository.split_once("://") {
            Some(("http" | "https" | "oci", place)) if !place.is_empty() => repository.to_owned(),
            None if !repository.contains(['/', ':']) && !repository.starts_with('.') => known_to_helm(repository)?,
            _ => return Err(Error::new(FORM)),
        };
        if repository.split('/').nth(2).is_some_and(|host| host.contains('@')) {
            return Err(Error::new("whoever may read the install would see that login; use --chart-secret"));
        }
        if name.contains([':', '@']) || name.ends_with(".tgz") {
            return Err(Error::new("end it with the chart's name alone, and give the version with --version"));
        }
        Ok(Self { repository, name: name.to_owned() })
    }
}

impl ChartAddress {
    /// Its versions stay as they are. Credentials stay only for the same server.
    pub fn set(&self, chart: &mut ChartRef) {
        let server = |url: &str| Vec::from_iter(url.split('/').take(3)).join("/");
        chart.secret_ref.take_if(|_| server(&chart.repository) != server(&self.repository));
        (chart.repository, chart.name) = (self.repository.clone(), self.name.clone());
    }
}

fn known_to_helm(name: &str) -> Result<String> {
    let url = helm_repositories().and_then(|mut known| known.remove(name));
    url.ok_or_else(|| Error::new(format!("`helm repo list` has no {name:?}; {FORM}")))
}

/// The URLs from `helm repo add`, by name.
pub(crate) fn helm_repositories() -> Option<BTreeMap<String, String>> {
    let variable = |name: &str| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let in_home = if cfg!(target_os = "macos") { "Library/Preferences" } else { ".config" };
    let configs = || variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")?.join(in_home)));
    let directory = || variable("HELM_CONFIG_HOME").or_else(|| Some(configs()?.join("helm")));
    let file = variable("HELM_REPOSITORY_CONFIG").or_else(|| Some(directory()?.join("repositories.yaml")));
    let documents = davit_yaml::parse(&std::fs::read(file?).ok()?, &Default::default()).ok()?;
    let text = |entry: &Value, key| Some(entry.get(key)?.as_str()?.to_owned());
    let listed = documents.first()?.get("repositories")?.children()?;
    Some(listed.iter().filter_map(|node| text(&node.value, "name").zip(text(&node.value, "url"))).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_part_is_the_chart() {
        for (text, repository) in [
            ("https://charts.example/web", "https://charts.example"),
            ("oci://example.com:5000/a/b/web/", "oci://example.com:5000/a/b"),
        ] {
            assert_eq!(
                text.parse::<ChartAddress>().unwrap(),
                ChartAddress { repository: repository.into(), name: "web".into() }
            );
        }
        for bad in [
            "web",
            "./web",
            "https://web",
            "ftp://a/web",
            "oci://a/web:1.0.0",
            "https://a/web-1.tgz",
            "https://u:p@a/web",
        ] {
            assert!(bad.parse::<ChartAddress>().is_err(), "{bad}");
        }
    }
}
