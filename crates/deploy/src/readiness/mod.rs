//! When an object counts as ready: one small rule for each kind, the package's own, or the conventions of Kubernetes.

mod conventions;
mod cost;
pub(crate) mod expression;
pub(crate) mod health_checks;

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

pub(crate) use self::conventions::Silence;
use crate::api::Resource;
use crate::config::{ConditionMatcher, Config, WaitRule};
use crate::names::{self, Kind};
use crate::object::Object;
use crate::script;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Readiness {
    Ready,
    Waiting(String),
    /// Not ready yet, but changes that depend on it may start.
    Underway(String),
    Failed(String),
    /// Failed, if `condition` lasts for `timeout`.
    Failing {
        why: String,
        condition: String,
        timeout: Duration,
    },
}

use Readiness::{Failed, Failing, Ready, Underway, Waiting};

type Rule = fn(&Value) -> Readiness;

const CARVEL: [Kind; 3] = [names::APP_KIND, names::PACKAGE_INSTALL, names::PACKAGE_REPOSITORY];
const RULES: [(Kind, Rule); 8] = [
    (names::DEPLOYMENT, deployment),
    (names::STATEFUL_SET, stateful_set),
    (names::DAEMON_SET, daemon_set),
    (names::JOB, job),
    (names::POD, pod),
    (names::SERVICE, service),
    (names::CRD, |crd| all_true(crd, &["NamesAccepted", "Established"])),
    (names::API_SERVICE, |service| all_true(service, &["Available"])),
];

fn built_in(object: &Value) -> Option<Rule> {
    RULES.iter().find(|(kind, _)| object.is(*kind)).map(|(_, rule)| *rule)
}

fn is_carvel(object: &Value) -> bool {
    CARVEL.iter().any(|kind| object.is(*kind))
}

pub(crate) fn has_rule(object: &Value, config: &Config) -> bool {
    let has_address_at_once = object.is(names::SERVICE) && object["spec"]["type"] != "LoadBalancer";
    let has_own = config.wait_rule(object).is_some() || config.health_check(object).is_some();
    has_own || is_carvel(object) || built_in(object).is_some() && !has_address_at_once
}

/// Whether a controller may report on objects of a kind. Any other kind without a rule is ready as soon as it exists.
pub(crate) fn follows_conventions(resource: &Resource) -> bool {
    resource.has_status && !names::is_kubernetes_group(&resource.group)
}

/// Whether judging `object` runs a package's code, which must stay off the async threads.
pub(crate) fn runs_code(object: &Value, config: &Config) -> bool {
    config.wait_rule(object).is_some_and(|rule| rule.script.is_some()) || config.health_check(object).is_some()
}

/// As [`judge`], and by the conventions if the object has no rule.
pub(crate) fn judge_any(live: &Value, resource: &Resource, config: &Config) -> Readiness {
    match judge(live, config) {
        Ready if follows_conventions(resource) && !has_rule(live, config) => conventions::judge(live),
        readiness => readiness,
    }
}

pub(crate) fn judge(live: &Value, config: &Config) -> Readiness {
    if live.is_terminating() {
        Waiting("it is being deleted".into())
    } else if let Some(rule) = config.wait_rule(live).filter(|_| !is_carvel(live)) {
        custom(live, rule)
    } else if let Some(check) = config.health_check(live) {
        check.judge(live)
    } else if is_carvel(live) {
        carvel(live)
    } else {
        built_in(live).map_or(Ready, |rule| rule(live))
    }
}

/// Whether a Job or a Pod has run to its end, well or badly.
pub(crate) fn has_finished(live: &Value) -> bool {
    live.is(names::JOB) && (live.condition_is("Complete", "True") || live.condition_is("Failed", "True"))
        || live.is(names::POD) && matches!(live["status"]["phase"].text(), "Succeeded" | "Failed")
}

fn count(live: &Value, field: &str) -> i64 {
    live["status"][field].as_i64().unwrap_or(0)
}

pub(crate) fn wanted_replicas(live: &Value) -> i64 {
    live["spec"]["replicas"].as_i64().unwrap_or(1)
}

pub(crate) fn unobserved(live: &Value) -> Option<Readiness> {
    let generation = live["metadata"]["generation"].as_i64().unwrap_or(0);
    (count(live, "observedGeneration") < generation)
        .then(|| Waiting(format!("its controller has not yet seen generation {generation}")))
}

/// The reason and message of a condition, or of anything else that has them.
pub(crate) fn explanation(condition: &Value) -> String {
    let parts = [condition["reason"].text(), condition["message"].text()];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}

fn describe(condition: &Value) -> String {
    let state = format!("{} is {}", condition["type"].text(), condition["status"].text());
    match explanation(condition) {
        why if why.is_empty() => state,
        why => format!("{state} ({why})"),
    }
}

