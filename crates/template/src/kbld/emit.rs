//! YAML as kbld writes it into a string: ytt's style, but with sorted keys and long text folded.
//!
//! The bytes matter. A ConfigMap that differs from kapp-controller's gets a new version, which restarts its Pods.

use serde_json::Value;

use crate::Error;
use crate::budget::Budget;

const FOLD_AFTER_COLUMN: usize = 80;

pub(super) fn yaml(document: &Value, budget: &mut Budget) -> Result<String, Error> {
    let mut writer = Writer { out: String::new(), limits: budget.yaml_limits(), budget };
    writer.node(document, if is_block(document) { 0 } else { 2 })?;
    Ok(writer.out)
}

struct Writer<'a> {
    out: String,
    limits: davit_yaml::Limits,
    budget: &'a mut Budget,
}

fn is_block(value: &Value) -> bool {
    value.as_object().is_some_and(|entries| !entries.is_empty())
        || value.as_array().is_some_and(|items| !items.is_empty())
}

impl Writer<'_> {
    /// Writes `value` from the current column to the end of its last line. Its further lines start at `indent`.
    fn node(&mut self, value: &Value, indent: usize) -> Result<(), Error> {
        match value {
            Value::Array(items) if is_block(value) => items.iter().try_for_each(|item| {
                self.push(indent, "- ")?;
                self.node(item, indent + 2)
            }),
            Value::Object(entries) if is_block(value) => {
                let mut entries = Vec::from_iter(entries);
                entries.sort_by_cached_key(|(key, _)| natural_order(key));
                entries.into_iter().try_for_each(|(key, value)| self.entry(key, value, indent))
            }
            _ => self.scalar(value.into(), indent),
        }
    }

    fn entry(&mut self, key: &str, value: &Value, indent: usize) -> Result<(), Error> {
        let probe = davit_yaml::to_yaml([&davit_yaml::Value::mapping([(key, davit_yaml::Value::Null)])], &self.limits)?;
        let Some(written) = probe.strip_suffix(" null\n").filter(|written| !written.starts_with("? ")) else {
            self.push(indent, "? ")?;
            self.scalar(key.into(), indent + 2)?;
            self.push(indent, ": ")?;
            return self.node(value, indent + 2);
        };
        self.push(indent, written)?;
        self.push(indent, if is_block(value) { "\n" } else { " " })?;
        self.node(value, if value.is_array() && is_block(value) { indent } else { indent + 2 })
    }

    fn scalar(&mut self, value: davit_yaml::Value, indent: usize) -> Result<(), Error> {
        let text = davit_yaml::to_yaml([&value], &self.limits)?;
        if !text.starts_with('|') {
            return self.folded(&text, indent);
        }
        text.split_inclusive('\n').try_for_each(|line| match line.strip_prefix("  ") {
            Some(content) => self.push(indent, content),
            None => self.push(0, line),
        })
    }

    /// Breaks the line at the first space past the fold column that can be read back as a space.
    fn folded(&mut self, text: &str, indent: usize) -> Result<(), Error> {
        let quote = text.chars().next().filter(|first| matches!(first, '"' | '\''));
        let mut column = self.out.rsplit('\n').next().map_or(0, |line| line.chars().count());
        for (at, c) in text.char_indices() {
            let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
            let at_edge = quote.is_some() && (at == 1 || after.len() == "'\n".len());
            let more_spaces = after.starts_with(' ');
            let can_fold = c == ' ' && !before.ends_with(' ') && !at_edge && (!more_spaces || quote == Some('"'));
            if can_fold && column > FOLD_AFTER_COLUMN {
                self.push(0, "\n")?;
                self.push(indent, if more_spaces { "\\" } else { "" })?;
                column = indent + usize::from(more_spaces);
            } else {
                self.push(0, c.encode_utf8(&mut [0; 4]))?;
                column += 1;
            }
        }
        Ok(())
    }

    /// Appends `text`, indented if it starts a line.
    fn push(&mut self, indent: usize, text: &str) -> Result<(), Error> {
        let spaces = if self.out.ends_with('\n') { indent } else { 0 };
        self.budget.allocate(spaces + text.len())?;
        self.out.extend(std::iter::repeat_n(' ', spaces));
        self.out.push_str(text);
        Ok(())
    }
}

/// Punctuation, then numbers by value, then letters.
fn natural_order(key: &str) -> Vec<(u8, u128, usize)> {
    let mut order = Vec::new();
    for c in key.chars() {
        match (c.to_digit(10).map(u128::from), order.last_mut()) {
            (Some(digit), Some((1, number, digits))) => {
                (*number, *digits) = (u128::saturating_mul(*number, 10).saturating_add(digit), *digits + 1);
            }
            (Some(digit), _) => order.push((1, digit, 1)),
            (None, _) => order.push((if c.is_alphabetic() { 2 } else { 0 }, u128::from(c), 0)),
        }
    }
    order
}
