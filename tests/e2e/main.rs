//! Each test gets a namespace and a controller process of its own, which runs as the account that `config/` installs.
//! `hack/test` provides the cluster.
#![cfg(test)]

mod harness;

mod bad_input;
mod deletion;
mod drift;
mod install;
mod options;
mod process;
mod published;
mod remote;
mod schema;
mod selection;
mod status;
