//! Reads an object as its Kubernetes type, and notes what does not fit. No fault quotes a value.

use std::cell::RefCell;
use std::fmt::{self, Display};

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Expected, Unexpected, Visitor};
use serde_json::Value;

/// What the releases after `k8s_openapi`'s, up to [`crate::NEWEST_RELEASE`], added to each type.
const NEWER_FIELDS: [(&str, &[&str]); 19] = [
    ("CSIDriverSpec", &["preventPodSchedulingIfMissing", "serviceAccountTokenInSecrets"]),
    ("ClusterTrustBundleProjection", &["user"]),
    ("ConfigMapVolumeSource", &["defaultUser"]),
    ("Container", &["restartPolicyRules"]),
    ("DownwardAPIVolumeFile", &["user"]),
    ("DownwardAPIVolumeSource", &["defaultUser"]),
    ("EmptyDirVolumeSource", &["mode"]),
    ("EnvVarSource", &["fileKeyRef"]),
    ("EphemeralContainer", &["restartPolicyRules"]),
    ("GRPCAction", &["mode"]),
    ("HTTPGetAction", &["protocol"]),
    ("JobSpec", &["scheduling"]),
    ("KeyToPath", &["user"]),
    ("PodSpec", &["evictionResponders", "hostnameOverride", "schedulingGroup", "workloadRef"]),
    ("ProjectedVolumeSource", &["defaultUser"]),
    ("SecretVolumeSource", &["defaultUser"]),
    ("ServiceAccountTokenProjection", &["user"]),
    ("VolumeMount", &["bindMountOptions"]),
    ("VolumeProjection", &["podCertificate"]),
];
/// Each one ends a reading, and the next starts over without that value.
const MAX_WRONG_TYPES: usize = 20;
/// Only a CRD's schema nests without end, and each level takes much stack.
const MAX_DEPTH: usize = 64;

#[derive(Debug, PartialEq, Eq)]
pub struct Fault {
    /// Keys, and `[0]` for a list's item.
    pub path: Vec<String>,
    pub problem: Problem,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Problem {
    /// With the fields that the place has, and that the object does not set.
    Unknown(Vec<&'static str>),
    /// Such as `must be a string`.
    Invalid(String),
}

pub(crate) type Read = fn(Reader<'_>) -> Result<(), Mismatch>;

pub(crate) fn read<K: DeserializeOwned>(reader: Reader<'_>) -> Result<(), Mismatch> {
    K::deserialize(reader).map(drop)
}

pub(crate) fn faults(read: Read, object: &Value) -> Vec<Fault> {
    let trail = RefCell::new(Trail::default());
    for _ in 0..MAX_WRONG_TYPES {
        let Err(Mismatch(problem)) = read(Reader { value: object, trail: &trail }) else { break };
        let mut trail = trail.borrow_mut();
        let path = std::mem::take(&mut trail.path);
        trail.unknown.clear();
        trail.invalid.push(Fault { path, problem: Problem::Invalid(problem.into()) });
    }
    let Trail { mut invalid, unknown, .. } = trail.into_inner();
    invalid.extend(unknown);
    invalid
}

#[derive(Default)]
struct Trail {
    /// A failure leaves it at the value that failed.
    path: Vec<String>,
    unknown: Vec<Fault>,
    invalid: Vec<Fault>,
}

#[derive(Debug)]
pub(crate) struct Mismatch(Box<str>);

impl Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Mismatch {}

impl de::Error for Mismatch {
    fn custom<T: Display>(_: T) -> Self {
        // Of the types that are read, only bytes have an error of their own.
        Self("must be base64".into())
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Bool(_) => "a boolean",
            Unexpected::Unsigned(_) | Unexpected::Signed(_) | Unexpected::Float(_) => "a number",
            Unexpected::Seq => "a list",
            Unexpected::Map => "a map",
            _ => "a string",
        };
        let expected = match expected.to_string().as_str() {
            "i32" | "i64" => "an integer",
            "f64" => "a number",
            "a boolean" => "a boolean",
            "a sequence" => "a list",
            "IntOrString" => "an integer or a string",
            text if text.contains("string") => "a string",
            _ => "a map",
        };
        let needs_quotes = expected == "a string" && matches!(found, "a number" | "a boolean");
        Self(format!("must be {expected}, not {found}{}", if needs_quotes { "; put it in quotes" } else { "" }).into())
    }

    fn invalid_value(_: Unexpected<'_>, _: &dyn Expected) -> Self {
        Self("is out of range".into())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    value: &'a Value,
    trail: &'a RefCell<Trail>,
}

impl<'a> Reader<'a> {
    /// Without nulls, which a deploy leaves out, and without what an earlier reading failed at.
    fn children(self, keeps: &dyn Fn(&str) -> bool) -> Children<'a> {
        let mut all: Vec<(String, &Value)> = match self.value {
            Value::Object(fields) => fields.iter().map(|(key, value)| (key.clone(), value)).collect(),
            Value::Array(items) => items.iter().enumerate().map(|(at, item)| (format!("[{at}]"), item)).collect(),
            _ => Vec::new(),
        };
        let Trail { path, invalid, .. } = &*self.trail.borrow();
        let has_failed = |key: &String| invalid.iter().any(|fault| fault.path.split_last() == Some((key, &path[..])));
        all.retain(|(key, value)| !value.is_null() && path.len() < MAX_DEPTH && keeps(key) && !has_failed(key));
        all.reverse();
        Children { all, trail: self.trail }
    }

    fn fields(self, name: &str, known: &'static [&'static str]) -> Children<'a> {
        let newer = NEWER_FIELDS.iter().find(|(owner, _)| *owner == name).map_or(&[][..], |(_, fields)| fields);
        let strangers = self.children(&|key| !known.contains(&key) && !newer.contains(&key)).all;
        for (key, _) in strangers.into_iter().rev() {
            let unset = known.iter().copied().filter(|field| self.value.get(field).is_none()).collect();
            let mut trail = self.trail.borrow_mut();
            let path = [&trail.path[..], &[key]].concat();
            trail.unknown.push(Fault { path, problem: Problem::Unknown(unset) });
        }
        // The server passes over these in a manifest, and in one that is nested.
        let is_ignored = |key: &str| known.contains(&"metadata") && matches!(key, "apiVersion" | "kind" | "status");
        self.children(&|key| known.contains(&key) && !is_ignored(key))
    }
}

