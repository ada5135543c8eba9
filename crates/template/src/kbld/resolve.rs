//! From an image's text to its digest form.

use std::collections::HashMap;

use davit_api::{Prereleases, VersionSelection};
use davit_fetch::{Fetcher, Platform, Reference, Relocation};
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::config::{Config, Semver};
use super::origin::Origin;

const PARALLEL_LOOKUPS: usize = 8;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Resolution {
    pub(super) url: String,
    pub(super) origins: Vec<Origin>,
}

/// A question for a registry.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Lookup {
    /// As written, which the annotation records.
    text: String,
    reference: Reference,
    tags: Option<Semver>,
    platform: Option<Platform>,
}

/// A [`Lookup`] as it is stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Question {
    text: String,
    tags: Option<Semver>,
    platform: Option<Platform>,
}

pub(super) enum Route {
    Known(Resolution),
    Ask(Box<Lookup>),
}

#[derive(Clone)]
pub(super) enum Failure {
    Malformed(davit_fetch::Error),
    NeedsBuild,
    TagWithSelection,
    Registry(davit_fetch::Error),
}

/// The registry answers of one render.
#[derive(Default)]
pub(crate) struct Lookups {
    answers: HashMap<Lookup, Resolution>,
    /// Kept so that a registry that has just failed is not asked again in the same run.
    failures: HashMap<Lookup, Failure>,
}

/// To kbld, `localhost/web` is a repository on Docker Hub.
fn parse(text: &str) -> Result<Reference, davit_fetch::Error> {
    if text.starts_with("localhost/") { format!("docker.io/{text}").parse() } else { text.parse() }
}

/// The full repository and digest, without any tag.
pub(super) fn pinned(text: &str) -> Option<String> {
    let reference = parse(text).ok()?;
    Some(format!("{}@{}", reference.repository(), reference.digest()?))
}

pub(super) fn route(image: &str, config: &Config, relocation: Option<&Relocation>) -> Result<Route, Failure> {
    let chosen = config.overrides.find(image);
    let text = chosen.map_or(image, |chosen| &chosen.new_image).to_owned();
    if let Some(chosen) = chosen.filter(|chosen| chosen.preresolved) {
        let mut origins = chosen.origins.clone();
        if !origins.iter().any(|origin| origin.is_preresolved_to(&text)) {
            origins.push(Origin::preresolved(text.clone()));
        }
        return Ok(Route::Known(Resolution { url: text, origins }));
    }
    let tags = chosen.and_then(|chosen| chosen.tag_selection.clone()).map(|selection| selection.semver);
    let platform = chosen.and_then(|chosen| chosen.platform_selection.clone());
    if tags.is_none() && config.sources.find(&text).is_some() {
        return Err(Failure::NeedsBuild);
    }
    let text = relocation.and_then(|to| to.image(&text)).unwrap_or(text);
    let reference = parse(&text).map_err(Failure::Malformed)?;
    if tags.is_some() && (reference.tag().is_some() || reference.digest().is_some()) {
        return Err(Failure::TagWithSelection);
    }
    Ok(match pinned(&text).filter(|_| platform.is_none()) {
        Some(url) => Route::Known(Resolution { url, origins: Vec::new() }),
        None => Route::Ask(Box::new(Lookup { text, reference, tags, platform })),
    })
}

impl Resolution {
    pub(super) fn is_unanswered(&self) -> bool {
        self.origins.is_empty() && !self.url.contains('@')
    }
}

impl Lookup {
    pub(super) fn unanswered(self) -> Resolution {
        Resolution { url: self.text, origins: Vec::new() }
    }

