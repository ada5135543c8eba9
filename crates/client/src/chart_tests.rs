//! Has the controller run a chart's tests, as the App's account.

use std::time::{Duration, SystemTime};

use davit_api::{App, TestRun};
use davit_model::app::hooks::TEST_ANNOTATION;
use kube::ResourceExt;
use serde_json::json;

use crate::error::{Error, Result};
use crate::session::Session;
use crate::subject::Subject;

impl Session {
    /// `None` if they have not ended when `patience` does. They then go on.
    pub async fn test(&self, subject: &Subject, patience: Duration) -> Result<Option<TestRun>> {
        if subject.is_paused() {
            return Err(Error::new(format!("{subject} is paused; `davit resume` lets it run tests")));
        } else if subject.is_being_deleted() {
            return Err(Error::new(format!("{subject} is being deleted")));
        } else if subject.app_status().is_none_or(|status| status.render.is_none()) {
            return Err(Error::new(format!("{subject} has deployed nothing to test: {}", subject.message())));
        }
        let request = format!("{:x}", SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos());
        let patch = json!({"metadata": {"annotations": {TEST_ANNOTATION: request}}});
        self.merge::<App>(&subject.namespace, &subject.name, &patch, false).await?;
        let ended = |now: Option<Subject>| {
            let Some(app) = now.and_then(|now| now.app) else {
                return Some(Err(Error::new(format!("{subject} was deleted"))));
            };
            let is_latest = app.annotations().get(TEST_ANNOTATION) == Some(&request);
            match app.status.and_then(|status| status.test) {
                Some(test) if test.request == request && test.passed.is_some() => Some(Ok(test)),
                _ if is_latest => None,
                _ => Some(Err(Error::new("someone else has asked for a run of the tests, which replaces this one"))),
            }
        };
        self.poll(subject, patience, ended).await?.transpose()
    }
}
