//! `@ytt:base64`, `@ytt:json` and `@ytt:yaml`

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};
use davit_starlark::{Args, Dict, Error, Native, Quoted, Result, Value, Vm, bail};
use davit_yaml::{JsonStyle, Text, Value as Yaml};
use serde_json::Value as Json;

use super::{charge_time, cpu_time, flag, sole_text};
use crate::convert::{is_omitted, to_passing_yaml, to_plain, yaml_error};
use crate::fragment::Fragment;
use crate::session::Session;

pub(super) static BASE64: &[Native] =
    &[Native { name: "base64.decode", call: base64_decode }, Native { name: "base64.encode", call: base64_encode }];
pub(super) static JSON: &[Native] =
    &[Native { name: "json.decode", call: json_decode }, Native { name: "json.encode", call: json_encode }];
pub(super) static YAML: &[Native] = &[
    Native { name: "yaml.decode", call: yaml_decode },
    Native {
        name: "yaml.encode",
        call: |vm, _, args| to_yaml_text(vm, &args.without_keywords().exactly::<1>()?[0]).map(Value::String),
    },
];

fn base64_engine(args: &mut Args) -> Result<GeneralPurpose> {
    let (is_raw, is_url) = (flag(args, "raw", false)?, flag(args, "url", false)?);
    let config = GeneralPurposeConfig::new()
        .with_encode_padding(!is_raw)
        .with_decode_padding_mode(if is_raw {
            DecodePaddingMode::RequireNone
        } else {
            DecodePaddingMode::RequireCanonical
        })
        .with_decode_allow_trailing_bits(!flag(args, "strict", false)?);
    Ok(GeneralPurpose::new(if is_url { &alphabet::URL_SAFE } else { &alphabet::STANDARD }, config))
}

fn base64_encode(vm: &Vm, _: &Value, mut args: Args) -> Result<Value> {
    let (engine, text) = (base64_engine(&mut args)?, sole_text(vm, args)?);
    vm.check_memory(text.len() * 3)?;
    vm.string(engine.encode(text.as_bytes()))
}

fn base64_decode(vm: &Vm, _: &Value, mut args: Args) -> Result<Value> {
    let (engine, text) = (base64_engine(&mut args)?, sole_text(vm, args)?);
    vm.check_memory(text.len() * 3)?;
    let packed: Vec<u8> = text.iter().copied().filter(|byte| !matches!(byte, b'\r' | b'\n')).collect();
    match engine.decode(packed) {
        Ok(bytes) => vm.string(bytes),
        Err(base64::DecodeError::InvalidByte(at, _) | base64::DecodeError::InvalidLastSymbol(at, _)) => {
            bail!("illegal base64 data at input byte {at}")
        }
        Err(_) => bail!("illegal base64 data at input byte {}", text.len() / 4 * 4),
    }
}

/// The `indent` of the JSON and TOML encoders.
pub(super) fn indent(args: &mut Args) -> Result<usize> {
    match args.take("indent").map_or(Ok(0), |indent| indent.to_index())? {
        indent @ 0..=8 => Ok(indent as usize),
        _ => bail!("indent value must be between 0 and 8"),
    }
}

/// Runs an encoder, which stops at the output limit, and charges for it.
fn written(vm: &Vm, encode: impl FnOnce() -> Result<String, davit_yaml::Error>) -> Result<Text> {
    let started = cpu_time();
    let text = match encode().map_err(|error| yaml_error(&error)) {
        Ok(text) => text,
        Err(error) if error.limit().is_some() => return Err(error),
        // How far it got is unknown, and a template can catch the error and try again.
        Err(error) => return charge_time(vm, started).and(Err(error)),
    };
    vm.charge_steps(8 + text.len() / 2)?;
    vm.text(text.as_bytes())
}

pub(super) fn to_yaml_text(vm: &Vm, value: &Value) -> Result<Text> {
    let limits = &Session::of(vm)?.limits;
    if let Some(Yaml::Sequence(documents)) =
        value.downcast::<Fragment>().filter(|it| it.is_documents).map(Fragment::value)
    {
        vm.charge_steps(documents.len())?;
        let documents = documents.iter().map(|document| &document.value).filter(|value| !is_omitted(value));
        return written(vm, || davit_yaml::to_yaml(documents, limits));
    }
    let value = to_passing_yaml(vm, value)?;
    written(vm, || davit_yaml::to_yaml(Some(&value).filter(|value| !is_omitted(value)), limits))
}

