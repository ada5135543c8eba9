//! The `--filter` options, which narrow a run to some objects.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;

use super::{duration, list};
use crate::ObjectRef;

#[derive(Clone, Debug, Default)]
pub(crate) struct Filter {
    flags: Selection,
    expression: Option<Expression>,
    age: Option<Age>,
}

#[derive(Clone, Copy, Debug)]
enum Age {
    Above(Duration),
    Below(Duration),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Expression {
    #[serde(alias = "And")]
    And(Vec<Expression>),
    #[serde(alias = "Or")]
    Or(Vec<Expression>),
    #[serde(alias = "Not")]
    Not(Box<Expression>),
    #[serde(alias = "Resource")]
    Resource(Selection),
}

/// An object is selected if it matches an item of each list that has any.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Selection {
    #[serde(alias = "Kinds")]
    kinds: Vec<String>,
    #[serde(alias = "Namespaces")]
    namespaces: Vec<String>,
    #[serde(alias = "Names")]
    names: Vec<String>,
    #[serde(alias = "KindNames")]
    kind_names: Vec<String>,
    #[serde(alias = "KindNamespaces")]
    kind_namespaces: Vec<String>,
    #[serde(alias = "KindNsNames")]
    kind_ns_names: Vec<String>,
}

impl Filter {
    /// Returns whether `name` is a filter option.
    pub(super) fn set(&mut self, name: &str, value: &str) -> Result<bool, String> {
        let items = match name {
            "filter-kind" => &mut self.flags.kinds,
            "filter-ns" => &mut self.flags.namespaces,
            "filter-name" => &mut self.flags.names,
            "filter-kind-name" => &mut self.flags.kind_names,
            "filter-kind-ns" => &mut self.flags.kind_namespaces,
            "filter-kind-ns-name" => &mut self.flags.kind_ns_names,
            "filter" => {
                let parsed = (!value.is_empty()).then(|| serde_json::from_str(value)).transpose();
                self.expression = parsed.map_err(|error| error.to_string())?;
                return Ok(true);
            }
            "filter-age" => {
                self.age = match (value.strip_suffix('+'), value.strip_suffix('-')) {
                    (Some(age), _) => Some(Age::Above(duration(age)?)),
                    (_, Some(age)) => Some(Age::Below(duration(age)?)),
                    _ if value.is_empty() => None,
                    _ => return Err(format!("{value:?} is not an age such as 5m+ (older) or 5m- (younger)")),
                };
                return Ok(true);
            }
            _ => return Ok(false),
        };
        items.extend(list(value).map(Into::into));
        Ok(true)
    }

    pub(super) fn exclude(&mut self, kinds: &[&str]) {
        let selection = Selection { kinds: kinds.iter().map(ToString::to_string).collect(), ..Selection::default() };
        let others = Expression::Not(Expression::Resource(selection).into());
        self.expression = Some(Expression::And(self.expression.take().into_iter().chain([others]).collect()));
    }

    pub(crate) fn uses_age(&self) -> bool {
        self.age.is_some()
    }

    /// Whether the filter lets `object` through, its age aside.
    pub(crate) fn admits(&self, object: &ObjectRef) -> bool {
        self.flags.matches(object) && self.expression.as_ref().is_none_or(|expression| expression.matches(object))
    }

    /// An object that does not exist yet has age zero.
    pub(crate) fn admits_age(&self, live: Option<&serde_json::Value>, now: Timestamp) -> bool {
        let Some(limit) = self.age else { return true };
        let created = live.and_then(|live| live["metadata"]["creationTimestamp"].as_str()?.parse().ok());
        let age = Duration::try_from(now.duration_since(created.unwrap_or(now))).unwrap_or_default();
        match limit {
            Age::Above(limit) => age > limit,
            Age::Below(limit) => age < limit,
        }
    }
}

impl Expression {
    fn matches(&self, object: &ObjectRef) -> bool {
        match self {
            Self::And(all) => all.iter().all(|expression| expression.matches(object)),
            Self::Or(any) => any.iter().any(|expression| expression.matches(object)),
            Self::Not(expression) => !expression.matches(object),
            Self::Resource(selection) => selection.matches(object),
        }
    }
}

impl Selection {
    fn matches(&self, ObjectRef { kind, namespace, name, .. }: &ObjectRef) -> bool {
        let any = |patterns: &[String], parts: &[&str]| {
            patterns.is_empty() || patterns.iter().any(|pattern| glob(pattern, &parts.join("/")))
        };
        any(&self.kinds, &[kind])
            && any(&self.namespaces, &[namespace])
            && any(&self.names, &[name])
            && any(&self.kind_names, &[kind, name])
            && any(&self.kind_namespaces, &[kind, namespace])
            && any(&self.kind_ns_names, &[kind, namespace, name])
    }
}

/// `*` or `%` at either end of the pattern stands for any text.
fn glob(pattern: &str, text: &str) -> bool {
    const ANY: [char; 2] = ['*', '%'];
    let core = pattern.trim_matches(ANY);
    match (pattern.starts_with(ANY), pattern.ends_with(ANY)) {
        (true, true) => text.contains(core),
        (true, false) => text.ends_with(core),
        (false, true) => text.starts_with(core),
        (false, false) => text == core,
    }
}
