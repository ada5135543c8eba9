//! The Secret of an `http`, `git` or `helmChart` step.

use std::collections::BTreeMap;

use davit_api::{Inputs, LocalRef, Reference};

use crate::error::{Cause, one_line};

pub(crate) const LOGIN_KEYS: [&str; 2] = ["username", "password"];

#[derive(Default)]
pub(crate) struct Secret<'a> {
    name: Option<&'a str>,
    values: BTreeMap<&'a str, &'a str>,
}

impl<'a> Secret<'a> {
    /// A key that is not among `known` is an error, as it is likely a misspelt one.
    pub(crate) fn read(reference: Option<&'a LocalRef>, inputs: &'a Inputs, known: &[&str]) -> Result<Self, Cause> {
        let Some(name) = reference.map(|it| it.name.as_str()).filter(|name| !name.is_empty()) else {
            return Ok(Self::default());
        };
        let entry = |(key, value): (&'a str, &'a [u8])| {
            let refuse = |why: &str| Cause::Invalid(one_line(&format!("Secret {name:?}: key {key:?} {why}")));
            if !known.contains(&key) {
                return Err(refuse(&format!("is unknown; expected {}", known.join(", "))));
            }
            let text = str::from_utf8(value).map_err(|_| refuse("is not UTF-8 text"))?;
            // A Secret made from a file keeps what the editor added.
            Ok((key, davit_yaml::without_bom(text).trim_end_matches(['\r', '\n'])))
        };
        let entries = inputs.entries(&Reference::Secret(name.to_owned()), "")?;
        Ok(Self { name: Some(name), values: entries.into_iter().map(entry).collect::<Result<_, _>>()? })
    }

    pub(crate) fn get(&self, key: &str) -> Option<&'a str> {
        self.values.get(key).copied()
    }

    pub(crate) fn login(&self) -> Option<(&'a str, &'a str)> {
        let [username, password] = LOGIN_KEYS.map(|key| self.get(key).unwrap_or_default());
        (!username.is_empty() || !password.is_empty()).then_some((username, password))
    }

    /// Adds to a refusal which credentials the step has.
    pub(crate) fn explain(&self, cause: Cause) -> Cause {
        let Cause::Denied(answer) = cause else { return cause };
        Cause::Denied(match self.name {
            None => format!("access denied, and the step has no secretRef ({answer})"),
            Some(name) => format!("access denied with the credentials in Secret {name:?} ({answer})"),
        })
    }
}
