//! Which version comes next: by way of those that may not be skipped, and none before it is old enough.

use davit_api::version::{Version, parse_loose, parse_tag};
use davit_api::{App, Obstacle, PackageInstall, UpgradeStep, Upgrades};
use jiff::{SignedDuration, Timestamp};

use super::available::Shortfall;
use super::path::{Stop, line, way};
use super::sightings::Sightings;
use crate::install::{self, Candidate, Catalog, package_version};
use crate::{Failure, Reason};

/// With the controller's defaults resolved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    pub minimum_age: SignedDuration,
    pub step: UpgradeStep,
}

/// Where an install is. Before its first success, nothing is running.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// The last version that was deployed successfully.
    pub running: Option<Version>,
    /// The one whose objects were last applied, which may have failed.
    pub applied: Option<Version>,
    /// The one that the App was last given, which may be held.
    pub given: Option<Version>,
    pub is_ready: bool,
}

/// All that a choice reads.
pub struct Question<'a> {
    pub install: &'a PackageInstall,
    pub catalog: &'a Catalog,
    pub kubernetes: Option<&'a str>,
    pub rules: Rules,
    pub position: &'a Position,
    pub now: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    pub candidate: Candidate,
    /// Set if its content is too young and there is nothing else to give the App, which holds the change until then.
    pub not_before: Option<Timestamp>,
    /// Why the way ends short of the target.
    pub shortfall: Option<Shortfall>,
    /// When another version comes of age.
    pub recheck_at: Option<Timestamp>,
}

impl Rules {
    pub fn new(own: Option<&Upgrades>, defaults: &Upgrades) -> Self {
        let age = own.and_then(|own| own.minimum_age.as_ref()).or(defaults.minimum_age.as_ref());
        // Up to whole seconds, as a status holds no finer times.
        let seconds = age.map_or(0, |age| age.get().as_nanos().div_ceil(1_000_000_000));
        Self {
            minimum_age: SignedDuration::from_secs(seconds.try_into().unwrap_or(i64::MAX)),
            step: own.and_then(|own| own.step).or(defaults.step).unwrap_or_default(),
        }
    }
}

impl Position {
    pub fn of(app: &App, running: &str, is_ready: bool) -> Self {
        let render = app.status.as_ref().and_then(|status| status.render.as_ref());
        Self {
            running: parse_loose(running),
            applied: parse_loose(render.map_or(running, |render| &render.package_version)),
            given: parse_loose(package_version(app)),
            is_ready,
        }
    }

    /// The versions whose objects are in the cluster.
    pub fn deployed(&self) -> impl Iterator<Item = &Version> {
        self.applied.iter().chain(&self.running)
    }

    pub(super) fn versions(&self) -> impl Iterator<Item = &Version> {
        self.deployed().chain(&self.given)
    }
}

