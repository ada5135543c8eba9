//! An OpenAPI v3 schema inside a resource.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// Keywords that are only for people. Extensions count too, apart from those of Kubernetes.
const PROSE: [&str; 10] = [
    "$comment",
    "deprecated",
    "description",
    "example",
    "examples",
    "externalDocs",
    "readOnly",
    "title",
    "writeOnly",
    "xml",
];
/// Keywords that hold a schema or a list of them, and those that hold schemas by name.
const SCHEMAS: [&str; 6] = ["additionalProperties", "allOf", "anyOf", "items", "not", "oneOf"];
const NAMED_SCHEMAS: [&str; 4] = ["$defs", "definitions", "patternProperties", "properties"];

/// On the wire it is an object. In memory it is text with sorted keys, which is many times smaller than a tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenApiSchema(Arc<str>);

impl OpenApiSchema {
    /// Compact JSON with sorted keys.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn to_json(&self) -> Value {
        serde_json::from_str(&self.0).unwrap_or_default()
    }

    /// The same rules and defaults, without descriptions, titles and examples.
    #[must_use]
    pub fn without_prose(&self) -> Self {
        let mut schema = self.to_json();
        remove_prose(&mut schema);
        schema.into()
    }
}

fn remove_prose(schema: &mut Value) {
    let Value::Object(keywords) = schema else {
        return schema.as_array_mut().into_iter().flatten().for_each(remove_prose);
    };
    let is_extension = |keyword: &str| keyword.starts_with("x-") && !keyword.starts_with("x-kubernetes-");
    keywords.retain(|keyword, _| !PROSE.contains(&keyword.as_str()) && !is_extension(keyword));
    for (keyword, value) in keywords {
        if SCHEMAS.contains(&keyword.as_str()) {
            remove_prose(value);
        } else if NAMED_SCHEMAS.contains(&keyword.as_str()) {
            value.as_object_mut().into_iter().flat_map(|named| named.values_mut()).for_each(remove_prose);
        }
    }
}

impl From<Value> for OpenApiSchema {
    fn from(schema: Value) -> Self {
        Self(schema.to_string().into())
    }
}

impl Serialize for OpenApiSchema {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_json().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for OpenApiSchema {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(Self::from)
    }
}
