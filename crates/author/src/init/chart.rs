//! A new package from a Helm chart, which is copied.

use std::path::Path;

use flate2::read::GzDecoder;

use super::{Start, helm_ignore};
use crate::files::{self, Allowance, Files};
use crate::{Error, Result, documents, packages};

pub(super) const CHART_FILE: &str = "Chart.yaml";
const TESTS: &str = "templates/tests/";
const STEP: &str = "      - helmTemplate: # The schema is the chart's values.schema.json, or else its values.yaml.
          path: chart
          kubernetesVersion: {}
          kubernetesAPIs: {}";

/// `None` if `from` is not a chart.
pub(super) fn read(from: &Path) -> Result<Option<Start>> {
    let mut left_out = Vec::new();
    let mut files = if from.join(CHART_FILE).exists() {
        let all = files::read_folder(from)?;
        let kept = helm_ignore::filter(all.clone())?;
        left_out.extend(
            all.into_keys().filter(|path| !kept.contains_key(path)).map(|path| (path, "listed in .helmignore")),
        );
        kept
    } else if from.extension().is_some_and(|extension| extension == "tgz" || extension == "gz") {
        unpack(from)?
    } else {
        return Ok(None);
    };
    // kapp-controller, which a package may also run under, would deploy test hooks for good.
    let tests = files.extract_if(.., |path, _| path.starts_with(TESTS) || path.contains(&format!("/{TESTS}")));
    left_out.extend(tests.map(|(path, _)| (path, "a test of the chart")));
    let about = files.get(CHART_FILE).ok_or_else(|| Error::new(format!("{} has no {CHART_FILE}", from.display())))?;
    let about = documents::parse(about).map_err(|error| error.within(from.join(CHART_FILE).display()))?;
    let field = |name: &str| Some(about.first()?[name].as_str()?.trim().to_owned());
    let version = field("version").map(|version| version.trim_start_matches('v').to_owned());
    Ok(Some(Start {
        step: STEP.into(),
        left_out,
        name: field("name"),
        version: version.filter(|version| packages::check_version(version).is_ok()),
        description: field("description"),
        bundle: files.into_iter().map(|(path, content)| (format!("chart/{path}"), content)).collect(),
    }))
}

/// What is below the archive's one top folder.
fn unpack(path: &Path) -> Result<Files> {
    let (content, unreadable) = (files::read(path)?, Error::io("unpack", path));
    let plain = Allowance::new().read(GzDecoder::new(&content[..]), path)?;
    let (mut archive, mut files, mut allowance) = (tar::Archive::new(&plain[..]), Files::new(), Allowance::new());
    for entry in archive.entries().map_err(&unreadable)? {
        let entry = entry.map_err(&unreadable)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let outside = || Error::new(format!("{}: the entry {name:?} leaves the chart", path.display()));
        let clean = davit_fetch::clean_path(&name).ok_or_else(outside)?;
        if let Some((_, inner)) = clean.split_once('/').filter(|_| entry.header().entry_type().is_file()) {
            files.insert(inner.to_owned(), allowance.read(entry, path)?);
        }
    }
    Ok(files)
}
