//! Diffs with no value that may come from a Secret, even for a user who may read Secrets.
//!
//! A stored diff is whole, and can hold a value that no Secret has any more. So searching for secret values is not
//! enough: text is shown only if a stored render has it, and does not count it as secret.

use std::collections::HashSet;

use davit_api::{AppRun, PendingPlan};
use davit_deploy::Secrecy;
use davit_model::Reason;
use davit_pipeline::{Render, stored};
use serde_json::Value;

use crate::changes::{Changes, Line, Sign};
use crate::error::{Error, Result};
use crate::history::RunOutput;
use crate::install::Change;
use crate::render::preview;
use crate::session::Session;
use crate::subject::Subject;

const MARK: &str = "<hidden>";
/// What a diff has that no render needs to.
const FIXED_TEXT: [&str; 14] = [
    "",
    "|",
    "|-",
    "|+",
    "{}",
    "[]",
    "null",
    "(hidden)",
    "(hidden, changed)",
    "annotations",
    "data",
    "labels",
    "namespace",
    "davit",
];
/// The labels and annotations that a deploy adds. Their values are made of names and numbers of davit's own.
const OWN_KEYS: [&str; 3] = ["kapp.k14s.io/app", "kapp.k14s.io/association", "kapp.k14s.io/identity"];
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

pub struct MaskedPreview {
    pub changes: Changes,
    pub hooks: Vec<String>,
    pub warnings: Vec<String>,
}

/// The keys, and the lines of values, that are known to come from no Secret.
struct Public(HashSet<String>);

impl Public {
    fn of(documents: &[Value], secret_values: &[String]) -> Self {
        let mut texts = HashSet::new();
        let mut pending: Vec<_> = documents.iter().map(|it| (it, it["kind"] == "Secret")).collect();
        while let Some((value, is_secret)) = pending.pop() {
            match value {
                Value::Object(map) => {
                    for (key, child) in map {
                        texts.insert(key.clone());
                        match child.as_object().filter(|_| is_secret && (key == "data" || key == "stringData")) {
                            Some(data) => texts.extend(data.keys().cloned()),
                            None => pending.push((child, false)),
                        }
                    }
                }
                Value::Array(items) => pending.extend(items.iter().map(|item| (item, false))),
                Value::String(text) => texts.extend(text.lines().map(|line| line.trim().to_owned())),
                other => _ = texts.insert(other.to_string()),
            }
        }
        secret_values.iter().flat_map(|value| value.lines()).for_each(|line| _ = texts.remove(line.trim()));
        texts.extend(FIXED_TEXT.into_iter().chain(OWN_KEYS).chain([MANAGED_BY]).map(str::to_owned));
        Self(texts)
    }

    fn has(&self, scalar: &str) -> bool {
        let single = || Some(scalar.strip_prefix('\'')?.strip_suffix('\'')?.replace("''", "'"));
        let unquoted = serde_json::from_str::<String>(scalar).ok().or_else(single);
        self.0.contains(scalar) || unquoted.is_some_and(|text| text.lines().all(|line| self.0.contains(line.trim())))
    }

    /// A line of YAML, with a mark for its value, or for all of it, unless that is public.
    fn mask(&self, line: &str) -> String {
        let content = line.trim_start().trim_start_matches("- ");
        let indent = &line[..line.len() - content.len()];
        let pair = content.split_once(": ").or_else(|| Some((content.strip_suffix(':')?, "")));
        match pair.filter(|(key, _)| self.has(key)) {
            _ if self.has(line.trim()) || self.has(content) => line.to_owned(),
            Some((key, value)) if self.has(value) || OWN_KEYS.contains(&key) => line.to_owned(),
            Some((key, _)) => format!("{indent}{key}: {MARK}"),
            None => format!("{indent}{MARK}"),
        }
    }

    fn changes(mut self, diff: &str, secrecy: &Secrecy) -> Changes {
        let mut changes = Changes { hides_values: true, ..Changes::parse(diff) };
        // The kinds and names of objects are never hidden.
        self.0.extend(changes.objects.iter().flat_map(|change| change.object.split([' ', '/'])).map(str::to_owned));
        let lines: Vec<_> = changes.objects.iter_mut().flat_map(|change| &mut change.lines).collect();
        // A public line can still quote a secret value. One search covers them all, as YAML has no raw NUL.
        let masked: Vec<_> = lines.iter().map(|line| self.mask(&line.text).replace('\0', " ")).collect();
        let cleaned = secrecy.clean(&masked.join("\0"));
        let mut texts = cleaned.split('\0');
        lines.into_iter().for_each(|line| line.text = texts.next().unwrap_or(MARK).to_owned());
        // These are mostly the server's defaults, which no render has.
        for change in &mut changes.objects {
            let blank = change.lines.iter_mut().filter(|line| line.sign == Sign::Same && line.text.trim() == MARK);
            blank.for_each(|line| *line = Line { sign: Sign::Gap, number: None, text: String::new() });
            change.lines.dedup_by(|next, last| next.sign == Sign::Gap && last.sign == Sign::Gap);
        }
        changes
    }
}

fn may_hold_secrets(subject: &Subject) -> bool {
    subject.app_status().is_none_or(|status| status.reads_secrets != Some(false))
}

