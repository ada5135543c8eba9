//! `@ytt:ip`. An object's receiver is its text.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use davit_starlark::{Args, Native, Quoted, Result, Value, Vm, bail};

use super::sole_text;
use crate::structure::{Role, Struct};

pub(super) static FUNCTIONS: &[Native] =
    &[Native { name: "ip.parse_addr", call: parse_addr }, Native { name: "ip.parse_cidr", call: parse_cidr }];

static ADDRESS: &[Native] = &[
    Native { name: "ip.addr.is_ipv4", call: |_, this, args| is_ipv6(this, args).map(|is_ipv6| Value::Bool(!is_ipv6)) },
    Native { name: "ip.addr.is_ipv6", call: |_, this, args| is_ipv6(this, args).map(Value::Bool) },
    Native { name: "ip.addr.string", call: string },
];
static NETWORK: &[Native] =
    &[Native { name: "ip.net.addr", call: network_address }, Native { name: "ip.net.string", call: string }];

fn string(_: &Vm, this: &Value, args: Args) -> Result<Value> {
    args.exactly::<0>().map(|[]| this.clone())
}

fn is_ipv6(this: &Value, args: Args) -> Result<bool> {
    args.exactly::<0>()?;
    Ok(this.to_text()?.contains(&b':'))
}

fn address(vm: &Vm, text: &str) -> Result<Value> {
    Struct::of_functions(vm, Role::Helper("@ytt:ip.addr"), ADDRESS, &vm.string(text)?, Vec::new())
}

fn network_address(vm: &Vm, this: &Value, args: Args) -> Result<Value> {
    args.exactly::<0>()?;
    address(vm, this.to_text()?.to_string_lossy().split('/').next().unwrap_or_default())
}

fn parse_addr(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    let text = sole_text(vm, args)?;
    match text.to_string_lossy().parse::<IpAddr>() {
        Ok(parsed) => address(vm, &parsed.to_canonical().to_string()),
        Err(_) => bail!("invalid IP address: {}", Quoted(text)),
    }
}

/// The address, its network's address and the length of the prefix.
fn split_cidr(text: &str) -> Option<(IpAddr, IpAddr, u32)> {
    let (address, prefix) = text.split_once('/').filter(|(_, prefix)| !prefix.starts_with('+'))?;
    let (address, prefix): (IpAddr, u32) = (address.parse().ok()?, prefix.parse().ok()?);
    let mask = |bits: u32| Some(u128::MAX.checked_shl(bits.checked_sub(prefix)?).unwrap_or(0));
    let network: IpAddr = match address {
        IpAddr::V4(address) => Ipv4Addr::from_bits(address.to_bits() & mask(32)? as u32).into(),
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & mask(128)?).into(),
    };
    let is_mapped = network.is_ipv6() && network.to_canonical().is_ipv4();
    Some((address.to_canonical(), network.to_canonical(), if is_mapped { prefix - 96 } else { prefix }))
}

fn parse_cidr(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    let text = sole_text(vm, args)?;
    let Some((host, network, prefix)) = text.as_str().and_then(split_cidr) else {
        bail!("invalid CIDR address: {}", Quoted(text))
    };
    let network = Struct::of_functions(
        vm,
        Role::Helper("@ytt:ip.net"),
        NETWORK,
        &vm.string(format!("{network}/{prefix}"))?,
        Vec::new(),
    )?;
    vm.tuple(vec![address(vm, &host.to_string())?, network])
}
