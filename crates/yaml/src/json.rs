use serde_json::Value as Json;

use crate::number::json_float;
use crate::{Error, ErrorKind, Value, format_float};

impl Value {
    /// The value that Kubernetes would read from this one's YAML text: scalar keys become strings, and a whole
    /// float, which ytt prints without a fraction, an integer.
    ///
    /// It recurses, so the value must have passed a depth limit, as anything parsed or rendered has.
    pub fn to_json(&self) -> Result<Json, Error> {
        Ok(match self {
            Self::Null => Json::Null,
            Self::Bool(value) => (*value).into(),
            Self::Int(value) => (*value).into(),
            Self::UInt(value) => (*value).into(),
            Self::Float(value) if !value.is_finite() => return Err(ErrorKind::NotJson("infinity or NaN").into()),
            Self::Float(value) => json_float(*value).parse::<i64>().map_or_else(|_| (*value).into(), Json::from),
            Self::String(text) => text.to_string_lossy().into(),
            Self::Sequence(items) => items.iter().map(|item| item.value.to_json()).collect::<Result<_, _>>()?,
            Self::Mapping(entries) => Json::Object(
                entries
                    .iter()
                    .map(|entry| Ok((entry.key.json_key()?, entry.value.to_json()?)))
                    .collect::<Result<_, Error>>()?,
            ),
        })
    }

    fn json_key(&self) -> Result<String, Error> {
        match self {
            Self::String(text) => Ok(text.to_string_lossy().into_owned()),
            Self::Bool(value) => Ok(value.to_string()),
            Self::Int(value) => Ok(value.to_string()),
            Self::UInt(value) => Ok(value.to_string()),
            Self::Float(value) => Ok(format_float(*value, None)),
            _ => Err(ErrorKind::NotJson("a key that is null, a mapping or a sequence").into()),
        }
    }
}

impl From<&Json> for Value {
    fn from(json: &Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(value) => Self::Bool(*value),
            Json::Number(number) => (number.as_i64().map(Self::Int))
                .or(number.as_u64().map(Self::UInt))
                .or(number.as_f64().map(Self::Float))
                .unwrap_or_default(),
            Json::String(text) => text.as_str().into(),
            Json::Array(items) => Self::sequence(items.iter().map(Self::from)),
            Json::Object(entries) => Self::mapping(entries.iter().map(|(key, value)| (key.as_str(), value.into()))),
        }
    }
}
