//! `davit rollback`.

use davit_client::Destination;

use super::flags::{ClusterFlags, DryRun, Wait, name};
use super::follow::follow;
use crate::terminal::{Outcome, print, warn};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The install
    #[arg(value_parser = name)]
    name: String,
    /// The run whose version and values come back [default: the last that succeeded with others]
    #[arg(long, value_name = "NUMBER")]
    run: Option<u32>,
    /// Pins this version, and leaves the values as they are
    #[arg(long, value_name = "VERSION", conflicts_with = "run")]
    to: Option<String>,
    #[command(flatten)]
    wait: Wait,
    #[command(flatten)]
    dry_run: DryRun,
    #[command(flatten)]
    cluster: ClusterFlags,
}

impl Args {
    pub async fn run(self) -> Outcome {
        let session = self.cluster.connect().await?;
        let subject = session.subject(&self.name).await?;
        let destination = self.run.map(Destination::Run).or(self.to.map(Destination::Version));
        let way = session.way_back(&subject, destination.unwrap_or(Destination::Previous)).await?;
        self.dry_run.send(session.go_back(&way, self.dry_run.is_on())).await?;
        print(format!("{subject} {}{}", way.summary(), self.dry_run.suffix()))?;
        way.warnings.iter().for_each(warn);
        if self.dry_run.is_on() {
            return Ok(());
        }
        let tidy = async || {
            if way.changes_values {
                session.tidy_values(&self.name).await.unwrap_or_else(warn);
            }
        };
        tidy().await;
        let followed = follow(&session, &self.cluster, &subject, &self.wait).await;
        tidy().await;
        followed
    }
}
