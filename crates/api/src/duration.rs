//! Durations in Go's notation, such as `1h30m`.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

const SECOND: u64 = 1_000_000_000;
const UNITS: [(&str, u64); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("µs", 1_000),
    ("μs", 1_000),
    ("ms", 1_000_000),
    ("s", SECOND),
    ("m", 60 * SECOND),
    ("h", 3600 * SECOND),
];

/// A non-negative duration that remembers how it was written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct GoDuration {
    text: String,
    value: Duration,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not a duration such as 30s, 10m or 1h30m")]
pub struct DurationError(String);

impl GoDuration {
    pub fn hours(hours: u32) -> Self {
        Self { text: format!("{hours}h"), value: Duration::from_secs(u64::from(hours) * 3600) }
    }

    pub fn get(&self) -> Duration {
        self.value
    }
}

fn parse_nanos(text: &str) -> Option<u64> {
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0u64;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let (_, scale) = UNITS.iter().find(|(name, _)| *name == unit)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
            return None;
        }
        let whole: u64 = if whole.is_empty() { 0 } else { whole.parse().ok()? };
        let fraction = fraction.bytes().rev().fold(0, |sum, digit| (sum + u64::from(digit - b'0') * scale) / 10);
        total = total.checked_add(whole.checked_mul(*scale)?)?.checked_add(fraction)?;
        rest = tail;
        if rest.is_empty() {
            return i64::try_from(total).is_ok().then_some(total);
        }
    }
}

impl FromStr for GoDuration {
    type Err = DurationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let nanos = parse_nanos(text).ok_or_else(|| DurationError(text.to_owned()))?;
        Ok(Self { text: text.to_owned(), value: Duration::from_nanos(nanos) })
    }
}

impl From<Duration> for GoDuration {
    fn from(value: Duration) -> Self {
        let seconds = value.as_secs();
        let mut text = String::new();
        if seconds >= 3600 {
            let _ = write!(text, "{}h", seconds / 3600);
        }
        if seconds >= 60 {
            let _ = write!(text, "{}m", seconds / 60 % 60);
        }
        let fraction = format!(".{:09}", value.subsec_nanos());
        let _ = write!(text, "{}{}s", seconds % 60, fraction.trim_end_matches('0').trim_end_matches('.'));
        Self { text, value }
    }
}

impl TryFrom<String> for GoDuration {
    type Error = DurationError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<GoDuration> for String {
    fn from(duration: GoDuration) -> Self {
        duration.text
    }
}

impl fmt::Display for GoDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl JsonSchema for GoDuration {
    fn schema_name() -> Cow<'static, str> {
        "GoDuration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "maxLength": 64,
            "x-kubernetes-validations": [{
                "rule": "self.matches('^[+]?(0|(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$') \
                         && duration(self) >= duration('0s')",
                "message": "must be a duration such as 30s, 10m or 1h30m",
            }],
        })
    }
}
