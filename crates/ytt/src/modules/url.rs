//! `@ytt:url`

use std::collections::BTreeMap;

use davit_starlark::{Args, Dict, Native, Result, Value, Vm, bail};

pub(super) static FUNCTIONS: &[Native] = &[
    Native { name: "url.parse", call: |vm, _, args| super::url_value::parse(vm, &text(vm, args)?) },
    Native { name: "url.path_segment_decode", call: |vm, _, args| vm.string(unescape(&text(vm, args)?, false)?) },
    Native { name: "url.path_segment_encode", call: |vm, _, args| vm.string(escape(&text(vm, args)?, b"$&+:=@")) },
    Native { name: "url.query_param_value_decode", call: |vm, _, args| vm.string(unescape(&text(vm, args)?, true)?) },
    Native { name: "url.query_param_value_encode", call: |vm, _, args| vm.string(escape_query(&text(vm, args)?)) },
    Native { name: "url.query_params_decode", call: decode_query },
    Native { name: "url.query_params_encode", call: encode_query },
];

/// Charges for text that is about to be escaped, which can triple it.
fn charge(vm: &Vm, text: &[u8]) -> Result<()> {
    vm.charge_steps(8 + text.len())?;
    vm.check_memory(text.len() * 12)
}

fn text(vm: &Vm, args: Args) -> Result<davit_yaml::Text> {
    let text = super::sole_text(vm, args)?;
    charge(vm, &text).map(|()| text)
}

pub(super) fn is_unreserved(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte)
}

/// Percent-encodes every byte that is neither unreserved nor among `kept`.
pub(super) fn escape(text: &[u8], kept: &[u8]) -> Vec<u8> {
    let digit = |nibble: u8| b"0123456789ABCDEF"[usize::from(nibble)];
    let mut escaped = Vec::with_capacity(text.len());
    for &byte in text {
        if is_unreserved(byte) || kept.contains(&byte) {
            escaped.push(byte)
        } else {
            escaped.extend([b'%', digit(byte >> 4), digit(byte & 15)])
        }
    }
    escaped
}

fn escape_query(text: &[u8]) -> Vec<u8> {
    escape(text, b" ").into_iter().map(|byte| if byte == b' ' { b'+' } else { byte }).collect()
}

pub(super) fn unescape(text: &[u8], plus_is_space: bool) -> Result<Vec<u8>> {
    let (mut bytes, mut plain) = (text.iter().copied(), Vec::with_capacity(text.len()));
    while let Some(byte) = bytes.next() {
        let mut digit = || char::from(bytes.next()?).to_digit(16);
        plain.push(match byte {
            b'+' if plus_is_space => b' ',
            b'%' => match (digit(), digit()) {
                (Some(high), Some(low)) => (high * 16 + low) as u8,
                _ => bail!("invalid URL escape"),
            },
            _ => byte,
        });
    }
    Ok(plain)
}

fn decode_query(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    let text = text(vm, args)?;
    let pairs = || text.split(|byte| matches!(byte, b'&' | b';')).filter(|pair| !pair.is_empty());
    vm.check_memory(pairs().count() * 256)?;
    let mut parameters: BTreeMap<Vec<u8>, Vec<Value>> = BTreeMap::new();
    for pair in pairs() {
        let mut parts = pair.splitn(2, |byte| *byte == b'=');
        let values = parameters.entry(unescape(parts.next().unwrap_or_default(), true)?).or_default();
        values.push(vm.string(unescape(parts.next().unwrap_or_default(), true)?)?);
    }
    let dict = Dict::new(vm)?;
    for (key, values) in parameters {
        dict.fill(vm, vm.string(key)?, vm.list(values)?)?;
    }
    Ok(Value::Dict(dict))
}

fn encode_query(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    let [parameters] = args.exactly()?;
    let entries = vm.entries(&parameters)?.ok_or_else(|| parameters.mismatch("a map"))?;
    let sorted =
        entries.iter().map(|(key, values)| Ok((key.to_text()?, values))).collect::<Result<BTreeMap<_, _>>>()?;
    let mut query = Vec::new();
    for (key, values) in sorted {
        for value in vm.collect(values)? {
            let separator: &[u8] = if query.is_empty() { b"" } else { b"&" };
            for (mark, part) in [(separator, key), (b"=", value.to_text()?)] {
                charge(vm, part)?;
                vm.append(&mut query, &[mark, &escape_query(part)].concat())?;
            }
        }
    }
    vm.string(query)
}
