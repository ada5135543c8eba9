#![no_main]

use davit_yaml::{Limits, parse, to_yaml};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let mut limits = Limits::default();
    limits.alias_nodes = 2_000;
    if let Ok(written) = parse(text, &limits).and_then(|documents| to_yaml(&documents, &limits)) {
        // ytt writes a quoted "<<" key without its quotes, and line separators as line breaks.
        if !written.contains("<<") && !written.contains(['\u{2028}', '\u{2029}']) {
            parse(written.as_bytes(), &limits).expect("what was written can be read");
        }
    }
    davit_ytt_fuzz::render("template.yml", text.to_vec());
});
