//! The runs of helm that a step makes.
//!
//! `helm template` knows only first installs and prints no notes, so a chart is rendered by a dry run of `helm install`
//! or `helm upgrade`. With its storage in memory, helm takes the history from a file, never sees the cluster's release
//! records, and asks the server only for capabilities and lookups.

use std::collections::BTreeSet;

use davit_fetch::File;
use davit_model::chart::{History, Lookup};
use davit_yaml::Value;
use serde::Deserialize;
use serde_json::{Map, json};
use tokio::sync::Notify;

use super::capabilities::Capabilities;
use super::chart_files::ChartFiles;
use super::gateway::Gateway;
use crate::budget::Budget;
use crate::chain::StepData;
use crate::program::{Call, Line, Program};
use crate::{Error, ErrorKind};

const HISTORY: &str = "../history.json";
const CRDS_CHART: &str = "../crds";
const PROBE_CHART: &str = "../probe";

pub(super) struct Release<'a> {
    pub(super) name: &'a str,
    pub(super) namespace: &'a str,
    pub(super) history: History,
    /// `--set` options, which follow the values files.
    pub(super) integers: Vec<String>,
}

pub(super) struct Output {
    /// The manifest, and then the hooks.
    pub(super) documents: Vec<Value>,
    pub(super) notes: String,
    pub(super) chart: ChartMetadata,
    /// The values files, merged.
    pub(super) values: Map<String, serde_json::Value>,
}

