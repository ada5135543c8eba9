//! Connections to API servers, and the identities that use them.

mod accounts;
mod clusters;
mod fence;
pub(crate) mod kubeconfig;
mod outages;
mod transport;

pub(crate) use accounts::{ACCOUNT_NOT_FOUND, Accounts};
pub(crate) use clusters::{Clusters, Connection, Destination};
pub(crate) use fence::Fence;
pub(crate) use transport::{Egress, connect};
