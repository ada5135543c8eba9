//! `davit delete`.

use davit_api::HookEvent;
use davit_client::{Health, LiveObject, PlannedRemoval, Removal};

use super::flags::{ClusterFlags, Consent, DryRun, Wait, name};
use super::follow::{conclude, tell};
use crate::terminal::{Outcome, Progress, Tone, note, print, warn};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An install, or an App that has none
    #[arg(value_parser = name)]
    name: String,
    /// Leaves the deployed objects in the cluster
    #[arg(long)]
    keep_objects: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    wait: Wait,
    #[command(flatten)]
    dry_run: DryRun,
    #[command(flatten)]
    cluster: ClusterFlags,
}

impl Args {
    pub async fn run(self) -> Outcome {
        let session = self.cluster.connect().await?;
        let removal = session.removal(&self.name, self.keep_objects).await?;
        list(&removal)?;
        if !self.dry_run.is_on() {
            self.consent.demand(&format!("Delete {}?", self.name))?;
        }
        self.dry_run.send(session.delete(&removal, self.dry_run.is_on())).await?;
        if self.wait.no_wait && !self.dry_run.is_on() && removal.subject.is_some() {
            if removal.created().next().is_some() {
                note("What davit created for it stays for now. Once it is gone, this command removes that too.");
            }
            return Ok(print(format!("{} is being deleted", self.name))?);
        }
        if !self.dry_run.is_on() {
            let progress = Progress::start("Deleting");
            let stuck = session.finish_deletion(&removal, self.wait.timeout, |update| tell(&progress, update)).await?;
            drop(progress);
            if let Some((ending, subject)) = stuck {
                return conclude(&self.cluster, ending, &subject);
            }
        }
        print(format!("{} deleted{}", self.name, self.dry_run.suffix()))?;
        for claim in removal.claims.iter().flatten().filter(|_| !self.dry_run.is_on()) {
            print(format!("PersistentVolumeClaim {claim} stays, with its data"))?;
        }
        Ok(())
    }
}

fn list(removal: &Removal) -> Outcome {
    let (planned, delete) =
        (removal.objects.as_deref().unwrap_or_default(), |it| Tone::Bad.of(format!("  delete {it}")));
    print("The deletion would:")?;
    for each in planned {
        match each {
            PlannedRemoval::Delete(object) => print(delete(object.to_string()))?,
            PlannedRemoval::Orphan(orphan) => print(format!("  orphan {orphan}"))?,
        }
    }
    for LiveObject { kind, namespace, name, health, detail, .. } in removal.in_sight.iter().filter(|it| it.depth == 0) {
        let place = if namespace.is_empty() { String::new() } else { format!("{namespace}/") };
        let mark = if *health == Health::Hidden { format!(" ({detail})") } else { String::new() };
        print(format!("  delete or keep {kind} {place}{name}{mark}"))?;
    }
    for event in [HookEvent::PreDelete, HookEvent::PostDelete].into_iter().filter(|_| !removal.keeps_objects) {
        match removal.subject.as_ref().map_or(0, |subject| subject.hook_count(event)) {
            0 => {}
            1 => print(format!("  run 1 {event} hook"))?,
            count => print(format!("  run {count} {event} hooks"))?,
        }
    }
    for own in removal.subject.iter().map(ToString::to_string).chain(removal.created()) {
        print(delete(own))?;
    }
    let is_orphan = |claim: &&String| {
        let title = format!("PersistentVolumeClaim {claim}");
        planned.iter().any(|it| matches!(it, PlannedRemoval::Orphan(orphan) if orphan.object.to_string() == title))
    };
    for claim in removal.claims.iter().flatten().filter(|claim| !is_orphan(claim)) {
        print(format!("  leave PersistentVolumeClaim {claim}, which a StatefulSet made"))?;
    }
    if let Err(error) = &removal.claims {
        warn(format!("the claims of its StatefulSets stay, though they cannot be listed: {error}"));
    }
    if let Err(error) = &removal.objects {
        warn(format!("all that it deployed goes too, unless it is to be kept, which cannot be checked: {error}"));
    }
    if removal.keeps_objects {
        note("The deployed objects stay.");
    }
    if planned.iter().any(|each| matches!(each, PlannedRemoval::Orphan(_))) {
        note("An orphan stays in the cluster. This list was made with your rights, and the App's account looks again.");
    }
    if planned.iter().any(|each| matches!(each, PlannedRemoval::Delete(object) if object.kind == "Namespace")) {
        warn("a Namespace also takes along the ConfigMaps, Secrets and other plain objects that others put in it");
    }
    if !removal.dependents.is_empty() {
        warn(format!("the deletion waits while these need it: {}", removal.dependents.join(", ")));
    }
    Ok(())
}
