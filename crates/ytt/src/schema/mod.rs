//! The data values schema: types by example, with defaults, documentation and validations.

mod check;
mod faults;
mod open_api;
mod validate;

use davit_starlark::{Error, Result, Value, Vm, bail};
use davit_yaml::{Node, Nodes, Origin, Text, Value as Yaml};

pub(crate) use check::conform;
pub(crate) use open_api::open_api;
pub(crate) use validate::validate;

use self::validate::Validation;
use crate::annotation::{Annotations, at};
use crate::convert::{self, NODE_BYTES, to_yaml};
use crate::sharing;

pub(crate) struct Type {
    shape: Shape,
    is_nullable: bool,
    pub(crate) default: Yaml,
    pub(crate) origin: Origin,
    validation: Option<Validation>,
    title: Option<Text>,
    description: Option<Text>,
    is_deprecated: bool,
    /// The first example, with its description.
    example: Option<(Text, Yaml)>,
}

enum Shape {
    Any,
    /// By its name, such as `string`.
    Scalar(&'static str),
    Array(Box<Type>),
    /// The keys with their defaults, and the type of each.
    Map(Nodes, Vec<Type>),
}

impl Type {
    pub(crate) fn of_document(vm: &Vm, document: &Node) -> Result<Self> {
        if Annotations::of(vm, document.origin)?.has("schema/deprecated") {
            return Err(at(document.origin)(Error::new(
                "invalid schema: @schema/deprecated is not supported on a document",
            )));
        }
        Self::of(vm, document, false, 0)
            .map_err(|error| error.or_hint("check this node's @schema annotations").within("invalid schema"))
    }

    fn of(vm: &Vm, node: &Node, is_item: bool, depth: usize) -> Result<Self> {
        let depth = vm.descend(depth)?;
        vm.charge_memory(NODE_BYTES + size_of::<Self>())?;
        let annotations = Annotations::of(vm, node.origin)?;
        let shape = match &node.value {
            _ if is_any(&annotations).map_err(at(node.origin))? => {
                refuse_types_below(vm, &node.value, depth).map(|()| Shape::Any)?
            }
            Yaml::Mapping(entries) => {
                let types =
                    entries.iter().map(|entry| Self::of(vm, entry, false, depth)).collect::<Result<Vec<_>>>()?;
                let defaults = entries.iter().zip(&types).map(|(entry, field)| Node {
                    key: entry.key.clone(),
                    value: field.default.clone(),
                    origin: Origin { note: 0, ..entry.origin },
                });
                Shape::Map(defaults.collect(), types)
            }
            Yaml::Sequence(items) if items.len() == 1 => Shape::Array(Self::of(vm, &items[0], true, depth)?.into()),
            Yaml::Sequence(_) => {
                return Err(at(node.origin)(Error::new("wrong number of items in array definition").with_hint(
                    "in a schema, an array has exactly one item, which gives its type; set items with @schema/default",
                )));
            }
            Yaml::Null => {
                return Err(at(node.origin)(Error::new("null value not allowed here").with_hint(
                    "give a value of the wanted type, and annotate it with @schema/nullable to default to null",
                )));
            }
            scalar => Shape::Scalar(convert::type_name(scalar)),
        };
        Self::annotated(vm, node, shape, &annotations, is_item).map_err(at(node.origin))
    }

    fn annotated(vm: &Vm, node: &Node, shape: Shape, annotations: &Annotations, is_item: bool) -> Result<Self> {
        let is_nullable = annotations.has("schema/nullable");
        let text =
            |name| annotations.get(name).map(|found| sole_argument(name, &found.args)?.to_text().cloned()).transpose();
        let mut this = Self {
            default: match &shape {
                _ if is_nullable => Yaml::Null,
                Shape::Map(defaults, _) => Yaml::Mapping(defaults.clone()),
                Shape::Array(_) => Yaml::sequence([]),
                Shape::Any | Shape::Scalar(_) => node.value.clone(),
            },
            shape,
            is_nullable,
            origin: Origin { note: 0, ..node.origin },
            validation: annotations.get("schema/validation").map(|found| Validation::of(vm, found)).transpose()?,
            title: text("schema/title")?,
            description: text("schema/desc")?,
            is_deprecated: text("schema/deprecated")?.is_some(),
            example: None,
        };
        if let Some(default) = annotations.get("schema/default") {
            if is_item {
                bail!("@schema/default is not supported on an array item; put it on the array");
            }
            let mut value = sharing::detach(vm, to_yaml(vm, &sole_argument("schema/default", &default.args)?)?)?;
            convert::settle(vm, &value, 0)?;
            conform(vm, &this, &mut value, node.origin)
                .map_err(|error| error.within("@schema/default is the wrong type"))?;
            this.default = value;
        }
        if let Some(examples) = annotations.get("schema/examples") {
            this.example = this.first_example(vm, &examples.args.positional)?;
        }
        Ok(this)
    }

    fn first_example(&self, vm: &Vm, examples: &[Value]) -> Result<Option<(Text, Yaml)>> {
        const USAGE: &str = "@schema/examples takes one or more tuples of a description and a value";
        let mut first = None;
        for example in examples {
            let parts = if let Value::Tuple(_) = example { vm.collect(example)? } else { Vec::new() };
            let [Value::String(description), value] = &parts[..] else { bail!("{USAGE}") };
            let value = to_yaml(vm, value)?;
            conform(vm, self, &mut value.clone(), self.origin)
                .map_err(|error| error.within("@schema/examples has the wrong type"))?;
            first.get_or_insert((description.clone(), value));
        }
        if first.is_none() { Err(Error::new(USAGE)) } else { Ok(first) }
    }
}

fn sole_argument(name: &str, args: &davit_starlark::Args) -> Result<Value> {
    args.clone().exactly().map(|[value]| value).map_err(|error| error.within(format_args!("@{name}")))
}

fn is_any(annotations: &Annotations) -> Result<bool> {
    let Some(annotation) = annotations.get("schema/type") else { return Ok(false) };
    let [Some(any)] = annotation.keywords(["any"])? else {
        bail!("expected @schema/type to have any=True or any=False")
    };
    any.to_bool()
}

fn refuse_types_below(vm: &Vm, value: &Yaml, depth: usize) -> Result<()> {
    let depth = vm.descend(depth)?;
    for node in value.children().iter().flat_map(|nodes| nodes.iter()) {
        let annotations = Annotations::of(vm, node.origin)?;
        if let Some(name) =
            ["schema/nullable", "schema/type", "schema/default"].into_iter().find(|name| annotations.has(name))
        {
            return Err(at(node.origin)(Error::new(format!("@{name} is not allowed inside @schema/type any=True"))));
        }
        refuse_types_below(vm, &node.value, depth)?;
    }
    Ok(())
}
