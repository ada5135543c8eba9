//! Fetch, template and plan, in that order, for the controller and the command line alike.
//!
//! Nothing here writes to a cluster.

mod adoption;
mod chart;
mod charts;
pub mod config;
pub mod context;
pub mod kubeconfig;
mod parts;
mod receipt;
mod render;
mod request;
pub mod rights;
mod settings;
mod sources;
mod steps;
pub mod stored;
pub mod stored_values;
mod upgrade_defaults;

pub use chart::{ChartRequest, Kept, Templated};
pub use charts::{ChartError, ChartQuery};
pub use render::Render;
pub use request::RenderRequest;
pub use settings::Settings;
pub use sources::sources;
pub use steps::Pipeline;
