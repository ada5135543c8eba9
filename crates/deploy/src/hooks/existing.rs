//! What to do where a hook's name is taken. No I/O.
//!
//! Helm deletes whatever has the name. davit deletes only what is a hook, is no other App's, and holds no data.

use davit_model::hook::{self, Moment};
use serde_json::Value;

use super::placed::{Mark, Placed};
use crate::annotations::{asks_to_stay, is_kept};
use crate::object::Object;
use crate::plan::leaving::deployer;
use crate::plan::rollback::holds_data;
use crate::policy::Policy;
use crate::readiness::has_finished;
use crate::{Error, names};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Approach {
    /// This hook made it, or must not be made again, so it is only waited for.
    Resume,
    Replace,
    /// Write the hook over it. From then on it counts as the hook's.
    Update,
    /// Write the hook over it, and never delete it.
    UpdateAndKeep,
    /// It is someone else's. It gets the hook's content and none of its annotations, so it never counts as a hook.
    Borrow,
    /// It is one of the App's ordinary objects, which stands in for the hook.
    StandIn,
}

pub(crate) fn has_failed(live: &Value) -> bool {
    has_finished(live) && !live.condition_is("Complete", "True") && live["status"]["phase"] != "Succeeded"
}

/// What is known of the object beside its content.
#[derive(Clone, Copy, Default)]
pub(crate) struct Context<'a> {
    /// The render has an ordinary object of this name.
    pub has_twin: bool,
    /// Another App, which still exists, left it as a hook.
    pub other_owner: Option<&'a str>,
}

pub(crate) fn approach(
    hook: &Placed,
    live: &Value,
    mark: &Mark,
    context: Context<'_>,
    policy: &Policy,
) -> Result<Approach, Error> {
    let refuse = |why: String| Err(Error::HookInTheWay { object: hook.key.clone().into(), why });
    let deployer = deployer(&hook.key, live);
    if live.label(names::IS_APP).is_some() || live.is(names::SECRET) && live["type"].text().starts_with("davit.dev/") {
        return refuse("it holds the state of an App".into());
    } else if let Some(owner) = deployer.filter(|it| *it != policy.label_value && !policy.options.override_ownership) {
        return Err(Error::Owned { object: hook.key.clone().into(), owner: owner.into() });
    } else if let Some(owner) = context.other_owner.filter(|_| deployer.is_none()) {
        return refuse(format!("it is a hook of App {owner}"));
    }
    if deployer == Some(&policy.label_value) && context.has_twin {
        return if hook.runs() {
            refuse("it is also an ordinary object of this App".into())
        } else {
            Ok(Approach::StandIn)
        };
    } else if mark.made(live) {
        let is_retry = mark.made_earlier(live) && has_failed(live);
        return Ok(if is_retry { Approach::Replace } else { Approach::Resume });
    }
    let is_ours = deployer.is_some() || hook::is_hook(live);
    if is_ours && is_made_once(&hook.body) && !has_failed(live) {
        return Ok(Approach::Resume);
    }
    let is_due = hook::is_deleted(&hook.body, Moment::BeforeCreation);
    if !hook.runs() {
        let must_stay = holds_data(live) || asks_to_stay(live) || is_kept(&hook.body);
        return Ok(match (must_stay, is_due) {
            _ if !is_ours => Approach::Borrow,
            (true, _) => Approach::UpdateAndKeep,
            (false, true) => Approach::Replace,
            (false, false) => Approach::Update,
        });
    }
    // A Job cannot run again without being deleted, so here the chart's own mark to keep it yields to its policy.
    if !is_ours {
        refuse("it is not a hook".into())
    } else if !(is_due || has_failed(live) || hook::is_deleted(&hook.body, Moment::Succeeded)) {
        Ok(Approach::Update)
    } else if asks_to_stay(live) && !asks_to_stay(&hook.body) {
        refuse("it is marked to be kept".into())
    } else {
        Ok(Approach::Replace)
    }
}

/// Whether `live`, which this hook made, goes at `moment`.
pub(crate) fn is_deleted(hook: &Placed, live: &Value, moment: Moment) -> bool {
    let has_contents = hook.key.is(names::CRD) || hook.key.is(names::NAMESPACE);
    let is_ordinary = deployer(&hook.key, live).is_some();
    is_deleted_by_policy(&hook.body, moment) && !has_contents && !is_ordinary && !asks_to_stay(live)
}

/// kapp's `update-strategy: skip` makes a hook run only if its object is not there.
fn is_made_once(hook: &Value) -> bool {
    hook.annotation(names::UPDATE_STRATEGY) == Some("skip")
}

pub(crate) fn is_deleted_by_policy(hook: &Value, moment: Moment) -> bool {
    hook::is_deleted(hook, moment) && (moment == Moment::Failed || !is_made_once(hook))
}

