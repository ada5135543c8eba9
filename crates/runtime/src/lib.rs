//! What any controller needs: work queues, leader election, shards, watches, stores and status writing.
//!
//! Nothing here knows what an App is.

mod accounts;
mod election;
mod events;
mod fence;
mod freshness;
mod key;
mod outages;
mod permits;
mod queue;
mod raw;
mod shard;
mod status;
mod store;
mod tasks;
mod transport;
mod watch;

pub use accounts::{Accounts, request_token};
pub use election::Election;
pub use events::{Event, Tell, announce, record_event};
pub use freshness::Freshness;
pub use key::Key;
pub use permits::{Permit, Permits, Urgency};
pub use queue::{Dispatcher, Inbox, Next, Queue, Reconciler};
pub use raw::Raw;
pub use raw::{FIELD_MANAGER, post_params, version_of};
pub use shard::Shard;
pub use status::write_status;
pub use store::{Layout, Part, Store, Stored};
pub use tasks::{lock, task_failure};
pub use transport::{Egress, connect};
pub use watch::{Watch, warn_of_list};
