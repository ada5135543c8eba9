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
mod removal;
mod render;
mod schema;
mod session;
mod setup;
mod status;
mod subject;
mod tree;

pub use catalog::{Catalog, Listing, Offered};
pub use error::{Error, Result};
pub use follow::{Ending, Update};
pub use history::{RunOutput, run_number};
pub use install::{Access, Change, Rbac, Request, Values};
pub use migrate::{Finding, Migration};
pub use objects::{Health, Object, Objects};
pub use removal::Removal;
pub use render::Difference;
pub use schema::{ValueRow, value_rows};
pub use session::{Connection, Session, is_name};
pub use status::{Setting, Status, Step};
pub use subject::{State, Subject};
pub use tree::{Branch, Twig};
