//! Connections to API servers, and the identities that use them.

mod accounts;
mod clusters;
mod kubeconfig;
mod transport;

pub(crate) use accounts::{ACCOUNT_NOT_FOUND, Accounts};
pub(crate) use clusters::{Clusters, Connection, Destination};
pub(crate) use transport::connect;
