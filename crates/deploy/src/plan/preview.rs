//! Has the server try each change of a plan, and store none.

use std::collections::HashSet;

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::compose::{Composed, compose};
use super::concessions::Concessions;
use super::diff::{self, Form, Shown};
use super::patch::Patch;
use super::schemas::Schemas;
use super::step::{Disposal, Removal, Step, Upsert};
use super::update::differs;
use super::{Plan, crd_safety, replace};
use crate::annotations::UpdateStrategy;
use crate::api::{Api, Refusal, Terms};
use crate::fields::project_with_defaults;
use crate::object::{self, ANNOTATIONS, LABELS, Object};
use crate::policy::compute;
use crate::run::explain_refusal;
use crate::server_text::Complaint;
use crate::state::Entry;
use crate::{Action, Error, GroupKind, ObjectRef, Orphan, handback, names, trim};

/// What executing a plan would do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Preview {
    pub created: Vec<ObjectRef>,
    /// Replaced objects too. An update that the server found to change nothing is left out.
    pub updated: Vec<ObjectRef>,
    /// Those of `updated` in which only the managed-by label and kapp's copy of the object change.
    pub relabelled: Vec<ObjectRef>,
    pub deleted: Vec<ObjectRef>,
    /// What leaves the App, and stays in the cluster.
    pub orphaned: Vec<Orphan>,
    /// Those of the above that the server cannot try, mostly because they need another change of the same plan.
    pub unverified: Vec<ObjectRef>,
    /// At most [`DIFF_LIMIT`](crate::DIFF_LIMIT) bytes, with deployed Secrets masked. It is only for those who may read
    /// the Secrets that were rendered from.
    pub diff: String,
    /// What anyone else may see in its place, if that is less.
    pub changed_paths: Option<String>,
}

/// How often an object that keeps changing is read again.
const REREADS: u32 = 20;

/// A change that would take place.
struct Trial {
    shown: Shown,
    verified: bool,
}

struct Rehearsal<'a> {
    plan: &'a Plan,
    api: Api,
    schemas: Schemas,
    /// What the plan writes, or waits for.
    changing: HashSet<&'a ObjectRef>,
    new_namespaces: HashSet<&'a str>,
    redefined_kinds: HashSet<GroupKind>,
    /// The caller is not who will deploy, so a right that it lacks says nothing about the change.
    is_onlooker: bool,
}

impl Plan {
    /// Sends each change as a server-side dry run, and writes nothing. It fails if the server would refuse one.
    pub async fn preview(&self) -> Result<Preview, Error> {
        self.rehearse(Rehearsal::new(self)).await
    }

    /// For a person, who may lack the right to try a change. That change is then unverified, as is one in a namespace
    /// that something else has yet to create.
    pub async fn preview_as_onlooker(&self, new_namespaces: &[String]) -> Result<Preview, Error> {
        let mut rehearsal = Rehearsal { is_onlooker: true, ..Rehearsal::new(self) };
        rehearsal.new_namespaces.extend(new_namespaces.iter().map(String::as_str));
        self.rehearse(rehearsal).await
    }

    async fn rehearse(&self, rehearsal: Rehearsal<'_>) -> Result<Preview, Error> {
        let steps = &self.work.steps;
        let trials: Vec<_> = steps.iter().map(|step| rehearsal.try_step(step)).collect();
        let trials: Vec<_> = stream::iter(trials).buffered(self.policy.options.apply_concurrency).collect().await;
        let (mut preview, mut changes, mut errors) = (Preview::default(), Vec::new(), Vec::new());
        let crds = self.chart.rehearse(&rehearsal.api, |refusal| rehearsal.cannot_try(refusal)).await?;
        for trial in
            trials.into_iter().chain(crds.into_iter().map(|(shown, verified)| Ok(Some(Trial { shown, verified }))))
        {
            let Ok(Some(Trial { shown, verified })) = trial.map_err(|error| errors.push(error)) else { continue };
            match shown.verb {
                "create" => preview.created.push(shown.key.clone()),
                "update" | "replace" => preview.updated.push(shown.key.clone()),
                "delete" => preview.deleted.push(shown.key.clone()),
                _ => {}
            }
            preview.relabelled.extend((shown.verb == "update" && is_relabelled(&shown)).then(|| shown.key.clone()));
            preview.unverified.extend((!verified).then(|| shown.key.clone()));
            changes.push(shown);
        }
        Error::from_all(errors).map_or(Ok(()), Err)?;
        preview.orphaned = steps.iter().filter_map(|step| step.removal()?.as_orphan()).collect();
        let (policy, redactor) = (self.policy.clone(), self.redactor.clone());
        let describe = move || {
            let hides_values = policy.options.secrecy.hides_values();
            let paths = hides_values.then(|| diff::write(changes.iter().cloned(), &policy, &redactor, Form::Paths));
            Ok((diff::write(changes, &policy, &redactor.for_secret_readers(), Form::Lines), paths))
        };
        (preview.diff, preview.changed_paths) = compute(true, describe).await?;
        if self.state.footprint(&self.target).is_none() {
            // The first deploy chooses its own, and two previews of one render should be equal.
            preview.diff = preview.diff.replace(&self.policy.label_value, "(new)");
        }
        Ok(preview)
    }
}

