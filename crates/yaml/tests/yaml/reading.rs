use davit_yaml::{Limits, Node, Nodes, ParseOptions, Value, parse, parse_stream};
use serde_json::json;

fn as_json(text: &str) -> serde_json::Value {
    parse(text.as_bytes(), &Limits::default()).unwrap().iter().map(|document| document.to_json().unwrap()).collect()
}

#[test]
fn only_plain_scalars_are_resolved() {
    let text = "[yes, 'yes', 0644, '0644', 1e3, 2.5, ~, 2001-01-01, 1:30, !!str 1, 18446744073709551615]";
    assert_eq!(
        as_json(text),
        json!([[true, "yes", 420, "0644", 1000, 2.5, null, "2001-01-01", "1:30", "1", u64::MAX]])
    );
}

#[test]
fn a_byte_order_mark_and_line_endings_change_nothing() {
    let text = "# note\na: |\n  x\n  y\nb: \"p\n  q\"\n---\n- 1\n";
    for variant in
        [format!("\u{FEFF}{text}"), text.replace('\n', "\r\n"), text.replace('\n', "\r"), text.trim_end().into()]
    {
        assert_eq!(as_json(&variant), json!([{"a": "x\ny\n", "b": "p q"}, [1]]));
    }
}

#[test]
fn merge_keys_take_a_mapping_or_a_list() {
    let text = "a: &a {p: 1, q: 1}\nb: &b {p: 2, r: 2}\nc: {<<: [*a, *b], q: 3}";
    assert_eq!(as_json(text)[0]["c"], json!({"p": 1, "q": 3, "r": 2}));
}

#[test]
fn scalar_keys_become_json_strings() {
    assert_eq!(as_json("{80: a, true: b}"), json!([{"80": "a", "true": "b"}]));
}

#[test]
fn an_error_has_a_line_and_never_the_text() {
    for text in [
        "a: 1\nb: *hunter2",
        "a: 1\nb: !!int hunter2",
        "a: 1\nb: hunter2: x",
        "a: 1\nb: \"hunter2",
        "a: 1\nb: hunter2\x01",
    ] {
        let error = parse(text.as_bytes(), &Limits::default()).unwrap_err();
        assert_eq!(error.line(), Some(2), "{text}");
        assert!(!error.to_string().contains("hunter2"));
    }
    assert_eq!(parse(b"\xFF\xFEa\0", &Limits::default()).unwrap_err().to_string(), "line 1: the text is not UTF-8");
}

#[test]
fn comments_come_with_their_lines() {
    let stream =
        parse_stream(b"#a\nk: 'x #b' #c\nl: |\n  #d\n#e", &ParseOptions::default(), &Limits::default()).unwrap();
    let comments: Vec<_> = stream.comments.iter().map(|comment| (comment.line, comment.text.to_string())).collect();
    assert_eq!(comments, [(1, "a".into()), (2, "c".into()), (5, "e".into())]);
}

#[test]
fn lookup_in_a_large_mapping_follows_changes() {
    let entry = |key| Node::entry(Value::Int(key), Value::Int(-key));
    let mut nodes: Nodes = (0..100).map(entry).collect();
    assert_eq!(nodes.position(&Value::Int(99)), Some(99));
    let before = nodes.clone();
    nodes.push(entry(100));
    assert_eq!(nodes.position(&Value::Int(100)), Some(100));
    nodes.pop();
    assert_eq!(nodes.position(&Value::Int(100)), None);
    nodes.edit().remove(0);
    assert_eq!((nodes.position(&Value::Int(99)), before.position(&Value::Int(99))), (Some(98), Some(99)));
}
