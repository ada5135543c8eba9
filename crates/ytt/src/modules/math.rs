//! `@ytt:math`

use std::f64::consts::PI;

use davit_starlark::{Args, Native, Result, Value, Vm, bail};

macro_rules! of_floats {
    ($name:literal, |$($x:ident),+| $result:expr) => {
        Native { name: $name, call: |_, _, args| numbers(args).map(|[$($x),+]| Value::Float($result)) }
    };
}

pub(super) static FUNCTIONS: &[Native] = &[
    of_floats!("math.acos", |x| libm::acos(x)),
    of_floats!("math.acosh", |x| libm::acosh(x)),
    of_floats!("math.asin", |x| libm::asin(x)),
    of_floats!("math.asinh", |x| libm::asinh(x)),
    of_floats!("math.atan", |x| libm::atan(x)),
    of_floats!("math.atan2", |y, x| libm::atan2(y, x)),
    of_floats!("math.atanh", |x| libm::atanh(x)),
    Native { name: "math.ceil", call: |vm, _, args| whole(vm, args, f64::ceil) },
    of_floats!("math.copysign", |x, y| x.copysign(y)),
    of_floats!("math.cos", |x| libm::cos(x)),
    of_floats!("math.cosh", |x| libm::cosh(x)),
    of_floats!("math.degrees", |x| 360.0 * x / (2.0 * PI)),
    of_floats!("math.exp", |x| libm::exp(x)),
    of_floats!("math.fabs", |x| x.abs()),
    Native { name: "math.floor", call: |vm, _, args| whole(vm, args, f64::floor) },
    of_floats!("math.gamma", |x| libm::tgamma(x)),
    of_floats!("math.hypot", |x, y| libm::hypot(x, y)),
    Native { name: "math.log", call: log },
    of_floats!("math.mod", |x, y| x % y),
    of_floats!("math.pow", |x, y| pow(x, y)),
    of_floats!("math.radians", |x| 2.0 * PI * x / 360.0),
    of_floats!("math.remainder", |x, y| libm::remainder(x, y)),
    of_floats!("math.round", |x| x.round()),
    of_floats!("math.sin", |x| libm::sin(x)),
    of_floats!("math.sinh", |x| libm::sinh(x)),
    of_floats!("math.sqrt", |x| x.sqrt()),
    of_floats!("math.tan", |x| libm::tan(x)),
    of_floats!("math.tanh", |x| libm::tanh(x)),
];

fn number(value: &Value) -> Result<f64> {
    value.as_float().ok_or_else(|| value.mismatch("a float or an int"))
}

fn numbers<const N: usize>(args: Args) -> Result<[f64; N]> {
    let mut numbers = [0.0; N];
    for (slot, value) in numbers.iter_mut().zip(args.exactly::<N>()?) {
        *slot = number(&value)?;
    }
    Ok(numbers)
}

fn whole(vm: &Vm, args: Args, round: fn(f64) -> f64) -> Result<Value> {
    match args.exactly()? {
        [value @ (Value::Int(_) | Value::BigInt(_))] => Ok(value),
        [value] => vm.truncate(round(number(&value)?)),
    }
}

/// A whole exponent goes by repeated squaring, which rounds as ytt does.
fn pow(x: f64, y: f64) -> f64 {
    let bits = (0..31).filter(|bit| (y.abs() as u32) >> bit > 0);
    let (power, _) = bits.fold((1.0, x), |(power, square): (f64, f64), bit| {
        (if (y.abs() as u32) >> bit & 1 == 1 { power * square } else { power }, square * square)
    });
    match y {
        _ if y.fract() != 0.0 || y.abs() > 1e9 || !power.is_normal() => libm::pow(x, y),
        ..0.0 => 1.0 / power,
        _ => power,
    }
}

fn log(_: &Vm, _: &Value, args: Args) -> Result<Value> {
    let ([x], [base]) = args.split()?;
    let base = base.as_ref().map_or(Ok(std::f64::consts::E), number)?;
    if base == 1.0 {
        bail!("division by zero");
    }
    Ok(Value::Float(libm::log(number(&x)?) / libm::log(base)))
}
