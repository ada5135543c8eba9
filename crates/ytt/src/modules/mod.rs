//! What `load("@ytt:name", "name")` gives.

mod assert;
pub(crate) mod assertion;
mod data;
mod digest;
mod encoding;
mod ip;
mod math;
mod regexp;
mod regexp_syntax;
mod structs;
mod toml;
mod url;
mod url_value;

use std::rc::Rc;
use std::time::Duration;

use davit_starlark::{Args, Error, Native, Object, Quoted, Result, Value, Vm, bail};

pub(crate) use regexp::Patterns;

use crate::convert::to_yaml;
use crate::fragment::Fragment;
use crate::session::{Place, Session};
use crate::structure::{Role, Struct, to_struct};
use crate::template::Replacement;
use crate::{YTT_VERSION, library, overlay};

static TEMPLATE: &[Native] = &[Native { name: "template.replace", call: replace }];
static VERSION: &[Native] = &[Native { name: "version.require_at_least", call: require_at_least }];

/// The receiver of functions that depend on the file that loaded them.
impl Object for Place {
    fn type_name(&self) -> &'static str {
        "module"
    }

    fn repr(&self) -> String {
        "module".into()
    }
}

pub(crate) fn place_of(receiver: &Value) -> Result<&Place> {
    receiver.downcast().ok_or_else(|| receiver.mismatch("a module"))
}

pub(crate) fn load(vm: &Vm, name: &str, place: &Place) -> Result<Value> {
    let functions = match name {
        "assert" => assert::FUNCTIONS,
        "base64" => encoding::BASE64,
        "data" => data::FUNCTIONS,
        "ip" => ip::FUNCTIONS,
        "json" => encoding::JSON,
        "library" => library::FUNCTIONS,
        "math" => math::FUNCTIONS,
        "md5" => digest::MD5,
        "module" => structs::MODULE,
        "overlay" => overlay::FUNCTIONS,
        "regexp" => regexp::FUNCTIONS,
        "sha256" => digest::SHA256,
        "struct" => structs::STRUCT,
        "template" => TEMPLATE,
        "toml" => toml::FUNCTIONS,
        "url" => url::FUNCTIONS,
        "version" => VERSION,
        "yaml" => encoding::YAML,
        _ => bail!("the builtin ytt library has no module '{}'", Quoted(name)),
    };
    let receiver = if matches!(name, "data" | "library" | "template") {
        Value::Object(Rc::new(place.clone()))
    } else {
        Value::None
    };
    let constants = match name {
        "data" => vec![("values", to_struct(vm, &place.scope.values, 0)?)],
        "math" => vec![("e", Value::Float(std::f64::consts::E)), ("pi", Value::Float(std::f64::consts::PI))],
        _ => Vec::new(),
    };
    Struct::of_functions(vm, Role::Module(name.into()), functions, &receiver, constants)
}

/// The one string that a function takes, with a pass over it charged. As in ytt, unknown keywords are ignored.
fn sole_text(vm: &Vm, args: Args) -> Result<davit_yaml::Text> {
    let text = args.without_keywords().exactly::<1>()?[0].to_text()?.clone();
    vm.charge_scan(text.len()).map(|()| text)
}

/// This thread's own, so that a busy node or a CPU limit cannot fail a render.
fn cpu_time() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// Charges for work whose size is known only from how long it took.
fn charge_time(vm: &Vm, started: Duration) -> Result<()> {
    const NANOSECONDS_PER_STEP: u128 = 25;
    vm.charge_steps(1 + (cpu_time().saturating_sub(started).as_nanos() / NANOSECONDS_PER_STEP) as usize)
}

fn flag(args: &mut Args, name: &str, default: bool) -> Result<bool> {
    args.take(name).map_or(Ok(default), |value| value.to_bool())
}

fn replace(vm: &Vm, this: &Value, args: Args) -> Result<Value> {
    let [value] = args.without_keywords().exactly()?;
    let replacement = match value.downcast::<Fragment>() {
        Some(fragment) => {
            Replacement { value: fragment.value(), is_fragment: true, is_documents: fragment.is_documents }
        }
        None => Replacement { value: to_yaml(vm, &value)?, is_fragment: false, is_documents: false },
    };
    let overrides = place_of(this)?.scope.options.implicit_map_key_overrides;
    Session::of(vm)?
        .builders
        .borrow_mut()
        .last_mut()
        .map_or(Ok(()), |builder| builder.replace(vm, &replacement, overrides))?;
    Ok(Value::Object(Rc::new(Replaced)))
}

/// What `template.replace` returns. It cannot be encoded.
struct Replaced;

impl Object for Replaced {
    fn type_name(&self) -> &'static str {
        "noop"
    }

    fn repr(&self) -> String {
        "noop".into()
    }
}

fn require_at_least(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    let numbers = |version: &str| {
        let parts = version.split(['-', '+']).next()?.split('.').map(|part| part.parse().ok());
        <[u64; 3]>::try_from(parts.take(4).collect::<Option<Vec<_>>>()?).ok()
    };
    let wanted = sole_text(vm, args)?;
    match wanted.as_str().and_then(numbers) {
        None => bail!("version string '{}' must be a valid semver", Quoted(wanted)),
        least if least > numbers(YTT_VERSION) => {
            let message =
                format!("ytt version {YTT_VERSION} does not meet the minimum required version {}", Quoted(wanted));
            Err(Error::new(message).with_hint("use a later davit, or an earlier version of the package"))
        }
        Some(_) => Ok(Value::None),
    }
}
