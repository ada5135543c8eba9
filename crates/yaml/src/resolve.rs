//! What an unquoted scalar means.

use base64::Engine;

use crate::{ErrorKind, Text, Value};

/// The value of a plain scalar, or `None` for a string.
#[inline]
pub(crate) fn non_string(text: &[u8]) -> Option<Value> {
    match text.first() {
        None => Some(Value::Null),
        Some(b'0'..=b'9' | b'+' | b'-' | b'.') => number(std::str::from_utf8(text).ok()?),
        Some(_) if text.len() > 5 => None,
        Some(_) => match text {
            b"y" | b"Y" | b"yes" | b"Yes" | b"YES" | b"true" | b"True" | b"TRUE" | b"on" | b"On" | b"ON" => {
                Some(Value::Bool(true))
            }
            b"n" | b"N" | b"no" | b"No" | b"NO" | b"false" | b"False" | b"FALSE" | b"off" | b"Off" | b"OFF" => {
                Some(Value::Bool(false))
            }
            b"~" | b"null" | b"Null" | b"NULL" => Some(Value::Null),
            _ => None,
        },
    }
}

fn number(text: &str) -> Option<Value> {
    match text {
        ".nan" | ".NaN" | ".NAN" => return Some(Value::Float(f64::NAN)),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => return Some(Value::Float(f64::INFINITY)),
        "-.inf" | "-.Inf" | "-.INF" => return Some(Value::Float(f64::NEG_INFINITY)),
        _ => {}
    }
    if !text.contains('_') {
        return integer(text).or_else(|| float(text));
    }
    let is_digit = |part: Option<char>| part.is_some_and(|c| c.is_ascii_digit());
    let separates =
        |(at, _): (usize, &str)| is_digit(text[..at].chars().last()) && is_digit(text[at + 1..].chars().next());
    if text.starts_with('.') && !text.match_indices('_').all(separates) {
        return None;
    }
    number(&text.replace('_', "")).filter(|value| !matches!(value, Value::Float(number) if !number.is_finite()))
}

fn integer(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => (10, unsigned),
    };
    let size = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    match text.as_bytes().first() {
        Some(b'-') => 0i64.checked_sub_unsigned(size).map(Value::Int),
        Some(b'+') => i64::try_from(size).ok().map(Value::Int),
        _ => Some(size.into()),
    }
}

fn float(text: &str) -> Option<Value> {
    text.parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Float)
}

/// Whether some YAML 1.1 reader would take this text, unquoted, for anything but a string.
pub(crate) fn needs_quotes(text: &[u8]) -> bool {
    non_string(text).is_some()
        || (matches!(text[0], b'0'..=b'9' | b'+' | b'-') && (is_base_60(text) || is_timestamp(text)))
}

