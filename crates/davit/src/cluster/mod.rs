//! The operators' commands.

mod catalog;
mod control;
mod delete;
mod diff;
pub(crate) mod flags;
mod follow;
mod history;
mod install;
mod migrate;
mod migrate_helm;
mod outdated;
mod repository;
mod request;
mod rollback;
mod rollout;
mod show;
mod status;
mod test;
mod tree;
mod ui;
mod values;

use crate::terminal::{Outcome, block_on};

#[derive(clap::Subcommand)]
pub(crate) enum PackageCommand {
    /// Lists the packages that a namespace can install: its own and the global ones
    #[command(after_help = "Example:\n  davit package list -n team")]
    List(catalog::ListArgs),
    /// Shows a package, its versions and the values that it takes
    #[command(after_help = "Example:\n  davit package show web.example.com --version 1.2.0")]
    Show(catalog::ShowArgs),
}

impl PackageCommand {
    pub fn run(self) -> Outcome {
        match self {
            Self::List(args) => block_on(args.run()),
            Self::Show(args) => block_on(args.run()),
        }
    }
}

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Creates or updates an install, and follows it to the result
    #[command(after_help = "Examples:\n  davit install web --package web.example.com --create-rbac -f values.yml\n  \
        davit install db --chart oci://example.com/charts/db --version '^2' --create-rbac\n  \
        davit install web --version 1.3.0 --set replicas=3")]
    Install(install::Args),
    /// Shows how an install or a repository is doing, or lists the installs
    #[command(after_help = "Examples:\n  davit status web\n  davit status -A")]
    Status(status::Args),
    /// Serves a page on this machine that shows the installs and acts on them, with your own rights
    #[command(after_help = "Examples:\n  davit ui\n  davit ui -n team --read-only --port 8080 --no-open")]
    Ui(ui::Args),
    /// Lists the installs that are behind, and why. Exits 1 if there are any, and 2 on an error
    #[command(after_help = "Examples:\n  davit outdated -A\n  davit outdated --in-range -o json")]
    Outdated(outdated::Args),
    /// Shows installs, what they need, and their objects with their health
    #[command(after_help = "Example:\n  davit tree web")]
    Tree(tree::Args),
    /// Shows what a version, values or manifests would change. Exits 1 on a difference, and 2 on an error
    #[command(after_help = "Examples:\n  davit diff web --version 1.3.0 --set replicas=3\n  davit diff -f installs/")]
    Diff(diff::Args),
    /// Shows the plan that awaits approval, and accepts it
    #[command(after_help = "Example:\n  davit approve web")]
    Approve(control::ApproveArgs),
    /// Lists an install's runs, or shows one with its log and diff
    #[command(after_help = "Examples:\n  davit history web\n  davit history web --run last")]
    History(history::Args),
    /// Shows an install's values, now or in an earlier run
    #[command(after_help = "Examples:\n  davit values web\n  davit values web --run 3 --all")]
    Values(values::Args),
    /// Goes back to an earlier run: its version and its values
    #[command(after_help = "Examples:\n  davit rollback web\n  davit rollback web --run 3")]
    Rollback(rollback::Args),
    /// Shows and steers the staged rollout of an InstallSet
    #[command(subcommand, after_help = "Example:\n  davit rollout status web")]
    Rollout(rollout::Command),
    /// Runs a chart's test hooks. Exits 1 if one fails
    #[command(after_help = "Example:\n  davit test web")]
    Test(test::Args),
    /// Starts a run of an install, or a sync of a repository, now
    #[command(after_help = "Example:\n  davit kick web")]
    Kick(control::RunArgs),
    /// Stops new runs and the repair of drift
    #[command(after_help = "Example:\n  davit pause web")]
    Pause(control::Target),
    /// Ends a pause
    #[command(after_help = "Example:\n  davit resume web")]
    Resume(control::RunArgs),
    /// Lists what an install deployed, then deletes it all
    #[command(after_help = "Example:\n  davit delete web")]
    Delete(delete::Args),
    /// Moves a cluster from kapp-controller to davit, or its releases from Helm, restarting no workload
    #[command(
        after_help = "Examples:\n  davit migrate --dry-run\n  davit migrate --backup-dir backups\n  davit migrate helm --list"
    )]
    Migrate(migrate::Args),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Install(args) => block_on(args.run()),
            Self::Status(args) => block_on(args.run()),
            Self::Ui(args) => block_on(args.run()),
            Self::Outdated(args) => block_on(args.run()),
            Self::Tree(args) => block_on(args.run()),
            Self::Diff(args) => block_on(args.run()),
            Self::Approve(args) => block_on(args.run()),
            Self::History(args) => block_on(args.run()),
            Self::Values(args) => block_on(args.run()),
            Self::Rollback(args) => block_on(args.run()),
            Self::Test(args) => block_on(args.run()),
            Self::Rollout(command) => block_on(command.run()),
            Self::Kick(args) => block_on(args.kick()),
            Self::Pause(args) => block_on(args.pause()),
            Self::Resume(args) => block_on(args.resume()),
            Self::Delete(args) => block_on(args.run()),
            Self::Migrate(args) => block_on(args.run()),
        }
    }
}
