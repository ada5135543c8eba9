//! Which files each step reads, and what passes between steps.

use davit_template::ErrorKind;
use serde_json::json;

use crate::support::{App, LOAD_DATA};

fn overlay(body: &str) -> String {
    format!("#@ load('@ytt:overlay', 'overlay')\n#@overlay/match by=overlay.all, expects='1+'\n---\n{body}\n")
}

#[tokio::test]
async fn the_first_step_reads_everything_or_its_paths_in_order() {
    let app = App::of(&[("z.yml", "z: 1"), ("a/b.yaml", "b: #@ 1 + 1\n---\n---\n{}"), ("notes.md", "m: 1")]);
    assert_eq!(app.documents(&json!([{"ytt": {}}])).await, json!([{"b": 2}, {"z": 1}]));
    assert_eq!(app.documents(&json!([{"ytt": {"paths": ["./z.yml", "a/"]}}])).await, json!([{"z": 1}, {"b": 2}]));
}

#[tokio::test]
async fn a_later_step_reads_the_stream_only_by_default_or_by_dash() {
    let app = App::of(&[("a.yml", "a: 1"), ("b.yml", "b: 1"), ("patch.yml", &overlay("a: 2"))]);
    let then = |step| json!([{"ytt": {"paths": ["a.yml"]}}, {"kbld": {}}, {"ytt": step}]);
    assert_eq!(app.documents(&then(json!({}))).await, json!([{"a": 1}]));
    assert_eq!(app.documents(&then(json!({"paths": ["b.yml"]}))).await, json!([{"b": 1}]));
    assert_eq!(app.documents(&then(json!({"paths": ["-", "patch.yml"]}))).await, json!([{"a": 2}]));
}

#[tokio::test]
async fn inline_overlays_apply_last() {
    let app =
        App::of(&[("a.yml", "a: 1"), ("z.yml", &overlay("a: 2"))]).secret("patch", &[("1.yml", &overlay("a: 4"))]);
    let mut inline = json!({"paths": {"0.yml": overlay("a: 3")}});
    assert_eq!(app.documents(&json!([{"ytt": {"inline": inline}}])).await, json!([{"a": 3}]));
    inline["pathsFrom"] = json!([{"secretRef": {"name": "patch"}}]);
    assert_eq!(app.documents(&json!([{"ytt": {"inline": inline}}])).await, json!([{"a": 4}]));
}

#[tokio::test]
async fn marks_and_switches_reach_ytt() {
    let app = App::of(&[("config/a.tpl", "a: #@ 1"), ("config/b.yml", "b: 1")]);
    let marks = json!([{"ytt": {"paths": ["config"], "fileMarks": ["a.tpl:type=yaml-template", "b.*:exclude=true"]}}]);
    assert_eq!(app.documents(&marks).await, json!([{"a": 1}]));
    app.fails(&json!([{"ytt": {"fileMarks": ["a.tpl"]}}]), "path:key=value").await;

    let app = App::of(&[("a.yml", "# note\na: #@ 1\nb: yes")]);
    app.fails(&json!([{"ytt": {}}]), "a.yml:1").await;
    assert_eq!(app.documents(&json!([{"ytt": {"ignoreUnknownComments": true}}])).await, json!([{"a": 1, "b": true}]));
    app.fails(&json!([{"ytt": {"ignoreUnknownComments": true, "strict": true}}]), "a.yml:3").await;
}

#[tokio::test]
async fn a_quoted_string_stays_a_string_through_every_step() {
    let strings = json!([
        "yes",
        "n",
        "off",
        "~",
        "",
        "null",
        "0777",
        "1e3",
        "1_000",
        "1:30",
        "2001-01-01",
        "<<",
        "=",
        "#@ 1",
        "a\n#@ 1\n",
        " a",
        "\u{feff}a\r\n"
    ]);
    let expected = json!([{"strings": strings, "on": 9_007_199_254_740_993_i64, "float": 0.1}]);
    let app = App::of(&[("a.yml", &expected[0].to_string().replace('\u{feff}', "\\uFEFF"))]);
    assert_eq!(
        app.documents(&json!([{"ytt": {}}, {"ytt": {}}, {"kbld": {}}, {"ytt": {}}, {"kbld": {}}])).await,
        expected
    );
}

#[tokio::test]
async fn files_as_editors_save_them_render_like_clean_ones() {
    let template = format!("{LOAD_DATA}first: #@ data.values.first\nlast: #@ data.values.last\ntext: |\n  a\n  b\n");
    let steps = json!([{"ytt": {"valuesFrom": [{"secretRef": {"name": "values"}}]}}, {"kbld": {}}]);
    let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let values = saved("# mine\nfirst: a\nlast: z\n---\n");
    let app = App::of(&[("a.yml", &saved(&template))]).secret("values", &[("values.yml", &values), ("empty", "")]);
    assert_eq!(app.documents(&steps).await, json!([{"first": "a", "last": "z", "text": "a\nb\n"}]));
}

#[tokio::test]
async fn the_first_line_of_an_error_stands_alone() {
    let app = App::of(&[("config/app.yml", "a: 1\nb: #@ 1 // 0\n")]);
    let error = app.fails(&json!([{"ytt": {"paths": ["config"]}}]), "ytt: app.yml:2: ").await.to_string();
    assert!(error.lines().next().unwrap().contains("division by zero") && error.contains("1 // 0"), "{error}");

    let error =
        app.fails(&json!([{"ytt": {"paths": ["config/ap.yml"]}}]), "ytt: path \"config/ap.yml\" is not among").await;
    assert!(error.to_string().ends_with("./config holds: app.yml"));
    for (steps, expected) in [
        (json!([]), "at least one step"),
        (json!([{}]), "exactly one kind"),
        (json!([{"ytt": {}, "kbld": {}}]), "exactly one kind"),
        (json!([{"kbld": {"paths": ["-"]}}]), "kbld: path \"-\" is the previous step's output, but this step is first"),
        (
            json!([{"kbld": {}}, {"kbld": {"paths": ["a/../.."]}}]),
            "kbld (step 2): path \"a/../..\" leaves the fetched files",
        ),
    ] {
        app.fails(&steps, expected).await;
    }
    let error = app.fails(&json!([{"ytt": {}}, {"jsonnet": {}}]), "jsonnet: this step is not supported").await;
    assert_eq!(error.kind(), ErrorKind::Unsupported);
}

#[tokio::test]
async fn the_log_has_what_templates_print_up_to_a_size() {
    let app = App::of(&[("a.yml", "#@ for i in range(5000):\n#@   print('line', i)\n#@ end\na: 1")]);
    let rendered = app.render(&json!([{"ytt": {}}])).await.unwrap();
    assert!(rendered.log().starts_with("line 0\nline 1\n") && rendered.log().len() < 17_000, "{}", rendered.log());
}
