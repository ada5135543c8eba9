//! Between YAML trees and Starlark values.
//!
//! As in ytt, a list or a dict that code puts into a tree comes out of it as a list or a dict again, until an
//! overlay has [settled](settle) the tree. Every other collection comes out as a fragment.

use davit_starlark::{Dict, Error, Limit, Quoted, Result, Value, Vm, bail};
use davit_yaml::{ErrorKind, Node, Nodes, Value as Yaml};

use crate::annotation::Annotations;
use crate::fragment::Fragment;
use crate::sharing;
use crate::structure::Struct;

/// What a node is charged, with its share of its collection's overhead.
pub(crate) const NODE_BYTES: usize = 96;

/// Such keys hash alike, so many of them would take quadratic time.
const MAX_COLLECTION_KEYS: usize = 64;

/// A tree that is kept, and so stays charged until the render ends.
pub(crate) fn to_yaml(vm: &Vm, value: &Value) -> Result<Yaml> {
    let mut tally = Tally { nodes: 0, is_kept: true };
    let tree = build(vm, value, 0, &mut tally)?;
    vm.charge_memory(tally.nodes * NODE_BYTES).map(|()| tree)
}

/// A tree that the caller drops at once.
pub(crate) fn to_passing_yaml(vm: &Vm, value: &Value) -> Result<Yaml> {
    build(vm, value, 0, &mut Tally { nodes: 0, is_kept: false })
}

struct Tally {
    nodes: usize,
    is_kept: bool,
}

fn child(vm: &Vm, key: Yaml, value: &Value, depth: usize, tally: &mut Tally) -> Result<Node> {
    let mut node = Node::entry(key, build(vm, value, depth, tally)?);
    if tally.is_kept {
        node.origin.note = Annotations::store(vm, Vec::from_iter(sharing::mark(vm, value)?))?;
    }
    Ok(node)
}

fn build(vm: &Vm, value: &Value, depth: usize, tally: &mut Tally) -> Result<Yaml> {
    let depth = vm.descend(depth)?;
    Ok(match value {
        Value::None => Yaml::Null,
        Value::Bool(value) => Yaml::Bool(*value),
        Value::Int(number) => Yaml::Int(*number),
        Value::BigInt(_) => {
            Yaml::UInt(value.as_u64().ok_or_else(|| Error::new("an integer in YAML must fit 64 bits"))?)
        }
        Value::Float(number) => Yaml::Float(*number),
        Value::String(text) => Yaml::String(text.clone()),
        Value::List(_) | Value::Tuple(_) | Value::Set(_) => {
            count(vm, value, tally)?;
            let mut items = Vec::with_capacity(value.length().unwrap_or(0));
            for item in vm.collect(value)? {
                items.push(child(vm, Yaml::Null, &item, depth, tally)?);
            }
            Yaml::Sequence(computed(items))
        }
        _ => match value.downcast::<Fragment>() {
            Some(fragment) if fragment.is_documents => {
                let error = Error::new("a YAML node can hold a map, an array or a scalar, but this is a document set");
                return Err(error.with_hint("insert documents with `--- #@ template.replace(...)`"));
            }
            Some(fragment) => fragment.value(),
            None => {
                count(vm, value, tally)?;
                let is_data = value.downcast::<Struct>().is_none_or(Struct::is_data);
                let entries = vm.entries(value)?.filter(|_| is_data).ok_or_else(|| unencodable(value))?;
                if entries.iter().filter(|(key, _)| matches!(key, Value::Tuple(_))).count() > MAX_COLLECTION_KEYS {
                    bail!("a map has more than the limit of {MAX_COLLECTION_KEYS} keys that are tuples");
                }
                let mut nodes = Vec::with_capacity(entries.len());
                for (key, value) in &entries {
                    nodes.push(child(vm, build(vm, key, depth, tally)?, value, depth, tally)?);
                }
                Yaml::Mapping(computed(nodes))
            }
        },
    })
}

fn computed(nodes: Vec<Node>) -> Nodes {
    let nodes = Nodes::from(nodes);
    nodes.set_computed(true);
    nodes
}

/// Makes each computed collection in a tree like a written one, for all who hold the tree.
pub(crate) fn settle(vm: &Vm, value: &Yaml, depth: usize) -> Result<()> {
    let Some(nodes) = value.children() else { return Ok(()) };
    let depth = vm.descend(depth)?;
    vm.charge_scan(nodes.len())?;
    // Written collections are shared with other threads, and so are only read.
    if nodes.is_computed() {
        nodes.set_computed(false);
    }
    nodes.iter().filter(|node| node.value.children().is_some()).try_for_each(|node| settle(vm, &node.value, depth))
}

/// Whether ytt leaves this document out. It keeps a computed `{}` or `[]`.
pub(crate) fn is_omitted(document: &Yaml) -> bool {
    document.is_empty() && !document.children().is_some_and(Nodes::is_computed)
}

