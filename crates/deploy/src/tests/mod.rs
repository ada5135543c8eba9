//! Tests of the parts that need no cluster.

mod decisions;
mod order;
mod readiness;
mod restarts;
mod rules;
mod settings;
mod storage;
mod text;
mod versions;

use std::sync::Arc;

use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use crate::api::Resource;
use crate::object::{Object, split_api_version};
use crate::policy::Policy;
use crate::render::{self, Desired, Render};
use crate::{Error, Mode, Options, Scope};

const LABEL: &str = "1000";

fn seeded() -> Config {
    Config { cases: 200, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

fn yaml(text: &str) -> Value {
    crate::script::parse_yaml(text).unwrap()
}

/// Prepares documents for the namespace `team`, as if the cluster served every kind.
fn prepare(documents: Vec<Value>, raw: &[&str], mode: Mode) -> Result<(Vec<Desired>, Policy), Error> {
    let Render { objects, config, .. } = Render::split(documents)?;
    let resource = |object: &Value| {
        let (group, version) = split_api_version(object.api_version());
        let resource = Resource {
            group: group.into(),
            version: version.into(),
            kind: object.kind().into(),
            plural: "things".into(),
            namespaced: !matches!(object.kind(), "Namespace" | "CustomResourceDefinition"),
            has_status: true,
        };
        ((object.api_version().into(), object.kind().into()), Arc::new(resource))
    };
    let resources = objects.iter().map(resource).collect();
    let options = Options::from_raw(Scope::Deploy, raw)?;
    let policy =
        Policy { options, config: config.into(), label_value: LABEL.into(), mode, now: jiff::Timestamp::UNIX_EPOCH };
    let mut desired = render::prepare(objects, &resources, "team", &policy)?;
    desired.iter_mut().for_each(|object| object.finish(&policy));
    Ok((desired, policy))
}
