//! The `@ytt:library` module.

use std::rc::Rc;

use davit_starlark::{Args, Error, Native, Object, Quoted, Result, Value, Vm, bail};
use davit_yaml::{Node, Value as Yaml};

use super::Library;
use super::supplied::{Purpose, Supplied};
use crate::annotation::{at, rewrite};
use crate::convert::{settle, to_yaml};
use crate::fragment::Fragment;
use crate::modules::place_of;
use crate::session::Session;
use crate::structure::{Role, Struct, to_struct};

pub(crate) static FUNCTIONS: &[Native] = &[Native { name: "library.get", call: get }];

static METHODS: &[Native] = &[
    Native { name: "library.data_values", call: data_values },
    Native { name: "library.eval", call: eval },
    Native { name: "library.export", call: export },
    Native { name: "library.with_data_values", call: with_data_values },
    Native { name: "library.with_data_values_schema", call: |vm, this, args| with(vm, this, args, Purpose::Schema) },
];

/// A private library as a template holds it.
#[derive(Clone)]
struct Instance {
    /// With what the template has given it so far.
    library: Library,
    name: Rc<(String, String)>,
    /// What the calling library forwards to its private libraries.
    scope: Rc<super::Scope>,
}

impl Object for Instance {
    fn type_name(&self) -> &'static str {
        "library"
    }

    fn repr(&self) -> String {
        "library".into()
    }
}

impl Instance {
    fn of(value: &Value) -> Result<&Self> {
        value.downcast().ok_or_else(|| value.mismatch("a library"))
    }

    fn into_value(self, vm: &Vm) -> Result<Value> {
        vm.charge_memory(512 + self.library.supplied.len() * 8)?;
        Struct::of_functions(vm, Role::Module("library".into()), METHODS, &Value::Object(Rc::new(self)), Vec::new())
    }

    /// The library with the documents that `@library/ref` addresses to it.
    fn ready(&self, vm: &Vm) -> Result<Library> {
        let (path, alias) = &*self.name;
        vm.charge_steps(8 * self.scope.forwarded.len() + self.library.supplied.len())?;
        let delivered = self.scope.forwarded.iter().filter_map(|supplied| supplied.deliver(path, alias));
        let (late, early): (Vec<_>, Vec<_>) = delivered.partition(|supplied| supplied.is_late);
        Ok(Library { supplied: [early, self.library.supplied.clone(), late].concat(), ..self.library.clone() })
    }
}

fn get(vm: &Vm, this: &Value, mut args: Args) -> Result<Value> {
    let place = place_of(this)?;
    let mut options = place.scope.options.clone();
    for (name, option) in [
        ("ignore_unknown_comments", &mut options.ignore_unknown_comments),
        ("implicit_map_key_overrides", &mut options.implicit_map_key_overrides),
        ("strict", &mut options.strict),
    ] {
        *option = args.take(name).map_or(Ok(*option), |value| value.to_bool())?;
    }
    // A library cannot turn validation back on.
    options.skip_validation |=
        args.take("dangerous_data_values_disable_validation").map_or(Ok(false), |value| value.to_bool())?;
    let alias = args.take("alias").unwrap_or("".into());
    let (alias, path) = (alias.to_text()?, args.exactly::<1>()?[0].to_text()?.to_string());
    vm.charge_memory(alias.len() + 2 * path.len())?;
    let library = Library { root: place.private_library(vm, &path)?, options, supplied: Vec::new() };
    Instance { library, name: Rc::new((path, alias.to_string())), scope: place.scope.clone() }.into_value(vm)
}

fn with_data_values(vm: &Vm, this: &Value, mut args: Args) -> Result<Value> {
    let is_plain = args.take("plain").map_or(Ok(false), |plain| plain.to_bool())?;
    with(vm, this, args, if is_plain { Purpose::PlainValues(usize::MAX) } else { Purpose::Values })
}

fn with(vm: &Vm, this: &Value, args: Args, purpose: Purpose) -> Result<Value> {
    let mut instance = Instance::of(this)?.clone();
    let document = Node::item(to_yaml(vm, &args.exactly::<1>()?[0])?);
    settle(vm, &document.value, 0)?;
    if let Purpose::PlainValues(_) = purpose {
        rewrite(
            vm,
            &document.value,
            0,
            &|_, annotations| match annotations.all().iter().find(|it| !it.name.is_empty()) {
                Some(found) => Err(at(found.origin)(Error::new("expected plain YAML, without annotations"))),
                None => Ok(None),
            },
        )?;
    }
    instance.library.supplied.push(Rc::new(Supplied::new(purpose, document)));
    instance.into_value(vm)
}

fn data_values(vm: &Vm, this: &Value, args: Args) -> Result<Value> {
    args.exactly::<0>()?;
    to_struct(vm, &Instance::of(this)?.ready(vm)?.data_values(vm)?.values, 0)
}

fn eval(vm: &Vm, this: &Value, args: Args) -> Result<Value> {
    args.exactly::<0>()?;
    let mut documents = Instance::of(this)?.ready(vm)?.evaluate(vm)?.documents;
    documents.edit().iter_mut().for_each(|document| document.key = Yaml::Null);
    Ok(Fragment::wrap(Yaml::Sequence(documents), true))
}

fn export(vm: &Vm, this: &Value, mut args: Args) -> Result<Value> {
    let path = args.take("path");
    let path = path.as_ref().map(Value::to_text).transpose()?;
    let [name] = args.exactly()?;
    let name = name.to_text()?;
    if name.starts_with(b"_") {
        bail!("symbols starting with '_' are private, and cannot be exported: {}", Quoted(name));
    }
    let (library, files) = (Instance::of(this)?.ready(vm)?, &Session::of(vm)?.files.all);
    let is_wanted =
        |file: usize| path.is_none_or(|path| path.as_bytes() == &files[file].path.as_bytes()[library.root.len()..]);
    let modules = library.evaluate(vm)?.modules;
    let mut found = modules.iter().filter(|(file, _)| is_wanted(*file)).filter_map(|(_, module)| module.export(name));
    match (found.next(), found.next()) {
        (Some(value), None) => Ok(value),
        (None, _) => bail!("expected to find exported symbol '{}', but did not", Quoted(name)),
        _ => Err(Error::new(format!(
            "expected to find exactly one exported symbol '{}', but found several",
            Quoted(name)
        ))
        .with_hint("choose a file with path=\"...\"")),
    }
}
