//! Helm's notation for `--set` and its kin: `a.b[0].c=1,d={x,y}`, where `\` takes the meaning from the next character.

use serde_json::{Map, Value};

/// Helm's own limits.
const MAX_INDEX: usize = 65_536;
const MAX_LEVELS: usize = 31;
/// For all lists of one flag, since each index can ask for a long one.
const MAX_SLOTS: usize = 4 * MAX_INDEX;

/// How the text after `=` is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flag {
    Json,
    Set,
    String,
    File,
    Literal,
}

#[derive(Clone, Debug, PartialEq)]
enum Part {
    Key(String),
    Index(usize),
}

pub(super) struct Assignment {
    path: Vec<Part>,
    pub(super) value: Value,
}

/// No message quotes the text, which may be a password.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Problem {
    #[error("takes KEY=VALUE, several with commas between; write a comma inside a value as \\,")]
    NoValue,
    #[error("has an empty key")]
    EmptyKey,
    #[error("has a list index that is not a number from 0 to {MAX_INDEX} in brackets")]
    BadIndex,
    #[error("has a key of more than {MAX_LEVELS} parts, or makes lists of over {MAX_SLOTS} items")]
    TooLarge,
    #[error("has a list with no closing }}")]
    OpenList,
    #[error("has a value that is not JSON")]
    NotJson,
}

impl Flag {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Json => "--set-json",
            Self::Set => "--set",
            Self::String => "--set-string",
            Self::File => "--set-file",
            Self::Literal => "--set-literal",
        }
    }

    /// With [`Flag::File`], each value is the path.
    pub(super) fn parse(self, text: &str) -> Result<Vec<Assignment>, Problem> {
        let (mut reader, mut assignments) = (Reader { flag: self, rest: text, slots: 0 }, Vec::new());
        if self == Self::Json && text.trim_start().starts_with('{') {
            leaves(&mut Vec::new(), serde_json::from_str(text).map_err(|_| Problem::NotJson)?, &mut assignments);
            return Ok(assignments);
        }
        while !reader.rest.is_empty() {
            assignments.push(Assignment { path: reader.path()?, value: reader.value()? });
        }
        Ok(assignments)
    }
}

/// A whole object is merged in, as a file would be.
fn leaves(path: &mut Vec<Part>, value: Value, found: &mut Vec<Assignment>) {
    match value {
        Value::Object(fields) if path.is_empty() || !fields.is_empty() => {
            for (key, field) in fields {
                path.push(Part::Key(key));
                leaves(path, field, found);
                path.pop();
            }
        }
        value => found.push(Assignment { path: path.clone(), value }),
    }
}

struct Reader<'a> {
    flag: Flag,
    rest: &'a str,
    slots: usize,
}

impl Reader<'_> {
    /// The text up to one of `stops`, and which it was.
    fn until(&mut self, stops: &str) -> (String, Option<char>) {
        let (mut text, mut chars, is_literal) = (String::new(), self.rest.chars(), self.flag == Flag::Literal);
        let stop = loop {
            match chars.next() {
                Some(',') if is_literal => text.push(','),
                Some('\\') if !is_literal => text.extend(chars.next()),
                Some(c) if !stops.contains(c) => text.push(c),
                stop => break stop,
            }
        };
        self.rest = chars.as_str();
        (text, stop)
    }

    fn skip(&mut self, wanted: char) -> bool {
        self.rest.strip_prefix(wanted).inspect(|rest| self.rest = rest).is_some()
    }

    /// Also takes the `=`.
    fn path(&mut self) -> Result<Vec<Part>, Problem> {
        let mut path = Vec::new();
        loop {
            let (key, mut stop) = self.until(".[=,");
            if matches!(stop, None | Some(',')) {
                return Err(Problem::NoValue);
            }
            path.push(Some(key).filter(|key| !key.is_empty()).map(Part::Key).ok_or(Problem::EmptyKey)?);
            while stop == Some('[') {
                let index = self.until("]").0.parse().ok().filter(|index| *index <= MAX_INDEX);
                let (index, after) = (index.ok_or(Problem::BadIndex)?, self.until(".[="));
                stop = Some(after.1.filter(|_| after.0.is_empty()).ok_or(Problem::BadIndex)?);
                self.slots += index;
                path.push(Part::Index(index));
            }
            if path.len() > MAX_LEVELS || self.slots > MAX_SLOTS {
                return Err(Problem::TooLarge);
            }
            if stop == Some('=') {
                return Ok(path);
            }
        }
    }

    /// Also takes the comma after it.
    fn value(&mut self) -> Result<Value, Problem> {
        if self.flag == Flag::Literal {
            return Ok(std::mem::take(&mut self.rest).into());
        }
        if self.flag == Flag::Json {
            return self.json();
        }
        if !self.skip('{') {
            let (text, _) = self.until(",");
            return Ok(self.scalar(text));
        }
        let mut items = Vec::new();
        loop {
            let (text, stop) = self.until(",}");
            items.push(self.scalar(text));
            if stop.ok_or(Problem::OpenList)? == '}' {
                self.skip(',');
                return Ok(items.into());
            }
        }
    }

    /// Nothing stands for null.
    fn json(&mut self) -> Result<Value, Problem> {
        self.rest = self.rest.trim_start();
        let mut value = Value::Null;
        if !self.rest.is_empty() && !self.rest.starts_with(',') {
            let mut values = serde_json::Deserializer::from_str(self.rest).into_iter();
            value = values.next().and_then(Result::ok).ok_or(Problem::NotJson)?;
            self.rest = self.rest[values.byte_offset()..].trim_start();
        }
        self.skip(',');
        Ok(value)
    }

    /// `1.5` and `007` stay text.
    fn scalar(&self, text: String) -> Value {
        if self.flag != Flag::Set {
            return text.into();
        }
        match (text.to_ascii_lowercase().as_str(), text.parse::<i64>()) {
            ("true", _) => true.into(),
            ("false", _) => false.into(),
            ("null", _) => Value::Null,
            (_, Ok(number)) if text == "0" || !text.starts_with('0') => number.into(),
            _ => text.into(),
        }
    }
}

