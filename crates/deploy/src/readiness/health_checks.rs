//! `healthCheckExprs`: the readiness of a kind, as CEL expressions say it.

use davit_api::HealthCheck;
use serde_json::Value;

use super::Readiness::{self, Failed, Ready, Waiting};
use super::expression::{Expression, Fault, Subject};
use super::{conventions, describe};
use crate::object::{Object, split_api_version};
use crate::report::one_line;
use crate::{Error, GroupKind, digest};

/// Of all of an App's expressions together.
const TEXT_LIMIT: usize = 64 << 10;

#[derive(Debug)]
pub(crate) struct Check {
    kind: GroupKind,
    in_progress: Option<Expression>,
    failed: Option<Expression>,
    current: Expression,
    pub digest: u64,
}

/// It blocks its thread.
pub(crate) fn compile(sources: &[HealthCheck]) -> Result<Vec<Check>, Error> {
    let (mut checks, mut bytes) = (Vec::<Check>::new(), 0);
    for HealthCheck { api_version, kind, in_progress, failed, current } in sources {
        let invalid = |problem: String| Error::InvalidHealthCheck { kind: one_line(kind, 100), problem };
        let kind = GroupKind { group: split_api_version(api_version).0.into(), kind: kind.clone() };
        if checks.iter().any(|check| check.kind == kind) {
            return Err(invalid("the kind has two entries, and an entry is for all of its versions".into()));
        }
        bytes += in_progress.len() + failed.len() + current.len();
        if bytes > TEXT_LIMIT {
            return Err(invalid(format!("the expressions of all entries are over {TEXT_LIMIT} bytes")));
        }
        let parse = |name: &str, text: &str| {
            let parsed = (!text.trim().is_empty()).then(|| Expression::parse(text)).transpose();
            parsed.map_err(|problem| invalid(format!("{name}: {}", one_line(&problem, 400))))
        };
        checks.push(Check {
            in_progress: parse("inProgress", in_progress)?,
            failed: parse("failed", failed)?,
            current: parse("current", current)?.ok_or_else(|| invalid("it needs the expression current".into()))?,
            digest: digest::of_parts(&[in_progress, failed, current]),
            kind,
        });
    }
    Ok(checks)
}

impl Check {
    pub(crate) fn is_for(&self, object: &Value) -> bool {
        object.is((&self.kind.group, &self.kind.kind))
    }

    /// The first expression that holds decides. It blocks its thread.
    pub(super) fn judge(&self, live: &Value) -> Readiness {
        if let Some(waiting) = conventions::behind(live) {
            return waiting;
        }
        let subject = Subject::new(live);
        let says = |what: &str| match live.condition("Ready").filter(|ready| ready["status"] != "True") {
            Some(ready) => format!("its health check {what}; {}", describe(ready)),
            None => format!("its health check {what}"),
        };
        for (name, expression, verdict) in [
            ("inProgress", self.in_progress.as_ref(), Waiting(says("inProgress is true"))),
            ("failed", self.failed.as_ref(), Failed(says("failed is true"))),
            ("current", Some(&self.current), Ready),
        ] {
            match expression.map_or(Ok(false), |expression| expression.holds(&subject)) {
                Ok(true) => return verdict,
                Ok(false) => {}
                // A new object has no status to read yet.
                Err(Fault::NoAnswer(why)) => return Waiting(format!("its health check {name} has no answer: {why}")),
                Err(Fault::Broken(why)) => return Failed(format!("its health check {name} is broken: {why}")),
            }
        }
        Waiting(says("current is false"))
    }
}
