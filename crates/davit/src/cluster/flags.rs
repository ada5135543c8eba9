//! Flags that the commands share.

use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use davit_api::GoDuration;
use davit_client::{Connection, Session, is_name};
use serde::Serialize;

use crate::terminal::{Exit, Outcome, confirm, print_data};

const SYSTEM_NAMESPACE: &str = "davit-system";

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct ClusterFlags {
    /// The namespace [default: the context's]
    #[arg(long, short, value_parser = name)]
    namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The namespace that the controller runs in
    #[arg(long, env = "DAVIT_SYSTEM_NAMESPACE", value_name = "NAME", default_value = SYSTEM_NAMESPACE, value_parser = name)]
    system_namespace: String,
    /// The namespace of global Packages [default: the controller's]
    #[arg(long, env = "DAVIT_PACKAGING_GLOBAL_NAMESPACE", value_name = "NAME", value_parser = name)]
    packaging_global_namespace: Option<String>,
}

impl ClusterFlags {
    pub async fn connect(&self) -> Outcome<Session> {
        let connection = Connection {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
            namespace: self.namespace.clone(),
            system_namespace: self.system_namespace.clone(),
            global_namespace: self.packaging_global_namespace.clone(),
            parse_flags: |args, env| Some(crate::controller::Args::of_container(args, env)?.settings().pipeline),
            logins: davit_author::docker_logins,
        };
        Ok(Session::connect(connection).await?)
    }

    pub fn names_namespace(&self) -> bool {
        self.namespace.is_some()
    }

    /// The flags that lead another command to the cluster of `session`, even once the current context is another.
    pub fn naming_cluster(&self, session: &Session) -> Vec<String> {
        let kubeconfig = self.kubeconfig.as_ref().map(|path| path.display().to_string());
        let flags = [
            ("--context", session.context()),
            ("--kubeconfig", kubeconfig),
            ("--system-namespace", Some(self.system_namespace.clone()).filter(|it| it != SYSTEM_NAMESPACE)),
            ("--packaging-global-namespace", self.packaging_global_namespace.clone()),
        ];
        flags.into_iter().filter_map(|(flag, value)| Some([flag.to_owned(), value?])).flatten().collect()
    }

    /// A command to suggest, aimed at the same cluster and namespace.
    pub fn hint(&self, command: &str) -> String {
        let kubeconfig = self.kubeconfig.as_ref().map(|path| path.display().to_string());
        let flags = [("-n", &self.namespace), ("--context", &self.context), ("--kubeconfig", &kubeconfig)];
        let flags: String =
            flags.iter().filter_map(|(flag, value)| Some(format!(" {flag} {}", value.as_ref()?))).collect();
        format!("`davit {command}{flags}`")
    }
}

pub(super) fn name(text: &str) -> Result<String, &'static str> {
    is_name(text).then(|| text.to_owned()).ok_or("a name has lower-case letters, digits, '-' and '.'")
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Format {
    Json,
    Yaml,
    Wide,
}

#[derive(clap::Args)]
pub(super) struct Output {
    /// Prints data for programs, or more columns
    #[arg(long, short, value_name = "FORMAT")]
    output: Option<Format>,
}

impl Output {
    pub fn is_wide(&self) -> bool {
        self.output == Some(Format::Wide)
    }

    pub fn refuse_wide(&self) -> Outcome {
        if self.is_wide() {
            Err(Exit::with(Exit::USAGE, "this command prints no table; -o takes json or yaml"))
        } else {
            Ok(())
        }
    }

    pub fn is_json(&self) -> bool {
        self.output == Some(Format::Json)
    }

    pub fn is_data(&self) -> bool {
        matches!(self.output, Some(Format::Json | Format::Yaml))
    }

    /// As YAML, unless JSON was asked for.
    pub fn print(&self, data: &impl Serialize) -> Outcome {
        Ok(print_data(&match self.output {
            Some(Format::Json) => serde_json::to_string_pretty(data)? + "\n",
            _ => serde_saphyr::to_string(data)?,
        })?)
    }

    /// In a form that `kubectl apply -f` takes.
    pub fn print_manifests(&self, manifests: &[serde_json::Value]) -> Outcome {
        if self.output == Some(Format::Json) {
            return self.print(&serde_json::json!({"apiVersion": "v1", "kind": "List", "items": manifests}));
        }
        for manifest in manifests {
            print_data("---\n")?;
            self.print(manifest)?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Rehearsal {
    None,
    Client,
    Server,
}

#[derive(clap::Args)]
pub(super) struct DryRun {
    /// Changes nothing. The server checks the request, unless this is =client
    #[arg(long, value_name = "WHERE", num_args = 0..=1, require_equals = true, hide_possible_values = true)]
    #[arg(default_value = "none", default_missing_value = "server", hide_default_value = true)]
    dry_run: Rehearsal,
}

impl DryRun {
    pub fn is_on(&self) -> bool {
        self.dry_run != Rehearsal::None
    }

    /// Runs a write, which has to be made with [`Self::is_on`], unless nothing may be sent.
    pub async fn send(&self, write: impl Future<Output = davit_client::Result<()>>) -> Outcome {
        if self.dry_run != Rehearsal::Client {
            write.await?;
        }
        Ok(())
    }

    pub fn suffix(&self) -> &'static str {
        if self.is_on() { " (dry run)" } else { "" }
    }
}

#[derive(clap::Args)]
pub(super) struct Wait {
    /// Returns without waiting for the result
    #[arg(long)]
    pub no_wait: bool,
    /// How long to wait for the result
    #[arg(long, value_name = "DURATION", default_value = "20m", value_parser = duration)]
    pub timeout: Duration,
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.parse::<GoDuration>().ok().map(|duration| duration.get()).filter(|it| !it.is_zero());
    parsed.ok_or("a duration is longer than zero, such as 30s or 10m")
}

#[derive(clap::Args)]
pub(super) struct Consent {
    /// Does not ask
    #[arg(long, short)]
    pub yes: bool,
}

impl Consent {
    /// For what cannot be undone: with no terminal to ask on, it takes `--yes`.
    pub fn demand(&self, question: &str) -> Outcome {
        match self.ask(question)? {
            Some(true) => Ok(()),
            Some(false) => Err("stopped; nothing was changed".into()),
            None => Err(Exit::with(Exit::USAGE, "nothing was changed: there is no terminal to ask on, so add --yes")),
        }
    }

    pub fn ask(&self, question: &str) -> Outcome<Option<bool>> {
        Ok(if self.yes { Some(true) } else { confirm(question)? })
    }
}
