//! ytt templates, data values, schemas, overlays and libraries, in memory.
//!
//! ```
//! use davit_ytt::{Cache, DataValues, File, Input, Limits, render};
//!
//! let mut input = Input::default();
//! input.files.push(File::new("app.yml", "#@ load('@ytt:data', 'data')\nname: #@ data.values.name\n"));
//! input.data_values.push(DataValues::file(File::new("values.yml", "name: web\n").secret()));
//! let output = render(&input, &Limits::default(), &Cache::default())?;
//! assert_eq!(output.to_yaml()?, "name: web\n");
//! # Ok::<(), davit_ytt::Error>(())
//! ```
//!
//! [`render`] does no I/O and runs on a stack of its own, so any thread can call it. It blocks.

mod cache;
mod error;
mod input;
mod limits;
mod output;

pub use cache::Cache;
pub use davit_yaml::Value;
pub use error::Error;
pub use input::{DataValues, File, FileMark, Input, Mode, Options, sort_directory};
pub use limits::Limits;
pub use output::{Output, OutputFile};

/// The ytt version that `version.require_at_least` is checked against.
pub const YTT_VERSION: &str = "0.52.0";

/// Renders the input as `ytt` would.
pub fn render(input: &Input, limits: &Limits, cache: &Cache) -> Result<Output, Error> {
    let _ = (input, limits, cache);
    Err(Error::new("the renderer is not built yet".into(), None))
}