fn count(vm: &Vm, collection: &Value, tally: &mut Tally) -> Result<()> {
    tally.nodes += 1 + collection.length().unwrap_or(0);
    vm.charge_steps(4)?;
    vm.check_memory(tally.nodes * NODE_BYTES)
}

fn unencodable(value: &Value) -> Error {
    Error::new(format!("a value of type {} cannot be encoded as YAML", value.type_name())).with_hint(match value {
        _ if value.is_callable() => "call the function",
        Value::Object(_) => "an address or a URL becomes text with .string()",
        _ => "make a list of it with list(...)",
    })
}

/// A scalar as itself, and a collection as a fragment.
pub(crate) fn to_fragment(value: &Yaml) -> Value {
    match value {
        Yaml::Null => Value::None,
        Yaml::Bool(value) => Value::Bool(*value),
        Yaml::Int(number) => Value::Int(*number),
        Yaml::UInt(number) => (*number).into(),
        Yaml::Float(number) => Value::Float(*number),
        Yaml::String(text) => Value::String(text.clone()),
        Yaml::Sequence(_) | Yaml::Mapping(_) => Fragment::wrap(value.clone(), false),
    }
}

/// A part of a fragment as code sees it.
pub(crate) fn to_value(vm: &Vm, value: &Yaml, depth: usize) -> Result<Value> {
    if value.children().is_some_and(Nodes::is_computed) {
        unpack(vm, value, depth, to_value)
    } else {
        Ok(to_fragment(value))
    }
}

/// Collections as lists and dicts.
pub(crate) fn to_plain(vm: &Vm, value: &Yaml, depth: usize) -> Result<Value> {
    unpack(vm, value, depth, to_plain)
}

fn unpack(vm: &Vm, value: &Yaml, depth: usize, part: fn(&Vm, &Yaml, usize) -> Result<Value>) -> Result<Value> {
    let depth = vm.descend(depth)?;
    vm.charge_steps(value.children().map_or(0, |nodes| nodes.len()))?;
    match value {
        Yaml::Sequence(items) => vm.list(items.iter().map(|item| part(vm, &item.value, depth)).collect::<Result<_>>()?),
        Yaml::Mapping(entries) => {
            let dict = Dict::new(vm)?;
            for entry in entries.iter() {
                dict.fill(vm, part(vm, &entry.key, depth)?, part(vm, &entry.value, depth)?)?;
            }
            Ok(Value::Dict(dict))
        }
        // A decoder's strings are new, so they need charging.
        Yaml::String(text) => vm.string(text.as_bytes()),
        _ => Ok(to_fragment(value)),
    }
}

pub(crate) fn type_name(value: &Yaml) -> &'static str {
    match value {
        Yaml::Null => "null",
        Yaml::Bool(_) => "boolean",
        Yaml::Int(_) | Yaml::UInt(_) => "integer",
        Yaml::Float(_) => "float",
        Yaml::String(_) => "string",
        Yaml::Sequence(_) => "array",
        Yaml::Mapping(_) => "map",
    }
}

/// A key or a scalar as an error message shows it.
pub(crate) fn quote(value: &Yaml) -> Quoted<String> {
    Quoted(match value {
        Yaml::Bool(value) => value.to_string(),
        Yaml::Int(number) => number.to_string(),
        Yaml::UInt(number) => number.to_string(),
        Yaml::Float(number) => number.to_string(),
        Yaml::String(text) => String::from_utf8_lossy(&text[..text.len().min(1024)]).into_owned(),
        _ => type_name(value).into(),
    })
}

/// Charges for hashing or comparing a key or a scalar.
pub(crate) fn charge_leaf(vm: &Vm, value: &Yaml) -> Result<()> {
    match value {
        Yaml::String(text) => vm.charge_copy(text.len()),
        // Collections of one length hash alike, so a lookup may compare with them all.
        _ => vm.charge_steps(if value.children().is_some() { 1 << 16 } else { 1 }),
    }
}

/// The error without its line, which the caller may add as a frame.
pub(crate) fn yaml_error(error: &davit_yaml::Error) -> Error {
    match error.kind() {
        ErrorKind::Depth(limit) => Error::past_limit(Limit::Depth, limit),
        ErrorKind::Nodes(limit) => Error::past_limit(Limit::Memory, format_args!("{limit} YAML nodes in one file")),
        ErrorKind::Aliases(limit) => Error::past_limit(Limit::Aliases, format_args!("{limit} nodes")),
        ErrorKind::Output(limit) => Error::past_limit(Limit::Output, format_args!("{limit} bytes")),
        kind @ ErrorKind::NotJson(_) => Error::new(kind.to_string()),
        kind => Error::new(format!("invalid YAML: {kind}")).with_hint(match kind {
            ErrorKind::Strict(_) => "strict mode accepts only YAML that has one reading",
            _ => "check the indentation, quotes and brackets on this line and the one above",
        }),
    }
}
