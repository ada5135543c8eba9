//! Keeps renders in Secrets, so that repair, rollback and approval need no source and memory need not hold them.
//! `davit_pipeline::stored` has the format.

use std::collections::HashSet;

use davit_api::{App, AppStatus, HookEvent, StoredRender};
use davit_model::app::{Outcome, hooks};
use davit_model::digest::DigestKey;
use davit_model::names::{derived_name, is_object_name};
use davit_model::{Failure, status_code};
use davit_pipeline::Render;
use davit_pipeline::stored::{self, DIGEST_KEY, PART, PART_BYTES};
use davit_runtime::Raw;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::core::PartialObjectMeta;
use kube::{Api, ResourceExt};
use serde_json::json;

use super::run::{Run, Stop};
use crate::owned_secrets;
use crate::stored_secrets::{RENDER, REVISION, marker};

const SECRET_TYPE: &str = "davit.dev/render";

/// The Secrets that a status needs.
pub(super) fn secrets_of(status: &AppStatus) -> impl Iterator<Item = &str> {
    let diff = status.pending_plan.iter().map(|plan| &plan.diff_secret_name).filter(|name| !name.is_empty());
    let earlier = status.revisions.iter().flat_map(|revision| &revision.render);
    let values = status.revisions.iter().flat_map(|revision| &revision.secrets);
    stored::held(status).chain(earlier).flat_map(|render| &render.secrets).chain(diff).chain(values).map(String::as_str)
}

/// Whoever may write a status must not get to change or delete any Secret.
fn is_own(name: &str, app: &App) -> bool {
    is_object_name(name) && [RENDER, REVISION].iter().any(|kind| name.contains(&marker(kind, app)))
}

fn api(run: &Run<'_>) -> Api<Raw<PartialObjectMeta<Secret>>> {
    Api::namespaced(run.context.client.clone(), &run.key.namespace)
}

/// The render that this run made with the digest of `record`.
fn offered(run: &Run<'_>, record: &StoredRender) -> Result<Render, Failure> {
    let found = run.renders.iter().find(|render| render.record.digest == record.digest);
    let found = found.ok_or_else(|| Failure::internal("the run did not make this render"))?;
    let mut render = found.clone();
    render.record = record.clone();
    Ok(render)
}

/// `None` if it has to be loaded, and its Secrets are gone or altered.
pub(super) async fn find(run: &Run<'_>, record: &StoredRender) -> Result<Option<Render>, Failure> {
    let mut render = match offered(run, record) {
        Ok(render) => Some(render),
        Err(_) => stored::load(&run.context.client, &run.key.namespace, record).await?,
    };
    let is_proven =
        run.state().release.good().is_some_and(|good| good.digest == record.digest) || run.spec.is_rollback(record);
    render.iter_mut().for_each(|render| render.is_proven = is_proven);
    Ok(render)
}

/// One that is stored already keeps its objects, and gets the recipe with which this run made them.
pub(super) async fn store_offered(run: &mut Run<'_>, record: &StoredRender) -> Result<Outcome, Stop> {
    let Some(mut render) = find(run, record).await? else { return Ok(Outcome::Lost(record.clone())) };
    let made = run.renders.iter().find(|made| made.record.package_digest == record.package_digest);
    render.recipe = made.and_then(|made| made.recipe.clone()).or(render.recipe);
    render.record.secrets.clear();
    Ok(Outcome::Stored(store(run, render).await?))
}

/// Makes sure that there is a render to go back to, and puts its recipe on record.
pub(super) async fn restore(run: &Run<'_>, good: &StoredRender) -> Result<Outcome, Stop> {
    if good.is_restored() && good.is_stored() {
        return Ok(Outcome::Stored(good.clone()));
    }
    Ok(match stored::load(&run.context.client, &run.key.namespace, good).await? {
        Some(Render { recipe, .. }) => {
            let restored_spec = recipe.map(|recipe| recipe.to_status()).unwrap_or_default();
            Outcome::Stored(StoredRender { restored_spec, ..good.clone() })
        }
        None => Outcome::Lost(good.clone()),
    })
}

