//! `davit outdated`.

use davit_client::Outdated;

use super::flags::{ClusterFlags, Output};
use super::show::or_dash;
use crate::terminal::{Exit, Outcome, Table, note, warn};

const OUTDATED: u8 = 1;
const TROUBLE: u8 = 2;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Looks in every namespace
    #[arg(long, short = 'A')]
    all_namespaces: bool,
    /// Counts only the versions that an install's constraints accept
    #[arg(long)]
    in_range: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: ClusterFlags,
}

impl Args {
    pub async fn run(self) -> Outcome {
        let is_current = self.list().await.map_err(|error| Exit::with(TROUBLE, error))?;
        if is_current { Ok(()) } else { Err(Exit::with(OUTDATED, "")) }
    }

    /// Returns whether there was nothing to list.
    async fn list(&self) -> Outcome<bool> {
        let (mut outdated, unknown) = self.cluster.connect().await?.outdated(self.all_namespaces).await?;
        outdated.retain(|it| !self.in_range || it.is_behind_in_range());
        unknown.iter().for_each(|name| warn(format!("the status of {name} names no version that is on offer")));
        if self.output.is_data() {
            self.output.print(&outdated)?;
        } else if outdated.is_empty() {
            note("No install is outdated.");
        } else {
            self.table(&outdated).print(self.output.is_wide())?;
        }
        Ok(outdated.is_empty())
    }

    fn table(&self, outdated: &[Outdated]) -> Table {
        let skipped = usize::from(!self.all_namespaces);
        let headings = ["NAMESPACE", "NAME", "PACKAGE", "RUNNING", "IN RANGE", "NEWEST", "REASON", "MESSAGE"];
        let mut table = Table::new(headings.into_iter().skip(skipped));
        for Outdated { namespace, name, package, running_version, available, withdrawn } in outdated {
            let reason = available.reason.map_or("Withdrawn".to_owned(), |reason| format!("{reason:?}"));
            let said = [withdrawn.as_str(), &available.message].into_iter().filter(|text| !text.is_empty());
            let message = Vec::from_iter(said).join("; ");
            let cells =
                [namespace, name, package, running_version, &available.in_range, &available.newest, &reason, &message];
            table.row(cells.into_iter().map(|text| or_dash(text)).skip(skipped));
        }
        table
    }
}