impl<'de> de::Deserializer<'de> for Reader<'_> {
    type Error = Mismatch;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Number(number) => match number.as_i64() {
                Some(integer) => visitor.visit_i64(integer),
                None => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            Value::String(text) => visitor.visit_str(text),
            Value::Array(_) => visitor.visit_seq(self.children(&|_| true)),
            Value::Object(_) => visitor.visit_map(self.children(&|_| true)),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_some(self)
    }

    /// Bytes are read this way, and Go passes over the line breaks in their base64.
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self.value {
            Value::String(text) => visitor.visit_str(&text.replace(['\r', '\n'], "")),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Mismatch> {
        match name {
            "Quantity" if !is_quantity(self.value) => Err(Mismatch("must be a quantity, such as 500m or 2Gi".into())),
            // A deploy drops the times in metadata, whatever they are.
            "Time" | "MicroTime" => {
                visitor.visit_newtype_struct(Reader { value: &"1970-01-01T00:00:00Z".into(), trail: self.trail })
            }
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        match self.value {
            Value::Object(_) => visitor.visit_map(self.fields(name, fields)),
            _ => Err(Mismatch("must be a map".into())),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map enum identifier ignored_any
    }
}

fn is_quantity(value: &Value) -> bool {
    const UNITS: [&str; 16] = ["", "n", "u", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let Some(text) = value.as_str().map(str::trim) else { return value.is_number() };
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    number.parse::<f64>().is_ok() && UNITS.contains(&unit)
}

struct Children<'a> {
    /// The next is last.
    all: Vec<(String, &'a Value)>,
    trail: &'a RefCell<Trail>,
}

impl<'a> Children<'a> {
    fn enter(&mut self) -> Reader<'a> {
        let (key, value) = self.all.pop().unwrap_or((String::new(), &Value::Null));
        self.trail.borrow_mut().path.push(key);
        Reader { value, trail: self.trail }
    }

    fn leave(&self) {
        self.trail.borrow_mut().path.pop();
    }
}

impl<'de> de::SeqAccess<'de> for Children<'_> {
    type Error = Mismatch;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Mismatch> {
        if self.all.is_empty() { Ok(None) } else { de::MapAccess::next_value_seed(self, seed).map(Some) }
    }
}

impl<'de> de::MapAccess<'de> for Children<'_> {
    type Error = Mismatch;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Mismatch> {
        let Some((key, _)) = self.all.last() else { return Ok(None) };
        seed.deserialize(StrDeserializer::new(key)).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Mismatch> {
        let value = seed.deserialize(self.enter())?;
        self.leave();
        Ok(value)
    }
}
