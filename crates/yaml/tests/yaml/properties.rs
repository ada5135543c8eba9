use davit_yaml::{JsonStyle, Limits, Node, Nodes, Text, Value, parse, to_json_text, to_yaml};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "a", "1", "0", "yes", "null", "1e3", "0x1", ".", "-", "- ", "? ", ":", ": ", "#", " #", " ", "  ", "\n", "\n\n", "\t", "\r",
    "'", "\"", "\\", "[", "]", "{", "}", ",", "&a ", "*a", "!", "|", ">", "%", "@", "---", "...", "é", "😀", "\u{FEFF}", "\u{85}",
];

fn text(most: usize) -> impl Strategy<Value = String> {
    vec(prop::sample::select(PIECES), 0..most).prop_map(|pieces| pieces.concat())
}

fn string() -> impl Strategy<Value = Value> {
    text(6).prop_map(Value::from)
}

fn tree(leaf: impl Strategy<Value = Value> + 'static) -> impl Strategy<Value = Value> {
    leaf.prop_recursive(4, 30, 4, |inner| {
        let mapping = vec((string(), inner.clone()), 0..4).prop_map(|entries| {
            let mut nodes = Nodes::default();
            entries.into_iter().for_each(|(key, value)| nodes.set(Node::entry(key, value)));
            Value::Mapping(nodes)
        });
        prop_oneof![vec(inner, 0..4).prop_map(Value::sequence), mapping]
    })
}

fn json_scalar() -> impl Strategy<Value = Value> {
    prop_oneof![3 => string(), 1 => Just(Value::Null), 1 => any::<bool>().prop_map(Value::Bool), 1 => any::<i64>().prop_map(Value::Int)]
}

/// A whole float is left out: it is written as an integer.
fn scalar() -> impl Strategy<Value = Value> {
    let float = any::<f64>().prop_filter("a fraction", |number| number.fract().abs() > 0.0).prop_map(Value::Float);
    let binary = vec(128u8.., 1..90).prop_map(|bytes| Value::String(Text::new(&[&[0xFF], &bytes[..]].concat())));
    prop_oneof![8 => json_scalar(), 1 => float, 1 => binary]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

    #[test]
    fn what_is_written_reads_back_the_same(documents in vec(tree(scalar()), 1..3)) {
        let limits = Limits::default();
        prop_assert_eq!(parse(to_yaml(&documents, &limits)?.as_bytes(), &limits)?, documents);
    }

    #[test]
    fn json_text_agrees_with_the_json_value(value in tree(json_scalar())) {
        let text = to_json_text(&value, JsonStyle::default(), &Limits::default())?;
        let json: serde_json::Value = serde_json::from_str(&text)?;
        prop_assert_eq!(&json, &value.to_json()?);
        prop_assert_eq!(Value::from(&json).to_json()?, json);
    }

    #[test]
    fn any_text_gives_a_line_or_documents_that_can_be_written(text in text(30)) {
        let limits = Limits::default();
        match parse(text.as_bytes(), &limits) {
            Ok(documents) => prop_assert_eq!(parse(to_yaml(&documents, &limits)?.as_bytes(), &limits)?.len(), documents.len()),
            Err(error) => prop_assert!(error.line().is_some_and(|line| line >= 1)),
        }
    }

    /// A word as a key, and a value one space after its colon, are read by a shorter way.
    #[test]
    fn quoting_a_key_and_spacing_its_value_change_nothing(first in prop::sample::select(&PIECES[..4]), rest in text(8)) {
        let read = |text: String| parse(text.as_bytes(), &Limits::default());
        prop_assert_eq!(read(format!("top:\n  key: {first}{rest}")), read(format!("'top':\n  'key':  {first}{rest}")));
    }
}
