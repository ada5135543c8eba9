//! `davit package update`: another version of the chart that a package wraps.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use davit_yaml::Value as Yaml;

use super::chart::{self, CHART_FILE};
use crate::files::{self, Files};
use crate::folder::{self, Folder};
use crate::packages::{self, app_of};
use crate::{Author, Error, Result, counted, documents, fields};

#[derive(Debug, Clone, Default)]
pub struct UpdateRequest {
    pub folder: PathBuf,
    /// A chart, as a folder or a `.tgz`.
    pub from: PathBuf,
    /// The package's new version. Default: the chart's.
    pub version: Option<String>,
    pub dry_run: bool,
}

impl Author {
    /// Replaces the chart's folder and the Package's version, and nothing else.
    pub async fn update(&self, request: &UpdateRequest) -> Result<()> {
        packages::check_version_flag(request.version.as_deref())?;
        let (file, from) = (folder::package_file(&request.folder)?, request.from.display());
        let place = chart_folder(Folder::read(self, &request.folder, None)?).map_err(|it| it.within(file.display()))?;
        let start = chart::read(&request.from)?.ok_or_else(|| Error::new(format!("{from} is not a Helm chart")))?;
        let inner = |(path, content): (String, _)| (path.strip_prefix("chart/").unwrap_or(&path).to_owned(), content);
        let (old, mut new) = (files::read_folder(&place)?, Files::from_iter(start.bundle.into_iter().map(inner)));
        new.extend(old.clone().into_iter().filter(|(path, _)| path.rsplit('/').next() == Some(".davitignore")));
        let about = documents::read(&place.join(CHART_FILE))?.into_iter().next().unwrap_or_default();
        let name = fields::text(&about["name"]);
        if start.name.as_deref() != Some(name) {
            let found = start.name.unwrap_or_default();
            return Err(Error::new(format!("{from} is the chart {found}, and the package wraps {name}")));
        }
        let unusable = || Error::new(format!("the version of {from} is not a semantic version; pass --version"));
        let version = request.version.clone().or(start.version).ok_or_else(unusable)?;
        let text = with_version(&files::read(&file)?, &version);

        self.name_left_out(&start.left_out);
        for path in old.keys().filter(|path| !new.contains_key(*path)) {
            self.done(format!("Not in the new chart: {}", place.join(path).display()));
        }
        let gone = Vec::from_iter(value_names(&old).difference(&value_names(&new)).cloned());
        if !gone.is_empty() {
            self.warn(format!("the new chart has no default for {}; installs may still set them", gone.join(", ")));
        }
        if text.is_none() {
            self.warn(format!("{} computes its version, so pass --version {version} to the push", file.display()));
        }
        let changed = counted(new.iter().filter(|(path, content)| old.get(*path) != Some(content)).count(), "file");
        if request.dry_run {
            self.done(format!("Would update {name} to {version}, changing {changed} (dry run)"));
            return Ok(());
        }
        replace_folder(&place, &new, &request.folder)?;
        text.iter().try_for_each(|text| files::write(&file, text.as_bytes()))?;
        self.done(format!("Updated {name} to {version}, changing {changed} in {}", place.display()));
        Ok(())
    }
}

fn chart_folder(mut folder: Folder) -> Result<PathBuf> {
    let steps = app_of(&mut folder.package).template.clone();
    let paths = steps
        .iter()
        .filter_map(|step| davit_fetch::clean_path(&format!("./{}/{CHART_FILE}", step.helm_template.as_ref()?.path)));
    let places: BTreeSet<_> = paths.filter_map(|path| Some(folder.file_behind(&path)?.parent()?.to_owned())).collect();
    match Vec::from_iter(places).as_slice() {
        [place] if *place != folder.root => Ok(place.clone()),
        _ => Err(Error::new("an update needs one helmTemplate step whose chart is a folder inside bundle/")),
    }
}

/// The old folder goes only once the new one is whole.
fn replace_folder(place: &Path, files: &Files, beside: &Path) -> Result<()> {
    let draft = tempfile::Builder::new().prefix(".davit-").tempdir_in(beside).map_err(Error::io("write to", beside))?;
    let (new, old) = (draft.path().join("new"), draft.path().join("old"));
    files.iter().try_for_each(|(path, content)| files::write(&new.join(path), content))?;
    std::fs::rename(place, &old).map_err(Error::io("replace", place))?;
    let moved = std::fs::rename(&new, place).inspect_err(|_| drop(std::fs::rename(&old, place)));
    moved.map_err(Error::io("replace", place))
}

/// The keys of the top two levels.
fn value_names(chart: &Files) -> BTreeSet<String> {
    let values = chart.get("values.yaml").and_then(|content| documents::parse(content).ok()).unwrap_or_default();
    let mut names = BTreeSet::new();
    for document in &values {
        fields::walk(document, &mut |path, _| {
            names.extend((path.len() <= 2 && !path.iter().any(|it| fields::is_item(it))).then(|| fields::shown(path)));
        });
    }
    names
}

/// The file with only the Package's version changed. `None` if it is not written there.
fn with_version(content: &[u8], version: &str) -> Option<String> {
    let documents = davit_yaml::parse(content, &Default::default()).ok()?;
    let package = documents.iter().find(|it| it.get("kind").and_then(Yaml::as_str) == Some("Package"))?;
    let entry = package.get("spec")?.children()?.iter().find(|entry| entry.key.as_str() == Some("version"))?;
    let (old, text) = (entry.value.as_str().filter(|old| !old.is_empty())?, str::from_utf8(content).ok()?);
    let mut lines: Vec<_> = text.split_inclusive('\n').map(str::to_owned).collect();
    let line = lines.get_mut(entry.origin.line.checked_sub(1)? as usize)?;
    let key = line.find("version")?;
    let start = key + line[key..].find(old)?;
    line.replace_range(start..start + old.len(), version);
    Some(lines.concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_packages_own_version_changes() {
        let text = "\u{feff}kind: Package\r\nspec:\r\n  a: {version: 1.0.0}\r\n  version: '1.0.0' # was 1.0.0\r\n";
        assert_eq!(with_version(text.as_bytes(), "2.0.0").unwrap(), text.replace("'1.0.0'", "'2.0.0'"));
        assert_eq!(with_version(b"kind: Package\nspec:\n  version: #@ data.values.version\n", "2.0.0"), None);
    }
}