#[cfg(test)]
mod tests {
    use davit_api::HookEvent;
    use davit_model::app::hooks::HookStep;
    use serde_json::json;

    use super::Approach::*;
    use super::*;
    use crate::Options;
    use crate::api::Resource;
    use crate::object::{self, ANNOTATIONS, LABELS};

    fn mark(id: &str, failures: u32) -> Mark {
        let step = HookStep { id: id.into(), event: HookEvent::PreUpgrade, index: 0, is_cleanup: false, failures };
        Mark::of(&step, 0)
    }

    fn placed(kind: names::Kind, policy: Option<&str>) -> Placed {
        let resource = Resource::well_known(kind);
        let metadata = json!({"name": "x", "namespace": "n", "annotations": {hook::EVENTS: "pre-upgrade"}});
        let mut body = json!({"apiVersion": resource.api_version(), "kind": kind.1, "metadata": metadata});
        policy.into_iter().for_each(|it| object::set(&mut body, ANNOTATIONS, "helm.sh/hook-delete-policy", it));
        Placed { key: resource.key(&body), resource, body }
    }

    fn decide(hook: &Placed, live: &Value, mark: &Mark, context: Context<'_>) -> Option<Approach> {
        approach(hook, live, mark, context, &Policy::without_render(&Options::default(), "own")).ok()
    }

    fn ended(mut job: Value, condition: &str) -> Value {
        job["status"] = json!({"conditions": [{"type": condition, "status": "True"}]});
        job
    }

    #[test]
    fn a_job_runs_once_for_a_change_and_again_only_after_a_recorded_failure() {
        for policy in [None, Some("hook-succeeded"), Some("hook-failed")] {
            let hook = placed(names::JOB, policy);
            let running = hook.marked("n/app", Some(&mark("1", 0)));
            let (done, failed) = (ended(running.clone(), "Complete"), ended(running.clone(), "Failed"));
            let each =
                |mark: Mark| [&running, &done, &failed].map(|it| decide(&hook, it, &mark, Context::default()).unwrap());
            assert_eq!(each(mark("1", 0)), [Resume; 3]);
            assert_eq!(each(mark("1", 1)), [Resume, Resume, Replace]);
            let earlier = if policy == Some("hook-failed") { Update } else { Replace };
            assert_eq!(each(mark("2", 0)), [earlier, earlier, Replace]);
        }
    }

    #[test]
    fn a_hook_that_skips_updates_runs_until_it_has_succeeded_once() {
        let mut hook = placed(names::JOB, Some("hook-succeeded"));
        object::set(&mut hook.body, ANNOTATIONS, names::UPDATE_STRATEGY, "skip");
        let left = ["Complete", "Failed"].map(|it| ended(hook.marked("n/app", Some(&mark("1", 0))), it));
        assert!(!is_deleted(&hook, &left[0], Moment::Succeeded));
        assert_eq!(
            left.map(|live| decide(&hook, &live, &mark("2", 0), Context::default())),
            [Some(Resume), Some(Replace)]
        );
    }

    #[test]
    fn only_a_hook_that_holds_nothing_and_is_nobody_elses_is_replaced() {
        let (now, plain) = (mark("2", 0), Context::default());
        let left = |hook: &Placed| hook.marked("n/app", Some(&mark("1", 0)));
        let (secret, claim, job) = (placed(names::SECRET, None), placed(names::CLAIM, None), placed(names::JOB, None));
        assert_eq!(decide(&secret, &left(&secret), &now, plain), Some(Replace));
        assert_eq!(decide(&claim, &left(&claim), &now, plain), Some(UpdateAndKeep));
        for (hook, spared) in [(&secret, [Some(UpdateAndKeep), Some(Borrow)]), (&job, [None; 2])] {
            let (mut kept, mut foreign) = (left(hook), left(hook));
            object::set(&mut kept, ANNOTATIONS, names::RESOURCE_POLICY, "keep");
            foreign["metadata"]["annotations"] = json!({});
            assert_eq!([&kept, &foreign].map(|live| decide(hook, live, &now, plain)), spared);
            assert_eq!(decide(hook, &left(hook), &now, Context { other_owner: Some("n/other"), ..plain }), None);
        }
        let deployed_by = |label: &str| {
            let mut live = left(&secret);
            object::set(&mut live, LABELS, names::APP, label);
            object::set(&mut live, ANNOTATIONS, names::IDENTITY, secret.key.identity("v1"));
            live
        };
        assert_eq!(decide(&secret, &deployed_by("other"), &now, plain), None);
        assert_eq!(decide(&secret, &deployed_by("own"), &now, Context { has_twin: true, ..plain }), Some(StandIn));
        assert_eq!(decide(&secret, &deployed_by("own"), &now, plain), Some(Replace));
    }
}