/// Unless it is stored already, writes it into the first free slot. A write that is cut off harms no other render.
pub(super) async fn store(run: &mut Run<'_>, render: Render) -> Result<StoredRender, Failure> {
    let mut record = render.record.clone();
    if record.is_stored() {
        return Ok(record);
    }
    let key = run.digest_key()?;
    let bytes = stored::encode(render).await?;
    let written = run.context.apps.get(run.key);
    let statuses = written.iter().flat_map(|app| &app.status).chain([&run.status]);
    let taken: HashSet<_> = statuses.flat_map(secrets_of).map(str::to_owned).collect();
    let (app, marker) = (run.key, marker(RENDER, &run.app));
    let name = |slot: char, index: usize| derived_name(&app.name, &format!("{marker}{slot}{index}"));
    let slot = ('a'..='z').find(|slot| !taken.contains(&name(*slot, 0))).unwrap_or('z');
    // A deletion in the foreground has the garbage collector take what the App owns before its delete hooks can run.
    let is_owned = hooks::start(HookEvent::PreDelete, &record).is_none();
    for (index, part) in bytes.chunks(PART_BYTES).enumerate() {
        let data = [(PART, part), (DIGEST_KEY, &key.0)];
        record
            .secrets
            .push(write(run, name(slot, index), if index == 0 { &data } else { &data[..1] }, is_owned).await?);
    }
    Ok(StoredRender { checksum: key.keyed(&stored::checksum(&bytes)), ..record })
}

/// Stores the full diff of the pending plan, and returns the Secret's name. With the digest beside it, a reader can
/// tell that a newer plan has replaced it.
pub(super) async fn store_diff(run: &mut Run<'_>, digest: &str, diff: &str) -> Result<String, Failure> {
    let name = derived_name(&run.key.name, &format!("{}diff", marker(RENDER, &run.app)));
    write(run, name, &[("digest", digest.as_bytes()), ("diff", diff.as_bytes())], true).await
}

async fn write(run: &mut Run<'_>, name: String, data: &[(&str, &[u8])], is_owned: bool) -> Result<String, Failure> {
    let mut metadata = owned_secrets::metadata(&*run.app, &name);
    metadata.owner_references.take_if(|_| !is_owned);
    let secret = Secret {
        metadata,
        type_: Some(SECRET_TYPE.to_owned()),
        data: Some(data.iter().map(|(key, bytes)| ((*key).to_owned(), ByteString(bytes.to_vec()))).collect()),
        ..Secret::default()
    };
    if let Err(error) = owned_secrets::write(&run.context.client, &secret).await {
        run.memory.tidy_soon();
        return Err(Failure::request(format!("store the render in Secret {name}"), &error));
    }
    Ok(name)
}

/// For a render that release 0.1.0 stored.
pub(super) async fn add_key(run: &Run<'_>, render: &StoredRender, key: &DigestKey) -> Result<(), Failure> {
    let Some(name) = render.secrets.first().filter(|name| is_own(name, &run.app)) else { return Ok(()) };
    let patch = Patch::Merge(json!({"data": {DIGEST_KEY: ByteString(key.0.to_vec())}}));
    match api(run).patch(name, &PatchParams::default(), &patch).await {
        Err(error) if status_code(&error) != Some(404) => {
            Err(Failure::request(format!("add a key to the render in Secret {name}"), &error))
        }
        _ => Ok(()),
    }
}

/// Whether the watch shows the Secrets that the status lists, and no others.
pub(super) fn are_in_order(run: &Run<'_>) -> bool {
    let uid = run.app.uid().unwrap_or_default();
    run.context.stored_secrets.are_exactly(&run.key.namespace, &uid, secrets_of(&run.status))
}

/// The Secrets that hold the App's renders and its revisions' values, whether or not its status lists them.
pub(super) async fn stored_names(run: &Run<'_>) -> Result<Vec<String>, Failure> {
    let params = owned_secrets::selector(&*run.app);
    let list = api(run).list(&params).await.map_err(|error| Failure::request("list the renders", &error))?;
    Ok(list.iter().map(ResourceExt::name_any).filter(|name| is_own(name, &run.app)).collect())
}

/// Deletes those of these Secrets that `status` does not need.
pub(super) async fn delete_unneeded(run: &Run<'_>, names: Vec<String>, status: &AppStatus) -> Result<(), Failure> {
    for name in names {
        if is_own(&name, &run.app)
            && secrets_of(status).all(|needed| needed != name)
            && let Err(error) = api(run).delete(&name, &DeleteParams::default()).await
            && status_code(&error) != Some(404)
        {
            return Err(Failure::request(format!("delete Secret {name}"), &error));
        }
    }
    Ok(())
}
