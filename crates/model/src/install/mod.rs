//! What a PackageInstall asks for: a version, and the App that runs it.

mod desired;
mod placeholders;
mod select;
mod values;

pub use self::desired::{
    DesiredApp, REF_NAME_ANNOTATION, VERSION_ANNOTATION, desired_app, package_version, with_controls,
};
pub use self::placeholders::{assign_placeholders, placeholder};
pub use self::select::{Catalog, SERVED_VERSION, refuse_downgrade, select};
