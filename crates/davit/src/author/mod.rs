//! The authors' commands.

mod copy;
mod init;
mod lint;
mod push;
mod render;
mod session;
mod test;
mod update;

use clap::Subcommand;

pub(crate) use self::render::RenderArgs;
use crate::Outcome;

#[derive(Subcommand)]
pub(crate) enum PackageCommand {
    /// Starts a package: from nothing, from plain manifests, from a bundle or from a Helm chart
    #[command(after_help = init::EXAMPLES)]
    Init(init::InitArgs),
    /// Moves a package that wraps a Helm chart to another version of the chart
    #[command(after_help = update::EXAMPLES)]
    Update(update::UpdateArgs),
    /// Finds what would fail or surprise at install
    #[command(after_help = lint::EXAMPLES)]
    Lint(lint::LintArgs),
    /// Renders the cases in a package's tests/, and can try them in a cluster
    #[command(after_help = test::EXAMPLES)]
    Test(test::TestArgs),
    /// Lints a package, locks its images, pushes its bundle, and prints the Package pinned by digest
    #[command(after_help = push::PACKAGE_EXAMPLES)]
    Push(push::PackageArgs),
    /// Copies a bundle, a repository or a chart, with its images and signatures, to a registry or a tar file
    #[command(after_help = copy::EXAMPLES)]
    Copy(copy::CopyArgs),
}

impl PackageCommand {
    pub fn run(self) -> Outcome {
        match self {
            Self::Init(args) => args.run(),
            Self::Update(args) => args.run(),
            Self::Lint(args) => args.run(),
            Self::Test(args) => args.run(),
            Self::Push(args) => args.run(),
            Self::Copy(args) => args.run(),
        }
    }
}

#[derive(Subcommand)]
pub(crate) enum RepoCommand {
    /// Pushes a folder of Packages as a repository, and prints the PackageRepository pinned by digest
    #[command(after_help = push::REPOSITORY_EXAMPLES)]
    Push(push::RepositoryArgs),
}

impl RepoCommand {
    pub fn run(self) -> Outcome {
        let Self::Push(args) = self;
        args.run()
    }
}
