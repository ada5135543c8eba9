//! `davit migrate`.

use std::path::PathBuf;
use std::time::Duration;

use davit_client::Migration;

use super::flags::{ClusterFlags, Consent, DryRun, duration, name};
use super::show::field;
use crate::terminal::{Outcome, Progress, Tone, note, print, warn};

#[derive(clap::Subcommand)]
enum From {
    /// Lists the Helm releases, Flux's too, and writes the manifests that adopt each. It changes nothing
    #[command(after_help = "Examples:\n  davit migrate helm --output-dir installs\n  \
        davit migrate helm db -n shop --repository oci://registry.example.com/charts | kubectl apply -f -")]
    Helm(super::migrate_helm::Args),
}

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Args {
    #[command(subcommand)]
    from: Option<From>,
    /// Where the backup goes. Each run writes a new file
    #[arg(long, value_name = "DIR", default_value = ".")]
    backup_dir: PathBuf,
    /// kapp-controller's Deployment [default: the one called kapp-controller]
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = deployment)]
    deployment: Option<(String, String)>,
    /// Goes on although checks fail
    #[arg(long)]
    force: bool,
    /// How long each step may wait
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    timeout: Duration,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    dry_run: DryRun,
    #[command(flatten)]
    cluster: ClusterFlags,
}

fn deployment(text: &str) -> Result<(String, String), &'static str> {
    let (namespace, deployment) = text.split_once('/').ok_or("write it as NAMESPACE/NAME")?;
    Ok((name(namespace)?, name(deployment)?))
}

impl Args {
    pub async fn run(self) -> Outcome {
        if let Some(From::Helm(args)) = self.from {
            return args.run().await;
        }
        let session = self.cluster.connect().await?;
        let named = self.deployment.as_ref().map(|(namespace, name)| (namespace.as_str(), name.as_str()));
        let Some(migration) = session.migration(named).await? else {
            return Ok(print("This cluster has moved to davit already.")?);
        };
        field("Cluster", &session.server)?;
        self.report(&migration)?;
        if self.dry_run.is_on() {
            return Ok(print("Nothing was changed (dry run).")?);
        }
        self.consent.demand("Stop kapp-controller and hand this cluster to davit?")?;
        field("Backup", session.back_up(&migration, &self.backup_dir).await?.display().to_string())?;
        let progress = Progress::start("Migrating");
        let moved = session.migrate(&migration, self.timeout, |step| progress.set(step)).await;
        drop(progress);
        moved.map_err(|error| format!("{error}; workloads keep running, and this command can be run again"))?;
        print(
            Tone::Good.of("Migrated. ")
                + match migration.has_davit {
                    true => format!("davit starts by itself; {} shows how it does.", self.cluster.hint("status -A")),
                    false => "Nothing reconciles until you install davit's controller; see `davit manifests --help`."
                        .to_owned(),
                },
        )?;
        warn(
            "deleting kapp-controller's release with kubectl deletes the CRDs, and with them every App and all that it deployed",
        );
        Ok(())
    }

    fn report(&self, migration: &Migration) -> Outcome {
        field("To stop", migration.deployment().map(|name| format!("Deployment {name}")).unwrap_or_default())?;
        let kinds = [
            ("App", "Apps"),
            ("PackageInstall", "installs"),
            ("PackageRepository", "repositories"),
            ("InternalPackage", "Packages"),
        ];
        field("To move", kinds.map(|(kind, plural)| format!("{plural}: {}", migration.count(kind))).join(", "))?;
        for finding in &migration.findings {
            match finding.blocks {
                true => note(Tone::Bad.of("Problem: ") + &finding.message),
                false => warn(&finding.message),
            }
        }
        if migration.findings.iter().any(|finding| finding.blocks) && !self.force {
            return Err("nothing was changed; fix the problems above, or add --force".into());
        }
        Ok(())
    }
}
