//! Whether an App's account may read an install in another namespace.

use std::time::{Duration, Instant};

use davit_api::App;
use davit_model::Failure;
use davit_runtime::{Key, lock};
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use kube::Api;
use kube::api::PostParams;
use serde_json::json;

use super::Graph;

/// How long a change of rights can go unnoticed.
const ANSWER_LASTS: Duration = Duration::from_secs(5);

impl Graph<'_> {
    pub(super) async fn may_read(self, reader: &App, target: &Key) -> Result<bool, Failure> {
        let account = Key::new(&Key::of(reader).namespace, &reader.spec.service_account_name);
        if account.namespace == target.namespace || account.name.is_empty() {
            return Ok(account.namespace == target.namespace);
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

    async fn review(self, Key { namespace, name }: &Key, target: &Key) -> Result<bool, Failure> {
        let (group, resource) = match self.node(target) {
            Some(node) if !node.is_install => ("kappctrl.k14s.io", "apps"),
            _ => ("packaging.carvel.dev", "packageinstalls"),
        };
        let review = json!({"spec": {
            "user": format!("system:serviceaccount:{namespace}:{name}"),
            "groups": ["system:authenticated", "system:serviceaccounts", format!("system:serviceaccounts:{namespace}")],
            "resourceAttributes": {
                "verb": "get", "group": group, "resource": resource, "namespace": target.namespace, "name": target.name,
            },
        }});
        let review: SubjectAccessReview = serde_json::from_value(review).map_err(Failure::internal)?;
        let answer = Api::all(self.0.client.clone()).create(&PostParams::default(), &review).await;
        let answer = answer.map_err(|error| Failure::request(format!("check the right to read {target}"), &error))?;
        Ok(serde_json::to_value(answer.status).is_ok_and(|status| status["allowed"] == true))
    }
}
