//! The places that are asked for a repository or a chart, one after the other: its mirrors, then its origin.

mod places;
mod rules;

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use reqwest::Url;

use self::rules::Rules;
use crate::cache::lock;
use crate::error::Cause;
use crate::net::host_of;
use crate::oci::MirrorLogins;
use crate::settings::Settings;

/// How long a mirror that stalled is asked last, so that it does not cost every request its time limit.
const SET_BACK: Duration = Duration::from_secs(120);

pub(crate) struct Mirrors {
    rules: Rules,
    pub(crate) logins: MirrorLogins,
    /// By the location of the mirror, so the config bounds it.
    stalled_at: Mutex<HashMap<String, Instant>>,
}

pub(crate) struct Place<T> {
    target: T,
    /// As the config has it. `None` for the origin.
    mirror: Option<String>,
}

impl Mirrors {
    pub(crate) fn new(settings: &Settings) -> Result<Self, Cause> {
        let (rules, logins) = (Rules::parse(&settings.mirrors)?, MirrorLogins::new(&settings.mirror_credentials)?);
        Ok(Self { rules, logins, stalled_at: Mutex::default() })
    }

    /// Holds for every request, so that no redirect, token service or index leads to a closed origin either.
    pub(crate) fn check(&self, url: &Url) -> Result<(), Cause> {
        if self.rules.forbid(url) { Err(closed(&host_of(url))) } else { Ok(()) }
    }

    /// What the first place that can gives. Each place does the whole job, with its checks of digests and signatures.
    pub(crate) async fn first_answer<P, T, F>(&self, places: Vec<Place<P>>, ask: impl Fn(P) -> F) -> Result<T, Cause>
    where
        F: Future<Output = Result<T, Cause>>,
    {
        self.first_fitting(places, ask, |_: &T| true).await
    }

    /// As [`Self::first_answer`], but an answer that does not fit is given only if no later one does.
    pub(crate) async fn first_fitting<P, T, F>(
        &self,
        mut places: Vec<Place<P>>,
        ask: impl Fn(P) -> F,
        fits: impl Fn(&T) -> bool,
    ) -> Result<T, Cause>
    where
        F: Future<Output = Result<T, Cause>>,
    {
        places.sort_by_cached_key(|place| place.mirror.as_ref().is_some_and(|mirror| self.has_just_stalled(mirror)));
        let (is_alone, mut unfit, mut failures) = (places.len() == 1, None, Vec::new());
        for Place { target, mirror } in places {
            match Box::pin(ask(target)).await {
                Ok(answer) if is_alone || fits(&answer) => return Ok(answer),
                Ok(answer) => unfit = unfit.or(Some(answer)),
                Err(cause) if (is_alone && mirror.is_none()) || !may_differ_elsewhere(&cause) => return Err(cause),
                Err(cause) => {
                    if let (Cause::Stalled { .. }, Some(mirror)) = (cause.innermost(), &mirror) {
                        lock(&self.stalled_at).insert(mirror.clone(), Instant::now());
                    }
                    failures.push((mirror.map_or("origin".to_owned(), |mirror| format!("mirror {mirror}")), cause));
                }
            }
        }
        unfit.ok_or_else(|| summary(failures))
    }

    fn has_just_stalled(&self, mirror: &str) -> bool {
        lock(&self.stalled_at).get(mirror).is_some_and(|at| at.elapsed() < SET_BACK)
    }
}

fn closed(what: &str) -> Cause {
    Cause::Refused(format!("refused to contact {what}: the controller's config has mirrorsOnly for it"))
}

fn may_differ_elsewhere(cause: &Cause) -> bool {
    !matches!(
        cause.innermost(),
        Cause::Invalid(_)
            | Cause::MissingInput(_)
            | Cause::TooLarge { .. }
            | Cause::TooManyFiles(_)
            | Cause::NeverFits(_)
            | Cause::NoRoom
    )
}

/// Names every place. The kind is that of the first failure that says more than "not found", which ends the message.
fn summary(mut failures: Vec<(String, Cause)>) -> Cause {
    let telling = failures.iter().position(|(_, cause)| !matches!(cause.innermost(), Cause::NotFound(_)));
    let Some(index) = telling.or(failures.len().checked_sub(1)) else { return closed("the origin") };
    let (place, cause) = failures.remove(index);
    let others = failures.iter().map(|(place, cause)| format!("{place}: {cause}"));
    Cause::Within(others.chain([place]).collect::<Vec<_>>().join("; "), cause.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_mirror_that_stalled_is_asked_last() {
        let (mirrors, asked) = (Mirrors::new(&Settings::default()).unwrap(), Mutex::new(Vec::new()));
        for answering in ["b", "b", "nobody"] {
            let places = ["a", "b"].map(|name| Place { target: name, mirror: Some(name.to_owned()) });
            let ask = |name: &'static str| {
                lock(&asked).push(name);
                let stalled = Cause::Stalled { host: name.to_owned(), after: Duration::ZERO };
                std::future::ready(if name == answering { Ok(()) } else { Err(stalled) })
            };
            assert_eq!(mirrors.first_answer(places.into(), ask).await.is_ok(), answering == "b");
        }
        assert_eq!(*lock(&asked), ["a", "b", "b", "b", "a"]);
    }
}
