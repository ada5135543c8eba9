//! `@ytt:toml`

use davit_starlark::{Args, Native, Result, Value, Vm, bail};
use davit_yaml::{Node, Text, Value as Yaml};

use super::encoding::{charge_decoding, indent, sorted_dict};
use crate::convert::to_passing_yaml;

pub(super) static FUNCTIONS: &[Native] =
    &[Native { name: "toml.decode", call: decode }, Native { name: "toml.encode", call: encode }];

fn decode(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    let text = super::sole_text(vm, args)?;
    charge_decoding(vm, &text, 2048)?;
    vm.charge_steps(text.len() * 2)?;
    match text.to_string_lossy().parse::<toml::Table>() {
        Ok(table) => sorted_dict(vm, table.iter(), from_toml),
        // The error's own text quotes the input.
        Err(error) => bail!("invalid TOML at byte {}", error.span().map_or(0, |span| span.start)),
    }
}

fn from_toml(vm: &Vm, value: &toml::Value) -> Result<Value> {
    let _level = vm.enter()?;
    match value {
        toml::Value::String(text) => vm.string(text),
        toml::Value::Integer(number) => Ok(Value::Int(*number)),
        toml::Value::Float(number) => Ok(Value::Float(*number)),
        toml::Value::Boolean(value) => Ok(Value::Bool(*value)),
        toml::Value::Datetime(_) => bail!("dates and times cannot be decoded; quote them"),
        toml::Value::Array(items) => vm.list(items.iter().map(|item| from_toml(vm, item)).collect::<Result<_>>()?),
        toml::Value::Table(table) => sorted_dict(vm, table.iter(), from_toml),
    }
}

fn encode(vm: &Vm, _: &Value, mut args: Args) -> Result<Value> {
    let indent = Some(indent(&mut args)?).filter(|indent| *indent > 0).unwrap_or(2);
    let Yaml::Mapping(entries) = to_passing_yaml(vm, &args.exactly::<1>()?[0])? else {
        bail!("the top-level value must be a map")
    };
    let mut writer = Writer { vm, out: Vec::new(), indent, path: Vec::new() };
    writer.table(&entries)?;
    vm.string(writer.out)
}

struct Writer<'a> {
    vm: &'a Vm,
    out: Vec<u8>,
    indent: usize,
    /// The keys of the table being written.
    path: Vec<Text>,
}

/// A map, or an array of nothing but maps.
fn is_table(value: &Yaml) -> bool {
    match value {
        Yaml::Sequence(items) => !items.is_empty() && items.iter().all(|item| matches!(item.value, Yaml::Mapping(_))),
        _ => matches!(value, Yaml::Mapping(_)),
    }
}

impl Writer<'_> {
    fn put(&mut self, text: impl AsRef<[u8]>) -> Result<()> {
        self.vm.append(&mut self.out, text.as_ref())
    }

    /// Plain values come before tables, each sorted by key. Nulls are left out.
    fn ordered<'n>(&self, entries: &'n [Node]) -> Result<Vec<(bool, &'n Text, &'n Yaml)>> {
        self.vm.charge_steps(entries.len() * 8)?;
        let mut ordered = Vec::new();
        for entry in entries.iter().filter(|entry| !entry.value.is_null()) {
            let Yaml::String(key) = &entry.key else { bail!("a key must be a string") };
            ordered.push((is_table(&entry.value), key, &entry.value));
        }
        ordered.sort_by_key(|(is_table, key, _)| (*is_table, *key));
        Ok(ordered)
    }

    fn table(&mut self, entries: &[Node]) -> Result<()> {
        let depth = self.vm.descend(self.path.len())?;
        for (is_table, key, value) in self.ordered(entries)? {
            if !is_table {
                self.put(" ".repeat(self.indent * self.path.len()))?;
                self.pair(key, value, depth)?;
                self.put("\n")?;
                continue;
            }
            self.path.push(key.clone());
            match value {
                Yaml::Sequence(items) => items.iter().try_for_each(|item| self.section(&item.value, true))?,
                _ => self.section(value, false)?,
            }
            self.path.pop();
        }
        Ok(())
    }

    fn section(&mut self, table: &Yaml, in_array: bool) -> Result<()> {
        if !self.out.is_empty() && (in_array || self.path.len() == 1) {
            self.put("\n")?;
        }
        self.put(" ".repeat(self.indent * (self.path.len() - 1)))?;
        self.put(if in_array { "[[" } else { "[" })?;
        for (position, key) in self.path.clone().iter().enumerate() {
            self.put(if position > 0 { "." } else { "" })?;
            self.key(key)?;
        }
        self.put(if in_array { "]]\n" } else { "]\n" })?;
        self.table(table.children().map_or(&[], |entries| entries))
    }

    fn key(&mut self, key: &[u8]) -> Result<()> {
        self.vm.charge_scan(key.len())?;
        let is_bare =
            !key.is_empty() && key.iter().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'));
        if is_bare { self.put(key) } else { self.string(key) }
    }

    fn pair(&mut self, key: &[u8], value: &Yaml, depth: usize) -> Result<()> {
        self.key(key)?;
        self.put(" = ")?;
        self.inline(value, depth)
    }

    fn inline(&mut self, value: &Yaml, depth: usize) -> Result<()> {
        let depth = self.vm.descend(depth)?;
        match value {
            Yaml::Null => bail!("cannot encode an array with a null element"),
            Yaml::Bool(value) => self.put(value.to_string()),
            Yaml::Int(number) => self.put(number.to_string()),
            Yaml::UInt(number) => self.put(number.to_string()),
            Yaml::Float(number) if number.is_nan() => self.put("nan"),
            Yaml::Float(number) if number.is_infinite() => self.put(if *number > 0.0 { "+inf" } else { "-inf" }),
            Yaml::Float(number) => self.put(format!("{number}{}", if number.fract() == 0.0 { ".0" } else { "" })),
            Yaml::String(text) => self.string(text),
            Yaml::Sequence(items) => {
                self.put("[")?;
                for (position, item) in items.iter().enumerate() {
                    self.put(if position > 0 { ", " } else { "" })?;
                    self.inline(&item.value, depth)?;
                }
                self.put("]")
            }
            Yaml::Mapping(entries) => {
                self.put("{")?;
                for (position, (_, key, value)) in self.ordered(entries)?.into_iter().enumerate() {
                    self.put(if position > 0 { ", " } else { "" })?;
                    self.pair(key, value, depth)?;
                }
                self.put("}")
            }
        }
    }

    fn string(&mut self, text: &[u8]) -> Result<()> {
        self.put("\"")?;
        for &byte in text {
            match byte {
                b'"' | b'\\' => self.put([b'\\', byte])?,
                8 | b'\t' | b'\n' | 12 | b'\r' => self.put([b'\\', b"btn_fr"[usize::from(byte) - 8]])?,
                ..b' ' | 0x7F => self.put(format!("\\u{byte:04x}"))?,
                _ => self.put([byte])?,
            }
        }
        self.put("\"")
    }
}
