//! `davit package init`.

use std::path::PathBuf;

use davit_author::InitRequest;

use super::session;
use crate::terminal::{Tone, note};

pub(super) const EXAMPLES: &str = "Examples:
  davit package init web --image registry.example.com/web:1.4
  davit package init web --from ./manifests
  davit package init web --from ./web-1.4.0.tgz --name web.example.com";

#[derive(clap::Args)]
pub(crate) struct InitArgs {
    /// Gets package.yml and bundle/. No file is replaced
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Manifests, as a file, a folder or - for standard input; a bundle's folder; or a Helm chart, as a folder or a .tgz
    #[arg(long, value_name = "PATH")]
    from: Option<PathBuf>,
    /// Adds a Deployment of this image, and its Service
    #[arg(long, conflicts_with = "from")]
    image: Option<String>,
    /// The package's name [default: the chart's or the folder's, under example.com]
    #[arg(long)]
    name: Option<String>,
    /// Its first version [default: the chart's, or 0.1.0]
    #[arg(long)]
    version: Option<String>,
    /// Lists the files, and writes none
    #[arg(long)]
    dry_run: bool,
}

impl InitArgs {
    pub fn run(self) -> crate::Outcome {
        let Self { folder, from, image, name, version, dry_run } = self;
        let request = InitRequest { folder, name, version, from, image, dry_run };
        session::run(Default::default(), None, async |author| author.init(&request).await)?;
        if !dry_run {
            let path = request.folder.to_string_lossy();
            let is_plain = path.chars().all(|c| c.is_ascii_alphanumeric() || "./_-".contains(c));
            let word = if is_plain { path.into_owned() } else { format!("'{}'", path.replace('\'', r"'\''")) };
            note(Tone::Dim.of("See its objects:  ") + format!("davit render {word}"));
            note(Tone::Dim.of("Check it:         ") + format!("davit package lint {word}"));
            note(Tone::Dim.of("Publish it:       ") + format!("davit package push {word} --to REGISTRY/REPOSITORY"));
        }
        Ok(())
    }
}
