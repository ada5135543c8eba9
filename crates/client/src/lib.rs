//! What the operators' commands do. Each acts with the caller's own rights, and none prints.

mod catalog;
mod control;
mod created;
mod defaults;
mod error;
mod follow;
mod history;
mod install;
mod migrate;
mod objects;
mod providers;
mod removal;
mod render;
mod schema;
mod session;
mod setup;
mod status;
mod subject;
mod tree;

pub use catalog::{Catalog, Listing, Offered};
pub use davit_deploy::{Health, LiveObject, PlannedRemoval};
pub use davit_model::Reason;
pub use davit_model::rights::subject_of;
pub use error::{Error, Result};
pub use follow::{Ending, Update};
pub use history::{RunOutput, run_number};
pub use install::{Access, Change, ChartAddress, Rbac, Request, Values};
pub use migrate::{Finding, Migration};
pub use objects::Objects;
pub use removal::Removal;
pub use render::Difference;
pub use schema::{ValueRow, value_rows};
pub use session::{Connection, Session, is_name};
pub use status::{Setting, Status, Step};
pub use subject::{InstallState, Subject};
pub use tree::{Branch, Need};
