//! Building YAML or text as a template's hooks run.

use std::rc::Rc;

use davit_starlark::{Args, Error, Result, Value, Vm, bail};
use davit_yaml::{Node, Nodes, Text, Value as Yaml};

use super::{Hook, Kind, NodeValue, TEXT_CONTENT, Template};
use crate::annotation::{Annotation, Annotations};
use crate::convert::{self, NODE_BYTES, to_yaml};
use crate::fragment::Fragment;
use crate::{Options, sharing};

const KEY_OVERRIDE: &str = "yaml/map-key-override";

/// What one file or function call has built so far.
#[derive(Default)]
pub(crate) struct Builder {
    /// For a function, the group of its hooks.
    group: Option<u8>,
    /// The collections being filled, outermost first.
    open: Vec<Open>,
    text: Vec<u8>,
    /// The bytes of `text` that are charged.
    text_charged: usize,
    next_annotations: Vec<Annotation>,
    next_key: Option<Text>,
    /// The node added last is still the last child of the innermost collection.
    has_current: bool,
}

struct Open {
    id: u32,
    kind: Kind,
    children: Nodes,
    /// The node that gets the children as its value.
    owner: Node,
}

impl Open {
    fn documents(documents: Vec<Node>) -> Self {
        Self { id: 0, kind: Kind::Documents, children: documents.into(), owner: Node::default() }
    }

    fn value(kind: Kind, children: Nodes) -> Yaml {
        if kind == Kind::Map { Yaml::Mapping(children) } else { Yaml::Sequence(children) }
    }

    /// Makes way for a new entry with this key.
    fn claim(&mut self, vm: &Vm, key: &Yaml, may_override: bool) -> Result<()> {
        if self.kind != Kind::Map {
            return Ok(());
        }
        convert::charge_leaf(vm, key)?;
        match self.children.position(key) {
            None => Ok(()),
            Some(at) if may_override => {
                vm.charge_steps(self.children.len()).map(|()| drop(self.children.edit().remove(at)))
            }
            Some(_) => Err(Error::new(format!("expected key '{}' to not be specified again", convert::quote(key)))
                .with_hint("annotate the later key with @yaml/map-key-override to replace the earlier one")),
        }
    }
}

/// The nodes that `template.replace` puts in place of one.
pub(crate) struct Replacement {
    pub(crate) value: Yaml,
    pub(crate) is_fragment: bool,
    pub(crate) is_documents: bool,
}

impl Builder {
    pub(crate) fn for_function(group: u8) -> Self {
        Self { group: Some(group), ..Self::default() }
    }

    pub(crate) fn of_static(template: &Template) -> Self {
        Self {
            open: vec![Open::documents(template.documents.clone())],
            text: template.text.to_vec(),
            ..Self::default()
        }
    }

    pub(crate) fn run(&mut self, vm: &Vm, template: &Template, id: u32, args: Args, options: &Options) -> Result<()> {
        match template.hooks.get(id as usize) {
            Some(Hook::Annotate(name, origin)) => {
                self.next_annotations.push(Annotation { name: name.clone(), args, origin: *origin })
            }
            Some(Hook::Add { parent, node, value }) => {
                self.return_to(template, *parent)?;
                self.add(vm, template, node, value, options.implicit_map_key_overrides)?;
            }
            Some(Hook::SetValue) => self.set_value(vm, &args.exactly::<1>()?[0])?,
            Some(Hook::BeginText) => self.text.clear(),
            Some(Hook::TextAsKey) => self.next_key = Some(vm.text(&self.text)?),
            Some(Hook::Literal(text)) => self.write(vm, text)?,
            Some(Hook::Print) => {
                let [value] = args.exactly()?;
                self.write(vm, value.to_text().map_err(|error| error.with_hint("convert the value with str(...)"))?)?;
            }
            None => bail!("unknown template content"),
        }
        Ok(())
    }

    fn write(&mut self, vm: &Vm, text: &[u8]) -> Result<()> {
        const UNCHARGED: usize = 64 << 10;
        vm.append(&mut self.text, text)?;
        // Recursion can hold many buffers at once.
        let excess = self.text.len().saturating_sub(UNCHARGED + self.text_charged);
        self.text_charged += excess;
        vm.charge_memory(excess)
    }

    /// Closes collections until `parent` is the innermost. If code skipped its start, an ancestor stands in.
    fn return_to(&mut self, template: &Template, parent: u32) -> Result<()> {
        let kind = template.collections[parent as usize].kind;
        if self.open.is_empty() {
            self.open.push(Open { id: parent, kind, children: Nodes::default(), owner: Node::default() });
        }
        let mut ancestors = std::iter::successors(Some(parent), |id| template.collections[*id as usize].parent);
        match ancestors.find_map(|id| self.open.iter().rposition(|open| open.id == id)) {
            Some(at) if self.open[at].kind == kind => {
                self.close_to(at + 1);
                Ok(())
            }
            _ => Err(Error::new("this YAML node does not fit with the nodes before it")
                .with_hint("a block of code must start and end at the same level of the YAML")),
        }
    }

