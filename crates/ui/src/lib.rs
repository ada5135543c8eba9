//! The pages that `davit ui` serves. They act through `davit-client`, with the user's own rights.

mod action;
mod assets;
mod board;
mod catalogue;
mod guard;
mod install;
mod layout;
mod link;
mod local;
mod overview;
mod params;
mod parts;
mod paths;
mod pulse;
mod reply;
mod rollout;
mod server;
mod state;

use params::Params;
use reply::{Done, Page, Part, Problem};
pub use server::{Error, Options, Server};
use state::Ui;