impl Assignment {
    /// `files` are the values beneath `tree`. A list replaces the one beneath it, so one item is set in a copy of that.
    pub(super) fn apply(self, tree: &mut Value, files: &Value) {
        let (mut place, mut beneath) = (tree, Some(files));
        for (part, next) in self.path.iter().zip(self.path.iter().skip(1).map(Some).chain([None])) {
            place = match part {
                Part::Key(key) => {
                    if !place.is_object() {
                        *place = Map::new().into();
                    }
                    beneath = beneath.and_then(|it| it.get(key));
                    if let (None, Some(Part::Index(_)), Some(list)) = (place.get(key), next, beneath) {
                        place[key] = list.clone();
                    }
                    &mut place[key]
                }
                Part::Index(index) => {
                    let mut items = if let Value::Array(items) = place.take() { items } else { Vec::new() };
                    items.resize(items.len().max(index + 1), Value::Null);
                    (*place, beneath) = (items.into(), None);
                    &mut place[*index]
                }
            };
        }
        *place = self.value;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn set(flag: Flag, text: &str, files: &Value) -> Result<Value, Problem> {
        let mut tree = Value::Null;
        flag.parse(text)?.into_iter().for_each(|assignment| assignment.apply(&mut tree, files));
        Ok(tree)
    }

    #[test]
    fn one_item_of_a_files_list_changes_and_the_others_stay() {
        let files = json!({"a": {"l": [{"x": 1, "y": 2}, "b"], "other": 1}});
        let tree = set(Flag::Set, "a.l[0].x=3,a.l[3]=d", &files).unwrap();
        assert_eq!(tree, json!({"a": {"l": [{"x": 3, "y": 2}, "b", null, "d"]}}));
    }

    #[test]
    fn what_is_malformed_or_huge_is_refused() {
        for (text, problem) in [
            ("a", Problem::NoValue),
            ("a=pass,word", Problem::NoValue),
            ("a..b=1", Problem::EmptyKey),
            ("a[-1]=1", Problem::BadIndex),
            ("a[65537]=1", Problem::BadIndex),
            ("a[0]b=1", Problem::BadIndex),
            ("a={x", Problem::OpenList),
            (&format!("{}a=1", "a.".repeat(40)), Problem::TooLarge),
            (&format!("a{}=1", "[65536]".repeat(5)), Problem::TooLarge),
        ] {
            assert_eq!(set(Flag::Set, text, &Value::Null), Err(problem), "{text}");
        }
    }

    #[test]
    fn escaped_text_arrives_whole_and_nothing_panics() {
        let mut dice = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut word = || {
                String::from_iter(
                    (0..dice.usize(1..8)).filter_map(|_| dice.choice(Vec::from_iter("a1é.,=[]{}\\\" ".chars()))),
                )
            };
            let (key, value) = (word(), word());
            let [left, right] = [&key, &value].map(|text| String::from_iter(text.chars().flat_map(|c| ['\\', c])));
            assert_eq!(set(Flag::String, &format!("{left}={right}"), &Value::Null), Ok(json!({&key: value})));
            for flag in [Flag::Json, Flag::Set, Flag::Literal] {
                let _ = set(flag, &format!("{key}={value}"), &json!({"a": [1]}));
            }
        }
    }
}
