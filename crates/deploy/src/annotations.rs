//! The `kapp.k14s.io/*` annotations with which a manifest steers its own deploy.

use std::str::FromStr;
use std::time::Duration;

use serde_json::Value;

use crate::object::Object;
use crate::render::restart::Reads;
use crate::{Options, handover, names, options};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UpdateStrategy {
    Update,
    FallbackOnReplace,
    AlwaysReplace,
    Skip,
}

impl FromStr for UpdateStrategy {
    type Err = String;

    fn from_str(value: &str) -> Result<Self, String> {
        match value {
            "" => Ok(Self::Update),
            "fallback-on-replace" => Ok(Self::FallbackOnReplace),
            "always-replace" => Ok(Self::AlwaysReplace),
            "skip" => Ok(Self::Skip),
            _ => Err(format!("{value:?} is not one of fallback-on-replace, always-replace and skip")),
        }
    }
}

/// How far an App is responsible for an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Deployed,
    /// Someone else creates it, and the App waits for that.
    Awaited,
    Ignored,
}

/// How many replicas of a Deployment's newest ReplicaSet must be available.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MinimumReplicas {
    Count(u32),
    Percent(u32),
}

#[derive(Clone, Debug)]
pub(crate) struct Annotations {
    pub role: Role,
    pub update: UpdateStrategy,
    /// A create that finds the object there goes on as an update.
    pub create_falls_back: bool,
    pub nonce: bool,
    pub renew_after: Option<Duration>,
    pub versions_kept: usize,
    pub minimum_replicas: Option<MinimumReplicas>,
    /// The label of a child App that has the object, and that this run prunes. The plan sets it.
    pub inherited_from: Option<String>,
    /// What a workload reads, as the inventory is to have it. The plan sets it.
    pub reads: Option<Box<Reads>>,
}

impl Annotations {
    pub(crate) fn read(object: &Value, options: &Options) -> Result<Self, String> {
        fn parse<T>(object: &Value, key: &str, read: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>, String> {
            object.annotation(key).map(read).transpose().map_err(|problem| format!("annotation {key}: {problem}"))
        }
        parse(object, names::DELETE_STRATEGY, |value| match value {
            "" | "orphan" => Ok(()),
            _ => Err(format!("{value:?} is not orphan")),
        })?;
        let create_falls_back = parse(object, names::CREATE_STRATEGY, |value| match value {
            "" => Ok(false),
            "fallback-on-update" | "fallback-on-update-or-noop" => Ok(true),
            _ => Err(format!("{value:?} is neither fallback-on-update nor fallback-on-update-or-noop")),
        })?;
        let nonce = parse(object, names::NONCE, |value| value.is_empty().then_some(()).ok_or("must be empty".into()))?;
        let versions_kept = parse(object, names::NUM_VERSIONS, |value| {
            value.parse().ok().filter(|n| *n > 0).ok_or_else(|| format!("{value:?} is not a number above 0"))
        })?;
        let minimum_replicas = parse(object, names::MINIMUM_REPLICAS, |value| {
            match value.strip_suffix('%') {
                Some(percent) => percent.parse().map(MinimumReplicas::Percent),
                None => value.parse().map(MinimumReplicas::Count),
            }
            .map_err(|_| format!("{value:?} is neither a number nor a percentage"))
        })?;
        Ok(Self {
            role: match (object.has_annotation(names::EXISTS), object.has_annotation(names::NOOP)) {
                (true, _) => Role::Awaited,
                (_, true) => Role::Ignored,
                _ => Role::Deployed,
            },
            update: parse(object, names::UPDATE_STRATEGY, str::parse)?.unwrap_or(options.update_strategy),
            create_falls_back: create_falls_back.unwrap_or(false),
            nonce: nonce.is_some(),
            renew_after: parse(object, names::RENEW_DURATION, options::duration)?,
            versions_kept: versions_kept.unwrap_or(5),
            minimum_replicas,
            inherited_from: None,
            reads: None,
        })
    }
}

pub(crate) const HELM_KEEP: &str = "the annotation helm.sh/resource-policy: keep";

/// Whether a chart or a person marks `object` as never to be deleted. Helm ignores case and spaces here too.
pub(crate) fn is_kept(object: &Value) -> bool {
    object.annotation(names::RESOURCE_POLICY).is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
}

/// Why `live` must outlast its App. A misspelt strategy is more likely a wish to keep it than to lose it.
pub(crate) fn reason_to_stay(live: &Value) -> Option<String> {
    if is_kept(live) {
        return Some(format!("it has {HELM_KEEP}"));
    } else if handover::is_provisional(live) {
        return Some("it came from another App, by a change that has not succeeded".into());
    }
    let strategy = live.annotation(names::DELETE_STRATEGY).filter(|strategy| !strategy.is_empty());
    strategy.map(|_| format!("it has the annotation {}", names::DELETE_STRATEGY))
}

pub(crate) fn asks_to_stay(live: &Value) -> bool {
    reason_to_stay(live).is_some()
}