fn is_base_60(text: &[u8]) -> bool {
    let text = text.strip_prefix(b"+").or(text.strip_prefix(b"-")).unwrap_or(text);
    let digits = |part: &[u8]| part.iter().all(|byte| byte.is_ascii_digit() || *byte == b'_');
    let mut halves = text.splitn(2, |byte| *byte == b'.');
    let whole = halves.next().unwrap_or_default();
    let mut parts = whole.split(|byte| *byte == b':');
    whole.contains(&b':')
        && parts.next().is_some_and(|first| first.first().is_some_and(u8::is_ascii_digit) && digits(first))
        && parts.all(|part| matches!(part, [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']))
        && halves.all(digits)
}

fn is_timestamp(text: &[u8]) -> bool {
    fn field(text: &mut &[u8], before: &[u8], widths: std::ops::RangeInclusive<usize>, max: u32) -> Option<u32> {
        let rest = text.strip_prefix(before)?;
        let (digits, rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        *text = rest;
        let value =
            widths.contains(&digits.len()).then(|| digits.iter().fold(0, |sum, d| sum * 10 + u32::from(d - b'0')));
        value.filter(|value| *value <= max)
    }
    let check = |mut rest: &[u8]| {
        let rest = &mut rest;
        let year = field(rest, b"", 4..=4, 9999)?;
        let days = match field(rest, b"-", 1..=2, 12)? {
            0 => return None,
            2 => 28 + u32::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        field(rest, b"-", 1..=2, days).filter(|day| *day > 0)?;
        let Some(&separator) = rest.first() else { return Some(true) };
        field(rest, &[separator], 1..=2, 23)?;
        field(rest, b":", 1..=2, 59)?;
        field(rest, b":", 1..=2, 59)?;
        if let [b'.' | b',', b'0'..=b'9', ..] = rest {
            *rest = &rest[1 + rest[1..].iter().take_while(|byte| byte.is_ascii_digit()).count()..];
        }
        match (separator, *rest) {
            (b' ', []) | (b'T' | b't', b"Z") => Some(true),
            (b'T' | b't', &[sign @ (b'+' | b'-'), ..]) => {
                field(rest, &[sign], 2..=2, 24)?;
                field(rest, b":", 2..=2, 60).map(|_| rest.is_empty())
            }
            _ => None,
        }
    };
    check(text).unwrap_or(false)
}

/// Refuses a plain scalar that ytt's strict subset finds ambiguous.
pub(crate) fn check_strict(text: &[u8], value: Option<&Value>) -> Result<(), ErrorKind> {
    let whole = |part: &[u8]| matches!(part, [b'0'] | [b'1'..=b'9', ..]) && part.iter().all(u8::is_ascii_digit);
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let problem = match value {
        Some(Value::Null) if matches!(text, b"" | b"null") => return Ok(()),
        Some(Value::Bool(_)) if matches!(text, b"true" | b"false") => return Ok(()),
        Some(Value::Int(_) | Value::UInt(_)) if whole(unsigned) => return Ok(()),
        Some(Value::Float(_)) if !whole(unsigned) => {
            let mantissa = unsigned.split(|byte| matches!(byte, b'e' | b'E')).next().unwrap_or_default();
            let mut parts = mantissa.split(|byte| *byte == b'.');
            if parts.next().is_some_and(whole)
                && parts.all(|part| !part.is_empty() && part.iter().all(u8::is_ascii_digit))
            {
                return Ok(());
            }
            "this number is ambiguous: write it in decimal, or quote it"
        }
        Some(Value::Null) => "this value is ambiguous: write null, or quote it",
        Some(Value::Bool(_)) => "this value is ambiguous: write true or false, or quote it",
        Some(_) => "this number is ambiguous: write it in decimal, or quote it",
        None if is_timestamp(text) => "a timestamp is ambiguous: quote it",
        None if text.iter().any(u8::is_ascii_whitespace) => "strings with whitespace must be explicitly quoted",
        None if text.contains(&b':') => "strings with a colon must be explicitly quoted",
        None if text.windows(3).any(|part| part == b"---") => "strings with a triple dash must be explicitly quoted",
        None => return Ok(()),
    };
    Err(ErrorKind::Strict(problem))
}

/// The value of a scalar with an explicit tag. Tags that YAML does not define give a string.
pub(crate) fn tagged(tag: &[u8], text: Text) -> Result<Value, ErrorKind> {
    let name = tag.strip_prefix(b"!!").or_else(|| tag.strip_prefix(b"!<tag:yaml.org,2002:")?.strip_suffix(b">"));
    let value = match (name.unwrap_or_default(), non_string(&text)) {
        (b"null", Some(value @ Value::Null))
        | (b"bool", Some(value @ Value::Bool(_)))
        | (b"int", Some(value @ (Value::Int(_) | Value::UInt(_))))
        | (b"float", Some(value @ Value::Float(_))) => Some(value),
        (b"float", Some(Value::Int(number))) => Some(Value::Float(number as f64)),
        (b"null" | b"bool" | b"int" | b"float", _) => None,
        (b"timestamp", _) => is_timestamp(&text).then_some(Value::String(text)),
        (b"binary", _) => {
            let packed: Vec<u8> = text.iter().copied().filter(|byte| *byte != b'\n').collect();
            base64::prelude::BASE64_STANDARD.decode(packed).ok().map(|bytes| Value::String(Text::new(&bytes)))
        }
        _ => Some(Value::String(text)),
    };
    value.ok_or(ErrorKind::Syntax("the value does not fit its tag"))
}
