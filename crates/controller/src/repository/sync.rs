//! One sync of a repository: fetch, read, apply.

use std::sync::Arc;

use davit_api::{AppSpec, DeployStatus, PackageRepository, RunStatus, Timestamp};
use davit_fetch::{Fetched, Tree};
use davit_model::{Failure, Reason};
use davit_runtime::Key;
use davit_template::ByFile;

use super::apply::{self, Applied, NamespaceLocks};
use super::faults::{self, Fault};
use super::offers::{self, ImagesLock, Offers};
use super::{Memory, Synced};
use crate::context::Context;
use crate::placeholders;
use crate::references::Reader;
use crate::status::step_result;

const DIRECTORY: &str = "packages";
const LOCK_DIRECTORY: &str = ".imgpkg";
const LOCK_FILE: &str = ".imgpkg/images.yml";

/// Touches no Package, so it is safe to cancel.
pub(super) async fn fetch(context: &Context, repository: &PackageRepository) -> Result<Fetched, Failure> {
    let key = Key::of(repository);
    let mut spec = AppSpec { fetch: vec![repository.spec.fetch.clone().into()], ..AppSpec::default() };
    let placeholders = davit_model::install::assign_placeholders(&mut spec.fetch, &key.name);
    let references = spec.references();
    let account = repository.spec.service_account_name.as_str();
    context.references.subscribe(Reader::Repository, &key, &references, Some(account).filter(|it| !it.is_empty()));
    placeholders::create(context, repository, context.references.missing(&key.namespace, &placeholders).await?).await?;
    let inputs = context.references.read(&key.namespace, &references).await?.inputs;
    let inputs = context.identities.add_to(inputs, &key.namespace, account);
    Ok(context.config().pipeline.fetcher.fetch(&spec.fetch, &inputs).await?)
}

pub(super) fn content_digest(repository: &PackageRepository, fetched: &Fetched) -> String {
    format!("{} {} {}", fetched.digest(), repository.spec.fetch.imgpkg_bundle.is_some(), repository.spec.copied_to)
}

pub(super) async fn apply(
    context: &Context,
    locks: &NamespaceLocks,
    repository: &Arc<PackageRepository>,
    fetched: &Fetched,
    memory: &mut Memory,
    status: &mut RunStatus,
) -> Result<(), Failure> {
    let (key, started_at) = (Key::of(&**repository), Timestamp::now());
    let digest = content_digest(repository, fetched);
    let known = memory.synced.as_ref().filter(|synced| synced.digest == digest);
    let applied = if let Some(synced) = known.filter(|synced| synced.is_intact(context, &key)) {
        status.template = Some(step_result(started_at.clone(), "", Ok("")));
        Ok(Applied { log: "Nothing changed.\n".to_owned(), faults: synced.faults.clone() })
    } else {
        let offers =
            read(context, repository, fetched.tree()).await.map_err(|failure| failure.during("Templating dir"));
        status.template = Some(step_result(started_at.clone(), "", offers.as_ref().map(|_| "")));
        let (offers, _lock) = (offers?, locks.take(&key.namespace).await);
        let applied = apply::execute(context, &key, &offers).await;
        memory.synced = applied.is_ok().then_some(Synced { digest, offers: offers.index, faults: offers.faults });
        applied.map_err(|failure| failure.during("Deploying"))
    };
    let (log, result) = match applied {
        Ok(Applied { log, faults }) => (log, faults::summary(&faults)),
        Err(failure) => (String::new(), Err(failure)),
    };
    let step = step_result(started_at, &log, result.as_ref().map(|()| ""));
    status.deploy = Some(DeployStatus { step, finished: Some(true), kapp: None });
    result
}

async fn read(context: &Context, repository: &PackageRepository, tree: &Tree) -> Result<Offers, Failure> {
    if !tree.is_directory(DIRECTORY) {
        return Err(Failure::new(Reason::InvalidRepository, format!("the content has no directory named {DIRECTORY}")));
    }
    let renderer = context.config().pipeline.renderer.clone();
    let mut lock = ImagesLock::default();
    if repository.spec.fetch.imgpkg_bundle.is_some() {
        let ByFile { documents, faults } = renderer.render_by_file(tree, LOCK_DIRECTORY).await?;
        // Without the lock, every Package would name the wrong bundle.
        if let Some((_, error)) = faults.into_iter().find(|(file, _)| file == LOCK_FILE) {
            return Err(error.into());
        }
        if let Some((file, document)) = documents.into_iter().find(|(file, _)| file == LOCK_FILE) {
            lock = serde_json::from_value(document)
                .map_err(|error| Failure::new(Reason::InvalidRepository, error).during(&file))?;
        }
    }
    if !repository.spec.copied_to.is_empty() {
        let invalid = |error| Failure::new(Reason::InvalidRepository, format!("spec.copiedTo {error}"));
        lock.copied_to = Some(repository.spec.copied_to.parse::<davit_fetch::Relocation>().map_err(invalid)?);
    }
    let ByFile { documents, faults } = renderer.render_by_file(tree, DIRECTORY).await?;
    let quotable = !tree.files_under(DIRECTORY).any(|(_, file)| file.is_secret());
    let mut offers = tokio::task::spawn_blocking(move || offers::read(documents, &lock, quotable))
        .await
        .map_err(davit_runtime::task_failure)?;
    let unreadable = faults.into_iter().map(|(file, error)| {
        let failure = Failure::from(error);
        // The first line may name only a module that the file loads.
        Fault::unreadable(if failure.cause().contains(&file) { failure } else { failure.during(&file) })
    });
    offers.faults.splice(..0, unreadable);
    Ok(offers)
}
