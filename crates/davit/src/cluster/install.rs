//! `davit install`.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use davit_api::{Approval, DriftPolicy, GoDuration, InstallRef, OnFailure};
use davit_author::docker_logins;
use davit_client::{Access, Change, InstallState, Rbac, Reason, Request, Session, subject_of};
use serde::de::DeserializeOwned;

use super::flags::{ClusterFlags, Consent, DryRun, Output, Wait, name};
use super::follow::follow;
use super::repository::Found;
use super::request::RequestFlags;
use crate::terminal::{Exit, Outcome, Progress, Table, note, print, warn};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The install
    #[arg(value_parser = name)]
    name: String,
    #[command(flatten)]
    request: RequestFlags,
    /// Deploys as an account that davit creates, with the least rights that the package needs
    #[arg(long, conflicts_with_all = ["service_account", "print_rbac"])]
    create_rbac: bool,
    /// Prints that account and its rights, and changes nothing
    #[arg(long)]
    print_rbac: bool,
    /// Deploys as this account of yours
    #[arg(long, value_name = "NAME", value_parser = name)]
    service_account: Option<String>,
    /// Creates the install's namespace if it is missing
    #[arg(long)]
    create_namespace: bool,
    /// First installs the packages that it needs and that are missing
    #[arg(long)]
    with_dependencies: bool,
    /// An install that must be ready first. Given once or more, it replaces the list
    #[arg(long, value_name = "[NAMESPACE/]NAME", value_parser = install_ref)]
    depends_on: Vec<InstallRef>,
    /// Whether each change waits for `davit approve`
    #[arg(long, value_name = "POLICY", ignore_case = true, value_parser = policy::<Approval>(&["Automatic", "Manual"]))]
    approval: Option<Approval>,
    /// What follows a failed upgrade
    #[arg(long, value_name = "POLICY", ignore_case = true, value_parser = policy::<OnFailure>(&["Retry", "Rollback"]))]
    on_failure: Option<OnFailure>,
    /// What happens when someone changes a deployed object
    #[arg(long, value_name = "POLICY", ignore_case = true, value_parser = policy::<DriftPolicy>(&["Repair", "Report", "Ignore"]))]
    drift_policy: Option<DriftPolicy>,
    /// Time between runs, such as 10m
    #[arg(long, value_name = "DURATION")]
    sync_period: Option<GoDuration>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    wait: Wait,
    #[command(flatten)]
    dry_run: DryRun,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: ClusterFlags,
}

fn policy<T: DeserializeOwned + Clone + Send + Sync + 'static>(
    words: &'static [&'static str],
) -> impl TypedValueParser<Value = T> {
    let word = move |given: String| words.iter().find(|word| word.eq_ignore_ascii_case(&given)).copied();
    PossibleValuesParser::new(words).try_map(move |given| serde_json::from_value(word(given).into()))
}

fn install_ref(text: &str) -> Result<InstallRef, &'static str> {
    Ok(match text.split_once('/') {
        Some((namespace, install)) => InstallRef { name: name(install)?, namespace: name(namespace)? },
        None => InstallRef { name: name(text)?, namespace: String::new() },
    })
}

impl Args {
    pub async fn run(self) -> Outcome {
        self.output.refuse_wide()?;
        if self.output.is_data() && !self.dry_run.is_on() && !self.print_rbac {
            return Err(Exit::with(Exit::USAGE, "--output goes with --dry-run or --print-rbac"));
        }
        let session = self.cluster.connect().await?;
        let mut change = session.prepare(&self.request()).await?;
        if self.print_rbac {
            session.missing_dependencies(&mut change).await?;
            let rbac = rights(&session, &change).await?;
            rbac.warnings.iter().for_each(warn);
            return self.output.print_manifests(&[self.namespace(&session), rbac.manifests()].concat());
        }
        change.check()?;
        let lacks_namespace = session.lacks_namespace().await?;
        if lacks_namespace && !self.create_namespace {
            return Err(format!("namespace {} does not exist; add --create-namespace", session.namespace).into());
        }
        let mut changes = self.dependencies(&session, &mut change).await?;
        changes.push(change);
        if self.dry_run.is_on() {
            return self.rehearse(&session, &changes, lacks_namespace).await;
        }
        if lacks_namespace {
            session.create_namespace().await?;
        }
        for (index, change) in changes.iter().enumerate() {
            self.apply(&session, change, index + 1 < changes.len()).await?;
        }
        Ok(())
    }

    fn request(&self) -> Request {
        let access = match &self.service_account {
            Some(account) => Access::Account(account.clone()),
            None if self.create_rbac => Access::Created,
            None => Access::Unchanged,
        };
        Request {
            access,
            sync_period: self.sync_period.clone(),
            approval: self.approval,
            on_failure: self.on_failure,
            drift_policy: self.drift_policy,
            depends_on: self.depends_on.clone(),
            ..self.request.request(&self.name)
        }
    }