fn all_true(live: &Value, conditions: &[&str]) -> Readiness {
    match conditions.iter().find(|kind| !live.condition_is(kind, "True")) {
        None => Ready,
        Some(kind) => Waiting(live.condition(kind).map_or_else(|| format!("it has no condition {kind} yet"), describe)),
    }
}

fn deployment(live: &Value) -> Readiness {
    if let Some(waiting) = unobserved(live) {
        return waiting;
    }
    if let Some(stalled) = live.condition("Progressing").filter(|condition| condition["status"] == "False") {
        return Failed(explanation(stalled));
    }
    let (wanted, ready) = (wanted_replicas(live), count(live, "readyReplicas"));
    let (updated, unavailable) = (count(live, "updatedReplicas"), count(live, "unavailableReplicas"));
    let why = if ready < wanted {
        format!("{ready} of {wanted} replicas are ready")
    } else if unavailable > 0 {
        format!("{unavailable} of {} replicas are unavailable", count(live, "replicas").max(unavailable))
    } else if updated < wanted && live["spec"]["paused"] != true {
        format!("{updated} of {wanted} replicas are updated")
    } else {
        return Ready;
    };
    match live.condition("ReplicaFailure").filter(|condition| condition["status"] == "True") {
        Some(failure) => Waiting(format!("{why}; {}", explanation(failure))),
        None => Waiting(why),
    }
}

/// When a Deployment's latest rollout runs out of time, if its `Progressing=False` is about an earlier one. Kubernetes
/// leaves that condition standing until a Pod comes or goes, whatever generation it has observed.
pub(crate) fn rollout_deadline(live: &Value) -> Option<Timestamp> {
    let time = |text: &Value| text.text().parse::<Timestamp>().ok();
    let stalled = live.condition("Progressing").filter(|it| live.is(names::DEPLOYMENT) && it["status"] == "False")?;
    let sets_template = |entry: &&Value| entry["fieldsV1"]["f:spec"]["f:template"].is_object();
    let writes = live["metadata"]["managedFields"].items().iter().filter(sets_template);
    let written = writes.filter_map(|entry| time(&entry["time"])).max()?;
    // Both times are cut down to whole seconds.
    let allowed = live["spec"]["progressDeadlineSeconds"].as_i64()?.checked_add(2)?;
    written
        .checked_add(SignedDuration::from_secs(allowed))
        .ok()
        .filter(|_| time(&stalled["lastUpdateTime"]) <= Some(written))
}

fn stateful_set(live: &Value) -> Readiness {
    let (wanted, strategy) = (wanted_replicas(live), &live["spec"]["updateStrategy"]);
    let to_update = match strategy["type"].text() {
        "OnDelete" => 0,
        _ => wanted - strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0),
    };
    let (updated, ready) = (count(live, "updatedReplicas"), count(live, "readyReplicas"));
    unobserved(live).unwrap_or_else(|| match count(live, "replicas") - wanted {
        _ if ready < wanted => Waiting(format!("{ready} of {wanted} replicas are ready")),
        _ if updated < to_update => Waiting(format!("{updated} of {to_update} replicas are updated")),
        extra @ 1.. => Waiting(format!("{extra} extra replicas are still there")),
        _ => Ready,
    })
}

fn daemon_set(live: &Value) -> Readiness {
    let (wanted, updated) = (count(live, "desiredNumberScheduled"), count(live, "updatedNumberScheduled"));
    let rolls = live["spec"]["updateStrategy"]["type"] != "OnDelete";
    unobserved(live).unwrap_or_else(|| match count(live, "numberUnavailable") {
        _ if rolls && updated < wanted => Waiting(format!("{updated} of {wanted} Pods are updated")),
        unavailable @ 1.. => Waiting(format!("{unavailable} of {wanted} Pods are unavailable")),
        _ => Ready,
    })
}

fn job(live: &Value) -> Readiness {
    match live.condition("Failed").filter(|condition| condition["status"] == "True") {
        Some(failure) => Failed(explanation(failure)),
        None if live.condition_is("Complete", "True") => Ready,
        None => {
            let [active, failed] = ["active", "failed"].map(|field| count(live, field));
            Waiting(format!("it has not completed ({active} active, {failed} failed)"))
        }
    }
}

fn pod(live: &Value) -> Readiness {
    let phase = live["status"]["phase"].text();
    let why = || pod_trouble(live).unwrap_or_else(|| format!("it is {phase}"));
    match phase {
        "Succeeded" => Ready,
        "Failed" | "Unknown" => Failed(why()),
        "Running" if all_true(live, &["PodScheduled", "Initialized", "Ready"]) == Ready => Ready,
        _ => Waiting(why()),
    }
}

