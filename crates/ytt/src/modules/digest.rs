//! `@ytt:md5` and `@ytt:sha256`

use davit_starlark::{Args, Native, Result, Value, Vm};
use sha2::Digest;

pub(super) static MD5: &[Native] = &[Native { name: "md5.sum", call: sum::<md5::Md5> }];
pub(super) static SHA256: &[Native] = &[Native { name: "sha256.sum", call: sum::<sha2::Sha256> }];

fn sum<D: Digest>(vm: &Vm, _: &Value, args: Args) -> Result<Value> {
    vm.charge_steps(16)?;
    vm.string(hex::encode(D::digest(super::sole_text(vm, args)?.as_bytes())))
}
