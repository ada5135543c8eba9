//! `davit status`.

use davit_client::{Hold, Reason, Repository, Session, Status};

use super::flags::{ClusterFlags, Output};
use super::repository::{Found, Named, named};
use super::show::{self, age, field, or_dash};
use crate::terminal::{Outcome, Table, Text, Tone, note, print, warn};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An install, an App that has none, or a repository, also as repository/NAME [default: list the installs]
    #[arg(value_parser = named)]
    name: Option<Named>,
    /// Lists those of every namespace
    #[arg(long, short = 'A', conflicts_with = "name")]
    all_namespaces: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: ClusterFlags,
}

impl Args {
    pub async fn run(self) -> Outcome {
        let session = self.cluster.connect().await?;
        let Some(name) = &self.name else { return self.list(&session).await };
        let found = name.find(&session).await?;
        let status = match &found {
            Found::Install(subject) => session.status(subject).await?,
            Found::Repository(repository) => repository.status(),
        };
        if self.output.is_data() {
            return self.output.print(&status);
        }
        self.describe(&status)?;
        if let Found::Install(subject) = &found {
            show::notes(&session, subject).await?;
        }
        Ok(())
    }

    async fn list(&self, session: &Session) -> Outcome {
        let (subjects, limit) = session.subjects_within_reach(self.all_namespaces).await?;
        limit.iter().for_each(warn);
        let statuses = session.statuses(&subjects).await?;
        let failing = session.failing_repositories(self.all_namespaces).await?;
        let failing: Vec<_> = failing.iter().map(Repository::status).collect();
        if self.output.is_data() {
            return self.output.print(&Vec::from_iter(statuses.iter().chain(&failing)));
        }
        match statuses.is_empty() {
            true => note(show::no_installs(&session.namespace, self.all_namespaces && limit.is_none())),
            false => self.list_installs(&statuses)?,
        }
        if failing.is_empty() {
            return Ok(());
        }
        let mut table = Table::new(["NAMESPACE", "REPOSITORY", "STATE", "AGE", "MESSAGE"]);
        for it in failing {
            let (state, age) = (show::state(it.state, it.paused), age(it.created_at.as_ref()));
            table.row([it.namespace.into(), it.name.into(), state, age.into(), it.message.into()]);
        }
        print("")?;
        Ok(table.print(self.output.is_wide())?)
    }

    fn list_installs(&self, statuses: &[Status]) -> Outcome {
        let skipped = usize::from(!self.all_namespaces);
        let headings = ["NAMESPACE", "NAME", "PACKAGE", "RUNNING", "WANTED", "STATE", "AGE", "MESSAGE"];
        let mut table = Table::new(headings.into_iter().skip(skipped));
        for it in statuses {
            let names = [&it.namespace, &it.name, &it.package, &it.running_version, &it.wanted_version];
            let news = it.extra_conditions.first().filter(|_| it.state == davit_client::InstallState::Ready);
            let message =
                news.map_or(it.message.clone(), |condition| format!("{}: {}", condition.kind, condition.message));
            let rest = [show::state(it.state, it.paused), age(it.created_at.as_ref()).into(), message.into()];
            table.row(names.map(|text| Text::from(or_dash(text))).into_iter().chain(rest).skip(skipped));
        }
        Ok(table.print(self.output.is_wide())?)
    }

    fn describe(&self, status: &Status) -> Outcome {
        field("Name", format!("{}/{} ({})", status.namespace, status.name, status.kind))?;
        if !status.package.is_empty() {
            field("Package", &status.package)?;
            field("Running", or_dash(&status.running_version))?;
            let constraints = if status.constraints.is_empty() { "any version" } else { &status.constraints };
            let why = if constraints == status.wanted_version {
                "pinned".to_owned()
            } else {
                format!("asks for {constraints}")
            };
            field("Wanted", format!("{} ({why})", or_dash(&status.wanted_version)))?;
        }
        let newer = status.available.as_ref().filter(|it| it.reason.is_some());
        field("Available", newer.map(|it| format!("{}; {}", it.newest, it.message)).unwrap_or_default())?;
        let is_telling = Reason::named(&status.reason).is_some();
        field(
            "State",
            show::state(status.state, status.paused)
                + if is_telling { format!(" ({})", status.reason) } else { String::new() },
        )?;
        match &status.pending_plan {
            _ if !status.error.is_empty() => field("Cause", &status.error)?,
            Some(plan) if let Some(hold) = Hold::of(plan).filter(|_| !is_telling) => {
                let approve = self.cluster.hint(&format!("approve {}", status.name));
                let counts = show::counts(plan.create, plan.update, plan.delete, plan.orphan);
                field("Change", format!("{counts}; {hold}; {approve} sends it out now"))?;
            }
            Some(plan) => {
                let approve = self.cluster.hint(&format!("approve {}", status.name));
                field(
                    "Waiting for",
                    format!(
                        "approval: {}; run {approve}",
                        show::counts(plan.create, plan.update, plan.delete, plan.orphan)
                    ),
                )?;
            }
            None => field("Waiting for", status.message.strip_prefix("waiting for ").unwrap_or_default())?,
        }
        if let Some(rollback) = &status.rollback {
            field("Rollback", format!("from {} to {}", rollback.failed_version, rollback.restored_version))?;
            field("Left over", rollback.kept.join("\n"))?;
        }
        let condition =
            |kind| status.extra_conditions.iter().find(|it| it.kind == kind).map(|it| Tone::Warn.of(&it.message));
        let is_watched =
            !status.paused && !status.settings.iter().any(|it| it.name == "driftPolicy" && it.value == "Ignore");
        if status.kind != "PackageRepository" {
            field("Drift", condition("Drifted").unwrap_or(if is_watched { "none" } else { "not watched" }.into()))?;
        }
        field("Held back", condition("HeldBack").unwrap_or_default())?;
        field("Values", status.values.join(", "))?;
        field("Bad values", condition("ValuesValid").unwrap_or_default())?;
        field("Odd values", Tone::Warn.of(status.values_hints.join("\n")))?;
        for it in
            status.extra_conditions.iter().filter(|it| !["Drifted", "HeldBack", "ValuesValid"].contains(&&*it.kind))
        {
            field(&it.kind, Tone::Warn.of(&it.message))?;
        }

        let mut steps = Table::new(["STEP", "RESULT", "AGE", "DETAIL"]);
        for step in &status.steps {
            steps.row([
                step.name.into(),
                show::step_result(step),
                age(step.started_at.as_ref()).into(),
                (&step.detail).into(),
            ]);
        }
        let mut settings = Table::new(["SETTING", "VALUE", "CHOSEN BY"]);
        status.settings.iter().for_each(|it| settings.row([&it.name, or_dash(&it.value), it.chosen_by]));
        for (table, _) in
            [(steps, status.steps.len()), (settings, status.settings.len())].into_iter().filter(|(_, rows)| *rows > 0)
        {
            print("")?;
            table.print(self.output.is_wide())?;
        }
        Ok(())
    }
}
