//! Search rules: which strings in a document are images.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::config::ImageMatcher;
use crate::Error;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Rule {
    key_matcher: Option<KeyMatcher>,
    value_matcher: Option<ImageMatcher>,
    update_strategy: UpdateStrategy,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct KeyMatcher {
    name: String,
    /// Counts only without `name`.
    path: Vec<PathPart>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a path holds keys, {index: N} and {allIndexes: true}")]
enum PathPart {
    Key(String),
    Index {
        index: usize,
    },
    AllIndexes {
        #[serde(rename = "allIndexes")]
        all: bool,
    },
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UpdateStrategy {
    none: Option<IgnoredAny>,
    entire_value: Option<IgnoredAny>,
    json: Option<Nested>,
    yaml: Option<Nested>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Nested {
    search_rules: Vec<Rule>,
}

pub(super) enum Strategy<'a> {
    Leave,
    Replace,
    /// The string holds a document, which is searched by these rules alone.
    Json(&'a [Rule]),
    Yaml(&'a [Rule]),
}

/// One step from a document's root toward a value.
#[derive(Clone, Copy)]
pub(super) enum Segment<'a> {
    Key(&'a str),
    Index(usize),
}

impl Rule {
    pub(super) fn for_key(name: String) -> Self {
        Self { key_matcher: Some(KeyMatcher { name, path: Vec::new() }), ..Self::default() }
    }

    pub(super) fn validate(&self) -> Result<(), Error> {
        match (&self.key_matcher, &self.value_matcher) {
            (None, None) => Err(Error::invalid("needs keyMatcher or valueMatcher")),
            (Some(key), _) if key.name.is_empty() && key.path.is_empty() => {
                Err(Error::invalid("keyMatcher needs name or path"))
            }
            (_, Some(value)) if value.image.is_empty() && value.image_repo.is_empty() => {
                Err(Error::invalid("valueMatcher needs image or imageRepo"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn matches(&self, path: &[Segment<'_>], value: &str) -> bool {
        let value_matches = |matcher: &ImageMatcher| match matcher.image.as_str() {
            "" => value.starts_with(&matcher.image_repo) && repository_of(value) == matcher.image_repo,
            image => value == image,
        };
        self.key_matcher.as_ref().is_none_or(|key| key.matches(path))
            && self.value_matcher.as_ref().is_none_or(value_matches)
    }

    pub(super) fn strategy(&self) -> Strategy<'_> {
        match &self.update_strategy {
            UpdateStrategy { none: Some(_), .. } => Strategy::Leave,
            UpdateStrategy { entire_value: None, json: Some(nested), .. } => Strategy::Json(&nested.search_rules),
            UpdateStrategy { entire_value: None, yaml: Some(nested), .. } => Strategy::Yaml(&nested.search_rules),
            _ => Strategy::Replace,
        }
    }
}

impl KeyMatcher {
    fn matches(&self, path: &[Segment<'_>]) -> bool {
        if !self.name.is_empty() {
            return matches!(path.last(), Some(Segment::Key(key)) if *key == self.name);
        }
        self.path.len() == path.len()
            && self.path.iter().zip(path).all(|pair| match pair {
                (PathPart::Key(wanted), Segment::Key(key)) => wanted == key,
                (PathPart::Index { index: wanted }, Segment::Index(index)) => wanted == index,
                (PathPart::AllIndexes { all }, Segment::Index(_)) => *all,
                _ => false,
            })
    }
}

/// An image as written, less its tag and digest.
pub(super) fn repository_of(image: &str) -> &str {
    let name = image.split_once('@').filter(|(_, digest)| digest.contains(':')).map_or(image, |(name, _)| name);
    let is_tag =
        |tag: &str| !tag.is_empty() && tag.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte));
    name.rsplit_once(':').filter(|(_, tag)| is_tag(tag)).map_or(name, |(repository, _)| repository)
}
