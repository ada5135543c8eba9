//! YAML 1.1 as ytt reads and writes it.
//!
//! ```
//! use davit_yaml::{Limits, parse, to_yaml};
//!
//! let limits = Limits::default();
//! let documents = parse(b"mode: 0644\nenabled: yes\nanswer: 'yes'\n", &limits)?;
//! assert_eq!(documents[0].to_json()?["mode"], 420);
//! assert_eq!(to_yaml(&documents, &limits)?, "mode: 420\nenabled: true\nanswer: \"yes\"\n");
//! # Ok::<(), davit_yaml::Error>(())
//! ```
//!
//! No error quotes the input, so one is safe to show for a file that holds secrets.

mod bom;
mod emit;
mod error;
mod json;
mod limits;
mod nodes;
mod number;
mod parse;
mod resolve;
mod scan;
mod text;
mod value;

pub use bom::{bytes_without_bom, without_bom};
pub use emit::{JsonStyle, to_json_text, to_yaml};
pub use error::{Error, ErrorKind};
pub use limits::Limits;
pub use nodes::{Node, Nodes, Origin};
pub use number::format_float;
pub use parse::{Comment, ParseOptions, Stream, parse, parse_stream};
pub use text::Text;
pub use value::Value;

/// Roughly the memory that parsing `text` will take. Nearly every node starts at a line break, a comma or a bracket.
pub fn parsed_bytes(text: &[u8], limits: &Limits) -> usize {
    const NODE_BYTES: usize = 128;
    let nodes = scan::count(text, |byte| (byte == b'\n') | (byte == b',') | (byte == b'[') | (byte == b'{'));
    text.len() + nodes.min(limits.nodes) * NODE_BYTES
}
