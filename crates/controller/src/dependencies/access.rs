//! Whether an App may rely on an install in another namespace: it is offered, or the App's account may read it.

use std::time::{Duration, Instant};

use davit_api::App;
use davit_model::Failure;
use davit_model::dependencies::{Provider, Reach};
use davit_runtime::{Key, lock};
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use kube::Api;
use kube::api::PostParams;

use super::Graph;

/// How long a change of rights can go unnoticed.
const ANSWER_LASTS: Duration = Duration::from_secs(5);

impl Graph<'_> {
    pub(super) async fn may_rely_on(self, reader: &App, target: &Key) -> Result<bool, Failure> {
        let account = Key::new(&Key::of(reader).namespace, &reader.spec.service_account_name);
        let provider = self.0.installs.get(target).map(|install| Provider::from(&*install));
        let provider = provider.unwrap_or_else(|| Provider::at(&target.namespace, &target.name));
        if provider.reach_from(&account.namespace) != Reach::IfReadable {
            return Ok(true);
        } else if account.name.is_empty() {
            return Ok(false);
        }
        let (answers, question) = (&self.0.reviews, (account, target.clone()));
        if let Some((_, allowed)) = lock(answers).get(&question).filter(|(at, _)| at.elapsed() < ANSWER_LASTS) {
            return Ok(*allowed);
        }
        let allowed = self.review(&question.0, target).await?;
        let mut answers = lock(answers);
        if answers.len() == answers.capacity() {
            answers.retain(|_, (at, _)| at.elapsed() < ANSWER_LASTS);
        }
        answers.insert(question, (Instant::now(), allowed));
        Ok(allowed)
    }

    async fn review(self, account: &Key, target: &Key) -> Result<bool, Failure> {
        let is_install = self.node(target).is_none_or(|node| node.is_install);
        let review =
            Provider::at(&target.namespace, &target.name).access_review(is_install, &account.namespace, &account.name);
        let answer =
            Api::<SubjectAccessReview>::all(self.0.client.clone()).create(&PostParams::default(), &review).await;
        let answer = answer.map_err(|error| Failure::request(format!("check the right to read {target}"), &error))?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }
}
