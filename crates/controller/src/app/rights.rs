//! Says which rights the App's account lacks, before anything is written where that can be known.
//!
//! The controller asks the API server about the account. It cannot ask another cluster, whose refusals speak for themselves.

use davit_deploy::{Footprint, Target};
use davit_model::account::{account_name, role_name};
use davit_model::rights::{Grants, Needs, Place, Right, Rights, describe};
use davit_model::{Failure, Reason};
use davit_pipeline::Render;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authorization::v1::{SubjectAccessReview, SubjectAccessReviewSpec};
use k8s_openapi::api::rbac::v1::{ClusterRole, Role};
use kube::Api;
use kube::api::PostParams;

use super::run::{Run, Stop};

const ASKED_AT_A_TIME: usize = 8;
/// A package's roles can hold any number of rules.
const MOST_QUESTIONS: usize = 1000;

/// An account that davit made must have all that a new render needs. If it has, this costs a read of each role.
pub(super) async fn require_granted(run: &Run<'_>, render: &Render, target: &Target) -> Result<(), Failure> {
    let is_in_force = run.status.render.as_ref().is_some_and(|it| it.digest == render.record.digest);
    if is_in_force || run.spec.is_diff_run || !is_created(run) {
        return Ok(());
    }
    match lacking(run, render, target).await? {
        Some(lack) => Err(Failure::new(Reason::Forbidden, lack)),
        None => Ok(()),
    }
}

/// Any other account may have just enough on purpose. It is asked only about kinds and namespaces that are new to the App.
pub(super) async fn require_for_new_kinds(
    run: &Run<'_>,
    render: &Render,
    target: &Target,
    planned: &Footprint,
) -> Result<(), Failure> {
    let Some(before) = run.footprint().filter(|_| has_account(run) && !is_created(run)) else { return Ok(()) };
    let has_grown = planned.group_kinds.iter().any(|kind| !before.group_kinds.contains(kind))
        || planned.namespaces.iter().any(|namespace| !before.namespaces.contains(namespace));
    if !has_grown || run.spec.is_diff_run {
        return Ok(());
    }
    let Some(needs) = needs(run, render, target).await else { return Ok(()) };
    for (Place { namespace, group, kind, plural }, name) in &needs.writes {
        let covers = |footprint: &Footprint| {
            footprint.group_kinds.iter().any(|it| (&it.group, &it.kind) == (group, kind))
                && namespace.as_ref().is_none_or(|namespace| footprint.namespaces.contains(namespace))
        };
        // An object that is there already takes only a patch.
        let [create, patch] = [Right::on("create", group, plural, None), Right::on("patch", group, plural, Some(name))];
        if covers(planned)
            && !covers(&before)
            && !may(run, namespace.as_deref(), &create).await?
            && !may(run, namespace.as_deref(), &patch).await?
            && let Some(lack) = lacking(run, render, target).await?
        {
            return Err(Failure::new(Reason::Forbidden, lack));
        }
    }
    Ok(())
}

/// A refusal names one right. This adds all the others that the account lacks.
pub(super) async fn explained<T>(
    run: &Run<'_>,
    render: &Render,
    target: &Target,
    result: Result<T, Stop>,
) -> Result<T, Stop> {
    let mut failure = match result {
        Err(Stop::Failed(failure)) if failure.reason == Reason::Forbidden && has_account(run) => failure,
        other => return other,
    };
    if let Ok(Some(lack)) = lacking(run, render, target).await {
        failure.message = format!("{}\n{lack}", failure.message);
    }
    Err(failure.into())
}

fn has_account(run: &Run<'_>) -> bool {
    !run.app.spec.service_account_name.is_empty()
}

fn is_created(run: &Run<'_>) -> bool {
    run.app.spec.service_account_name == account_name(&run.key.name) && run.context.held.has_account(run.key)
}

/// `None` for a render that the plan will refuse, with a better message.
async fn needs(run: &Run<'_>, render: &Render, target: &Target) -> Option<Needs> {
    davit_pipeline::rights::needs(render, &run.app.spec, target, &[]).await.ok()
}

/// The message, if a required right is missing.
async fn lacking(run: &Run<'_>, render: &Render, target: &Target) -> Result<Option<String>, Failure> {
    let Some(needs) = needs(run, render, target).await else { return Ok(None) };
    let (mut missing, mut questions_left) = (Rights::new(), MOST_QUESTIONS);
    for (scope, grants) in &needs.required {
        let mut rights = grants.beyond(&granted(run, scope.as_deref()).await?);
        rights.truncate(questions_left);
        questions_left -= rights.len();
        let answers: Vec<_> = rights.iter().map(|right| may(run, scope.as_deref(), right)).collect();
        let answers: Vec<_> = stream::iter(answers).buffered(ASKED_AT_A_TIME).try_collect().await?;
        for (right, _) in rights.into_iter().zip(answers).filter(|(_, is_allowed)| !is_allowed) {
            missing.entry(scope.clone()).or_default().insert(right);
        }
    }
    if missing.is_empty() {
        return Ok(None);
    }
    let (account, list) = (&run.app.spec.service_account_name, describe(&missing).join("; "));
    let more = if questions_left == 0 { "; and maybe more" } else { "" };
    let install = format!("davit install {} -n {}", run.key.name, run.key.namespace);
    let advice = match run.context.installs.get(run.key) {
        Some(_) if is_created(run) => format!("\nTo grant them: {install} --create-rbac"),
        Some(_) => format!("\nTo grant them: {install} --print-rbac | kubectl apply -f -"),
        None => String::new(),
    };
    Ok(Some(format!("ServiceAccount {account} lacks {list}{more}{advice}")))
}

/// What the role that davit made grants there.
async fn granted(run: &Run<'_>, scope: Option<&str>) -> Result<Grants, Failure> {
    let (client, name) = (run.context.client.clone(), role_name(&run.key.namespace, &run.key.name));
    let rules = match scope {
        _ if !is_created(run) || !run.context.held.has_role(run.key, scope) => Ok(None),
        Some(namespace) => Api::<Role>::namespaced(client, namespace).get_opt(&name).await.map(|it| it?.rules),
        None => Api::<ClusterRole>::all(client).get_opt(&name).await.map(|it| it?.rules),
    };
    let rules = rules.map_err(|error| Failure::request(format!("read the role {name}"), &error))?;
    let mut grants = Grants::default();
    rules.iter().flatten().for_each(|rule| grants.add_rule(rule));
    Ok(grants)
}

async fn may(run: &Run<'_>, scope: Option<&str>, right: &Right) -> Result<bool, Failure> {
    let (namespace, account) = (&run.key.namespace, &run.app.spec.service_account_name);
    let groups = ["system:authenticated", "system:serviceaccounts", &format!("system:serviceaccounts:{namespace}")];
    let (user, groups) = (format!("system:serviceaccount:{namespace}:{account}"), groups.map(String::from));
    for question in right.questions(scope) {
        let spec = SubjectAccessReviewSpec { user: Some(user.clone()), groups: Some(groups.to_vec()), ..question };
        let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
        let answer = Api::all(run.context.client.clone()).create(&PostParams::default(), &review).await;
        let answer = answer.map_err(|error| Failure::request("check the account's rights", &error))?;
        if !answer.status.is_some_and(|status| status.allowed) {
            return Ok(false);
        }
    }
    Ok(true)
}