/// The part of helm's release record that is read.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    manifest: String,
    hooks: Vec<Record>,
    info: Info,
    chart: Chart,
    config: Map<String, serde_json::Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Chart {
    metadata: ChartMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ChartMetadata {
    pub(super) name: String,
    pub(super) version: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Info {
    notes: String,
}

impl Release<'_> {
    /// Each option is `--flag=value`, and the name follows `--`, so that no text can be read as a flag.
    fn args(&self, command: &[&str], chart: String, helm: &Program) -> Vec<String> {
        let mut args: Vec<_> = command.iter().map(|word| (*word).to_owned()).collect();
        args.push(format!("--namespace={}", self.namespace));
        args.extend(helm.workspace.values().map(|path| format!("--values={path}")));
        args.extend(self.integers.iter().cloned());
        args.extend(["--".to_owned(), self.name.to_owned(), chart]);
        args
    }

    /// The documents in `crds/` of the chart and of the subcharts that its values switch on. An upgrade prints none.
    pub(super) fn crds(
        &self,
        chart: &ChartFiles,
        version: Option<&str>,
        helm: &mut Program,
        state: &mut StepData,
    ) -> Result<Vec<Value>, Error> {
        let chart = chart.crds_only(&mut Budget::new(helm.limits()))?;
        for (path, file) in &chart.0 {
            helm.workspace.add_file(&format!("{CRDS_CHART}/{path}"), file, &mut state.secrecy)?;
        }
        let version = version.map(|version| format!("--kube-version={version}"));
        let command: Vec<_> = ["template", "--include-crds"].into_iter().chain(version.as_deref()).collect();
        let finished = helm.execute(Call::of(&self.args(&command, chart.argument(CRDS_CHART), helm)))?;
        // The render repeats any warning.
        let (output, _) = helm.outcome(finished, state)?;
        let mut documents = Vec::new();
        for document in helm.documents(&output)? {
            let is_list = document.get("kind").and_then(Value::as_str).is_some_and(|kind| kind.ends_with("List"));
            match document.get("items").and_then(Value::children).filter(|_| is_list) {
                Some(items) => documents.extend(items.iter().map(|item| item.value.clone())),
                None => documents.push(document),
            }
        }
        // Two subcharts may bring the same CRD, and Helm keeps the first.
        let mut seen = BTreeSet::new();
        documents.retain(|document| seen.insert(kind_and_name(document)));
        Ok(documents)
    }

    /// `chart_bytes` is the size of the chart, which helm prints along with the release.
    pub(super) fn render(
        &self,
        (chart, chart_bytes): (String, usize),
        gateway: &mut Gateway<'_>,
        helm: &mut Program,
        state: &mut StepData,
    ) -> Result<Output, Error> {
        let History { revision, is_upgrade } = self.history;
        let last = is_upgrade.then(|| {
            json!({
                "name": self.name, "namespace": self.namespace, "version": revision - 1,
                "info": {"status": "deployed"}, "chart": {"metadata": {}},
            })
        });
        let history = File::new(serde_json::Value::from_iter(last).to_string());
        helm.workspace.add_file(HISTORY, &history, &mut state.secrecy)?;

        let cannot_run = |error| Error::new(ErrorKind::Program, format!("the program `helm` cannot run: {error}"));
        let (line, ended) = (Line::open().map_err(cannot_run)?, Notify::new());
        let server = format!("--kube-apiserver={}", line.url());
        let verb = if is_upgrade { "upgrade" } else { "install" };
        let args = self.args(&[verb, "--dry-run=server", "--skip-crds", "--output=json", &server], chart, helm);
        let call = Call {
            args: &args,
            env: &[("HELM_DRIVER", "memory"), ("HELM_MEMORY_DRIVER_DATA", HISTORY)],
            line: Some(&line),
            more_output: chart_bytes.saturating_mul(2),
        };
        let finished = std::thread::scope(|scope| {
            let serve = || line.serve(|connection, root| gateway.serve(connection, root, &ended));
            std::thread::Builder::new().spawn_scoped(scope, davit_fetch::memory::carry(serve)).map_err(cannot_run)?;
            let finished = helm.execute(call);
            ended.notify_one();
            line.close();
            finished
        })?;

        if let Some(values) = gateway.secret_values.take() {
            // The values are stored with the render, so of a list only those that the chart printed are kept.
            let used = values.into_iter().filter(|(value, is_named)| *is_named || finished.mentions(value));
            let used = serde_json::Value::from_iter(used.map(|(value, _)| value));
            state.secrecy.note(&File::secret(used.to_string()));
        }
        if let Some((lookup, error)) = gateway.refusal.take() {
            return Err(refused(&lookup, error, helm, state));
        }
        let (output, warnings) = helm.outcome(finished, state)?;
        state.log(&warnings);
        // The error could quote the output.
        let unreadable =
            |_| Error::new(ErrorKind::Program, "the program `helm` printed no release that davit can read");
        let Record { mut manifest, hooks, info, chart, config } =
            serde_json::from_slice(&output).map_err(unreadable)?;
        drop(output);
        for hook in hooks {
            manifest.extend(["\n---\n", &hook.manifest, "\n"]);
        }
        Ok(Output {
            documents: helm.documents(manifest.as_bytes())?,
            notes: info.notes,
            chart: chart.metadata,
            values: config,
        })
    }
}

/// The chart may have made the name or the namespace from a secret.
fn refused(lookup: &Lookup, error: Error, helm: &Program, state: &StepData) -> Error {
    let parts = [&lookup.name, &lookup.namespace].into_iter().filter(|part| !part.is_empty());
    let secret = parts.filter(|part| helm.without_secrets(part, state).trim_end() != *part);
    let message = secret.fold(error.to_string(), |message, part| {
        let quoted = serde_json::Value::from(part.as_str()).to_string();
        message.replace(&quoted, "\"***\"").replace(part, "***")
    });
    Error::new(error.kind(), message)
}

pub(super) fn kind_and_name(document: &Value) -> (String, String) {
    let text = |value: Option<&Value>| value.and_then(Value::as_str).unwrap_or_default().to_owned();
    (text(document.get("kind")), text(document.get("metadata").and_then(|metadata| metadata.get("name"))))
}

/// The capabilities that helm assumes where it has no cluster.
pub(super) fn built_in(helm: &mut Program, state: &mut StepData) -> Result<Capabilities, Error> {
    const TEMPLATE: &str = "version: {{ .Capabilities.KubeVersion.Version }}\n\
                            apis: {{ toJson .Capabilities.APIVersions }}\n";
    for (path, text) in [("Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0}"), ("templates/a.yaml", TEMPLATE)] {
        helm.workspace.add_file(&format!("{PROBE_CHART}/{path}"), &File::new(text), &mut state.secrecy)?;
    }
    let finished = helm.execute(Call::of(&["template".to_owned(), PROBE_CHART.to_owned()]))?;
    let documents = helm.documents(&helm.outcome(finished, state)?.0)?;
    let found = documents.first().and_then(|it| serde_json::from_value(it.to_json().ok()?).ok());
    found.ok_or_else(|| Error::new(ErrorKind::Program, "the program `helm` does not tell its capabilities"))
}
