//! The objects that a case expects, in full.

use serde_json::Value;

use super::assertion::mismatch;
use crate::fields::{self, identity, title};

/// Stands for a generated password, say, which also keeps it out of the file.
const ANYTHING: &str = "(differs on each render)";

/// The objects of one render, without what another render gives differently.
pub(super) fn steady(mut objects: Vec<Value>, again: &[Value]) -> Vec<Value> {
    for (object, other) in objects.iter_mut().zip(again) {
        for path in fields::differences(object, other) {
            fields::get_mut(object, &path).into_iter().for_each(|field| *field = ANYTHING.into());
        }
    }
    objects
}

/// Their order does not count.
pub(super) fn differences(expected: &[Value], found: &[Value]) -> Vec<String> {
    let (mut rest, mut problems) = (Vec::from_iter(found), Vec::new());
    let has_any_name = |object: &&Value| object["metadata"]["name"] == ANYTHING;
    let (unnamed, named): (Vec<_>, Vec<_>) = expected.iter().partition(has_any_name);
    for wanted in named.into_iter().chain(unnamed) {
        let is_it =
            |it: &&Value| identity(it) == identity(wanted) || has_any_name(&wanted) && it["kind"] == wanted["kind"];
        let Some(object) = rest.iter().position(is_it).map(|at| rest.remove(at)) else {
            problems.push(format!("{} is missing", title(wanted)));
            continue;
        };
        for path in fields::differences(wanted, object) {
            let value = fields::get(wanted, &path);
            let is_free = value.is_some_and(|value| value == ANYTHING) && fields::get(object, &path).is_some();
            problems.extend((!is_free).then(|| mismatch(object, &path, value)));
        }
    }
    problems.extend(rest.into_iter().map(|object| format!("{} is not expected", title(object))));
    problems
}
