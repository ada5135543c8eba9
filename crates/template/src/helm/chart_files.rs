//! The files of a chart as helm gets them, through subcharts and their archives.

use std::io::{self, Read};

use davit_fetch::File;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use super::followed_apis::Groups;
use super::schema_refs;
use crate::budget::Budget;
use crate::{Error, ErrorKind};

/// The name of a chart that was fetched as an archive.
pub(super) const ARCHIVE: &str = "chart.tgz";
const MAX_LEVELS: usize = 16;
/// Parsed JSON is about so many times the size of its text.
const JSON_GROWTH: usize = 8;

/// By path from the chart's directory.
pub(super) struct ChartFiles(pub(super) Vec<(String, File)>);

#[derive(Default)]
pub(super) struct Survey {
    pub(super) has_crds: bool,
    /// The size of all files, unpacked.
    pub(super) bytes: usize,
    /// The schemas from which a reference to a URL was taken out.
    pub(super) loosened: Vec<String>,
}

enum Edit {
    Keep,
    Drop,
    Replace(Vec<u8>),
}

/// Takes a file's path from the top chart, its path from its own, and its content.
type Editor<'a> = dyn FnMut(&str, &str, &[u8], &mut Budget) -> Result<Edit, Error> + 'a;

impl ChartFiles {
    /// How helm is to name the chart once its files are in `directory`.
    pub(super) fn argument(&self, directory: &str) -> String {
        match &self.0[..] {
            [(only, _)] if only == ARCHIVE => format!("{directory}/{ARCHIVE}"),
            _ => directory.to_owned(),
        }
    }

    /// Without the parts of schemas that helm would need the network for.
    pub(super) fn self_contained(&self, budget: &mut Budget) -> Result<(Self, Survey), Error> {
        let mut survey = Survey::default();
        let files = self.edit(budget, &mut |path, local, content, budget| {
            survey.has_crds |= local.starts_with("crds/");
            survey.bytes += content.len();
            if local != "values.schema.json" {
                return Ok(Edit::Keep);
            }
            budget.allocate(content.len().saturating_mul(JSON_GROWTH))?;
            let Some(schema) = schema_refs::without_remote(content) else { return Ok(Edit::Keep) };
            survey.loosened.push(path.to_owned());
            Ok(Edit::Replace(schema))
        })?;
        Ok((files, survey))
    }

    /// With only `crds/`, and what decides which subcharts are switched on.
    pub(super) fn crds_only(&self, budget: &mut Budget) -> Result<Self, Error> {
        self.edit(budget, &mut |_, local, _, _| {
            let decides = ["Chart.yaml", "requirements.yaml", "values.yaml", ".helmignore"].contains(&local);
            Ok(if decides || local.starts_with("crds/") { Edit::Keep } else { Edit::Drop })
        })
    }

    /// The API groups that its templates and default values name.
    pub(super) fn named_groups(&self, budget: &mut Budget) -> Result<Groups, Error> {
        let mut groups = Groups::default();
        self.edit(budget, &mut |_, local, content, _| {
            if local.starts_with("templates/") || local == "values.yaml" {
                groups.add_named(content);
            }
            Ok(Edit::Keep)
        })?;
        Ok(groups)
    }

    fn edit(&self, budget: &mut Budget, editor: &mut Editor<'_>) -> Result<Self, Error> {
        let mut files = Vec::new();
        for (path, file) in &self.0 {
            let edit = match self.0.len() == 1 && path == ARCHIVE {
                true => edit_archive("", file.content(), 0, budget, editor)?,
                false => edit_file("", path, file.content(), 0, budget, editor)?,
            };
            match edit {
                Edit::Keep => files.push((path.clone(), file.clone())),
                Edit::Drop => {}
                Edit::Replace(content) if file.is_secret() => files.push((path.clone(), File::secret(content))),
                Edit::Replace(content) => files.push((path.clone(), File::new(content))),
            }
        }
        Ok(Self(files))
    }
}

/// `within` is the path of the archive that holds the file, with a slash.
fn edit_file(
    within: &str,
    path: &str,
    content: &[u8],
    level: usize,
    budget: &mut Budget,
    editor: &mut Editor<'_>,
) -> Result<Edit, Error> {
    let mut local = path;
    while let Some((_, rest)) = local.strip_prefix("charts/").and_then(|rest| rest.split_once('/')) {
        local = rest;
    }
    match local.starts_with("charts/") && local.ends_with(".tgz") {
        true => edit_archive(&format!("{within}{path}/"), content, level + 1, budget, editor),
        false => editor(&format!("{within}{path}"), local, content, budget),
    }
}

fn edit_archive(
    within: &str,
    archive: &[u8],
    level: usize,
    budget: &mut Budget,
    editor: &mut Editor<'_>,
) -> Result<Edit, Error> {
    if level > MAX_LEVELS {
        return Err(Error::new(ErrorKind::Limit, format!("the subcharts exceed the limit of {MAX_LEVELS} levels")));
    }
    let mut unpacked = Vec::new();
    let read = GzDecoder::new(archive).take(budget.bytes_left() as u64 + 1);
    let is_whole = Charged(read, budget).read_to_end(&mut unpacked).is_ok();
    budget.allocate(0)?;
    // helm says what is wrong with a broken archive.
    let Some(entries) = is_whole.then(|| entries(&unpacked).ok()).flatten() else { return Ok(Edit::Keep) };
    let mut edits = Vec::new();
    for (name, content) in &entries {
        let path = name.split_once('/').map_or("", |(_, path)| path);
        edits.push(edit_file(within, path, content, level, budget, editor)?);
    }
    if edits.iter().all(|edit| matches!(edit, Edit::Keep)) {
        return Ok(Edit::Keep);
    }
    let files = entries.iter().zip(&edits).filter_map(|((name, content), edit)| match edit {
        Edit::Keep => Some((name.as_str(), *content)),
        Edit::Drop => None,
        Edit::Replace(content) => Some((name.as_str(), &content[..])),
    });
    Ok(pack(files).map_or(Edit::Keep, Edit::Replace))
}

/// Charges what is read to a budget, and fails once that is spent.
struct Charged<'a, R>(R, &'a mut Budget);

impl<R: Read> Read for Charged<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.allocate(count).map(|()| count).map_err(io::Error::other)
    }
}

fn entries(unpacked: &[u8]) -> io::Result<Vec<(String, &[u8])>> {
    let mut files = Vec::new();
    for entry in tar::Archive::new(unpacked).entries()? {
        let entry = entry?;
        if entry.header().entry_type().is_file() {
            let rest = usize::try_from(entry.raw_file_position()).ok().and_then(|start| unpacked.get(start..));
            let content = rest.zip(usize::try_from(entry.size()).ok()).and_then(|(rest, size)| rest.get(..size));
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            files.push((name, content.ok_or(io::ErrorKind::UnexpectedEof)?));
        }
    }
    Ok(files)
}

fn pack<'a>(files: impl Iterator<Item = (&'a str, &'a [u8])>) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        // helm passes over the top directory, which may be one that tar would drop, such as `.`.
        let path = name.split_once('/').map_or(name, |(_, path)| path);
        archive.append_data(&mut header, format!("chart/{path}"), content)?;
    }
    archive.into_inner()?.finish()
}
