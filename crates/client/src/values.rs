//! The values that an install has now, or had in an earlier run.

use davit_api::{Content, Inputs, InstallValues, Reference, Revision};
use davit_fetch::Logins;
use davit_model::revision::{self, Given, Source};
use davit_pipeline::stored::{self, PART};
use davit_pipeline::stored_values;
use serde_json::{Map, Value};

use crate::error::{Error, Result, Tolerate};
use crate::install::{WayBack, documents, merge};
use crate::session::Session;
use crate::subject::Subject;

#[derive(Default)]
pub struct ShownValues {
    /// Merged, for each template step that has values of its own.
    pub documents: Vec<Value>,
    /// The name and text of each file that only its step can evaluate.
    pub templates: Vec<(String, String)>,
    /// Why each source that is left out is.
    pub left_out: Vec<String>,
}

impl ShownValues {
    fn add(&mut self, values: &[Given]) {
        for of_step in values.chunk_by(|one, next| one.source.step == next.source.step) {
            let mut merged = Value::Object(Map::new());
            for Given { source, files } in of_step {
                let holder = source.reference().map(|(reference, _)| reference.to_string()).unwrap_or_default();
                self.left_out.extend(files.is_none().then(|| format!("{holder}, or its key, is missing")));
                source.entry.inline.iter().for_each(|inline| merge(&mut merged, inline.clone()));
                for (key, file) in files.iter().flatten() {
                    let plain = documents(&file.0).ok().filter(|_| !source.is_overlay);
                    match plain.filter(|all| all.iter().all(|it| it.is_object() || it.is_null())) {
                        Some(all) => all.into_iter().filter(Value::is_object).for_each(|it| merge(&mut merged, it)),
                        None => {
                            let text = String::from_utf8_lossy(&file.0).into_owned();
                            self.templates.push((format!("{holder}, key {key:?}"), text));
                        }
                    }
                }
            }
            self.documents.push(merged);
        }
        self.documents.dedup();
    }
}

impl Subject {
    pub fn revisions(&self) -> &[Revision] {
        self.app_status().map_or(&[], |status| &status.revisions)
    }

    pub fn revision(&self, run: u32) -> Result<&Revision> {
        revision::of_run(self.revisions(), run).ok_or_else(|| {
            let mut kept: Vec<_> = self.revisions().iter().map(|it| it.run.to_string()).collect();
            kept.dedup();
            let kept = if kept.is_empty() { "none".to_owned() } else { kept.join(", ") };
            Error::new(format!("the values of run {run} of {self} are not on record; the runs that are: {kept}"))
        })
    }

    /// The newest run that [`Self::revision`] knows.
    pub fn last_run(&self) -> u32 {
        self.revisions().last().map_or(0, |last| last.last_run)
    }

    /// The run whose values are deployed, if a rollback left others in the spec.
    pub fn restored_run(&self) -> Option<u32> {
        self.app_status()?.rollback.as_ref().and(revision::last_success(self.revisions())).map(|it| it.run)
    }

    /// Where its values come from, in order. None of them holds a Secret's content.
    pub fn value_entries(&self) -> Vec<InstallValues> {
        self.value_sources().into_iter().map(|source| source.entry).collect()
    }

    /// An install that has found no version has no App yet.
    pub(crate) fn value_sources(&self) -> Vec<Source> {
        let Some(app) = &self.app else {
            let entries = self.install.iter().flat_map(|install| &install.spec.values).cloned();
            return entries.map(|entry| Source { step: 0, is_overlay: false, entry }).collect();
        };
        revision::sources(&app.spec)
    }
}

