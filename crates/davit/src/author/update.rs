//! `davit package update`.

use std::path::PathBuf;

use davit_author::UpdateRequest;

use super::session;

pub(super) const EXAMPLES: &str =
    "It replaces the chart's folder in bundle/, with any edits made there, and the version in package.yml.

Example:
  davit package update web --from ./web-1.5.0.tgz";

#[derive(clap::Args)]
pub(crate) struct UpdateArgs {
    /// It has package.yml and bundle/
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// The new chart, as a folder or a .tgz
    #[arg(long, value_name = "PATH")]
    from: PathBuf,
    /// The package's new version [default: the chart's]
    #[arg(long)]
    version: Option<String>,
    /// Says what would change, and writes nothing
    #[arg(long)]
    dry_run: bool,
}

impl UpdateArgs {
    pub fn run(self) -> crate::Outcome {
        let request =
            UpdateRequest { folder: self.folder, from: self.from, version: self.version, dry_run: self.dry_run };
        session::run(Default::default(), None, async |author| author.update(&request).await)
    }
}