fn secret_values(renders: &[Render]) -> Vec<String> {
    renders.iter().filter_map(Render::secret_values).flat_map(|values| values.to_vec()).collect()
}

impl Session {
    /// Those that the user may read and that list their secret values, and whether that is all of them.
    async fn stored_renders(&self, subject: &Subject) -> Result<(Vec<Render>, bool)> {
        let records: Vec<_> = subject.app_status().into_iter().flat_map(stored::held).collect();
        let mut renders = Vec::new();
        for record in &records {
            match stored::load(&self.client, &subject.namespace, record).await {
                Ok(render) => renders.extend(render.filter(|render| render.secret_values().is_some())),
                Err(failure) if failure.reason == Reason::Forbidden => break,
                Err(failure) => return Err(failure.into()),
            }
        }
        let is_complete = !renders.is_empty() && renders.len() == records.len();
        Ok((renders, is_complete))
    }

    /// What has to be hidden in text about the App's objects.
    pub(crate) async fn secrecy(&self, subject: &Subject) -> Result<Secrecy> {
        if !may_hold_secrets(subject) {
            return Ok(Secrecy::Nothing);
        }
        let (renders, is_complete) = self.stored_renders(subject).await?;
        Ok(if is_complete { Secrecy::Values(secret_values(&renders).into()) } else { Secrecy::Anything })
    }

    async fn masked(&self, subject: &Subject, diff: String) -> Result<Changes> {
        if diff.is_empty() || !may_hold_secrets(subject) {
            return Ok(Changes::parse(&diff));
        }
        let (renders, _) = self.stored_renders(subject).await?;
        let mask = move || -> Result<Changes> {
            let documents = renders.iter().map(Render::documents).collect::<Result<Vec<_>, _>>()?.concat();
            let values = secret_values(&renders);
            Ok(Public::of(&documents, &values).changes(&diff, &Secrecy::Values(values.into())))
        };
        tokio::task::spawn_blocking(mask).await.map_err(Error::new)?
    }

    /// Only the changed paths, for a user who may not read the full diff.
    pub async fn masked_plan(&self, subject: &Subject, plan: &PendingPlan) -> Result<Changes> {
        match self.full_diff(subject, plan).await? {
            Some(diff) => self.masked(subject, diff).await,
            None => Ok(Changes { hides_values: true, ..Changes::parse(&plan.diff) }),
        }
    }

    /// What `change` would do, by a dry run.
    pub async fn masked_preview(&self, change: &Change) -> Result<MaskedPreview> {
        let pipeline = self.pipeline_with(self.logins()).await?;
        let rendered = self.render(&pipeline, change).await?;
        let (documents, values) = (rendered.render.documents()?, rendered.render.secret_values().unwrap_or_default());
        let public = (!values.is_empty()).then(|| Public::of(&documents, &values));
        let secrecy = Secrecy::Values(values);
        let difference = preview(&pipeline, rendered, String::new(), std::slice::from_ref(&self.namespace)).await;
        let difference = difference.map_err(|error| error.reworded(|message| secrecy.clean(message)))?;
        let diff = &difference.preview.diff;
        Ok(MaskedPreview {
            changes: public.map_or_else(|| Changes::parse(diff), |public| public.changes(diff, &secrecy)),
            warnings: difference.warnings.iter().map(|warning| secrecy.clean(warning)).collect(),
            hooks: difference.hooks,
        })
    }

    /// The run's output, with its diff taken out. The controller has masked the log.
    pub async fn masked_run(&self, subject: &Subject, run: &AppRun) -> Result<(RunOutput, Changes)> {
        let mut output = self.run_output(run).await?;
        let changes = self.masked(subject, std::mem::take(&mut output.diff)).await?;
        Ok((output, changes))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_text_that_a_render_has_and_no_secret_gave_is_shown() {
        let data = json!({"image": "web:2", "pin": "42", "url": "db://hunter22@db", "file": "port: 80\nhunter22"});
        let documents = [json!({"kind": "ConfigMap", "data": data}), json!({"kind": "Secret", "data": {"k": "YQ=="}})];
        let values = ["42", "hunter22", "db://hunter22@db"].map(str::to_owned);
        let cases = [
            ("image: web:2", "image: web:2"),
            ("pin: \"42\"", "pin: <hidden>"),
            ("url: db://hunter22@db", "url: <hidden>"),
            ("url: db://a-former-password@db", "url: <hidden>"),
            ("file: |-", "file: |-"),
            ("  port: 80", "  port: 80"),
            ("  hunter22", "  <hidden>"),
            ("  - former: password", "  - <hidden>"),
            ("k: YQ==", "k: <hidden>"),
            ("k: (hidden, changed)", "k: (hidden, changed)"),
        ];
        let lines: String = cases.iter().map(|(line, _)| format!("-   {line}\n")).collect();
        let diff = format!("@@ update ConfigMap a/hunter22 @@\n{lines}");
        let changes = Public::of(&documents, &values).changes(&diff, &Secrecy::Values(values.into()));
        assert_eq!(changes.objects[0].object, "ConfigMap a/hunter22");
        let shown = Vec::from_iter(changes.objects[0].lines.iter().map(|line| &line.text[2..]));
        assert_eq!(shown, cases.map(|(_, shown)| shown));
    }
}