    async fn ask(&self, fetcher: &Fetcher) -> Result<Resolution, davit_fetch::Error> {
        let (mut text, mut reference, mut origins) = (self.text.clone(), self.reference.clone(), Vec::new());
        if let Some(Semver { constraints, prereleases }) = self.tags.clone() {
            let prereleases = prereleases.map(|allowed| Prereleases { identifiers: allowed.identifiers });
            let tag = fetcher.select_tag(&reference, &VersionSelection { constraints, prereleases }).await?;
            text = format!("{text}:{tag}");
            reference = parse(&text)?;
        }
        let mut url = format!("{}@{}", reference.repository(), fetcher.resolve_digest(&reference).await?);
        if reference.digest().is_none() {
            origins.push(Origin::resolved(text, reference.tag().unwrap_or("latest").to_owned()));
        }
        if let Some(platform) = &self.platform
            && let Some(digest) = fetcher.select_platform(&url.parse()?, platform).await?
        {
            origins.push(Origin::platform_selected(url, platform));
            url = format!("{}@{digest}", reference.repository());
        }
        Ok(Resolution { url, origins })
    }
}

impl Lookups {
    /// Asks again wherever the answer can have changed, and everywhere unless these are the fetcher's `own` answers.
    pub(crate) async fn repeat(&self, fetcher: &Fetcher, own: bool) -> Self {
        let mut fresh = Self { answers: self.answers.clone(), failures: HashMap::new() };
        fresh.answers.retain(|lookup, _| own && lookup.reference.digest().is_some());
        // A failure is kept for the render that follows, which knows what it may say about the image.
        let _ = Box::pin(fresh.ask(self.answers.keys().cloned().collect(), fetcher)).await;
        fresh
    }

    /// In a stable order.
    pub(crate) fn questions(&self) -> Vec<Question> {
        let asked = self.answers.keys().cloned();
        let mut all: Vec<_> =
            asked.map(|Lookup { text, tags, platform, .. }| Question { text, tags, platform }).collect();
        all.sort_by_cached_key(|question| serde_json::to_string(question).unwrap_or_default());
        all
    }

    /// `None` if any of them gets no answer.
    pub(crate) async fn answering(questions: &[Question], fetcher: &Fetcher) -> Option<Self> {
        let lookup =
            |Question { text, tags, platform }| Some(Lookup { reference: parse(&text).ok()?, text, tags, platform });
        let (mut lookups, wanted) = (Self::default(), questions.iter().cloned().map(lookup).collect::<Option<_>>()?);
        Box::pin(lookups.ask(wanted, fetcher)).await.ok().map(|()| lookups)
    }

    /// Gets every answer not yet known, and stops at the first failure.
    pub(super) async fn ask(&mut self, mut wanted: Vec<Lookup>, fetcher: &Fetcher) -> Result<(), (Lookup, Failure)> {
        if let Some((lookup, failure)) = wanted.iter().find_map(|lookup| self.failures.get_key_value(lookup)) {
            return Err((lookup.clone(), failure.clone()));
        }
        wanted.retain(|lookup| !self.answers.contains_key(lookup));
        // A fixed order makes the same failure show on every run.
        wanted.sort_by(|a, b| a.text.cmp(&b.text));
        let asked = stream::iter(wanted).map(|lookup| async move { (lookup.ask(fetcher).await, lookup) });
        let mut answers = asked.buffered(PARALLEL_LOOKUPS);
        while let Some((answer, lookup)) = answers.next().await {
            match answer {
                Ok(resolution) => drop(self.answers.insert(lookup, resolution)),
                Err(error) => {
                    self.failures.insert(lookup.clone(), Failure::Registry(error.clone()));
                    return Err((lookup, Failure::Registry(error)));
                }
            }
        }
        Ok(())
    }

    pub(super) fn answer(&self, lookup: &Lookup) -> Option<&Resolution> {
        self.answers.get(lookup)
    }

    /// Each image as written and as resolved, in a stable order.
    pub(crate) fn resolved(&self) -> std::collections::BTreeSet<(&str, &str)> {
        self.answers.iter().map(|(lookup, answer)| (lookup.text.as_str(), answer.url.as_str())).collect()
    }

    pub(crate) fn footprint(&self) -> usize {
        const PER_ANSWER: usize = 2 << 10;
        self.answers.len() * PER_ANSWER
    }
}

impl PartialEq for Lookups {
    fn eq(&self, other: &Self) -> bool {
        self.answers == other.answers
    }
}
