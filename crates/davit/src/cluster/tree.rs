//! `davit tree`.

use davit_client::{Branch, Health, LiveObject, Need};

use super::flags::{ClusterFlags, Output, name};
use super::show;
use crate::terminal::{Outcome, Table, Text, Tone, note, warn};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An install, or an App that has none [default: all in the namespace]
    #[arg(value_parser = name)]
    name: Option<String>,
    /// Shows those of every namespace
    #[arg(long, short = 'A', conflicts_with = "name")]
    all_namespaces: bool,
    /// Shows only installs and what they need
    #[arg(long)]
    no_objects: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: ClusterFlags,
}

struct Row {
    depth: usize,
    label: Text,
    health: Text,
    detail: String,
}

impl Args {
    pub async fn run(self) -> Outcome {
        let session = self.cluster.connect().await?;
        let roots = match &self.name {
            Some(name) => vec![session.subject(name).await?],
            None => {
                let (subjects, limit) = session.subjects_within_reach(self.all_namespaces).await?;
                limit.iter().for_each(warn);
                subjects
            }
        };
        let trees = session.trees(&roots, !self.no_objects).await?;
        if self.output.is_data() {
            return self.output.print(&trees);
        }
        if trees.is_empty() {
            note(show::no_installs(&session.namespace, self.all_namespaces));
            return Ok(());
        }
        let mut rows = Vec::new();
        trees.iter().for_each(|tree| add_branch(&mut rows, tree, 0));
        let mut table = Table::new(["NAME", "HEALTH", "DETAIL"]);
        for (lines, row) in lines(&rows).into_iter().zip(rows) {
            table.row([Tone::Dim.of(lines) + row.label, row.health, row.detail.into()]);
        }
        Ok(table.print(self.output.is_wide())?)
    }
}

fn add_branch(rows: &mut Vec<Row>, branch: &Branch, depth: usize) {
    let needs = Text::from(if depth > 0 { "needs " } else { "" });
    let detail = match branch.state {
        _ if branch.repeated => "shown above".to_owned(),
        davit_client::InstallState::Ready => {
            let version = format!("{} {}", branch.package, branch.running_version);
            branch.warnings.iter().fold(version, |detail, warning| format!("{detail}; {warning}"))
        }
        _ => branch.message.clone(),
    };
    let label = needs + Tone::Bold.of(format!("{} {}/{}", branch.kind, branch.namespace, branch.name));
    rows.push(Row { depth, label, health: show::state(branch.state, branch.paused), detail });
    for need in &branch.needs {
        match need {
            Need::Found(needed) => add_branch(rows, needed, depth + 1),
            Need::Hidden(what) => rows.push(Row {
                depth: depth + 1,
                label: format!("needs {what}").into(),
                health: Tone::Dim.of("Hidden"),
                detail: "you may not list the installs of other namespaces".into(),
            }),
            Need::Missing(what) => {
                rows.push(Row {
                    depth: depth + 1,
                    label: format!("needs {what}").into(),
                    health: Tone::Bad.of("Missing"),
                    detail: String::new(),
                });
            }
        }
    }
    for LiveObject { kind, namespace, name, depth: below, health, detail } in &branch.objects.items {
        let tone = match health {
            Health::Ready => Tone::Good,
            Health::Waiting => Tone::Warn,
            Health::Failed => Tone::Bad,
            Health::Hidden => Tone::Dim,
        };
        let place = if namespace.is_empty() || *namespace == branch.namespace {
            String::new()
        } else {
            format!("{namespace}/")
        };
        let (label, health) = (format!("{kind} {place}{name}").into(), tone.of(format!("{health:?}")));
        rows.push(Row { depth: depth + 1 + below, label, health, detail: detail.clone() });
    }
    if let Some(problem) = branch.objects.problem.clone() {
        rows.push(Row { depth: depth + 1, label: "...".into(), health: Tone::Warn.of("Unknown"), detail: problem });
    }
}

/// The lines ahead of each row. Going up from the end shows which depths have more to come.
fn lines(rows: &[Row]) -> Vec<String> {
    let (mut more, mut lines) = (Vec::new(), Vec::new());
    for &Row { depth, .. } in rows.iter().rev() {
        more.resize(depth + 1, false);
        let piece = |level: usize| match (level == depth, more[level]) {
            (true, true) => "├─ ",
            (true, false) => "└─ ",
            (false, true) => "│  ",
            (false, false) => "   ",
        };
        lines.push((1..=depth).map(piece).collect());
        more[depth] = true;
    }
    lines.reverse();
    lines
}
