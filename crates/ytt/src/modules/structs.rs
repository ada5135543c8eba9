//! `@ytt:struct` and `@ytt:module`

use davit_starlark::{Args, Native, Result, Value, Vm, bail};

use crate::convert::{to_passing_yaml, to_plain, to_yaml};
use crate::structure::{Role, Struct, to_struct};

pub(super) static STRUCT: &[Native] = &[
    Native { name: "struct.bind", call: bind },
    Native {
        name: "struct.decode",
        call: |vm, _, args| to_plain(vm, &to_passing_yaml(vm, &args.without_keywords().exactly::<1>()?[0])?, 0),
    },
    Native {
        name: "struct.encode",
        call: |vm, _, args| to_struct(vm, &to_yaml(vm, &args.without_keywords().exactly::<1>()?[0])?, 0),
    },
    Native { name: "struct.make", call: make },
    Native { name: "struct.make_and_bind", call: make_and_bind },
];
pub(super) static MODULE: &[Native] = &[Native { name: "module.make", call: make_module }];

/// Its receiver is a tuple of the function and its first arguments.
static BOUND: Native = Native {
    name: "struct.bind_result",
    call: |vm, this, args| {
        let mut positional = vm.collect(this)?;
        let function = positional.remove(0);
        positional.extend(args.positional);
        vm.call(&function, Args { positional, named: args.named })
    },
};

fn make(vm: &Vm, _: &Value, mut args: Args) -> Result<Value> {
    let fields = std::mem::take(&mut args.named);
    args.exactly::<0>()?;
    Struct::make(vm, Role::Data, fields)
}

fn make_module(vm: &Vm, _: &Value, mut args: Args) -> Result<Value> {
    let fields = std::mem::take(&mut args.named);
    Struct::make(vm, Role::Module(args.exactly::<1>()?[0].to_text()?.clone()), fields)
}

fn bind(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    if args.positional.len() < 2 || !args.positional[0].is_callable() {
        bail!("expected a function and at least one argument for it");
    }
    Ok(BOUND.bind(vm.tuple(args.positional)?))
}

fn make_and_bind(vm: &Vm, _: &Value, mut args: Args) -> Result<Value> {
    let mut fields = std::mem::take(&mut args.named);
    let [receiver] = args.exactly()?;
    for (_, value) in fields.iter_mut().filter(|(_, value)| value.is_callable()) {
        *value = BOUND.bind(vm.tuple(vec![value.clone(), receiver.clone()])?);
    }
    Struct::make(vm, Role::Data, fields)
}
