//! `@ytt:assert`

use davit_starlark::{Args, Error, Native, Quoted, Result, Value, Vm, bail};

use super::assertion::{self, Maker};
use super::encoding::to_yaml_text;
use crate::structure::{Role, Struct};

pub(super) static FUNCTIONS: &[Native] = &[
    Native { name: "assert.equals", call: equals },
    Native {
        name: "assert.fail",
        call: |vm, _, args| Err(Error::requested(format_args!("fail: {}", Quoted(super::sole_text(vm, args)?)))),
    },
    Native { name: "assert.max", call: |vm, _, args| make(vm, args, assertion::max) },
    Native { name: "assert.max_len", call: |vm, _, args| make(vm, args, assertion::max_len) },
    Native { name: "assert.min", call: |vm, _, args| make(vm, args, assertion::min) },
    Native { name: "assert.min_len", call: |vm, _, args| make(vm, args, assertion::min_len) },
    Native { name: "assert.not_null", call: not_null },
    Native { name: "assert.one_not_null", call: one_not_null },
    Native { name: "assert.one_of", call: one_of },
    Native { name: "assert.try_to", call: try_to },
];

fn wrap(vm: &Vm, check: Value) -> Result<Value> {
    Struct::make(vm, Role::Helper("@ytt:assert.assertion"), [("check".into(), check)])
}

fn make(vm: &Vm, args: Args, maker: Maker) -> Result<Value> {
    wrap(vm, maker(vm, &args.exactly::<1>()?[0])?)
}

/// Two values are equal if their YAML is.
fn equals(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    let [expected, actual] = args.exactly()?;
    let (wanted, found) = (to_yaml_text(vm, &expected)?, to_yaml_text(vm, &actual)?);
    if wanted != found {
        let (wanted_type, found_type) = (expected.type_name(), actual.type_name());
        bail!(
            "Not equal:\n(expected type: {wanted_type})\n{}\n\n(was type: {found_type})\n{}",
            Quoted(wanted),
            Quoted(found)
        );
    }
    Ok(Value::None)
}

fn not_null(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    match args.split()? {
        ([], [Some(value)]) => vm.call(&assertion::not_null(), [value].into()),
        ([], [None]) => wrap(vm, assertion::not_null()),
    }
}

fn one_not_null(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    make(vm, if args.positional.is_empty() { [Value::Bool(true)].into() } else { args }, assertion::one_not_null)
}

fn one_of(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    match args.positional.len() {
        0 => bail!("got 0 arguments, want at least 1"),
        1 => make(vm, args, assertion::one_of),
        _ => make(vm, [vm.tuple(args.positional)?].into(), assertion::one_of),
    }
}

fn try_to(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    let [function] = args.exactly()?;
    if !function.is_callable() {
        return Err(function.mismatch("a function"));
    }
    vm.tuple(match vm.call(&function, Args::default()) {
        Ok(value) => vec![value, Value::None],
        Err(error) if error.limit().is_some() => return Err(error),
        Err(error) => {
            let message = error.to_string();
            vm.charge_steps(32 + message.len() + 4 * error.frames().len())?;
            vec![Value::None, vm.string(message)?]
        }
    })
}