impl Session {
    /// What the consumer gave. Whatever the user may not read is left out, and named.
    pub async fn values(&self, subject: &Subject, run: Option<u32>) -> Result<ShownValues> {
        let (mut shown, mut values) = (ShownValues::default(), Vec::new());
        if let Some(run) = run {
            let recorded = self.recorded_values(subject, subject.revision(run)?).await.unless(&[403])?;
            let hidden = || format!("you may not read the Secret that holds the values of run {run}");
            shown.left_out.extend(recorded.is_none().then(hidden));
            values = recorded.unwrap_or_default();
        }
        for source in subject.value_sources().into_iter().filter(|_| run.is_none()) {
            let holder = source.reference().map(|(reference, _)| reference);
            match self.read_source(&subject.namespace, source).await.unless(&[403])? {
                Some(given) => values.push(given),
                None => shown.left_out.extend(holder.map(|holder| format!("you may not read {holder}"))),
            }
        }
        shown.add(&values);
        Ok(shown)
    }

    /// What the templates get: the package's own values and its schema's defaults, with the consumer's over them.
    pub async fn all_values(&self, subject: &Subject, run: Option<u32>, logins: Logins) -> Result<ShownValues> {
        let pipeline = self.pipeline_with(logins).await?;
        let (app, mut inputs) = match (run, &subject.app) {
            (Some(run), _) if subject.install.is_some() => {
                let WayBack { change, .. } = self.restore(subject, subject.revision(run)?).await?;
                self.app_after(&pipeline, &change, Inputs::default()).await?
            }
            (Some(_), _) => {
                return Err(Error::new(format!("{subject} keeps no earlier sources, so --all takes no --run")));
            }
            (None, Some(app)) => (app.clone(), Inputs::default()),
            (None, None) => return Err(Error::new(format!("{subject} has no version yet: {}", subject.message()))),
        };
        self.read_into(&mut inputs, &subject.namespace, app.spec.references()).await?;
        let (fetched, target) = (pipeline.fetch(&app.spec, &inputs).await?, self.target(&app).await?);
        let request = stored::request_for(&self.client, app, inputs, &target).await;
        let mut documents = pipeline.values(&request, &fetched, &target.cluster).await?;
        documents.dedup();
        Ok(ShownValues { documents, ..ShownValues::default() })
    }

    pub(crate) async fn read_source(&self, namespace: &str, source: Source) -> Result<Given> {
        let mut inputs = Inputs::default();
        self.read_into(&mut inputs, namespace, source.reference().into_iter().map(|(it, _)| it).collect()).await?;
        Ok(source.read(&inputs))
    }

    pub(crate) async fn recorded_values(&self, subject: &Subject, revision: &Revision) -> Result<Vec<Given>> {
        let lost = || {
            let secrets = revision.secrets.join(", ");
            Error::new(format!("the values of run {} are lost: Secret {secrets} is gone or altered", revision.run))
        };
        let mut bytes = Vec::new();
        for name in &revision.secrets {
            let content = self.content(&subject.namespace, &Reference::Secret(name.clone())).await?;
            bytes.extend(content.and_then(|Content { mut data, .. }| data.remove(PART)).ok_or_else(lost)?);
        }
        if revision.secrets.is_empty() { Ok(Vec::new()) } else { stored_values::decode(&bytes).ok_or_else(lost) }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;
    use serde_json::json;

    use super::*;

    fn given(step: u32, is_overlay: bool, text: &str) -> Given {
        let entry = serde_json::from_value(json!({"secretRef": {"name": "s"}})).unwrap();
        let files = [("v.yml".to_owned(), ByteString(text.into()))].into();
        Given { source: Source { step, is_overlay, entry }, files: Some(files) }
    }

    #[test]
    fn each_step_merges_its_own_and_a_template_stays_text() {
        let mut shown = ShownValues::default();
        shown.add(&[
            given(0, true, "a: #@ 1 + 1"),
            given(0, false, "\u{feff}a: {b: 1, c: [1, 2]}\r\n---\r\n"),
            given(0, false, "a: {c: [3], d: null}"),
            given(1, false, "e: 1"),
        ]);
        assert_eq!(shown.documents, [json!({"a": {"b": 1, "c": [3], "d": null}}), json!({"e": 1})]);
        assert_eq!(shown.templates[0].1, "a: #@ 1 + 1");
    }
}
