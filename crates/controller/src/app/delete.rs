//! Deletes what an App deployed, as its own account, and then lets the App go.

use davit_deploy::{Footprint, ObjectRef, Options, Progress, Scope};
use tokio::sync::watch;

use super::run::{Meanwhile, Run, Stop};
use crate::clients::{ACCOUNT_NOT_FOUND, Connection};
use crate::failure::Failure;
use crate::metrics::Operation;
use crate::queue::Cause;
use crate::status::{State, count_run};
use crate::uninstall::{self, Deletion};
use crate::{finalizer, owned_secrets};

const OBJECTS_SHOWN: usize = 10;
const WAY_OUT: &str = "or set spec.noopDelete to true to leave the objects behind";

impl Run<'_> {
    pub async fn delete(&mut self) {
        self.verdict.drifted = None;
        self.drop_plan();
        self.memory.causes.take(Cause::Drift);
        self.memory.causes.take(Cause::Resync);
        if self.is_new_generation() || !matches!(self.verdict.state, State::DeleteFailed(_)) {
            self.start_afresh(State::Deleting(String::new()));
            self.memory.failures = 0;
        }
        let (sender, progress) = watch::channel(Progress::default());
        let failure = match self.try_delete(sender, &progress).await {
            Ok(None) => return self.measure(Operation::Delete, true),
            Ok(Some(obstacle)) => {
                self.start_afresh(State::Deleting(obstacle));
                let reported = self.report().await;
                return self.end(reported.as_ref().err());
            }
            Err(Stop::Superseded) => return,
            Err(Stop::Failed(failure)) => failure,
        };
        self.measure(Operation::Delete, false);
        let log = progress.borrow().log.clone();
        self.deploy_ended(&log, Err(&failure));
        count_run(&mut self.status.run, false);
        self.end(Some(&failure));
        self.verdict.state = State::DeleteFailed(failure);
        let _ = self.report().await;
    }

    /// Returns what it has to wait for, if anything.
    async fn try_delete(
        &mut self,
        sender: watch::Sender<Progress>,
        progress: &watch::Receiver<Progress>,
    ) -> Result<Option<String>, Stop> {
        match uninstall::examine(&self.context.client, &self.context.apps, &*self.app).await? {
            Deletion::Wanted => {}
            Deletion::Outdated => return Err(Stop::Superseded),
            Deletion::Released => {
                self.memory.disconnect(self.key);
                self.end(None);
                return Ok(None);
            }
        }
        // The footprint is stored before the first apply. An App without one made nothing, unless a restore dropped its
        // status; so if the state cannot be read, that holds nothing up.
        if self.footprint().is_none() && !self.app.spec.noop_delete {
            match self.stored_footprint().await {
                Ok(Some(footprint)) => self.set_footprint(footprint),
                Err(Stop::Superseded) => return Err(Stop::Superseded),
                Ok(None) | Err(Stop::Failed(_)) => {}
            }
        }
        if let Some(footprint) = self.footprint().filter(|_| !self.app.spec.noop_delete) {
            self.begin().await?;
            if let Some(obstacle) = self.await_dependents().await? {
                return Ok(Some(obstacle));
            }
            let with_way_out =
                |failure: Failure| Failure::new(&failure.reason, format!("{}; fix that, {WAY_OUT}", failure.cause()));
            let connection = self.connect().await.map_err(with_way_out)?;
            match self.delete_objects(&connection, sender, progress).await {
                Err(Stop::Failed(failure))
                    if [ACCOUNT_NOT_FOUND, "Unauthorized", "Forbidden"].contains(&&*failure.reason) =>
                {
                    require_nothing_left(&connection, &footprint, failure).await?;
                }
                other => other?,
            }
        }
        self.memory.disconnect(self.key);
        let history = self.history();
        tokio::join!(history.delete_all(), owned_secrets::delete_all(&self.context.client, &*self.app));
        finalizer::remove(&self.context.apps, &self.app, finalizer::APP).await?;
        // The reply to that last write can still show the finalizer, so wait for the watch to say more.
        self.end(None);
        Ok(None)
    }

    async fn stored_footprint(&mut self) -> Result<Option<Footprint>, Stop> {
        self.begin().await?;
        let connection = self.connect().await?;
        let target = self.target(&connection, "").await?;
        Ok(self.supervise(davit_deploy::stored_footprint(target), Meanwhile::Nothing).await??)
    }

    async fn delete_objects(
        &mut self,
        connection: &Connection,
        sender: watch::Sender<Progress>,
        progress: &watch::Receiver<Progress>,
    ) -> Result<(), Stop> {
        let kapp = self.app.spec.deploy.first().and_then(|step| step.kapp.clone()).unwrap_or_default();
        let options = Options::parse(Scope::Delete, &kapp, &[])?.with_secrecy(self.secrecy(None));
        let (target, slots) = (self.target(connection, "").await?, connection.write_slots(&self.key.namespace));
        self.deploy_started();
        if matches!(self.verdict.state, State::Deleting(_)) {
            self.report().await?;
        }
        let step = async move { davit_deploy::delete(&target, &options, slots, sender).await };
        let result = self.supervise(step, Meanwhile::Follow(progress)).await;
        self.announce_orphans(progress).await;
        result??;
        Ok(())
    }
}

/// The account cannot delete. That matters only if something is left which is not going with its namespace.
/// The controller looks, and never deletes in the account's place.
async fn require_nothing_left(connection: &Connection, footprint: &Footprint, failure: Failure) -> Result<(), Failure> {
    let left = match davit_deploy::leftovers(&connection.cluster, footprint).await {
        Ok(left) if left.is_empty() => return Ok(()),
        Ok(left) => list(&left),
        Err(_) => "unknown".to_owned(),
    };
    let message = format!("{}. Left: {left}. Restore the account and its rights, {WAY_OUT}", failure.cause());
    Err(Failure { message, ..failure })
}

fn list(objects: &[ObjectRef]) -> String {
    let shown: Vec<_> = objects.iter().take(OBJECTS_SHOWN).map(ObjectRef::to_string).collect();
    match objects.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
