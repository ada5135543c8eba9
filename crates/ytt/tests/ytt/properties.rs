use davit_ytt::{Cache, Limits, OutputFile};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{input, render, template};

#[rustfmt::skip]
const LINES: &[&str] = &[
    "a:", "b: 1", "  a:", "  c: #@ 1", "- 1", "  - #@ [1]", "---", "#@ if False:", "#@ for i in [1, 2]:", "#@ def f():", "#@ end",
    "#@ end", "#@ if/end True:", "#@ return", "d: #@ f()", "#@ template.replace([1])", "_: #@ template.replace({'a': 1})",
    "#@overlay/match by=overlay.all", "#@overlay/remove", "#@yaml/text-templated-strings", "(@= 'k' @): (@ end @)", "#@data/values",
];

fn text_of(body: &str) -> Result<String, davit_ytt::Error> {
    let output = davit_ytt::render(&input(&[("t.txt", body)]), &Limits::default(), &Cache::new(0))?;
    let [OutputFile::Text { content, .. }] = output.files() else { panic!("one text file") };
    Ok(content.to_string())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_template_renders_or_names_its_file(lines in vec(prop::sample::select(LINES), 0..8)) {
        match render(&template(&lines.join("\n"))) {
            Ok(text) => prop_assert_eq!(render(&input(&[("t.yml", &text)]))?, text),
            Err(error) => prop_assert!(error.to_string().contains("t.yml"), "{}", error),
        }
    }

    #[test]
    fn any_text_template_renders_or_names_a_line(body in r"(\(@|@\)|=|-|'a'| |\n|if True:|end){0,10}") {
        if let Err(error) = text_of(&body) {
            prop_assert!(error.to_string().contains("t.txt:"), "{}", error);
        }
    }

    #[test]
    fn text_around_code_is_kept(before in "[a-c()\n\r\té -]{0,9}", after in "[a-c()\n\r\té -]{0,9}") {
        prop_assert_eq!(text_of(&format!("{before}(@= 'x' @){after}"))?, format!("{before}x{after}"));
        prop_assert_eq!(text_of(&format!("{before}(@-= 'x' -@){after}"))?, format!("{}x{}", before.trim_end(), after.trim_start()));
    }

    /// `overlay.subset` is served by an index; the same test in a lambda is not.
    #[test]
    fn indexed_matching_agrees_with_a_scan(changes in vec((0..6usize, 0..8u8, 0..8u8), 1..12)) {
        let rendered = |by: &dyn Fn(u8) -> String| {
            let mut body = "#@ for/end i in range(40):\n--- #@ {'k': i % 8, 'i': i}\n".to_owned();
            for (action, from, to) in &changes {
                let action = ["merge", "remove", "replace", "append", "insert after=True", "replace or_add=True"][*action];
                body += &format!("#@overlay/match by={}, expects='0+'\n#@overlay/{action}\n---\nk: {to}\n", by(*from));
            }
            render(&template(&body))
        };
        let scanned = rendered(&|k| format!("overlay.and_op(lambda i, left, right: left['k'] == {k})"))?;
        prop_assert_eq!(rendered(&|k| format!("overlay.subset({{'k': {k}}})"))?, scanned);
    }
}
