//! Each test gets a namespace and a controller process of its own, which runs as the account that `config/` installs.
//! `hack/test` provides the cluster.
#![cfg(test)]

mod harness;
#[path = "../support/needs.rs"]
mod needs;

mod against_helm;
mod approval;
mod author_copy;
mod author_desk;
mod author_guide;
mod author_private;
mod author_push;
mod author_release;
mod author_render;
mod bad_input;
mod chart_crds;
mod chart_render;
mod charts;
mod cli;
mod cli_charts;
mod cli_migrate;
mod day_two;
mod day_two_dependencies;
mod day_two_failures;
mod day_two_metrics;
mod day_two_protection;
mod day_two_restarts;
mod deletion;
mod dependencies;
mod digests;
mod drift;
mod handover;
mod history;
mod hooks;
mod install;
mod keeping;
mod making_way;
mod memory;
mod metrics;
mod notifier;
mod options;
mod process;
mod published;
mod push;
mod readiness;
mod recovery;
mod released;
mod remote;
mod remote_limits;
mod replicas;
mod repository;
mod restore;
mod rollback;
mod schema;
mod secrecy;
mod selection;
mod signatures;
mod sources;
mod sources_servers;
mod status;
mod steps;
mod takeover;
mod uninstall;
mod values;
mod waiting;
