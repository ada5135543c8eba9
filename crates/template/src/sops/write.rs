//! The decrypted file as text. The YAML emitter cannot be used for all of it, as it writes no comments.

use base64::prelude::{BASE64_STANDARD, Engine};
use davit_yaml::Value;

use crate::Error;

/// Every key, dash and comment starts a line, and every scalar fits on one.
#[derive(Default)]
pub(super) struct Writer {
    text: String,
    values: usize,
    /// The document's `---` is still to be written.
    marker_due: bool,
}

impl Writer {
    pub(super) fn start_document(&mut self) {
        self.marker_due = true;
    }

    pub(super) fn end_document(&mut self) {
        self.marker_due = false;
    }

    pub(super) fn key(&mut self, key: &str, depth: usize) {
        self.marker();
        self.line(depth, &format!("{}:", quoted(key)));
    }

    pub(super) fn item(&mut self, depth: usize) {
        self.line(depth, "-");
    }

    /// sops drops the `---` that follows `#@data/values`, and ytt needs it.
    pub(super) fn comment(&mut self, text: &[u8], depth: usize) {
        let text = String::from_utf8_lossy(text);
        let marks_document = self.marker_due && matches!(text.trim(), "@data/values" | "@data/values-schema");
        if text.starts_with("@overlay/") {
            self.marker();
        }
        text.split(is_line_break).for_each(|line| self.line(depth, &format!("#{line}")));
        if marks_document {
            self.marker();
        }
    }

    pub(super) fn scalar(&mut self, value: &Value) -> Result<(), Error> {
        let text = match (value, value.as_str()) {
            (_, Some(text)) => quoted(text),
            (Value::String(bytes), None) => format!("!!binary {}", BASE64_STANDARD.encode(bytes.as_bytes())),
            _ => davit_yaml::to_yaml([value], &davit_yaml::Limits::default())?,
        };
        self.text.extend([" ", text.trim_end()]);
        self.values += 1;
        Ok(())
    }

    pub(super) fn empty(&mut self, is_mapping: bool, depth: usize) {
        self.line(depth, if is_mapping { "{}" } else { "[]" });
        self.values += 1;
    }

    /// How many scalars and empty collections have been written.
    pub(super) fn values(&self) -> usize {
        self.values
    }

    pub(super) fn finish(self) -> String {
        self.text + "\n"
    }

    fn marker(&mut self) {
        if std::mem::take(&mut self.marker_due) && !self.text.is_empty() {
            self.line(0, "---");
        }
    }

    fn line(&mut self, depth: usize, text: &str) {
        self.text.extend((!self.text.is_empty()).then_some('\n'));
        self.text.extend(std::iter::repeat_n("  ", depth).chain([text]));
    }
}

fn is_line_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn quoted(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            _ if c.is_control() || is_line_break(c) || matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}') => {
                out.push_str(&format!("\\u{:04x}", u32::from(c)));
            }
            _ => out.push(c),
        }
    }
    out + "\""
}
