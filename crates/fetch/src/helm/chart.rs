//! A packaged chart: an archive of one directory that holds `Chart.yaml`.

use davit_api::version::parse_loose;
use davit_yaml::{Limits, Value};

use crate::archive::{Item, Unpacker};
use crate::download::{Checksum, Downloadable};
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
    name: String,
    version: String,
}

/// A chart as it was downloaded.
#[derive(Clone)]
pub(super) struct Archive {
    pub(super) chart: Chart,
    pub(super) checksum: Checksum,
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
        // Judging the file is left to helm.
        let small = Some(manifest).filter(|manifest| manifest.len() <= MAX_MANIFEST_BYTES);
        let documents = small.and_then(|text| davit_yaml::parse(text, &Limits::default()).ok()).unwrap_or_default();
        let field = |name: &str| documents.iter().find_map(|it| it.get(name).and_then(Value::as_str)).map(one_line);
        let (name, version) = (field("name").unwrap_or_default(), field("version").unwrap_or_default());
        let mut tree = TreeBuilder::default();
        tree.graft(&archive, directory, "");
        Ok(Self { tree: tree.build(), app_version: field("appVersion"), name, version })
    }

    /// Nobody signs an index or a tag, so either could offer another chart, or an older one, by the same signer.
    pub(super) fn confirm(&self, name: Option<&str>, version: Option<&str>) -> Result<(), Cause> {
        // An index takes `1.2.0` for `1.2.0+build.4`, so its copy in a registry must too.
        let own = [self.version.as_str(), self.version.split('+').next().unwrap_or_default()];
        let is_same =
            |it: &str| it == self.version || parse_loose(it).is_some_and(|it| own.map(parse_loose).contains(&Some(it)));
        if name.is_none_or(|name| name == self.name) && version.is_none_or(is_same) {
            return Ok(());
        }
        let Self { name, version, .. } = self;
        Err(Cause::Unverified(format!(
            "what was signed is version {version:?} of the chart {name:?}, not the one asked for"
        )))
    }
}

impl Downloadable for Archive {
    const WHAT: &'static str = "chart archive";

    fn read(body: Vec<u8>, checksum: Checksum, _: &Remote, settings: &Settings) -> Result<Self, Cause> {
        let mut archive = TreeBuilder::default();
        for (path, item) in Unpacker::new(settings).read_tar(&body)? {
            if let Item::File(file) = item {
                archive.add_file(path, file);
            }
        }
        Ok(Self { chart: Chart::new(archive.build())?, checksum })
    }

    fn footprint(&self) -> usize {
        self.chart.tree.footprint()
    }
}
