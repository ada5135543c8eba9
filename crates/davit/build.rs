//! Link options that shorten the start of every command, which is most of the time of `davit ytt`.

use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = std::env::var("TARGET").unwrap_or_default();
    if !target.ends_with("-linux-gnu") {
        return;
    }
    // With GCC's unwinder built in, there is no libgcc_s to load.
    println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
    // Packed, the table of relocations is a hundredth of the size. Older loaders cannot read it.
    if std::env::var("HOST").is_ok_and(|host| host == target) && glibc_version() >= Some((2, 36)) {
        println!("cargo::rustc-link-arg=-Wl,-z,pack-relative-relocs");
    }
}

/// That of the build machine.
fn glibc_version() -> Option<(u32, u32)> {
    let answer = String::from_utf8(Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout).ok()?;
    let mut numbers = answer.trim().strip_prefix("glibc ")?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
