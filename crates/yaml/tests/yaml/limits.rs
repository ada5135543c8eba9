use davit_yaml::{ErrorKind, JsonStyle, Limits, Value, parse, to_json_text, to_yaml};

fn refusal(text: &str) -> ErrorKind {
    parse(text.as_bytes(), &Limits::default()).unwrap_err().kind()
}

#[test]
fn deep_nesting_is_refused_in_every_form() {
    for opening in ["[", "{", "- ", "? ", "[a: "] {
        assert_eq!(refusal(&opening.repeat(100_000)), ErrorKind::Depth(200));
    }
    let indented: String = (0..300).map(|depth| format!("{:depth$}a:\n", "")).collect();
    assert_eq!(refusal(&indented), ErrorKind::Depth(200));
}

#[test]
fn aliases_count_towards_depth() {
    let nest = |inner: &str| format!("{}{inner}{}", "[".repeat(150), "]".repeat(150));
    assert_eq!(refusal(&format!("a: &a {}\nb: {}", nest("1"), nest("*a"))), ErrorKind::Depth(200));
}

#[test]
fn aliases_are_refused_before_they_expand() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(10));
    assert_eq!(refusal(&format!("a0: &a0 x\n{}", (1..=6).map(level).collect::<String>())), ErrorKind::Aliases(250_000));
    assert_eq!(
        refusal(&format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(1000))),
        ErrorKind::Aliases(250_000)
    );
}

#[test]
fn writing_stops_at_the_output_limit() {
    let doubled = (0..60).fold(Value::Null, |value, _| Value::sequence([value.clone(), value]));
    let mut limits = Limits::default();
    limits.output_bytes = 10_000;
    assert_eq!(to_yaml([&doubled], &limits).unwrap_err().kind(), ErrorKind::Output(10_000));
    assert_eq!(to_json_text(&doubled, JsonStyle::default(), &limits).unwrap_err().kind(), ErrorKind::Output(10_000));
}

#[test]
fn a_tree_of_any_depth_is_refused_and_freed_without_recursion() {
    let deep = (0..200_000).fold(Value::Null, |value, _| Value::sequence([value.clone(), value]));
    assert_eq!(to_yaml([&deep], &Limits::default()).unwrap_err().kind(), ErrorKind::Depth(200));
}
