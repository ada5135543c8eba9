//! A packaged chart: an archive of one directory that holds `Chart.yaml`.

use davit_yaml::{Limits, Value};

use crate::archive::{Item, Unpacker};
use crate::download::Downloadable;
use crate::error::{Cause, one_line};
use crate::net::Remote;
use crate::settings::Settings;
use crate::tree::{Tree, TreeBuilder};

const MANIFEST: &str = "Chart.yaml";
const MAX_MANIFEST_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub(crate) struct Chart {
    /// With `Chart.yaml` at the top.
    pub(crate) tree: Tree,
    pub(crate) app_version: Option<String>,
}

impl Chart {
    /// Takes the unpacked archive.
    pub(super) fn new(archive: Tree) -> Result<Self, Cause> {
        let found = archive.files_under("").find_map(|(path, file)| match path.split_once('/') {
            Some((directory, MANIFEST)) => Some((directory, file.content())),
            _ => None,
        });
        let (directory, manifest) = found.ok_or_else(|| {
            Cause::Malformed(format!("the archive is not a chart: no directory in it has {MANIFEST}"))
        })?;
        // Only for the record: judging the file is left to helm.
        let small = Some(manifest).filter(|manifest| manifest.len() <= MAX_MANIFEST_BYTES);
        let documents = small.and_then(|text| davit_yaml::parse(text, &Limits::default()).ok()).unwrap_or_default();
        let app_version = documents.iter().find_map(|it| it.get("appVersion").and_then(Value::as_str)).map(one_line);
        let mut tree = TreeBuilder::default();
        tree.graft(&archive, directory, "");
        Ok(Self { tree: tree.build(), app_version })
    }
}

impl Downloadable for Chart {
    const WHAT: &'static str = "chart archive";

    fn read(body: Vec<u8>, _: &Remote, settings: &Settings) -> Result<Self, Cause> {
        let mut archive = TreeBuilder::default();
        for (path, item) in Unpacker::new(settings).read_tar(&body)? {
            if let Item::File(file) = item {
                archive.add_file(path, file);
            }
        }
        Self::new(archive.build())
    }

    fn footprint(&self) -> usize {
        self.tree.footprint()
    }
}
