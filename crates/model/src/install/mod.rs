//! What a PackageInstall asks for: a version, and the App that runs it.

mod candidate;
mod chart;
mod desired;
pub mod holders;
mod placeholders;
pub mod repositories;
mod select;
mod values;

pub use self::candidate::{Candidate, Offered};
pub use self::chart::{ChartAdvice, ChartDetails, ChartVersion, HELM_SET_KEY, chart_source, chart_version_of};
pub use self::desired::{
    DesiredApp, REF_NAME_ANNOTATION, VERSION_ANNOTATION, desired_app, package_version, with_controls,
};
pub use self::placeholders::{assign_placeholders, placeholder};
pub use self::select::{
    Catalog, DOWNGRADE_AT, Obstacle, SERVED_VERSION, checks_kubernetes, refuse_downgrade, select, wanted,
};
