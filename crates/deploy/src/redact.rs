//! Keeps the values of a render's Secrets out of text that comes from elsewhere.

use std::collections::HashSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::names;
use crate::object::Object;

const MARK: &str = "<hidden>";
/// Shorter values, such as `true`, would turn up in any text by chance.
const DISTINCTIVE: usize = 6;

#[derive(Default)]
pub(crate) struct Redactor {
    /// Longest first, so that no value is left half hidden by a shorter one inside it.
    values: Vec<String>,
}

impl Redactor {
    pub(crate) fn new<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Self {
        Self::default().with(objects)
    }

    /// Also hides the values of the Secrets among `objects`.
    pub(crate) fn with<'a>(&self, objects: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut values = self.values.clone();
        let secrets = objects.into_iter().filter(|object| object.is(names::SECRET));
        for (_, encoded) in secrets.flat_map(|secret| secret["data"].entries()) {
            values.push(encoded.text().to_owned());
            let plain = BASE64_STANDARD.decode(encoded.text()).unwrap_or_default();
            let plain = String::from_utf8_lossy(&plain);
            // As messages quote it, and as YAML lays it out.
            values.push(Value::from(plain.trim()).to_string().trim_matches('"').to_owned());
            values.push(plain.trim().to_owned());
            values.extend(plain.lines().map(str::trim).filter(|line| line.len() >= 16).map(Into::into));
        }
        values.retain(|value| !value.is_empty());
        values.sort_unstable_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
        values.dedup();
        Self { values }
    }

    /// For text about any object.
    pub(crate) fn clean(&self, text: &str) -> String {
        let values = self.values.iter().take_while(|value| value.len() >= DISTINCTIVE);
        // With many values and a long text, one pass that rules most out beats a scan for each.
        let mut absent: HashSet<&[u8]> = HashSet::new();
        if self.values.len() > 256 && text.len() > 4096 {
            absent.extend(values.clone().map(String::as_str).map(middle));
            for window in text.as_bytes().windows(DISTINCTIVE) {
                absent.remove(window);
            }
        }
        let mut text = text.to_owned();
        for value in values {
            if !absent.contains(middle(value)) && text.contains(value.as_str()) {
                text = text.replace(value.as_str(), MARK);
            }
        }
        text
    }

    /// For text about `object`. If that is a Secret, its short values go too, where they stand as words.
    pub(crate) fn clean_about(&self, object: &Value, text: &str) -> String {
        let mut text = self.clean(text);
        for value in Self::new([object]).values.iter().filter(|value| value.len() < DISTINCTIVE) {
            let starts: Vec<usize> = text.match_indices(value.as_str()).map(|(start, _)| start).collect();
            for start in starts.into_iter().rev() {
                let end = start + value.len();
                if !text[..start].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric) {
                    text.replace_range(start..end, MARK);
                }
            }
        }
        text
    }
}

/// Values often share their start or their end.
fn middle(value: &str) -> &[u8] {
    let start = value.len().saturating_sub(DISTINCTIVE) / 2;
    value.as_bytes().get(start..start + DISTINCTIVE).unwrap_or_default()
}
