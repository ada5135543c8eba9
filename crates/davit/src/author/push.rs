//! `davit package push` and `davit repo push`.

use std::path::PathBuf;

use davit_author::{PushRequest, RepositoryRequest};

use super::session::{self, ClusterFlags, Format, LintFlags, RegistryFlags};

pub(super) const PACKAGE_EXAMPLES: &str = "Examples:
  davit package push web --to registry.example.com/packages/web | kubectl apply -f -
  davit package push web --to registry.example.com/packages/web --version 1.1.0 --repo catalog --sign cosign.key";

pub(super) const REPOSITORY_EXAMPLES: &str = "Example:
  davit repo push catalog --to registry.example.com/packages/catalog:2025.1 | kubectl apply -f -";

#[derive(clap::Args)]
pub(crate) struct PackageArgs {
    /// It has package.yml and bundle/
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Where the bundle goes. The tag defaults to the version
    #[arg(long, value_name = "REGISTRY/REPOSITORY[:TAG]")]
    to: String,
    /// Replaces the version in package.yml
    #[arg(long)]
    version: Option<String>,
    /// Also locks the images that these values bring in. Each file is a render of its own
    #[arg(long, short = 'f', value_name = "FILE")]
    values: Vec<PathBuf>,
    /// Looks up no tag: keeps the lock as it is, and fails if it lacks one
    #[arg(long)]
    locked: bool,
    /// Also writes the Package into this repository's folder, for `davit repo push`
    #[arg(long, value_name = "FOLDER")]
    repo: Option<PathBuf>,
    /// Replaces a version that is published with other content
    #[arg(long)]
    force: bool,
    /// Signs the bundle with cosign and this key: a file, or a key store's URI
    #[arg(long, value_name = "KEY")]
    sign: Option<String>,
    #[command(flatten)]
    lint: LintFlags,
    /// Lists the files and prints the same Package, and writes nothing
    #[arg(long)]
    dry_run: bool,
    /// How the Package is printed
    #[arg(long, short, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
    /// Shows the details of a template's error
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    registries: RegistryFlags,
}

impl PackageArgs {
    pub fn run(self) -> crate::Outcome {
        let request = PushRequest {
            folder: self.folder,
            destination: self.to,
            version: self.version,
            values_files: self.values,
            locked: self.locked,
            repository: self.repo,
            force: self.force,
            signing_key: self.sign,
            allowed: self.lint.allow,
            dry_run: self.dry_run,
            surroundings: self.cluster.into(),
        };
        self.output
            .print(&session::run(self.registries, Some(self.verbose), async |author| author.push(&request).await)?)
    }
}

#[derive(clap::Args)]
pub(crate) struct RepositoryArgs {
    /// It has the Packages below packages/
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Where the repository goes. The tag defaults to latest
    #[arg(long, value_name = "REGISTRY/REPOSITORY[:TAG]")]
    to: String,
    /// Name of the PackageRepository [default: the last part of --to]
    #[arg(long)]
    name: Option<String>,
    /// Signs the bundle with cosign and this key: a file, or a key store's URI
    #[arg(long, value_name = "KEY")]
    sign: Option<String>,
    #[command(flatten)]
    lint: LintFlags,
    /// Lists the files and prints the same PackageRepository, and writes nothing
    #[arg(long)]
    dry_run: bool,
    /// How the PackageRepository is printed
    #[arg(long, short, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
    /// Shows the details of a template's error
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    registries: RegistryFlags,
}

impl RepositoryArgs {
    pub fn run(self) -> crate::Outcome {
        let Self { folder, to, name, sign, lint, dry_run, output, verbose, registries } = self;
        let request =
            RepositoryRequest { folder, destination: to, name, signing_key: sign, allowed: lint.allow, dry_run };
        output.print(&[session::run(registries, Some(verbose), async |author| author.push_repository(&request).await)?])
    }
}
