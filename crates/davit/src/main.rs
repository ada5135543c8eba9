//! The `davit` binary: argument parsing and terminal output only.

mod controller;
mod crds;
mod ytt;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A package install controller for Kubernetes that serves Carvel's packaging API.
#[derive(Parser)]
#[command(name = "davit", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Runs the controller, against the cluster in KUBECONFIG or the one it runs in
    #[command(after_help = "Example:\n  davit controller --listen 127.0.0.1:8080 --log-format json")]
    Controller(Box<controller::Args>),
    /// Prints the CustomResourceDefinitions
    #[command(after_help = "Example:\n  davit crds | kubectl apply --server-side -f -")]
    Crds,
    /// Renders ytt templates, with ytt's own flags
    Ytt(Box<ytt::Args>),
}

fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|command| command == "ytt") {
        return ytt::main();
    }
    match Cli::parse().command {
        Command::Controller(args) => finish(controller::run(*args)),
        Command::Crds => finish(crds::print()),
        Command::Ytt(args) => ytt::run(*args),
    }
}

type Outcome = Result<(), Box<dyn std::error::Error>>;

fn finish(outcome: Outcome) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    eprintln!("davit: {error}");
    ExitCode::FAILURE
}
