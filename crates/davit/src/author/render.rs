//! `davit render`.

use std::path::PathBuf;

use davit_author::RenderRequest;

use super::session::{self, ClusterFlags, Format, RegistryFlags};
use crate::values::ValueFlags;

#[derive(clap::Args)]
#[command(after_help = "It needs no cluster. Secrets are printed as they are.

Examples:
  davit render web --values production.yml --set replicas=3
  davit render catalog --package web.example.com --version '^1.2'
  davit render --chart oci://example.com/charts/db --version 2.1.0 --set 'users[0].name=shop'
  davit render registry.example.com/packages/web:1.2.0
  kubectl get package web.example.com.1.2.0 -o yaml | davit render -")]
pub(crate) struct RenderArgs {
    /// The folder of a package, a repository, a chart or ytt templates; or a file of Packages, with an App
    /// or with the install of a chart, or -; or the reference of a bundle or a repository, with its tag or digest
    #[arg(default_value = ".")]
    source: PathBuf,
    /// A Helm chart instead, such as https://charts.example.com/web, oci://example.com/charts/web or a folder
    #[arg(long, value_name = "REPOSITORY/CHART", conflicts_with_all = ["source", "package"])]
    chart: Option<String>,
    #[command(flatten)]
    values: ValueFlags,
    /// The package, where the source has several
    #[arg(long, short, value_name = "NAME")]
    package: Option<String>,
    /// The version or a range of them [default: the highest]
    #[arg(long)]
    version: Option<String>,
    /// The install's name [default: the first part of the package's]
    #[arg(long)]
    name: Option<String>,
    /// The install's namespace [default: default]
    #[arg(long, short)]
    namespace: Option<String>,
    /// Asks registries for the digests that a folder's lock lacks
    #[arg(long)]
    resolve_images: bool,
    /// How the objects are printed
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

impl RenderArgs {
    pub fn run(self) -> crate::Outcome {
        let request = RenderRequest {
            source: self.source,
            chart: self.chart,
            package: self.package,
            version: self.version,
            name: self.name,
            namespace: self.namespace,
            values: self.values.values(false),
            resolve_images: self.resolve_images,
            surroundings: self.cluster.into(),
        };
        self.output
            .print(&session::run(self.registries, Some(self.verbose), async |author| author.render(&request).await)?)
    }
}
