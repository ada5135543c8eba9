//! The values that a filled-in form gives.

use davit_api::Package;
use davit_client::{ValueRow, marks_secret, value_rows, values_schema};
use davit_yaml::Limits;
use serde_json::{Map, Number, Value};

use crate::state::quoted;
use crate::{Params, Problem};

pub(super) const MORE: &str = "more";
const SECRET_WORDS: [&str; 7] = ["password", "passwd", "passphrase", "secret", "token", "credential", "private"];

#[derive(PartialEq)]
pub(super) enum Input {
    Choice(Vec<Value>),
    Integer,
    Number,
    Text,
    Yaml,
}

impl Input {
    pub fn of(row: &ValueRow) -> Self {
        match (row.schema["enum"].as_array(), row.kind.trim_start_matches("null|").trim_end_matches("|null")) {
            (Some(choices), _) => Self::Choice(choices.clone()),
            (_, "boolean") => Self::Choice(vec![true.into(), false.into()]),
            (_, "integer") => Self::Integer,
            (_, "number") => Self::Number,
            (_, "string") => Self::Text,
            _ => Self::Yaml,
        }
    }

    /// An error never quotes the text, which may be a secret.
    fn read(&self, text: &str) -> Result<Value, &'static str> {
        let number = || text.trim().parse::<Number>().ok();
        match self {
            Self::Choice(all) => {
                all.iter().find(|it| Some(*it) == text.parse().ok().as_ref()).cloned().ok_or("one of its choices")
            }
            Self::Integer => number().filter(|it| !it.is_f64()).map(Into::into).ok_or("a whole number"),
            Self::Number => number().map(Into::into).ok_or("a number"),
            Self::Text => Ok(text.replace("\r\n", "\n").into()),
            Self::Yaml => yaml(text).ok_or("one YAML document"),
        }
    }
}

fn yaml(text: &str) -> Option<Value> {
    let documents = davit_yaml::parse(text.as_bytes(), &Limits::default()).ok()?;
    let mut documents: Vec<_> = documents.iter().map(|it| it.to_json().ok()).collect::<Option<_>>()?;
    documents.retain(|document| !document.is_null());
    (documents.len() <= 1).then(|| documents.pop().unwrap_or_default())
}

pub(super) fn field_name(row: &ValueRow) -> String {
    format!("value.{}", key(&row.path))
}

/// As `--set` takes it.
fn key(path: &[String]) -> String {
    Vec::from_iter(path.iter().map(|key| key.replace('.', r"\."))).join(".")
}

fn sounds_secret(key: &str) -> bool {
    let key = key.to_lowercase();
    let only_names_one = ["name", "namespace", "ref"].iter().any(|end| key.ends_with(end));
    !only_names_one && (SECRET_WORDS.iter().any(|word| key.contains(word)) || key.ends_with("key"))
}

pub(super) fn is_secret(row: &ValueRow) -> bool {
    row.is_secret || row.path.iter().any(|it| sounds_secret(it))
}

fn holds_secret(value: &Value) -> bool {
    match value {
        // The second is for a list of environment variables.
        Value::Object(map) => map.iter().any(|(key, value)| {
            sounds_secret(key) || (key == "name" && value.as_str().is_some_and(sounds_secret)) || holds_secret(value)
        }),
        Value::Array(items) => items.iter().any(holds_secret),
        Value::String(text) => url::Url::parse(text).is_ok_and(|url| url.password().is_some()),
        _ => false,
    }
}

/// One value that the user gave.
#[derive(Debug)]
pub(super) struct Given {
    path: Vec<String>,
    value: Value,
    /// It stays out of the preview, the command and the YAML for git.
    pub is_secret: bool,
}

impl Given {
    pub fn key(&self) -> String {
        key(&self.path)
    }

    /// For a shell, which stops if the variable is not set. A placeholder could end up as the password.
    pub fn flag_from_variable(&self) -> String {
        let flag = if self.value.is_string() { "--set-string" } else { "--set" };
        let variable = self.path.join("_").replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_uppercase();
        format!(r#" {flag} {}="${{VALUE_{variable}:?}}""#, quoted(&self.key()))
    }

    /// What follows `--set`.
    pub fn assignment(&self) -> String {
        let is_word = |text: &str| {
            text.starts_with(char::is_alphabetic)
                && text.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c))
                && !["true", "false", "null"].contains(&text)
        };
        match &self.value {
            Value::String(text) if is_word(text) => format!("{}={text}", self.key()),
            value => format!("{}={}", self.key(), as_yaml(value)),
        }
    }
}

/// JSON, with escapes for what YAML refuses or takes for a line break.
fn as_yaml(value: &Value) -> String {
    let escaped = |c: char| match c {
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
            format!("\\u{:04x}", u32::from(c))
        }
        _ => c.to_string(),
    };
    value.to_string().chars().map(escaped).collect()
}

pub(super) fn tree<'a>(given: impl Iterator<Item = &'a Given>) -> Value {
    let mut tree = Value::Object(Map::new());
    given.for_each(|it| place(&mut tree, &it.path, it.value.clone()));
    tree
}

fn place(tree: &mut Value, path: &[String], value: Value) {
    let Some((key, rest)) = path.split_first() else {
        *tree = value;
        return;
    };
    if !tree.is_object() {
        *tree = Map::new().into();
    }
    place(&mut tree[key], rest, value);
}