impl Question<'_> {
    /// `target` is the version that the install would take if there were no rules.
    pub fn choose(&self, target: &Candidate, sightings: &mut Sightings) -> Result<Choice, Failure> {
        let Self { catalog, rules, position, now, .. } = self;
        match rules.minimum_age.is_zero() {
            true => *sightings = Sightings::default(),
            false => sightings.update(catalog, position, position.versions().fold(&target.version, Ord::min), *now),
        }
        let is_exempt = position.running.is_none() || self.is_pinned(target);
        let eligible_at = |version: &Version| match is_exempt && *version == target.version {
            true => Timestamp::MIN,
            false => sightings.eligible_at(version, rules.minimum_age),
        };
        let has_rules = *rules != Rules::default() || !target.upgrades_from().is_empty();
        let mut choice = match position.running.as_ref().filter(|running| has_rules && **running < target.version) {
            Some(running) => self.climb(running, target, &eligible_at)?,
            None => Choice { candidate: target.clone(), not_before: None, shortfall: None, recheck_at: None },
        };
        choice.not_before = Some(eligible_at(&choice.candidate.version)).filter(|time| time > now);
        choice.recheck_at = choice.recheck_at.into_iter().chain(choice.not_before).min();
        if choice.not_before.is_none() {
            sightings.accept(&choice.candidate.version);
        }
        Ok(choice)
    }

    /// A version with no build metadata also stands for its builds, but a newer build of what runs is not pinned.
    fn is_pinned(&self, target: &Candidate) -> bool {
        let constraints = self.install.spec.version_selection().map_or("", |selection| &selection.constraints);
        let named = constraints.trim().trim_start_matches('=').trim_start();
        let runs = |named: &Version| self.position.running.as_ref().is_some_and(|it| it.cmp_precedence(named).is_eq());
        named == target.published || parse_tag(named).is_some_and(|named| named == target.version || !runs(&named))
    }

    fn climb(
        &self,
        running: &Version,
        target: &Candidate,
        eligible_at: &dyn Fn(&Version) -> Timestamp,
    ) -> Result<Choice, Failure> {
        let Self { install, catalog, rules, position, now, .. } = self;
        let (above, stops) = self.stops(running, target);
        let times: Vec<_> = above.iter().map(|it| eligible_at(&it.version)).collect();
        let in_time = way(running, &stops, rules.step, |_| true);
        let today = way(running, &stops, rules.step, |index| times[index] <= *now);

        let arrives = |way: &[usize]| way.last().is_some_and(|end| above[*end].version == target.version);
        let mut shortfall = match in_time.iter().max_by_key(|index| times[**index]) {
            _ if arrives(&today) => None,
            Some(youngest) if arrives(&in_time) => Some(Shortfall::too_young(above[*youngest], times[*youngest])),
            _ => Some(Shortfall::new(Obstacle::NoPath, self.no_path(running, target))),
        };
        let mut next = today.first().map(|index| above[*index]);
        let leaves_line = |next: &mut &Candidate| line(rules.step, &next.version) != line(rules.step, running);
        if !position.is_ready && position.given.as_ref() == Some(running) && next.take_if(leaves_line).is_some() {
            shortfall = Some(Shortfall::new(Obstacle::Failed, format!("{running} must be Ready before the next step")));
        }
        // An upgrade that has begun is not taken back because a rule was added.
        let applied = position.applied.as_ref().filter(|applied| **applied <= target.version);
        let present = applied.and_then(|applied| catalog.get(applied)).or_else(|| catalog.get(running));
        let present = present.filter(|present| !in_time.is_empty() || catalog.in_range(install, present));
        let chosen = next.into_iter().chain(present).max_by_key(|it| &it.version);
        let chosen = match chosen.or_else(|| in_time.first().filter(|_| today.is_empty()).map(|index| above[*index])) {
            Some(chosen) => chosen,
            None => {
                return Err(Failure::new(Reason::NoUpgradePath, shortfall.map(|it| it.message).unwrap_or_default()));
            }
        };
        let recheck_at = times.into_iter().filter(|time| time > now).min();
        Ok(Choice { candidate: chosen.clone(), not_before: None, shortfall, recheck_at })
    }

    /// The versions after `running`, up to `target`.
    fn stops(&self, running: &Version, target: &Candidate) -> (Vec<&Candidate>, Vec<Stop<'_>>) {
        let Self { install, catalog, kubernetes, .. } = self;
        // The way to a range leads through versions below it. Those that it leaves out further on are not wanted.
        let mut is_below_range = !catalog.get(running).is_some_and(|it| catalog.in_range(install, it));
        let between = catalog.candidates().filter(|it| it.version > *running && it.version <= target.version);
        let stops = between.filter_map(|candidate| {
            let obstacle = catalog.obstacle(install, candidate, *kubernetes);
            if obstacle == Some(install::Obstacle::Prerelease) {
                return None;
            }
            let is_wanted = candidate.version == target.version || catalog.in_range(install, candidate);
            is_below_range &= !is_wanted;
            let is_usable = obstacle.is_none() && (is_wanted || is_below_range);
            let upgrades_from = Some(candidate.upgrades_from()).filter(|it| !it.is_empty()).map(|it| it.parse().ok());
            Some((candidate, Stop { version: &candidate.version, is_wanted, is_usable, upgrades_from }))
        });
        stops.unzip()
    }

    fn no_path(&self, running: &Version, target: &Candidate) -> String {
        let from = target.upgrades_from();
        let rules = [
            (self.rules.step != UpgradeStep::Any).then(|| format!("step is {:?}", self.rules.step)),
            (!from.is_empty()).then(|| format!("{} upgrades from {from:?}", target.published)),
        ];
        format!(
            "There is no path from {running} to {}: {}, and a version that would lead there is missing, withdrawn, \
             left out of the range or unfit for this cluster",
            target.published,
            Vec::from_iter(rules.into_iter().flatten()).join(", "),
        )
    }
}
