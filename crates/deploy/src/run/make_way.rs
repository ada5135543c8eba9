//! Prunes an object early when it holds what a new one needs, and brings it back if that does not help.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::Run;
use super::retry::Retry;
use crate::Error;
use crate::object::Object;
use crate::plan::exclusive::{copy_of, in_the_way};
use crate::plan::step::{Removal, Step, Upsert};
use crate::server_text::{Complaint, may_be_contention};

/// A refusal names one obstacle, and there may be a few.
const ROUNDS: usize = 3;
/// Quotas and webhooks learn of a deletion from a watch.
const SETTLING: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(200);

fn is_contention(error: &Error) -> bool {
    matches!(error, Error::Request { message, .. } if may_be_contention(message))
}

/// Whether the server may still count an object that is gone. A quota's refusal changes with each one that it drops.
fn is_same_refusal(before: &Error, now: &Error) -> bool {
    let (Error::Request { message: before, .. }, Error::Request { message: now, .. }) = (before, now) else {
        return false;
    };
    before == now || Complaint::OverQuota.is_in(before) && Complaint::OverQuota.is_in(now)
}

/// Repeats `write` for a while, if it fails in a way that `may_pass`.
async fn settled<T, F: Future<Output = Result<T, Error>>>(
    write: impl Fn() -> F,
    may_pass: impl Fn(&Error) -> bool,
) -> Result<T, Error> {
    let deadline = Instant::now() + SETTLING;
    loop {
        match write().await {
            Err(error) if may_pass(&error) && Instant::now() < deadline => sleep(PAUSE).await,
            result => return result,
        }
    }
}

impl Run {
    /// As [`Self::upsert`], with the deletions among `steps` that it needs.
    pub(super) async fn upsert_in_place_of(&self, upsert: &Upsert, steps: &[Step]) -> Result<Option<Value>, Error> {
        match self.upsert(upsert).await {
            Err(error) if is_contention(&error) && steps.iter().any(|step| step.removal().is_some()) => {}
            result => return result,
        }
        let mut gone = self.pruned_early.lock().await;
        let mut taken = Vec::new();
        let result = Box::pin(self.make_way(upsert, steps, &mut gone, &mut taken)).await;
        let Err(error) = result else { return result };
        let mut errors = vec![error];
        for (removal, old) in taken {
            gone.remove(&removal.found.key.id());
            errors.extend(self.bring_back(removal, &old).await.err());
        }
        Error::from_all(errors).map_or(Ok(None), Err)
    }

    async fn make_way<'a>(
        &self,
        upsert: &Upsert,
        steps: &'a [Step],
        gone: &mut HashSet<u64>,
        taken: &mut Vec<(&'a Removal, Value)>,
    ) -> Result<Option<Value>, Error> {
        let (key, body) = (&upsert.desired.key, &upsert.desired.body);
        // Another step may have made way meanwhile.
        let mut result = self.upsert(upsert).await;
        for _ in 0..ROUNDS {
            let Err(error) = &result else { break };
            let remaining = steps.iter().filter_map(Step::removal).filter(|it| !gone.contains(&it.found.key.id()));
            let obstacles = in_the_way(upsert, error, remaining.collect(), &self.api).await;
            let obstacles = obstacles.map_err(|refusal| self.refused(refusal, body, format!("create {key}")))?;
            if obstacles.is_empty() {
                break;
            }
            for removal in obstacles {
                let (old, resource) = (&removal.found.key, &removal.found.resource);
                self.ledger.log(&format!("{old} goes first, since it holds what {key} needs"));
                let before = self.read(resource, old).await?;
                taken.extend(before.filter(|live| !live.is_terminating()).map(|live| (removal, live)));
                if let Some(lingering) = self.remove(removal).await? {
                    self.await_gone(resource, old, lingering).await?;
                }
                gone.insert(old.id());
            }
            let before = error.clone();
            result = settled(|| self.upsert(upsert), move |now: &Error| is_same_refusal(&before, now)).await;
        }
        result
    }

    /// It is still in the inventory, so a later run prunes it or takes it up again.
    async fn bring_back(&self, Removal { found, .. }: &Removal, old: &Value) -> Result<(), Error> {
        let (key, resource) = (&found.key, &found.resource);
        if self.read(resource, key).await.is_ok_and(|now| now.is_some_and(|now| !now.is_terminating())) {
            return Ok(());
        }
        let copy = copy_of(old, resource);
        let create = || async {
            let mut retry = Retry::new(self, key);
            loop {
                match self.api.create(resource, &copy).await {
                    Ok(_) => return Ok(()),
                    Err(refusal) if retry.after(&refusal, &copy).await => {}
                    Err(refusal) => return Err(self.refused(refusal, &copy, format!("bring back {key}"))),
                }
            }
        };
        settled(create, is_contention).await?;
        self.ledger.note_restored(key);
        Ok(())
    }
}
