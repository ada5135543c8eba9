//! Selects the objects that a rule is for.

use serde::Deserialize;
use serde_json::Value;

use crate::names::{self, Kind};
use crate::object::Object;
use crate::path::{self, Path};

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all_fields = "camelCase")]
pub(crate) enum Matcher {
    #[serde(rename = "allMatcher")]
    All {},
    #[serde(rename = "anyMatcher")]
    Any {
        #[serde(default)]
        matchers: Vec<Matcher>,
    },
    #[serde(rename = "andMatcher")]
    And {
        #[serde(default)]
        matchers: Vec<Matcher>,
    },
    #[serde(rename = "notMatcher")]
    Not { matcher: Box<Matcher> },
    #[serde(rename = "apiGroupKindMatcher")]
    GroupKind {
        #[serde(default)]
        api_group: String,
        #[serde(default)]
        kind: String,
    },
    #[serde(rename = "apiVersionKindMatcher")]
    VersionKind {
        #[serde(default)]
        api_version: String,
        #[serde(default)]
        kind: String,
    },
    #[serde(rename = "kindNamespaceNameMatcher")]
    Named {
        #[serde(default)]
        kind: String,
        #[serde(default)]
        namespace: String,
        #[serde(default)]
        name: String,
    },
    #[serde(rename = "hasAnnotationMatcher")]
    HasAnnotations {
        #[serde(default)]
        keys: Vec<String>,
    },
    #[serde(rename = "hasNamespaceMatcher")]
    HasNamespace {
        #[serde(default)]
        names: Vec<String>,
    },
    #[serde(rename = "customResourceMatcher")]
    Custom {},
    #[serde(rename = "emptyFieldMatcher")]
    EmptyField { path: Path },
}

/// Matches an object if any of its members does.
#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Matchers(pub Vec<Matcher>);

impl Matchers {
    pub(crate) fn matches(&self, object: &Value) -> bool {
        let kind = (object.api_version(), object.kind());
        self.0.iter().any(|matcher| matcher.matches(object, kind))
    }
}

impl Matcher {
    /// `own` is the object's API version and kind, which nearly every matcher asks for.
    fn matches(&self, object: &Value, own: (&str, &str)) -> bool {
        let group = || crate::object::split_api_version(own.0).0;
        match self {
            Self::All {} => true,
            Self::Any { matchers } => matchers.iter().any(|matcher| matcher.matches(object, own)),
            Self::And { matchers } => matchers.iter().all(|matcher| matcher.matches(object, own)),
            Self::Not { matcher } => !matcher.matches(object, own),
            Self::GroupKind { api_group, kind } => own.1 == kind && group() == api_group,
            Self::VersionKind { api_version, kind } => own.1 == kind && own.0 == api_version,
            Self::Named { kind, namespace, name } => {
                own.1 == kind && object.namespace() == namespace && object.name() == name
            }
            Self::HasAnnotations { keys } => keys.iter().all(|key| object.has_annotation(key)),
            Self::HasNamespace { names } => {
                let namespace = object.namespace();
                !namespace.is_empty() && (names.is_empty() || names.iter().any(|name| name == namespace))
            }
            Self::Custom {} => !names::is_kubernetes_group(group()),
            Self::EmptyField { path } => path.find(object).iter().filter_map(|at| path::get(object, at)).all(is_empty),
        }
    }

    pub(super) fn kinds(kinds: &[Kind]) -> Self {
        let one = |(group, kind): &Kind| Self::GroupKind { api_group: (*group).into(), kind: (*kind).into() };
        Self::Any { matchers: kinds.iter().map(one).collect() }
    }

    pub(super) fn annotated(key: &str) -> Self {
        Self::HasAnnotations { keys: vec![key.into()] }
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self::And { matchers: vec![self, other] }
    }

    pub(super) fn or(self, other: Self) -> Self {
        Self::Any { matchers: vec![self, other] }
    }

    pub(super) fn unless(self, other: Self) -> Self {
        self.and(Self::Not { matcher: Box::new(other) })
    }
}

impl From<Matcher> for Matchers {
    fn from(matcher: Matcher) -> Self {
        Self(vec![matcher])
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
        _ => false,
    }
}