/// What keeps a Pod from running, if it says.
pub(crate) fn pod_trouble(pod: &Value) -> Option<String> {
    let status = &pod["status"];
    let containers = status["initContainerStatuses"].items().iter().chain(status["containerStatuses"].items());
    let stuck = containers.into_iter().find_map(|container| {
        let (waiting, ended) = (&container["state"]["waiting"], &container["state"]["terminated"]);
        let why = match ended["exitCode"].as_i64() {
            Some(code) if code != 0 => format!("exit code {code} ({})", ended["reason"].text()),
            _ if waiting.is_object() && waiting["reason"] != "PodInitializing" => explanation(waiting),
            _ => return None,
        };
        let before = last_ending(container).filter(|_| waiting.is_object()).map(|it| format!(", after {it}"));
        Some(format!("container {}: {why}{}", container["name"].text(), before.unwrap_or_default()))
    });
    let unmet = |kind| pod.condition(kind).filter(|condition| condition["status"] == "False").map(describe);
    let own = || Some(explanation(status)).filter(|why| !why.is_empty());
    stuck.or_else(own).or_else(|| unmet("PodScheduled")).or_else(|| unmet("Ready"))
}

/// How a container ended before its last restart, such as `exit code 137 (OOMKilled)`.
pub(crate) fn last_ending(container: &Value) -> Option<String> {
    let ended = &container["lastState"]["terminated"];
    Some(format!("exit code {} ({})", ended["exitCode"].as_i64()?, ended["reason"].text()))
}

fn service(live: &Value) -> Readiness {
    match live["spec"]["type"].text() {
        "LoadBalancer" if live["status"]["loadBalancer"]["ingress"].items().is_empty() => {
            Waiting("its load balancer has no address yet".into())
        }
        _ => Ready,
    }
}

fn carvel(live: &Value) -> Readiness {
    let status = &live["status"];
    unobserved(live).unwrap_or_else(|| {
        if live.condition_is("ReconcileFailed", "True") || live.condition_is("DeleteFailed", "True") {
            let texts = [&status["usefulErrorMessage"], &status["friendlyDescription"]];
            Failed(texts.iter().find_map(|text| text.as_str()).unwrap_or("its reconcile failed").into())
        } else if live.condition_is("Reconciling", "True") {
            Waiting("it is reconciling".into())
        } else {
            Ready
        }
    })
}

fn custom(live: &Value, rule: &WaitRule) -> Readiness {
    if let Some(waiting) = unobserved(live).filter(|_| rule.observed_generation) {
        return waiting;
    }
    if let Some(source) = &rule.script {
        return match script::is_done(source, live) {
            Err(problem) => Failed(format!("its wait rule is broken: {problem}")),
            Ok(verdict) => {
                let why = verdict["message"].as_str().filter(|why| !why.is_empty()).unwrap_or("its wait rule says so");
                match ["done", "successful", "unblockChanges"].map(|field| verdict[field] == true) {
                    [true, true, _] => Ready,
                    [true, false, _] => Failed(why.into()),
                    [false, _, true] => Underway(why.into()),
                    [false, _, false] => Waiting(why.into()),
                }
            }
        };
    }
    let met = |wanted: fn(&ConditionMatcher) -> bool| {
        rule.conditions.iter().filter(|matcher| wanted(matcher)).find_map(|matcher| {
            let condition = live.condition(&matcher.r#type).filter(|found| found["status"] == matcher.status)?;
            let current = condition["observedGeneration"] == live["metadata"]["generation"];
            (current || !matcher.supports_observed_generation).then_some((matcher, condition))
        })
    };
    let failed = met(|matcher| matcher.failure || matcher.timeout.is_some()).map(|(matcher, found)| {
        let (why, condition) = (describe(found), ["type", "status", "lastTransitionTime"].map(|it| found[it].text()));
        match matcher.timeout {
            Some(timeout) => Failing { why, condition: condition.join(" "), timeout },
            None => Failed(why),
        }
    });
    let decided = failed.or_else(|| met(|matcher| matcher.success).map(|_| Ready));
    let underway = || met(|matcher| matcher.unblock_changes).map(|(_, found)| Underway(describe(found)));
    decided.or_else(underway).unwrap_or_else(|| {
        let Some(goal) = rule.conditions.iter().find(|matcher| matcher.success) else {
            return Waiting("no condition of its wait rule is met".into());
        };
        Waiting(match live.condition(&goal.r#type) {
            Some(condition) if condition["status"] == goal.status => {
                format!("{} is of an earlier generation", goal.r#type)
            }
            Some(condition) => describe(condition),
            None => format!("it has no condition {} yet", goal.r#type),
        })
    })
}
