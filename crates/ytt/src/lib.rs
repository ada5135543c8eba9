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
//!
//! The layers, from the bottom:
//!
//! | Module | Job |
//! |---|---|
//! | `template` | Compiles a file to a program, and builds YAML or text as that runs. Static subtrees are shared. |
//! | `convert`, `fragment`, `sharing`, `structure` | YAML trees as Starlark values, and back. |
//! | `overlay`, `schema` | Operations on YAML trees. |
//! | `modules` | What `load("@ytt:...")` gives. |
//! | `library` | One library's run: schema, data values, templates, overlays. |
//! | `session`, `report` | The state of one render, and its errors as text. |

mod annotation;
mod cache;
mod convert;
mod error;
mod files;
mod fragment;
mod input;
mod library;
mod limits;
mod modules;
mod output;
mod overlay;
mod redact;
mod render;
mod report;
mod schema;
mod session;
mod sharing;
mod structure;
mod template;

pub use cache::Cache;
pub use davit_starlark::Limit;
pub use davit_yaml::Value;
pub use error::Error;
pub use input::{DataValues, File, FileMark, Input, Mode, Options, sort_directory};
pub use limits::Limits;
pub use output::{Output, OutputFile};

/// The ytt version that `version.require_at_least` is checked against.
pub const YTT_VERSION: &str = "0.53.2";

/// Renders the input as `ytt` would.
pub fn render(input: &Input, limits: &Limits, cache: &Cache) -> Result<Output, Error> {
    stacker::grow(davit_starlark::STACK_BYTES, || render::run(input, limits, cache))
}
