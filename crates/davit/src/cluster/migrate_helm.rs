//! `davit migrate helm`.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use davit_client::{Adoption, AdoptionRequest, HelmRelease, KnownRepository};

use super::flags::{ClusterFlags, Output, name};
use crate::terminal::{Outcome, Progress, Table, note, warn};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only these releases [default: all, in every namespace unless -n names one]
    #[arg(value_name = "RELEASE")]
    releases: Vec<String>,
    /// Where charts come from, which Helm does not record [default: Flux's source, or those of `helm repo add`]
    #[arg(long, value_name = "[CHART=]URL")]
    repository: Vec<KnownRepository>,
    /// The Secret, beside each install, with the credentials for its repository
    #[arg(long, value_name = "NAME", value_parser = name)]
    chart_secret: Option<String>,
    /// Deploys as this account of yours [default: one for each release, with the least rights]
    #[arg(long, value_name = "NAME", value_parser = name)]
    service_account: Option<String>,
    /// Writes a file for each release there, and nothing to standard output
    #[arg(long, value_name = "DIR", conflicts_with = "output")]
    output_dir: Option<PathBuf>,
    /// Only lists the releases
    #[arg(long, conflicts_with_all = ["output_dir", "output"])]
    list: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: ClusterFlags,
}

const COLUMNS: [&str; 7] = ["NAMESPACE", "NAME", "REVISION", "STATUS", "CHART", "VERSION", "MADE BY"];

fn row(release: &HelmRelease) -> [String; 7] {
    let HelmRelease { namespace, name, revision, status, chart, version, .. } = release;
    let maker = if release.flux_owner().is_some() { "Flux" } else { "Helm" };
    [namespace, name, &revision.to_string(), status, chart, version, maker].map(str::to_owned)
}

impl Args {
    pub async fn run(self) -> Outcome {
        self.output.refuse_wide()?;
        let session = self.cluster.connect().await?;
        let (mut releases, mut problems) = (Vec::new(), Vec::new());
        for found in session.helm_releases(!self.cluster.names_namespace()).await? {
            match found {
                Ok(release) if self.releases.is_empty() || self.releases.contains(&release.name) => {
                    releases.push(release)
                }
                Ok(_) => {}
                Err(error) => problems.push(error.to_string()),
            }
        }
        let missing = self.releases.iter().filter(|name| releases.iter().all(|release| release.name != **name));
        problems.extend(missing.map(|name| format!("there is no release named {name}")));
        let mut table = Table::new(COLUMNS);
        releases.iter().for_each(|release| table.row(row(release)));
        if releases.is_empty() {
            note("No Helm releases found.");
        } else if self.list {
            table.print(true)?;
        } else {
            table.note();
            problems.extend(self.write_installs(&session, &releases).await?);
        }
        problems.iter().for_each(warn);
        if problems.is_empty() { Ok(()) } else { Err(format!("left out {} of the releases", problems.len()).into()) }
    }

    /// Gives why releases were left out.
    async fn write_installs(&self, session: &davit_client::Session, releases: &[HelmRelease]) -> Outcome<Vec<String>> {
        let request = AdoptionRequest {
            repositories: self.repository.clone(),
            chart_secret: self.chart_secret.clone(),
            service_account: self.service_account.clone(),
        };
        let (mut all, mut problems) = (Vec::new(), Vec::new());
        for release in releases {
            let title = format!("{}/{}", release.storage_namespace, release.name);
            let progress = Progress::start(format!("Preparing {title}"));
            let adoption = session.adoption(release, &request).await;
            drop(progress);
            match adoption {
                Ok(Adoption { repository, manifests, warnings }) => {
                    note(format!("{title} follows {} in {repository}.", release.chart));
                    warnings.iter().for_each(|warning| warn(format!("{title}: {warning}")));
                    if let Some(dir) = &self.output_dir {
                        let path = dir.join(title.replace('/', "_") + ".yaml");
                        write_private(&path, &manifests).map_err(|error| format!("{}: {error}", path.display()))?;
                    }
                    all.extend(manifests);
                }
                Err(error) => problems.push(format!("{title}: {error}")),
            }
        }
        if self.output_dir.is_none() {
            self.output.print_manifests(&all)?;
        }
        if !all.is_empty() {
            note(
                "Nothing was changed. Apply these manifests to adopt the releases. They hold the values, passwords included.",
            );
        }
        Ok(problems)
    }
}

/// A file that is there may hold the user's edits, so it is never replaced.
fn write_private(path: &Path, manifests: &[serde_json::Value]) -> Outcome {
    let text = serde_saphyr::to_string_multiple(manifests)?;
    path.parent().map(std::fs::create_dir_all).transpose()?;
    Ok(std::fs::File::options().write(true).create_new(true).mode(0o600).open(path)?.write_all(text.as_bytes())?)
}
