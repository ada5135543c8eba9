//! Decides whether an App's status may show the values of its objects, and keeps the diff that it may not show.

use std::sync::Arc;

use davit_deploy::{Options, Secrecy};
use davit_model::Failure;
use davit_model::app::Release;
use davit_pipeline::{Render, Templated};

use super::renders;
use super::run::Run;

/// For a render that holds `secret_values`, which is `None` where that is not known.
pub(super) fn of(run: &Run<'_>, secret_values: Option<Arc<[String]>>) -> Secrecy {
    let is_public = run.status.reads_secrets == Some(false);
    match secret_values {
        Some(values) if !is_public || !values.is_empty() => Secrecy::Values(values),
        None if !is_public => Secrecy::Anything,
        _ => Secrecy::Nothing,
    }
}

/// The options of every plan, which keep the render's secrets out of all that the plan shows and stores.
pub(super) fn options(run: &Run<'_>, render: &Render) -> Result<Options, Failure> {
    let options = render.options(run.spec.drift_policy)?.with_restarts(run.app.spec.restart_on_config_change);
    Ok(options.with_secrecy(of(run, render.secret_values())).with_digest_key(run.digest_key()?))
}

/// Once true it stays so, since a value can outlive its render: in an old ReplicaSet, or by a rebase rule.
pub(super) fn note_secrets(run: &mut Run<'_>, offered: &Templated) {
    if offered.reads_secrets() {
        if run.status.reads_secrets.replace(true).is_none() {
            // An earlier release may have shown values here.
            run.status.inspect = None;
            run.status.run.deploy.iter_mut().for_each(|deploy| deploy.step.stdout.clear());
        }
    } else if run.status.reads_secrets.is_none() {
        let is_public = match run.state().release {
            Release::Absent => run.footprint().is_none(),
            Release::Deployed { current } => offered.offer().matches(&current),
            _ => false,
        };
        run.status.reads_secrets = is_public.then_some(false);
    }
}

/// Moves the diff of a plan that an earlier release made out of the status, and leaves its headings.
pub(super) async fn withhold_stored_plan(run: &mut Run<'_>) -> Result<(), Failure> {
    let may_leak = run.status.reads_secrets != Some(false);
    let plan = run.status.pending_plan.as_ref().filter(|plan| may_leak && plan.diff_secret_name.is_empty());
    let Some(mut plan) = plan.cloned() else { return Ok(()) };
    plan.diff_secret_name = renders::store_diff(run, &plan.digest, &plan.diff).await?;
    plan.diff = plan.diff.split_inclusive('\n').filter(|line| line.starts_with("@@ ")).collect();
    run.status.pending_plan = Some(plan);
    Ok(())
}