fn is_relabelled(Shown { old, new, .. }: &Shown) -> bool {
    let content = |side: &Value| {
        let mut side = side.clone();
        object::take(&mut side, LABELS, names::MANAGED_BY);
        object::take(&mut side, ANNOTATIONS, names::ORIGINAL);
        side
    };
    !differs(&content(old), &content(new))
}

impl<'a> Rehearsal<'a> {
    fn new(plan: &'a Plan) -> Self {
        let pending = || {
            plan.work.steps.iter().filter_map(|step| match step {
                Step::Upsert(upsert) if upsert.action.writes() => Some(upsert),
                Step::Upsert(upsert) if upsert.action == Action::Await && upsert.live.is_none() => Some(upsert),
                _ => None,
            })
        };
        let of_kind = |kind| pending().filter(move |upsert| upsert.desired.key.is(kind));
        let new_namespaces = of_kind(names::NAMESPACE).filter(|upsert| upsert.action != Action::Update);
        let early = |kind| plan.chart.early_hooks.iter().filter(move |key| key.is(kind));
        // Only those that are written count: a chart's other kinds can be tried as they are.
        let written = plan.chart.writes.iter().map(|write| crd_safety::kind_of(&write.crd.body));
        let of_hooks = plan.chart.arriving_kinds.iter().filter(|_| early(names::CRD).next().is_some()).cloned();
        Self {
            plan,
            api: Api::new(plan.target.client.clone()),
            schemas: Schemas::default(),
            changing: pending().map(|upsert| &upsert.desired.key).collect(),
            new_namespaces: new_namespaces
                .map(|upsert| &upsert.desired.key)
                .chain(early(names::NAMESPACE))
                .map(|key| key.name.as_str())
                .collect(),
            redefined_kinds: of_kind(names::CRD)
                .map(|upsert| crd_safety::kind_of(&upsert.desired.body))
                .chain(written)
                .chain(of_hooks)
                .collect(),
            is_onlooker: false,
        }
    }

    fn cannot_try(&self, refusal: &Refusal) -> bool {
        refusal.forbids_dry_run()
            || self.is_onlooker && refusal.code == 403 && Complaint::NoRight.is_in(&refusal.message)
    }

    async fn try_step(&self, step: &Step) -> Result<Option<Trial>, Error> {
        match (step, step.verb()) {
            (_, None) => Ok(None),
            (Step::Upsert(upsert), Some(verb)) => match self.try_upsert(upsert, verb).await {
                Err(error) if self.will_make_way(upsert, &error).await => {
                    let shown = Shown::planned(step, &self.plan.work.inventory, &self.plan.policy);
                    Ok(shown.map(|shown| Trial { shown, verified: false }))
                }
                result => result,
            },
            (Step::Remove(removal), Some(verb)) => self.try_removal(removal, verb).await.map(Some),
        }
    }

    async fn will_make_way(&self, upsert: &Upsert, error: &Error) -> bool {
        let leavers = self.plan.work.steps.iter().filter_map(Step::removal).collect();
        super::exclusive::in_the_way(upsert, error, leavers, &self.api).await.is_ok_and(|found| !found.is_empty())
    }

    async fn try_removal(&self, removal: &Removal, verb: &'static str) -> Result<Trial, Error> {
        let (key, resource, live) = (&removal.found.key, &removal.found.resource, &removal.found.live);
        let result = match removal.disposal {
            Disposal::Delete if live.is_terminating() => Ok(()),
            Disposal::Delete => self.api.try_delete(resource, key).await,
            _ => self.api.try_merge(resource, key, &json!({"metadata": {"labels": {names::APP: null}}})).await,
        };
        let verified = match result {
            Ok(()) | Err(Refusal { code: 404, .. }) => true,
            Err(refusal) if self.cannot_try(&refusal) => false,
            Err(refusal) => {
                let message = self.plan.redactor.clean_about(live, &refusal.message);
                return Err(Refusal { message, ..refusal }.during(format!("{verb} {key}")));
            }
        };
        Ok(Trial { shown: Shown::removal(removal, verb), verified })
    }

