#![no_main]

const MODULES: &str = "assert base64 data ip json math overlay regexp struct template toml url version yaml";

libfuzzer_sys::fuzz_target!(|code: &[u8]| {
    let is_named = |name: &&str| code.windows(name.len()).any(|part| part == name.as_bytes());
    let loads: String =
        MODULES.split(' ').filter(is_named).map(|name| format!("load('@ytt:{name}', '{name}')\n")).collect();
    davit_ytt_fuzz::render("code.star", [loads.as_bytes(), code].concat());
});
