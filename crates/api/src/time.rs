//! Points in time, as Kubernetes writes them.

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// An RFC 3339 time in whole seconds, so that it equals itself after a trip through the API server.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamp(Time);

impl Timestamp {
    pub fn now() -> Self {
        jiff::Timestamp::now().into()
    }

    pub fn get(&self) -> jiff::Timestamp {
        self.0.0
    }

    pub fn unix_seconds(&self) -> i64 {
        self.0.0.as_second()
    }
}

impl From<jiff::Timestamp> for Timestamp {
    fn from(time: jiff::Timestamp) -> Self {
        Self(Time(jiff::Timestamp::from_second(time.as_second()).unwrap_or(time)))
    }
}

impl JsonSchema for Timestamp {
    fn schema_name() -> Cow<'static, str> {
        "Timestamp".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }
}
