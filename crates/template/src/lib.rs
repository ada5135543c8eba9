//! An App's template steps: fetched files to documents.
//!
//! [`Renderer`] first turns the spec into a plan of self-contained steps, with every Secret, ConfigMap and downward
//! value filled in. The digest of that plan is the cache key. `chain` then runs the steps, one module to a kind.

mod budget;
mod chain;
mod context;
mod cue;
mod derived;
mod downward;
mod error;
mod helm;
mod input_digest;
mod kbld;
mod kustomize;
mod paths;
mod program;
mod receipt;
mod relocate;
mod rendered;
mod renderer;
mod schema;
mod secrecy;
mod sops;
mod stream;
mod values;
mod workers;
mod ytt;

pub use context::{ClusterNeeds, Context, cluster_needs};
pub use davit_ytt::Limits;
pub use error::{Error, ErrorKind};
pub use helm::{Account, Adopted, Reader};
pub use receipt::Receipt;
pub use relocate::{NamedImage, named_images};
pub use rendered::{ChartLayout, Image, Rendered};
pub use renderer::{ByFile, Renderer, Settings};
pub use schema::VALUES_TAG;
