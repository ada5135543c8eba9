#![no_main]

libfuzzer_sys::fuzz_target!(|text: &[u8]| davit_ytt_fuzz::render("template.txt", text.to_vec()));
