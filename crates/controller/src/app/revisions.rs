//! Keeps the version and a copy of the values of each run, so that `davit rollback` can go back to them.

use davit_api::{Revision, StoredRender, Trigger};
use davit_model::digest::{digest, values_digest};
use davit_model::names::derived_name;
use davit_model::{Failure, revision};
use davit_pipeline::stored::{self, PART, PART_BYTES};
use davit_pipeline::{Render, stored_values};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;

use super::run::Run;
use crate::owned_secrets;
use crate::stored_secrets::{REVISION, marker};

const SECRET_TYPE: &str = "davit.dev/revision";

/// For a run that has just got its AppRun.
pub(super) async fn attempted(run: &mut Run<'_>) -> Result<(), Failure> {
    let render = run.status.render.clone().filter(|render| render.digest == run.journal.render_digest);
    let Some(key) = run.memory.digest_key else { return Ok(()) };
    let render = render.unwrap_or_else(|| {
        // It failed before it had a render in force, so the version and the values stand for it.
        let mut input = StoredRender { package_version: run.journal.package_version.clone(), ..Default::default() };
        input.values_digest = values_digest(&run.app.spec, &run.inputs, &key);
        StoredRender { revision_digest: revision::digest_of(&run.app, &run.inputs, &input, &key), ..input }
    });
    if extend_last(run, &render).is_some() || run.journal.trigger == Trigger::Drift {
        return Ok(());
    }
    add(run, &render, false).await
}

/// For a sync that ends well. It also takes in what was deployed with no revision, and values that change no object.
pub(super) async fn succeeded(run: &mut Run<'_>) -> Result<(), Failure> {
    let Some(render) = run.status.render.clone().filter(|render| render.applied) else { return Ok(()) };
    if run.status.revisions.last().is_some_and(|last| last.digest == render.revision_digest && !last.succeeded) {
        extend_last(run, &render).into_iter().for_each(|last| last.succeeded = true);
        revision::trim(&mut run.status.revisions);
    } else if revision::last_success(&run.status.revisions).is_none_or(|last| last.digest != render.revision_digest) {
        add(run, &render, true).await?;
    }
    let StoredRender { digest, checksum, secrets, hooks, has_notes, revision, revision_digest, .. } = render;
    let is_its = |it: &&mut Revision| it.succeeded && it.digest == revision_digest;
    let Some(last) = run.status.revisions.iter_mut().rfind(is_its) else { return Ok(()) };
    last.render_digest.clone_from(&digest);
    if revision > 0 && !secrets.is_empty() {
        last.render = Some(StoredRender { digest, checksum, secrets, hooks, has_notes, ..StoredRender::default() });
    }
    Ok(())
}

/// What ran from the same input as `render`, if someone asked to go back to that and its Secrets are whole.
pub(super) async fn earlier_render(run: &Run<'_>, render: &Render) -> Result<Option<Render>, Failure> {
    let same = run.status.revisions.iter().rev().filter(|it| it.digest == render.record.revision_digest);
    let is_asked = run.spec.goes_back_to(&render.record, run.status.render.as_ref());
    let Some(earlier) = same.flat_map(|it| &it.render).next().filter(|_| is_asked) else {
        return Ok(None);
    };
    let earlier = stored::load(&run.context.client, &run.key.namespace, earlier).await?;
    Ok(earlier.and_then(|earlier| render.with_output_of(earlier)))
}

fn extend_last<'a>(run: &'a mut Run<'_>, render: &StoredRender) -> Option<&'a mut Revision> {
    let last = run.status.revisions.last_mut().filter(|last| last.digest == render.revision_digest)?;
    last.last_run = revision::run_number(&run.status.last_run);
    Some(last)
}

async fn add(run: &mut Run<'_>, render: &StoredRender, succeeded: bool) -> Result<(), Failure> {
    let (digest, Some(key)) = (render.revision_digest.clone(), run.memory.digest_key) else { return Ok(()) };
    let secrets = match run.status.revisions.iter().rfind(|earlier| earlier.digest == digest) {
        _ if digest.is_empty() => return Ok(()),
        Some(earlier) => earlier.secrets.clone(),
        None if render.values_digest == values_digest(&run.app.spec, &run.inputs, &key) => {
            store_values(run).await.inspect_err(|_| run.memory.tidy_soon())?
        }
        // The render is from values that are gone.
        None => return Ok(()),
    };
    let (number, package_version) = (revision::run_number(&run.status.last_run), render.package_version.clone());
    let revision =
        Revision { run: number, last_run: number, package_version, digest, succeeded, secrets, ..Revision::default() };
    run.status.revisions.push(revision);
    revision::trim(&mut run.status.revisions);
    Ok(())
}

/// The names come from the content, so revisions with the same values share them.
async fn store_values(run: &Run<'_>) -> Result<Vec<String>, Failure> {
    let values: Vec<_> = revision::sources(&run.app.spec).into_iter().map(|it| it.read(&run.inputs)).collect();
    if values.is_empty() {
        return Ok(Vec::new());
    }
    let bytes = tokio::task::spawn_blocking(|| stored_values::encode(values)).await.map_err(Failure::internal)??;
    let id = digest(&run.digest_key()?.keyed(&stored::checksum(&bytes)));
    let mut names = Vec::new();
    for (index, part) in bytes.chunks(PART_BYTES).enumerate() {
        let name = derived_name(&run.key.name, &format!("{}{}{index}", marker(REVISION, &run.app), &id[..10]));
        if run.status.revisions.iter().all(|earlier| !earlier.secrets.contains(&name)) {
            let secret = Secret {
                metadata: owned_secrets::metadata(&*run.app, &name),
                type_: Some(SECRET_TYPE.to_owned()),
                data: Some([(PART.to_owned(), ByteString(part.to_vec()))].into()),
                ..Secret::default()
            };
            let written = owned_secrets::write(&run.context.client, &secret).await;
            written.map_err(|error| Failure::request(format!("keep the values in Secret {name}"), &error))?;
        }
        names.push(name);
    }
    Ok(names)
}