    async fn try_upsert(&self, upsert: &Upsert, mut verb: &'static str) -> Result<Option<Trial>, Error> {
        let (desired, mut action) = (&upsert.desired, upsert.action);
        let (key, resource) = (&desired.key, &desired.resource);
        let mut stored = upsert.live.clone();
        let entry = self.plan.work.inventory.get(key).cloned().unwrap_or_default();
        let (mut concessions, mut rereads) = (Concessions::default(), 0..REREADS);
        let mut verified =
            !self.new_namespaces.contains(key.namespace.as_str()) && !self.redefined_kinds.contains(&key.group_kind());
        loop {
            let live = stored.as_ref().filter(|live| !live.is_terminating());
            let updated = live.filter(|_| action == Action::Update);
            let mut composed = self.compose(upsert, updated, &entry).await?;
            concessions.apply(&mut composed.body);
            handback::guess_fingerprint(&mut composed.body, updated);
            let (asked, mut body) = (composed.asked(), composed.body);
            let result = match (updated, &stored) {
                _ if !verified => Ok(None),
                (Some(live), _) => {
                    let Self { api, schemas, .. } = self;
                    let patch = Patch { api, schemas, desired, body: &body, asked: &asked, live, entry: &entry };
                    patch.send(&mut concessions, Terms::DRY_RUN).await.map(Some)
                }
                (None, Some(old)) => replace::try_create(&self.api, resource, &body, old).await.map(|()| None),
                (None, None) => self.api.post(resource, &body, Terms::DRY_RUN).await.map(Some),
            };
            let refusal = match result {
                Err(refusal) => refusal,
                Ok(reply) => {
                    let after = reply.map(|reply| reply.body);
                    let dropped = after.iter().flat_map(|after| trim::complaints(&asked, after));
                    dropped.for_each(|complaint| _ = trim::obey(&mut body, &complaint));
                    let (Some(live), Some(after)) = (updated, after) else {
                        return Ok(Some(Trial { shown: Shown::upsert(key, verb, live, body), verified }));
                    };
                    let (old, new) = (project_with_defaults(live, &body), project_with_defaults(&after, &body));
                    // If someone else has written since the plan, only our own fields can be compared.
                    let undisturbed = live.resource_version() == after.resource_version();
                    let changes = if undisturbed { differs(live, &after) } else { differs(&old, &new) };
                    return Ok(changes.then(|| Trial { shown: Shown { verb, key: key.clone(), old, new }, verified }));
                }
            };
            if refusal.is_conflict() && rereads.next().is_some() {
                stored = self.api.read(resource, key).await?;
                continue;
            }
            if concessions.drop_nulls(&refusal, &body) || concessions.displace(&refusal) {
                continue;
            }
            let refusal = concessions.give_up(refusal);
            let may_replace = desired.notes.update == UpdateStrategy::FallbackOnReplace && action == Action::Update;
            if let (422, true, Some(live)) = (refusal.code, may_replace, live) {
                super::keep::check_replace(desired, live, &self.plan.target, &self.plan.policy).await?;
                (action, verb) = (Action::Replace, "replace");
            } else if self.cannot_try(&refusal) || matches!(refusal.code, 403 | 404) && self.needs_another(&body) {
                verified = false;
            } else {
                let plan = self.plan;
                return Err(explain_refusal(refusal, desired, action, &plan.target, &plan.redactor).await);
            }
        }
    }

    async fn compose(&self, upsert: &Upsert, live: Option<&Value>, entry: &Entry) -> Result<Composed, Error> {
        let (desired, live, entry) = (upsert.desired.clone(), live.cloned(), entry.clone());
        let policy = self.plan.policy.clone();
        let heavy = live.is_some() && policy.config.has_scripts();
        compute(heavy, move || compose(&desired, live.as_ref(), &entry, &policy)).await
    }

    /// Whether admission looks up, for `body`, an object that the plan has yet to write.
    fn needs_another(&self, body: &Value) -> bool {
        let (spec, role, namespace) = (&body["spec"], &body["roleRef"], body.namespace());
        let needed = [
            (names::CLUSTER_ROLE.0, "Role", namespace, &role["name"]),
            (names::CLUSTER_ROLE.0, "ClusterRole", "", &role["name"]),
            ("", "ServiceAccount", namespace, &spec["serviceAccountName"]),
            ("scheduling.k8s.io", "PriorityClass", "", &spec["priorityClassName"]),
            ("node.k8s.io", "RuntimeClass", "", &spec["runtimeClassName"]),
        ];
        needed.iter().any(|(group, kind, ns, name)| {
            let is_hook = self.plan.chart.early_hooks.iter().any(|key| key.is((group, kind)) && **name == key.name);
            is_hook || self.changing.contains(&ObjectRef::new(group, kind, ns, name.text()))
        })
    }
}
