use davit_ytt::{Cache, File, Limits};

use crate::{input, render, template, with_values};

#[test]
fn an_error_has_each_frame_with_its_line_and_a_hint() {
    let files = [
        ("lib.star", "def port(v):\n  return 'p' + v\nend\n"),
        ("t.yml", "#@ load('lib.star', 'port')\na: 1\nb: #@ port(80)\n"),
    ];
    let expected = "\
unknown binary op: string + int
  in port
    lib.star:2 | return 'p' + v
  in <toplevel>
    t.yml:3 | b: #@ port(80)
hint: convert with str(...) first";
    assert_eq!(render(&input(&files)).unwrap_err().to_string(), expected);
}

#[test]
fn each_kind_of_error_has_its_line_and_a_fitting_hint() {
    for (body, hint) in [
        ("a: [1", "indentation"),
        ("a: #@ 1 1", "Starlark syntax"),
        ("a: #@ (lambda: 1)(2)", "the function's 'def'"),
        ("a: #@ fail('no')", "the template's own check"),
        ("a: #@ 1 // 0", "the values that this line uses"),
        ("a: #@ 'x' * 1000000000", "raise this limit"),
        ("#@yaml/text-templated-strings\na: (@", "'@)'"),
        ("#@data/values-schema\n---\n#@schema/validation min=2\na: 1", "meets its rule"),
    ] {
        let message = render(&template(body)).unwrap_err().to_string();
        let (details, found) = message.split_once("\nhint: ").unwrap();
        assert!(details.ends_with(body.lines().last().unwrap()) && found.contains(hint), "{message}");
    }
}

#[test]
fn values_saved_as_json_may_escape_any_character() {
    let rendered =
        |text: &str| render(&with_values(template("a: #@ data.values.a"), File::new("v.json", text.to_owned())));
    assert_eq!(rendered(r#"{"a": "\ud83d\udc69"}"#).unwrap(), rendered("a: \u{1F469}").unwrap());
    for half in [r#"{"a": "\ud83d"}"#, r#"{"a": "\ud83d\u0041"}"#, r#"{"a": "\ud83d\u"#] {
        assert!(rendered(half).unwrap_err().to_string().contains("invalid Unicode escape"), "{half}");
    }
}

#[test]
fn a_cached_template_still_knows_its_lines() {
    let (cache, input) = (Cache::default(), template("a: 1\n#@overlay/match by=overlay.all\n---\nb: 2\n"));
    for _ in 0..2 {
        let message = davit_ytt::render(&input, &Limits::default(), &cache).unwrap_err().to_string();
        assert!(message.contains("t.yml:5 | b: 2") && message.contains("missing_ok=True"), "{message}");
    }
}

#[test]
fn every_invalid_value_is_reported_with_its_place() {
    let schema = input(&[("schema.yml", "#@data/values-schema\n---\nreplicas: 1\nports: [{name: ''}]\n")]);
    let values = File::new("values.yml", "replicas: two\nports:\n- nmae: web\n");
    let message = render(&with_values(schema, values)).unwrap_err().to_string();
    assert!(
        message.contains("- replicas (values.yml:1): found string, expected integer (by schema.yml:3)"),
        "{message}"
    );
    assert!(message.contains("- ports[0].nmae (values.yml:3): the key is not declared"), "{message}");
}

#[test]
fn files_saved_on_windows_render_the_same() {
    let files = [
        ("f.star", "def f():\n  return 'a' + \\\n'b'\nend\n"),
        (
            "t.yml",
            "#@ load('@ytt:data', 'data')\n#@ load('f.star', 'f')\n#@ if/end True:\nv: #@ [f(), data.values.text]\n",
        ),
    ];
    let saved = |text: &str| format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    let saved_files = files.map(|(path, content)| (path, saved(content)));
    let input = input(&saved_files.each_ref().map(|(path, content)| (*path, content.as_str())));
    let rendered = render(&with_values(input, File::new("values.yml", saved("text: |\n  x\n"))));
    assert_eq!(rendered.unwrap(), "v:\n- ab\n- |\n  x\n");
}
