//! `@ytt:data`

use davit_starlark::{Args, Native, Quoted, Result, Value, Vm, bail};
use foldhash::HashMap;

use super::{place_of, sole_text};
use crate::session::Session;

pub(super) static FUNCTIONS: &[Native] =
    &[Native { name: "data.list", call: list }, Native { name: "data.read", call: read }];

fn read(vm: &Vm, this: &Value, args: Args) -> Result<Value> {
    let place = place_of(this)?.resolve(vm, &sole_text(vm, args)?.to_string_lossy())?;
    vm.string(&Session::of(vm)?.files.all[place.file].content)
}

fn list(vm: &Vm, this: &Value, args: Args) -> Result<Value> {
    let (place, files) = (place_of(this)?, &Session::of(vm)?.files);
    let path = if args.positional.is_empty() { String::new() } else { sole_text(vm, args)?.to_string() };
    let (base, prefix) =
        if path.starts_with('/') { (&*place.root, "/") } else { (files.all[place.file].directory(), "") };
    let relative = path.trim_matches('/');
    let directory = if relative.is_empty() { base.into() } else { format!("{base}{relative}/") };
    let found = files.below(vm, &directory)?;
    if found.is_empty() || relative.split('/').any(|part| part == crate::files::PRIVATE) {
        bail!("did not find directory '{}'", Quoted(path));
    }
    vm.charge_steps(found.len() * 32)?;
    // A directory's files come before its subdirectories, which are in order of first appearance.
    let mut ranks = HashMap::default();
    let mut paths: Vec<(Vec<usize>, &str)> = Vec::new();
    for path in found.into_iter().map(|at| &files.all[at].path[directory.len()..]) {
        let rank = |(end, _)| {
            let next = ranks.len();
            *ranks.entry(&path[..end]).or_insert(next)
        };
        paths.push((path.match_indices('/').map(rank).collect(), path));
    }
    paths.sort_by(|a, b| a.0.cmp(&b.0));
    vm.list(paths.into_iter().map(|(_, path)| vm.string(format!("{prefix}{path}"))).collect::<Result<_>>()?)
}