pub(super) fn read(package: &Package, form: &Params) -> Result<Vec<Given>, Problem> {
    let (rows, schema) = (value_rows(package), values_schema(package));
    let more = yaml(form.get(MORE)).filter(|it| it.is_object() || it.is_null());
    let mut tree = more.ok_or_else(|| Problem::new("More values must be one YAML map of keys to values."))?;
    for row in rows.iter().filter(|row| row.is_leaf()) {
        let text = form.get(&field_name(row));
        if !text.is_empty() {
            let wrong = |wanted| Problem::new(format!("The value of {} must be {wanted}.", row.key));
            place(&mut tree, &row.path, Input::of(row).read(text).map_err(wrong)?);
        }
    }
    let can_be_set = |key: &String| !key.is_empty() && !key.contains(['=', '[', '\\', '\0']);
    if let Some(key) = tree.as_object().into_iter().flat_map(Map::keys).find(|key| !can_be_set(key)) {
        return Err(Problem::new(format!(
            "The key {key:?} can only be given in a values file, with davit install -f."
        )));
    }
    let (mut given, mut pending) = (Vec::new(), vec![(Vec::new(), tree)]);
    while let Some((path, value)) = pending.pop() {
        match value {
            Value::Object(map) if !map.is_empty() && map.keys().all(can_be_set) => {
                pending.extend(map.into_iter().rev().map(|(key, value)| ([&path[..], &[key][..]].concat(), value)));
            }
            _ if path.is_empty() => {}
            value => {
                let is_marked = marks_secret(&schema, &path);
                let is_secret = is_marked || path.iter().any(|key| sounds_secret(key)) || holds_secret(&value);
                given.push(Given { is_secret: is_secret && !value.is_boolean() && !value.is_null(), path, value });
            }
        }
    }
    Ok(given)
}

#[cfg(test)]
mod tests {
    use davit_client::Values;
    use serde_json::json;

    use super::*;

    fn given(pairs: &[(&str, &str)]) -> Result<Vec<Given>, Problem> {
        let properties = json!({
            "count": {"type": "integer"}, "on": {"type": "boolean"}, "text": {"type": "string"},
            "pin": {"type": "string", "format": "password"}, "hosts": {"type": "array"},
            "users": {"items": {"properties": {"code": {"anyOf": [{"format": "password"}]}}}},
            "auth": {"writeOnly": true, "properties": {"user": {"type": "string"}}},
            "codes": {"properties": {"kind": {}}, "additionalProperties": {"format": "password"}},
            "a.b": {"properties": {"secretName": {"type": "string"}}},
        });
        let spec = json!({"refName": "", "version": "", "valuesSchema": {"openAPIv3": {"properties": properties}}});
        let package = serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap();
        let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        read(&package, &Params::parse(form.as_bytes()))
    }

    #[test]
    fn what_is_typed_is_what_the_install_gets() {
        let texts = [
            "true",
            "no",
            "1.10",
            "010",
            "a: b",
            "{x}",
            " x ",
            "a,b=c",
            "é😀",
            "\"",
            "a\nb\n",
            "#@ x",
            "\u{7f}\u{85}\u{2028}",
            "e1",
        ];
        for text in texts {
            let more = "\u{feff}---\r\ncount: 1\r\nfree: {x=y: [1]}\r\nnone: null\r\n";
            let form = [("value.text", text), ("value.count", " 3"), (r"value.a\.b.secretName", "s"), (MORE, more)];
            let given = given(&form).unwrap();
            let expected =
                json!({"text": text, "count": 3, "a.b": {"secretName": "s"}, "free": {"x=y": [1]}, "none": null});
            assert_eq!(tree(given.iter()), expected);
            let values = Values { set: given.iter().map(Given::assignment).collect(), ..Values::default() };
            let stored = values.over(Default::default()).unwrap().into_values().next().unwrap();
            assert_eq!(yaml(&String::from_utf8(stored).unwrap()).unwrap(), expected);
        }
    }

    #[test]
    fn a_mistake_names_its_field_and_not_its_text() {
        for (name, text) in [("value.count", "1.5"), ("value.on", "yes"), ("value.hosts", "[hunter"), (MORE, "hunter")]
        {
            let message = given(&[(name, text)]).unwrap_err().message.to_lowercase();
            assert!(message.contains(name.trim_start_matches("value.")) && !message.contains(text), "{message}");
        }
    }

    #[test]
    fn secrets_are_told_by_schema_name_and_shape() {
        let more =
            "{db: {password: x, url: 'pg://u:p@db', host: db}, env: [{name: API_TOKEN, value: x}], useToken: true}";
        let given = given(&[("value.pin", "1"), (r"value.a\.b.secretName", "s"), (MORE, more)]).unwrap();
        let mut secret = Vec::from_iter(given.iter().filter(|it| it.is_secret).map(Given::key));
        secret.sort();
        assert_eq!(secret, ["db.password", "db.url", "env", "pin"]);
    }

    #[test]
    fn a_mark_counts_within_a_list_on_a_map_and_for_keys_that_the_schema_does_not_name() {
        let more = "{auth: {realm: r}, codes: {kind: k, door: 1}, hosts: [a]}";
        let given = given(&[("value.users", "[{code: 1}]"), ("value.auth.user", "u"), (MORE, more)]).unwrap();
        let mut secret = Vec::from_iter(given.iter().filter(|it| it.is_secret).map(Given::key));
        secret.sort();
        assert_eq!(secret, ["auth.realm", "auth.user", "codes.door", "users"]);
    }
}
