//! Each test gets a namespace and a controller process of its own, which runs as the account that `config/` installs.
//! `hack/test` provides the cluster.
#![cfg(test)]

mod harness;

mod approval;
mod bad_input;
mod deletion;
mod dependencies;
mod drift;
mod history;
mod install;
mod options;
mod process;
mod published;
mod remote;
mod replicas;
mod repository;
mod rollback;
mod schema;
mod selection;
mod signatures;
mod sources;
mod sources_servers;
mod status;
mod steps;
mod takeover;
mod values;
