//! Finds or makes the key of an App's digests. It is kept beside each render, so it costs no Secret of its own.

use davit_api::Phase;
use davit_model::Failure;
use davit_model::digest::DigestKey;
use davit_pipeline::stored;

use super::renders;
use super::run::Run;

/// A sync that finds all as it was does not read the key, so whoever needs it next does.
pub(super) async fn find(run: &mut Run<'_>) -> Result<(), Failure> {
    if run.memory.digest_key.is_none() {
        run.memory.digest_key = stored::load_key(&run.context.client, &run.key.namespace, &run.status).await?;
    }
    Ok(())
}

/// Says whether the status was written with another key, which is lost.
pub(super) async fn find_or_make(run: &mut Run<'_>) -> Result<bool, Failure> {
    find(run).await?;
    let found = run.memory.digest_key;
    let key = *run.memory.digest_key.insert(found.map_or_else(random, Ok)?);
    if run.status.digest_key_id.is_empty() {
        migrate(run, &key).await?;
    }
    let before = std::mem::replace(&mut run.status.digest_key_id, key.id());
    let is_lost = !before.is_empty() && before != run.status.digest_key_id;
    if let Some(taken_over) = run.status.taken_over.as_mut().filter(|_| is_lost) {
        // The values are taken to be the same, as a lost key must not change what is rendered.
        taken_over.values_digest.clear();
    }
    Ok(is_lost)
}

fn random() -> Result<DigestKey, Failure> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(Failure::internal)?;
    Ok(DigestKey(bytes))
}

/// Brings what release 0.1.0 stored up to date. The Secrets go first, so a status never has a key that they lack.
async fn migrate(run: &mut Run<'_>, key: &DigestKey) -> Result<(), Failure> {
    for render in stored::held(&run.status) {
        renders::add_key(run, render, key).await?;
    }
    key.migrate(&mut run.status);
    // That release did not note a spec which gave the same render, and this one would wait at the gates for it.
    let has_ended = matches!(run.status.run.summary.phase(), Some(Phase::ReconcileSucceeded | Phase::ReconcileFailed));
    if has_ended && !run.is_new_generation() {
        run.status.render.iter_mut().for_each(|render| render.spec_digest.clone_from(&run.spec.request_digest));
    }
    Ok(())
}
