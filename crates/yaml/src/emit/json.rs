//! JSON as Go writes it: sorted keys and escaped HTML.

use super::Writer;
use crate::number::json_float;
use crate::{Error, ErrorKind, Limits, Value};

#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct JsonStyle {
    /// Spaces to a level; 0 writes one line.
    pub indent: usize,
    /// Leave `<`, `>` and `&` unescaped.
    pub keep_html: bool,
}

/// Writes one value as `ytt -o json` does. Every key must be a string.
pub fn to_json_text(value: &Value, style: JsonStyle, limits: &Limits) -> Result<String, Error> {
    let mut writer = Writer { out: Vec::new(), limits };
    writer.json(value, style, 0)?;
    writer.finish()
}

impl Writer<'_> {
    fn json(&mut self, value: &Value, style: JsonStyle, depth: usize) -> Result<(), Error> {
        self.admit(0, depth)?;
        let (brackets, mut members) = match value {
            Value::Float(number) if !number.is_finite() => return Err(ErrorKind::NotJson("infinity or NaN").into()),
            Value::Float(number) => {
                self.display(json_float(*number));
                return Ok(());
            }
            Value::String(text) => return self.json_string(text, style),
            Value::Sequence(items) => (b"[]", items.iter().map(|item| Ok((None, &item.value))).collect()),
            Value::Mapping(entries) => (
                b"{}",
                entries
                    .iter()
                    .map(|entry| match &entry.key {
                        Value::String(key) => Ok((Some(key), &entry.value)),
                        _ => Err(ErrorKind::NotJson("a key that is not a string")),
                    })
                    .collect::<Result<Vec<_>, _>>(),
            ),
            _ => return self.node(value, 0, depth),
        };
        let members = members.as_mut().map_err(|kind| *kind)?;
        members.sort_by_key(|(key, _)| *key);
        self.out.push(brackets[0]);
        for (position, (key, value)) in members.iter().enumerate() {
            if position > 0 {
                self.out.push(b',');
            }
            self.json_break(style, depth + 1);
            if let Some(key) = key {
                self.json_string(key, style)?;
                self.out.extend_from_slice(if style.indent > 0 { b": " } else { b":" });
            }
            self.json(value, style, depth + 1)?;
        }
        if !members.is_empty() {
            self.json_break(style, depth);
        }
        self.out.push(brackets[1]);
        Ok(())
    }

    fn json_break(&mut self, style: JsonStyle, depth: usize) {
        if style.indent > 0 {
            self.new_line(style.indent * depth);
        }
    }

    fn json_string(&mut self, text: &[u8], style: JsonStyle) -> Result<(), Error> {
        self.admit(text.len(), 0)?;
        self.out.push(b'"');
        for chunk in text.utf8_chunks() {
            let mut rest = chunk.valid();
            let is_special = |c| match c {
                '<' | '>' | '&' => !style.keep_html,
                _ => matches!(c, ..' ' | '"' | '\\' | '\u{2028}' | '\u{2029}'),
            };
            while let Some((at, c)) = rest.char_indices().find(|(_, c)| is_special(*c)) {
                self.admit(0, 0)?;
                self.out.extend_from_slice(&rest.as_bytes()[..at]);
                match c {
                    '"' | '\\' => self.out.extend([b'\\', c as u8]),
                    '\x08' | '\t' | '\n' | '\x0C' | '\r' => self.out.extend([b'\\', b"btn_fr"[c as usize - 8]]),
                    _ => self.display(format_args!("\\u{:04x}", c as u32)),
                }
                rest = &rest[at + c.len_utf8()..];
            }
            self.out.extend_from_slice(rest.as_bytes());
            self.admit(0, 0)?;
            chunk.invalid().iter().for_each(|_| self.out.extend_from_slice(b"\\ufffd"));
        }
        self.out.push(b'"');
        Ok(())
    }
}