    /// Those that the user wants installed first.
    async fn dependencies(&self, session: &Session, change: &mut Change) -> Outcome<Vec<Change>> {
        let missing = session.missing_dependencies(change).await?;
        for needing in missing.iter().chain([&*change]) {
            for InstallRef { namespace, name } in &needing.far_providers {
                let proviso = if needing.creates_account { "" } else { ", which its account must be allowed to get" };
                note(format!("{} relies on the install {namespace}/{name}{proviso}.", needing.before.name));
            }
        }
        if missing.is_empty() {
            return Ok(missing);
        }
        note(format!("{} needs these, in this order:", change.package_name()));
        missing.iter().for_each(|it| note(format!("  {} {}, as {}", it.package_name(), it.version(), it.before.name)));
        if self.with_dependencies || self.consent.ask("Install them first?")? == Some(true) {
            if !self.create_rbac && missing.iter().any(|dependency| dependency.creates_account) {
                return Err("they need accounts of their own; add --create-rbac".into());
            }
            return Ok(missing);
        }
        warn(format!("{} will wait for them; --with-dependencies installs them", change.before.name));
        Ok(Vec::new())
    }

    /// The manifest, whether or not it exists, so that the output is the same each time.
    fn namespace(&self, session: &Session) -> Vec<serde_json::Value> {
        let namespace =
            serde_json::json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": session.namespace}});
        Vec::from_iter(self.create_namespace.then_some(namespace))
    }

    async fn rehearse(&self, session: &Session, changes: &[Change], lacks_namespace: bool) -> Outcome {
        let mut manifests = self.namespace(session);
        for change in changes {
            if change.creates_account {
                let rbac = rights(session, change).await?;
                rbac.warnings.iter().for_each(warn);
                show_rights(&rbac);
                manifests.extend(rbac.manifests());
            }
            if !lacks_namespace {
                self.dry_run.send(session.write(change, true)).await?;
            }
            manifests.extend(change.manifests());
            if !self.output.is_data() {
                print(format!("{} (dry run)", summary(change)))?;
            }
        }
        if self.output.is_data() { self.output.print_manifests(&manifests) } else { Ok(()) }
    }

    async fn apply(&self, session: &Session, change: &Change, is_dependency: bool) -> Outcome {
        let before = &change.before;
        session.write(change, true).await?;
        if change.creates_account {
            let rbac = rights(session, change).await?;
            if !rbac.is_granted {
                show_rights(&rbac);
                if self.consent.ask("Grant these rights?")? == Some(false) {
                    return Err(format!("stopped; {} was not changed", before.name).into());
                }
            }
            // Otherwise they come with the result.
            rbac.warnings.iter().filter(|_| self.wait.no_wait).for_each(warn);
            session.grant(&rbac).await?;
        }
        session.write(change, false).await?;
        print(summary(change))?;
        let tidy = async || session.tidy_values(&before.name).await.unwrap_or_else(warn);
        tidy().await;
        // Its last failure may have been fixed by something other than the spec.
        let is_stuck = before.state() == InstallState::Failed || before.reason() == Some(Reason::DependencyMissing);
        if is_stuck && !change.changes_spec() && !before.is_paused() {
            super::control::kick(session, &Found::Install(before.clone().into()), self.wait.timeout).await?;
        }
        // The rights of the next one may name kinds that this one brings.
        let wait = Wait { no_wait: self.wait.no_wait && !(is_dependency && self.create_rbac), ..self.wait };
        let followed = follow(session, &self.cluster, before, &wait).await;
        tidy().await;
        if followed.is_ok() && !wait.no_wait {
            super::show::notes(session, &session.subject(&before.name).await?).await?;
        }
        followed
    }
}

fn summary(change: &Change) -> String {
    let verb = match change.before.install {
        None => "created",
        Some(_) if change.changes_spec() => "updated",
        Some(_) => "unchanged",
    };
    format!(
        "PackageInstall {}/{} {verb}: {} {}",
        change.before.namespace,
        change.before.name,
        change.package_name(),
        change.version()
    )
}

async fn rights(session: &Session, change: &Change) -> Outcome<Rbac> {
    let progress = Progress::start(format!("Rendering {} to see what it needs", change.package_name()));
    let rbac = session.least_rights(change, docker_logins()).await?;
    drop(progress);
    Ok(rbac)
}

fn show_rights(rbac: &Rbac) {
    note(format!("ServiceAccount {} gets these rights:", rbac.account()));
    let mut table = Table::new(["  NAMESPACE", "RESOURCES", "VERBS"]);
    for (namespace, rule) in rbac.rules() {
        table.row([format!("  {}", namespace.unwrap_or("(whole cluster)")), subject_of(&rule), rule.verbs.join(", ")]);
    }
    table.note();
}
