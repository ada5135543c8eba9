//! Keeps secret values out of text that comes from elsewhere.

mod matcher;

use std::collections::HashSet;
use std::fmt;
use std::sync::{Arc, OnceLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use self::matcher::{DISTINCTIVE, Matcher, Short};
use crate::fields::project;
use crate::object::Object;
use crate::plan::step::Step;
use crate::{Drift, Error, names};

/// What an App's objects, other than its Secrets, may hold of the Secrets that it was rendered from.
///
/// Unless that is nothing, a diff for a status shows no value: a template can compute anything from a Secret, and a
/// live object can hold what a Secret no longer does.
#[derive(Clone, Default)]
pub enum Secrecy {
    #[default]
    Nothing,
    /// These values, which are hidden in messages.
    Values(Arc<[String]>),
    /// Any value, so messages quote none.
    Anything,
}

impl Secrecy {
    pub fn hides_values(&self) -> bool {
        !matches!(self, Self::Nothing)
    }

    /// Hides the values that it lists.
    pub fn clean(&self, text: &str) -> String {
        Redactor::new(self, []).clean(text)
    }
}

impl fmt::Debug for Secrecy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrecy").field("hides_values", &self.hides_values()).finish()
    }
}

#[derive(Clone, Default)]
pub(crate) struct Redactor {
    secrecy: Secrecy,
    /// The values of the Secrets among the objects.
    held: Vec<String>,
    /// Values of other objects whose origin is not known.
    suspect: Vec<String>,
    /// What identifies an object is in the inventory anyway, and no message is of use without it.
    names: Arc<HashSet<String>>,
    /// Most runs have nothing to say, and need none.
    matcher: OnceLock<Arc<Matcher>>,
}

impl Redactor {
    pub(crate) fn new<'a>(secrecy: &Secrecy, objects: impl IntoIterator<Item = &'a Value>) -> Self {
        let (mut held, mut suspect, mut names) = (Vec::new(), Vec::new(), HashSet::new());
        for object in objects {
            held.extend(secret_values(object));
            if matches!(secrecy, Secrecy::Anything) {
                suspect.extend(pieces(object));
            }
            if secrecy.hides_values() {
                let own = [object.name(), object.namespace()].into_iter().filter(|name| is_lower_case_name(name));
                names.extend(own.chain([object.kind()]).chain(object.api_version().split('/')).map(str::to_owned));
            }
        }
        Self { secrecy: secrecy.clone(), held, suspect, names: names.into(), matcher: OnceLock::new() }
    }

    /// Also hides what the live objects are about to lose, which may have come from a Secret that has changed since.
    pub(crate) fn with_former_values(&self, steps: &[Step]) -> Self {
        let mut redactor = Self { matcher: OnceLock::new(), ..self.clone() };
        for step in steps {
            let (live, desired) = match step {
                Step::Upsert(upsert) => (upsert.live.as_ref(), &upsert.desired.body),
                Step::Remove(removal) => (Some(&removal.found.live), &Value::Null),
            };
            let Some(live) = live else { continue };
            redactor.held.extend(secret_values(live));
            if self.secrecy.hides_values() && step.verb().is_some() {
                redactor.suspect.extend(pieces(&project(live, desired)).difference(&pieces(desired)).cloned());
                if desired.is_null() {
                    let own = [live.name(), live.namespace(), live.kind()];
                    Arc::make_mut(&mut redactor.names).extend(own.map(str::to_owned));
                }
            }
        }
        redactor
    }

    /// Also hides the values of these Secrets.
    pub(crate) fn also_hiding(&self, secrets: &[Value]) -> Self {
        let mut redactor = Self { matcher: OnceLock::new(), ..self.clone() };
        redactor.held.extend(secrets.iter().flat_map(secret_values));
        redactor
    }

    /// For those who may read the Secrets that were rendered from. It hides only the values of deployed Secrets.
    pub(crate) fn for_secret_readers(&self) -> Self {
        Self { held: self.held.clone(), ..Self::default() }
    }

    /// For text about any object.
    pub(crate) fn clean(&self, text: &str) -> String {
        let known: &[String] = if let Secrecy::Values(values) = &self.secrecy { values } else { &[] };
        let mut values = self.held.iter().chain(&self.suspect).chain(known).map(String::as_str).peekable();
        if text.is_empty() || values.peek().is_none() {
            return text.into();
        }
        let short = if self.secrecy.hides_values() { Short::Quoted } else { Short::None };
        self.matcher.get_or_init(|| Matcher::new(values).into()).hide(text, short, &self.names)
    }

    /// For text about `object`. If that is a Secret, its short values go too, where they stand as words.
    pub(crate) fn clean_about(&self, object: &Value, text: &str) -> String {
        let text = self.clean(text);
        if object.is(names::SECRET) {
            let values: Vec<_> = secret_values(object).collect();
            Matcher::new(values.iter().map(String::as_str)).hide(&text, Short::Words, &self.names)
        } else if matches!(self.secrecy, Secrecy::Anything) {
            // A deletion has no render, so it learns of an object's values only here.
            Self::new(&self.secrecy, [object]).clean(&text)
        } else {
            text
        }
    }

    /// A path names list items by their values.
    pub(crate) fn clean_drift(&self, drift: &mut Drift) {
        drift.fields.iter_mut().for_each(|path| *path = self.clean(path));
    }

    /// For errors that quote the render itself.
    pub(crate) fn clean_error(&self, error: Error) -> Error {
        match error {
            Error::InvalidManifest { object, problem } => {
                Error::InvalidManifest { object, problem: self.clean(&problem) }
            }
            Error::InvalidConfig(problem) => Error::InvalidConfig(self.clean(&problem)),
            Error::OrderCycle(cycle) => Error::OrderCycle(self.clean(&cycle)),
            other => other,
        }
    }
}

/// Any other name is refused for nearly every kind, and so appears nowhere but in the refusal.
fn is_lower_case_name(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-.".contains(&byte))
}

fn secret_values(object: &Value) -> impl Iterator<Item = String> {
    let data = if object.is(names::SECRET) { &object["data"] } else { &Value::Null };
    data.entries().map(|(_, encoded)| {
        let plain = BASE64_STANDARD.decode(encoded.text()).ok().and_then(|plain| String::from_utf8(plain).ok());
        plain.unwrap_or_else(|| encoded.text().to_owned())
    })
}

/// What a message could quote of an object's values: each line, and the words of those that are not prose.
fn pieces(object: &Value) -> HashSet<String> {
    let (mut pieces, mut pending) = (HashSet::new(), vec![object]);
    while let Some(value) = pending.pop() {
        match value {
            Value::Object(map) => {
                let is_value =
                    |key: &str| !["apiVersion", "kind", "name", "description", "managedFields"].contains(&key);
                pending.extend(map.iter().filter(|(key, _)| is_value(key)).map(|(_, child)| child));
            }
            Value::Array(items) => pending.extend(items),
            Value::Number(number) => _ = pieces.insert(number.to_string()),
            Value::String(text) => {
                for line in text.lines().map(str::trim) {
                    let words = line.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() >= DISTINCTIVE);
                    let is_prose = line.matches(' ').nth(2).is_some();
                    pieces.extend(words.filter(|_| !is_prose).chain([line]).map(str::to_owned));
                }
            }
            Value::Null | Value::Bool(_) => {}
        }
    }
    pieces
}
