//! kbld's configuration documents and imgpkg's lock.

use std::collections::HashMap;

use davit_fetch::Platform;
use serde::Deserialize;
use serde_json::Value;

use super::origin::Origin;
use super::rules::{Rule, repository_of};
use crate::Error;
use crate::budget::Budget;

/// The kbld release that `minimumRequiredVersion` is checked against.
const KBLD_VERSION: [u64; 3] = [0, 44, 0];
const ID_ANNOTATION: &str = "kbld.carvel.dev/id";
const ORIGINS_ANNOTATION: &str = "kbld.carvel.dev/origins";

/// All configuration documents together. Earlier entries win.
#[derive(Default)]
pub(super) struct Config {
    /// Becomes rules in [`Config::finish`].
    keys: Vec<String>,
    pub(super) rules: Vec<Rule>,
    pub(super) overrides: ByImage<Override>,
    /// Images that kbld would build.
    pub(super) sources: ByImage<()>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Document {
    minimum_required_version: String,
    keys: Vec<String>,
    search_rules: Vec<Rule>,
    overrides: Vec<Override>,
    sources: Vec<ImageMatcher>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ImageMatcher {
    pub(super) image: String,
    /// Counts only without `image`.
    pub(super) image_repo: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Override {
    #[serde(flatten)]
    matcher: ImageMatcher,
    pub(super) new_image: String,
    pub(super) preresolved: bool,
    pub(super) tag_selection: Option<TagSelection>,
    pub(super) platform_selection: Option<Platform>,
    pub(super) origins: Vec<Origin>,
}

/// The API's type of that name, but hashable.
#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
pub(super) struct TagSelection {
    pub(super) semver: Semver,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Semver {
    pub(super) constraints: String,
    pub(super) prereleases: Option<Prereleases>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Prereleases {
    pub(super) identifiers: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Lock {
    images: Vec<LockedImage>,
}

#[derive(Deserialize)]
struct LockedImage {
    image: String,
    #[serde(default)]
    annotations: HashMap<String, String>,
}

/// Finds the first entry that matches an image, at a cost that does not grow with their number.
pub(super) struct ByImage<T> {
    entries: Vec<T>,
    exact: HashMap<String, usize>,
    by_repository: HashMap<String, usize>,
}

impl<T> Default for ByImage<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), exact: HashMap::new(), by_repository: HashMap::new() }
    }
}

impl<T> ByImage<T> {
    fn add(&mut self, matcher: ImageMatcher, entry: T) -> Result<(), Error> {
        let slot = match (matcher.image.is_empty(), matcher.image_repo.is_empty()) {
            (false, _) => self.exact.entry(matcher.image),
            (true, false) => self.by_repository.entry(matcher.image_repo),
            (true, true) => return Err(Error::invalid("needs image or imageRepo")),
        };
        slot.or_insert(self.entries.len());
        self.entries.push(entry);
        Ok(())
    }

    pub(super) fn find(&self, image: &str) -> Option<&T> {
        let candidates = [self.exact.get(image), self.by_repository.get(repository_of(image))];
        self.entries.get(*candidates.into_iter().flatten().min()?)
    }
}

impl Config {
    /// Takes in a configuration document, and gives any other back. `secret` says that errors may not quote it.
    pub(super) fn absorb(
        &mut self,
        document: Value,
        secret: bool,
        budget: &mut Budget,
    ) -> Result<Option<Value>, Error> {
        let kind = document["kind"].as_str().unwrap_or_default().to_owned();
        let absorbed = match (document["apiVersion"].as_str(), kind.as_str()) {
            (Some("imgpkg.carvel.dev/v1alpha1"), "ImagesLock") => {
                read(document, secret).and_then(|lock| self.add_lock(lock, secret, budget))
            }
            (
                Some("kbld.k14s.io/v1alpha1"),
                "Config" | "ImageOverrides" | "ImageKeys" | "Sources" | "ImageDestinations",
            ) => read(document, secret).and_then(|document| self.add_document(document)),
            _ => return Ok(Some(document)),
        };
        absorbed.map(|()| None).map_err(|error| error.within(kind))
    }

    /// Puts the rules in their order: every document's `keys`, then every `searchRules`, then the built-in one.
    pub(super) fn finish(mut self) -> Self {
        self.rules.splice(..0, self.keys.drain(..).map(Rule::for_key));
        self.rules.push(Rule::for_key("image".to_owned()));
        self
    }

    fn add_document(&mut self, document: Document) -> Result<(), Error> {
        check_version(&document.minimum_required_version)?;
        self.keys.extend(document.keys);
        for (index, rule) in document.search_rules.into_iter().enumerate() {
            rule.validate().map_err(|error| error.within(format!("searchRules[{index}]")))?;
            self.rules.push(rule);
        }
        for (index, entry) in document.overrides.into_iter().enumerate() {
            self.add_override(entry).map_err(|error| error.within(format!("overrides[{index}]")))?;
        }
        for (index, matcher) in document.sources.into_iter().enumerate() {
            self.sources.add(matcher, ()).map_err(|error| error.within(format!("sources[{index}]")))?;
        }
        Ok(())
    }

    fn add_override(&mut self, mut entry: Override) -> Result<(), Error> {
        if entry.new_image.is_empty() {
            return Err(Error::invalid("needs newImage"));
        }
        self.overrides.add(std::mem::take(&mut entry.matcher), entry)
    }

    /// An entry with no id stands for no text in the templates, so it is passed over.
    fn add_lock(&mut self, lock: Lock, secret: bool, budget: &mut Budget) -> Result<(), Error> {
        for (index, LockedImage { image, mut annotations }) in lock.images.into_iter().enumerate() {
            let Some(id) = annotations.remove(ID_ANNOTATION).filter(|id| !id.is_empty()) else { continue };
            let place = |error: Error| error.within(format!("images[{index}]"));
            let new_image =
                super::resolve::pinned(&image).ok_or_else(|| place(Error::invalid("the image has no valid digest")))?;
            let origins = budget.parse(annotations.remove(ORIGINS_ANNOTATION).unwrap_or_default().as_bytes());
            let origins =
                origins.and_then(|documents| documents.into_iter().next().map(|list| read(list, secret)).transpose());
            let origins = origins.map_err(|error| place(error.within(ORIGINS_ANNOTATION)))?.unwrap_or_default();
            let matcher = ImageMatcher { image: id, image_repo: String::new() };
            self.add_override(Override { matcher, new_image, preresolved: true, origins, ..Override::default() })?;
        }
        Ok(())
    }
}

fn read<T: serde::de::DeserializeOwned>(mut document: Value, secret: bool) -> Result<T, Error> {
    drop_nulls(&mut document);
    serde_json::from_value(document).map_err(|error| {
        let message = error.to_string();
        // serde quotes the value that it did not expect, ahead of what it did.
        match message.rsplit_once(", expected ").filter(|_| secret) {
            Some((_, expected)) => Error::invalid(format!("a field has the wrong type: expected {expected}")),
            None => Error::invalid(message),
        }
    })
}

/// To kbld, a null field is an absent one.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(entries) => {
            entries.retain(|_, value| !value.is_null());
            entries.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn check_version(minimum: &str) -> Result<(), Error> {
    let numbers = minimum.split(['-', '+']).next().unwrap_or_default().split_terminator('.').map(str::parse);
    let required: Vec<u64> =
        numbers.collect::<Result<_, _>>().map_err(|_| Error::invalid("minimumRequiredVersion is not like 0.30.0"))?;
    if required[..] > KBLD_VERSION[..] {
        let dotted = |numbers: &[u64]| Vec::from_iter(numbers.iter().map(u64::to_string)).join(".");
        let (required, own) = (dotted(&required), dotted(&KBLD_VERSION));
        return Err(Error::invalid(format!("it requires kbld {required}, and davit stands in for {own}")));
    }
    Ok(())
}
