//! The record of what was resolved, in vendir's `LockConfig` format.

use davit_yaml::{Limits, Value};

use crate::error::Cause;

/// What one step resolved to: its source kind, and the fields that pin it. Keys are in vendir's order.
pub(crate) struct Resolved {
    kind: &'static str,
    fields: Vec<(&'static str, Value)>,
}

impl Resolved {
    pub(crate) fn new<const N: usize>(kind: &'static str, fields: [(&'static str, Option<String>); N]) -> Self {
        Self { kind, fields: fields.into_iter().filter_map(|(key, text)| Some((key, text?.into()))).collect() }
    }

    /// Adds a list of one item, if there is one.
    pub(crate) fn with_list(mut self, key: &'static str, item: Option<String>) -> Self {
        self.fields.extend(item.map(|item| (key, Value::sequence([item.into()]))));
        self
    }
}

pub(crate) fn text(directories: &[String], resolved: Vec<Resolved>) -> Result<String, Cause> {
    let directory = |(path, Resolved { kind, fields }): (&String, Resolved)| {
        let content = Value::mapping([(kind, Value::mapping(fields)), ("path", ".".into())]);
        Value::mapping([("contents", Value::sequence([content])), ("path", path.as_str().into())])
    };
    let config = Value::mapping([
        ("apiVersion", "vendir.k14s.io/v1alpha1".into()),
        ("directories", Value::sequence(directories.iter().zip(resolved).map(directory))),
        ("kind", "LockConfig".into()),
    ]);
    davit_yaml::to_yaml([&config], &Limits::default()).map_err(|error| Cause::Invalid(error.to_string()))
}
