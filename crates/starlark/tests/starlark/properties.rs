use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::run;

#[rustfmt::skip]
const TOKENS: &[&str] = &[
    "x", "x", "1", "2.5", "'a'", "\"", "'''", "\\", "(", ")", "[", "]", "{", "}", ",", ":", ".", "=", "+=", "+", "-", "*", "**", "%",
    "\n", "\n", "if", "else", "elif", "end", "for", "in", "not", "def", "lambda", "return", "while", "break", "load", "len", "$", "#",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_tokens_run_or_fail_at_a_line(tokens in vec(prop::sample::select(TOKENS), 0..12)) {
        let code = format!("x = [1]\n{}", tokens.join(" "));
        if let Err(error) = run(&code) {
            prop_assert!((2..=code.lines().count() as u32 + 1).contains(&error.frames()[0].line), "{:?}", error);
        }
    }

    #[test]
    fn integers_agree_with_wider_ones(a in any::<i64>(), b in prop_oneof![any::<i64>(), -9..9i64]) {
        prop_assume!(b != 0);
        let code = format!("a, b = {a}, {b}\nresult = [a + b, a - b, a * b, a // b, a % b, a * b // b]");
        let (a, b) = (i128::from(a), i128::from(b));
        let remainder = (a % b + b) % b;
        prop_assert_eq!(run(&code)?, format!("{:?}", [a + b, a - b, a * b, (a - remainder) / b, remainder, a]));
    }

    #[test]
    fn a_string_reads_back_from_its_repr(text in "[ -~\n\t\r\\x00\\x7fé😀]{0,12}") {
        let literal: String = text.bytes().map(|byte| format!("\\x{byte:02x}")).collect();
        let repr = run(&format!("result = '{literal}'"))?;
        prop_assert_eq!(run(&format!("result = {repr} == '{literal}'"))?, "True");
    }

    #[test]
    fn a_dict_keeps_insertion_order(changes in vec((any::<bool>(), 0..24i64), 0..120)) {
        let (mut code, mut keys) = ("d = {}\n".to_owned(), Vec::new());
        for (is_added, key) in changes {
            code += &if is_added { format!("d[{key}] = 1\n") } else { format!("d.pop({key}, None)\n") };
            if !is_added {
                keys.retain(|other| *other != key);
            } else if !keys.contains(&key) {
                keys.push(key);
            }
        }
        prop_assert_eq!(run(&(code + "result = [k for k in d if k in d]"))?, format!("{keys:?}"));
    }
}