    fn close_to(&mut self, count: usize) {
        while self.open.len() > count
            && let Some(Open { kind, children, owner, .. }) = self.open.pop()
            && let Some(parent) = self.open.last_mut()
        {
            parent.children.push(Node { value: Open::value(kind, children), ..owner });
        }
    }

    fn add(&mut self, vm: &Vm, template: &Template, written: &Node, value: &NodeValue, overrides: bool) -> Result<()> {
        let Some(parent) = self.open.last_mut() else { return Ok(()) };
        let annotations = std::mem::take(&mut self.next_annotations);
        let key = self.next_key.take().map_or_else(|| written.key.clone(), Yaml::String);
        let may_override = overrides || annotations.iter().any(|each| each.name.as_bytes() == KEY_OVERRIDE.as_bytes());
        parent.claim(vm, &key, may_override)?;
        vm.charge_memory(NODE_BYTES)?;
        vm.charge_steps(2)?;
        let mut node = Node { key, value: Yaml::Null, origin: written.origin };
        node.origin.note = Annotations::store(vm, annotations)?;
        self.has_current = !matches!(value, NodeValue::Open(_));
        node.value = match *value {
            NodeValue::Static => written.value.clone(),
            NodeValue::Text => Yaml::String(vm.text(&self.text)?),
            NodeValue::Open(id) => {
                vm.charge_memory(2 * NODE_BYTES)?;
                self.open.push(Open {
                    id,
                    kind: template.collections[id as usize].kind,
                    children: Nodes::default(),
                    owner: node,
                });
                return Ok(());
            }
        };
        parent.children.push(node);
        Ok(())
    }

    /// It does nothing if computing the value has replaced the node.
    fn set_value(&mut self, vm: &Vm, value: &Value) -> Result<()> {
        let Some(Open { children, .. }) = self.open.last_mut().filter(|_| self.has_current) else { return Ok(()) };
        let last = children.len() - 1;
        *children.value_mut(last) = to_yaml(vm, value)?;
        // A call's result has no other holder, and so nothing to share with.
        if matches!(value, Value::Object(object) if Rc::strong_count(object) > 1)
            && let Some(mark) = sharing::mark(vm, value)?
        {
            let annotations = [Annotations::of(vm, children[last].origin)?.all(), &[mark]].concat();
            children.origin_mut(last).note = Annotations::store(vm, annotations)?;
        }
        Ok(())
    }

    /// Replaces the node that was added last, whether the call is its value or a statement below it.
    pub(crate) fn replace(&mut self, vm: &Vm, replacement: &Replacement, overrides: bool) -> Result<()> {
        // Code above a file's first `---` stands in an empty document.
        if self.open.is_empty() && self.group.is_none() {
            self.open.push(Open::documents(vec![Node::default()]));
            self.has_current = true;
        }
        let Some(parent) = self.open.last_mut().filter(|_| self.has_current) else {
            bail!("expected to be the value of a document, a map item or an array item");
        };
        self.has_current = false;
        parent.children.pop();
        splice(vm, parent, replacement, overrides)
    }

    /// A function's result.
    pub(crate) fn into_value(mut self, vm: &Vm) -> Result<Value> {
        if self.group == Some(TEXT_CONTENT) {
            return vm.string(self.text);
        }
        self.close_to(1);
        Ok(match self.open.pop() {
            Some(root) => Fragment::wrap(Open::value(root.kind, root.children), root.kind == Kind::Documents),
            None => Fragment::wrap(Yaml::Null, false),
        })
    }

    /// A YAML file's result.
    pub(crate) fn into_documents(mut self) -> Vec<Node> {
        self.close_to(1);
        match self.open.pop() {
            Some(mut root) if root.kind == Kind::Documents => std::mem::take(root.children.edit()),
            Some(root) => vec![Node::item(Open::value(root.kind, root.children))],
            None => Vec::new(),
        }
    }

    /// A text file's result.
    pub(crate) fn into_text(self, vm: &Vm) -> Result<Text> {
        vm.text(&self.text)
    }
}

fn splice(vm: &Vm, parent: &mut Open, replacement: &Replacement, overrides: bool) -> Result<()> {
    let nodes = match (parent.kind, &replacement.value) {
        (Kind::Map, Yaml::Mapping(nodes)) => nodes,
        (Kind::Array, Yaml::Sequence(nodes)) if !replacement.is_documents => nodes,
        (Kind::Documents, Yaml::Sequence(nodes)) if replacement.is_documents || !replacement.is_fragment => nodes,
        (kind, value) => {
            let found = if replacement.is_documents { "document set" } else { convert::type_name(value) };
            let wanted = match kind {
                Kind::Map => "map",
                Kind::Array => "array",
                Kind::Documents => "document set",
            };
            bail!("expected value to be {wanted}, but was {found}")
        }
    };
    vm.charge_memory(nodes.len() * NODE_BYTES)?;
    if parent.kind != Kind::Documents && !replacement.is_fragment {
        convert::settle(vm, &replacement.value, 0)?;
    }
    for node in nodes.iter() {
        let may_override = overrides || !replacement.is_fragment || Annotations::of(vm, node.origin)?.has(KEY_OVERRIDE);
        parent.claim(vm, &node.key, may_override)?;
        parent.children.push(node.clone());
    }
    Ok(())
}