fn yaml_decode(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    let text = sole_text(vm, args)?;
    vm.charge_steps(16 + text.len())?;
    vm.check_memory(text.len() * 4)?;
    vm.expect_memory(davit_yaml::parsed_bytes(&text, &Session::of(vm)?.limits))?;
    let mut options = davit_yaml::ParseOptions::default();
    options.refuse_merge_lists = true;
    let stream = davit_yaml::parse_stream(&text, &options, &Session::of(vm)?.limits)
        .map_err(|error| yaml_error(&error).within(format_args!("line {}", error.line().unwrap_or(1))))?;
    match &stream.documents[..] {
        [] => Ok(Value::None),
        [document] => to_plain(vm, &document.value, 0),
        _ => bail!("expected to find exactly one YAML document"),
    }
}

fn json_encode(vm: &Vm, _: &Value, mut args: Args) -> Result<Value> {
    let mut style = JsonStyle::default();
    (style.indent, style.keep_html) = (indent(&mut args)?, !flag(&mut args, "escape_html", true)?);
    let value = to_passing_yaml(vm, &args.exactly::<1>()?[0])?;
    let limits = &Session::of(vm)?.limits;
    written(vm, || davit_yaml::to_json_text(&value, style, limits)).map(Value::String)
}

/// Charges for a decoder that cannot be stopped: each byte that is structure may cost `bytes_per_mark`.
pub(super) fn charge_decoding(vm: &Vm, text: &[u8], bytes_per_mark: usize) -> Result<()> {
    let marks = text.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{' | b'=' | b'.' | b'\n')).count();
    vm.charge_steps(16 + text.len() / 2 + marks * 4)?;
    vm.check_memory(text.len() * 3 + marks * bytes_per_mark)
}

fn json_decode(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    let text = sole_text(vm, args)?;
    charge_decoding(vm, &text, 512)?;
    let text = text.to_string_lossy();
    from_json(vm, &serde_json::from_str(&text).map_err(|error| json_error(&text, &error))?)
}

/// Templates compare these messages after `assert.try_to`, so the common ones read as in ytt.
fn json_error(text: &str, error: &serde_json::Error) -> Error {
    let found = text
        .lines()
        .nth(error.line().saturating_sub(1))
        .and_then(|line| line.get(error.column().checked_sub(1)?..)?.chars().next());
    Error::new(match found {
        _ if error.is_eof() => "unexpected end of JSON input".into(),
        Some(found) if error.to_string().starts_with("expected value") => {
            format!("invalid character '{}' looking for beginning of value", Quoted(found))
        }
        _ => error.to_string(),
    })
}

/// Every number is a float, and keys are sorted. The parser has bounded the depth.
fn from_json(vm: &Vm, json: &Json) -> Result<Value> {
    match json {
        Json::Null => Ok(Value::None),
        Json::Bool(value) => Ok(Value::Bool(*value)),
        Json::Number(number) => Ok(Value::Float(number.as_f64().unwrap_or_default())),
        Json::String(text) => vm.string(text),
        Json::Array(items) => vm.list(items.iter().map(|item| from_json(vm, item)).collect::<Result<_>>()?),
        Json::Object(entries) => sorted_dict(vm, entries.iter(), from_json),
    }
}

pub(super) fn sorted_dict<'a, T: 'a>(
    vm: &Vm,
    entries: impl Iterator<Item = (&'a String, &'a T)>,
    convert: fn(&Vm, &T) -> Result<Value>,
) -> Result<Value> {
    let mut entries: Vec<_> = entries.collect();
    entries.sort_by_key(|(key, _)| *key);
    let dict = Dict::new(vm)?;
    for (key, value) in entries {
        dict.fill(vm, vm.string(key)?, convert(vm, value)?)?;
    }
    Ok(Value::Dict(dict))
}
