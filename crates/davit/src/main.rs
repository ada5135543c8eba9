//! The `davit` binary: argument parsing and terminal output only.

mod author;
mod cluster;
mod controller;
mod crds;
mod manifests;
mod terminal;
mod usage;
mod values;
mod ytt;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::terminal::{Outcome, finish};

// glibc's heap fragments to twice the controller's live memory, and takes a fifth of its CPU.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A package install controller for Kubernetes that serves Carvel's packaging API.
#[derive(Parser)]
#[command(
    name = "davit",
    version,
    after_help = "Example:\n  davit install web --package web.example.com --create-rbac"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Cluster(Box<cluster::Command>),
    /// Finds, makes and publishes packages
    #[command(subcommand, after_help = "Example:\n  davit package list")]
    Package(PackageCommand),
    /// Publishes a repository of packages
    #[command(subcommand, after_help = "Example:\n  davit repo push catalog --to registry.example.com/catalog:1")]
    Repo(author::RepoCommand),
    /// Prints the objects that a package would deploy
    Render(Box<author::RenderArgs>),
    /// Prints the YAML that installs davit
    Manifests(manifests::Args),
    /// Runs the controller, against the cluster in KUBECONFIG or the one it runs in
    #[command(after_help = "Example:\n  davit controller --listen 127.0.0.1:8080 --log-format json")]
    Controller(Box<controller::Args>),
    /// Prints the CustomResourceDefinitions
    #[command(after_help = "Example:\n  davit crds | kubectl apply --server-side -f -")]
    Crds,
    /// Renders ytt templates, with ytt's own flags
    Ytt(Box<ytt::Args>),
    /// Prints the completion script for a shell
    #[command(after_help = "Example:\n  source <(davit completion bash)")]
    Completion { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
enum PackageCommand {
    #[command(flatten)]
    Cluster(cluster::PackageCommand),
    #[command(flatten)]
    Author(Box<author::PackageCommand>),
}

fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|command| command == "ytt") {
        return ytt::main();
    }
    run()
}

/// Its frame is large, and `davit ytt` starts sooner without touching those pages.
#[inline(never)]
fn run() -> ExitCode {
    let cli: Cli = match usage::parse() {
        Ok(cli) => cli,
        Err(error) => return finish(Err(error)),
    };
    match cli.command {
        Command::Cluster(command) => finish(command.run()),
        Command::Package(PackageCommand::Cluster(command)) => finish(command.run()),
        Command::Package(PackageCommand::Author(command)) => finish(command.run()),
        Command::Repo(command) => finish(command.run()),
        Command::Render(args) => finish(args.run()),
        Command::Manifests(args) => finish(args.run()),
        Command::Controller(args) => finish(controller::run(*args)),
        Command::Crds => finish(crds::print()),
        Command::Ytt(args) => ytt::run(*args),
        Command::Completion { shell } => finish(usage::print_completion::<Cli>(shell)),
    }
}
