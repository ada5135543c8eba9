//! kbld without a registry. The expected strings are those that kbld 0.42 gave.

use serde_json::{Value, json};

use crate::support::{App, DIGEST};

const CONFIG: &str = "apiVersion: kbld.k14s.io/v1alpha1\nkind: Config";

/// `$D` stands for a digest, in the input and in the result.
async fn kbld(input: &str) -> Value {
    let documents = App::of(&[("in.yml", &input.replace("$D", DIGEST))]).documents(&json!([{"kbld": {}}])).await;
    serde_json::from_str(&documents.to_string().replace(DIGEST, "$D")).unwrap()
}

pub fn annotation(object: &Value) -> &str {
    object["metadata"]["annotations"]["kbld.k14s.io/images"].as_str().unwrap()
}

#[tokio::test]
async fn digests_are_spelled_out_and_have_no_origins() {
    let out =
        kbld("a: [{image: web@$D}, {image: 'docker.io/x/y:1@$D'}, {image: localhost/z@$D}, {image: [web]}]\n---\nb: 1")
            .await;
    let images = Vec::from_iter(out[0]["a"].as_array().unwrap().iter().map(|item| item["image"].clone()));
    let hub = |name| json!(format!("index.docker.io/{name}@$D"));
    assert_eq!(images, [hub("library/web"), hub("x/y"), hub("localhost/z"), json!(["web"])]);
    assert_eq!(annotation(&out[0]), "null\n");
    assert_eq!(out[1], json!({"b": 1}));
}

#[tokio::test]
async fn a_lock_replaces_exactly_its_ids_and_keeps_their_origins() {
    let out = kbld(
        r#"
metadata: {annotations: {kept: x, kbld.k14s.io/images: old}}
containers: [{image: "web:1"}, {image: db}, {image: "web:1"}]
---
apiVersion: imgpkg.carvel.dev/v1alpha1
kind: ImagesLock
images:
- image: r.example/web@$D
  annotations:
    kbld.carvel.dev/id: web:1
    kbld.carvel.dev/origins: "- resolved: {url: 'web:1', tag: '1', unknown: 1}\n- git: {sha: abc}"
- {image: "db:2@$D", annotations: {kbld.carvel.dev/id: db, kbld.carvel.dev/origins: "- preresolved: {url: index.docker.io/library/db@$D}"}}
- {image: later@$D, annotations: {kbld.carvel.dev/id: db, kbld.carvel.dev/origins: "null\n"}}
- {image: no-id@$D}
"#,
    )
    .await;
    assert_eq!(out.as_array().unwrap().len(), 1);
    assert_eq!(out[0]["containers"][2]["image"], "r.example/web@$D");
    assert_eq!(out[0]["metadata"]["annotations"]["kept"], "x");
    let expected = r#"- origins:
  - preresolved:
      url: index.docker.io/library/db@$D
  url: index.docker.io/library/db@$D
- origins:
  - resolved:
      tag: "1"
      url: web:1
  - git:
      dirty: false
      remoteURL: ""
      sha: abc
  - preresolved:
      url: r.example/web@$D
  url: r.example/web@$D
"#;
    assert_eq!(annotation(&out[0]), expected);
}

#[tokio::test]
async fn the_first_matching_override_wins() {
    let out = kbld(&format!(
        "a: [{{image: 'r.io:5/i:1'}}, {{image: 'r.io:5/i@$D'}}, {{image: 'j:1'}}]\n---\n{CONFIG}\nsources: null\noverrides:
- {{image: 'j:2', imageRepo: j, newImage: wrong, preresolved: true}}
- {{imageRepo: 'r.io:5/i', newImage: any text, preresolved: true}}
- {{image: 'r.io:5/i:1', newImage: wrong, preresolved: true}}
- {{image: 'j:1', newImage: k@$D}}"
    ))
    .await;
    assert_eq!(
        out[0]["a"],
        json!([{"image": "any text"}, {"image": "any text"}, {"image": "index.docker.io/library/k@$D"}])
    );
}

#[tokio::test]
async fn search_rules_find_and_exempt_strings() {
    let out = kbld(&format!(
        "key: a@$D\nvalues: [b@$D, 'c:1@$D', a@$D]\npath: [{{all: a@$D}}, [a@$D, a@$D]]\nskip: {{image: no way}}
---\n{CONFIG}\nsearchRules:
- {{keyMatcher: {{name: key}}, updateStrategy: {{none: {{}}}}}}
- valueMatcher: {{image: b@$D}}
- valueMatcher: {{imageRepo: c}}
- keyMatcher: {{path: [path, {{allIndexes: true}}, all]}}
- keyMatcher: {{path: [path, {{index: 1}}, {{index: 0}}]}}
- {{keyMatcher: {{path: [skip, image]}}, updateStrategy: {{none: {{}}}}}}
---\napiVersion: kbld.k14s.io/v1alpha1\nkind: ImageKeys\nkeys: [key]"
    ))
    .await;
    let [a, b, c] = ["a", "b", "c"].map(|name| format!("index.docker.io/library/{name}@$D"));
    assert_eq!(out[0]["key"], a);
    assert_eq!(out[0]["values"], json!([b, c, "a@$D"]));
    assert_eq!(out[0]["path"], json!([{"all": a}, [a, "a@$D"]]));
    assert_eq!(out[0]["skip"]["image"], "no way");
}

#[tokio::test]
async fn documents_in_strings_are_written_as_kbld_writes_them() {
    let long = "aaa bbb ccc ddd eee fff ggg hhh iii jjj kkk lll mmm nnn ooo ppp qqq rrr sss";
    let nested = json!([
        {"json": r#"{"z": 1.0, "image": "other", "o": "a<b", "pic": "web"}"#},
        {"yaml": format!("# c\nz: 'yes'\npic: web\nlong: {long} ttt\na10: 1\na9: [{{t: \"x\\ny\\n\"}}]\nB: 1\n_c: 1\n---\n---\nb: []\n")},
        {"yaml": r#"{"pic": "web"}"#},
        {"json": "pic: web", "yaml": "pic: ["},
    ]);
    let inner = "{searchRules: [{keyMatcher: {name: pic}}]}";
    let out = kbld(&format!(
        "nested: {nested}\n---\n{CONFIG}\noverrides: [{{image: web, newImage: new, preresolved: true}}]\nsearchRules:
- {{keyMatcher: {{name: json}}, updateStrategy: {{json: {inner}}}}}
- {{keyMatcher: {{name: yaml}}, updateStrategy: {{yaml: {inner}}}}}"
    ))
    .await;
    let expected = json!([
        {"json": r#"{"image":"other","o":"a\u003cb","pic":"new","z":1}"#},
        {"yaml": format!("---\n_c: 1\nB: 1\na9:\n- t: |\n    x\n    y\na10: 1\nlong: {long}\n  ttt\npic: new\nz: \"yes\"\n---\nb: []\n")},
        {"yaml": r#"{"pic":"new"}"#},
        nested[3],
    ]);
    assert_eq!(out[0]["nested"], expected);
    assert_eq!(annotation(&out[0]), "- origins:\n  - preresolved:\n      url: new\n  url: new\n");
}

#[tokio::test]
async fn a_rewritten_document_keeps_its_data() {
    use proptest::prelude::*;
    use proptest::strategy::ValueTree;

    let text = || "(word|longer-word|yes|1| | |  |: |#|'|\"|\\\\|\n|\t|é){0,60}";
    let leaf = prop_oneof![text().prop_map(Value::from), any::<i32>().prop_map(Value::from), Just(Value::Null)];
    let tree = leaf.prop_recursive(4, 24, 4, move |inner| {
        let map = prop::collection::btree_map(text(), inner.clone(), 0..4).prop_map(|map| json!(map));
        prop_oneof![prop::collection::vec(inner, 0..4).prop_map(Value::from), map]
    });
    let mut runner = proptest::test_runner::TestRunner::deterministic();
    let documents = Vec::from_iter((0..300).map(|_| json!({"root": tree.new_tree(&mut runner).unwrap().current()})));
    let input = json!({"all": Vec::from_iter(documents.iter().map(|document| json!({"yaml": format!("{document} # not JSON")})))});
    let rule = "{keyMatcher: {name: yaml}, updateStrategy: {yaml: {}}}";
    let out = kbld(&format!("{input}\n---\n{CONFIG}\nsearchRules: [{rule}]")).await;
    for (index, document) in documents.iter().enumerate() {
        let written = out[0]["all"][index]["yaml"].as_str().unwrap();
        let read = davit_yaml::parse(written.as_bytes(), &Default::default()).unwrap();
        assert!(written.starts_with("---\nroot:") && read[0].to_json().unwrap() == *document, "{written}");
    }
}

#[tokio::test]
async fn lists_are_flattened_and_bad_annotations_dropped() {
    let item = "{image: r.io/a@$D, metadata: {annotations: {bad: true, good: x}}}";
    let out = kbld(&format!("kind: List\nitems: [{item}, {{kind: B}}]\n---\nkind: List\nitems: []\n---\n{{}}")).await;
    let annotations = json!({"good": "x", "kbld.k14s.io/images": "null\n"});
    assert_eq!(out, json!([{"image": "r.io/a@$D", "metadata": {"annotations": annotations}}, {"kind": "B"}]));
}

#[tokio::test]
async fn a_directory_gives_its_yaml_and_json_files() {
    let app =
        App::of(&[("d/z.yaml", "z: 1"), ("d/sub/b.yml", "b: 1"), ("d/sub.json", r#"{"a": 1}"#), ("d/t.txt", "t: 1")]);
    let documents = app.documents(&json!([{"kbld": {"paths": ["d", "d/t.txt"]}}])).await;
    assert_eq!(documents, json!([{"a": 1}, {"b": 1}, {"z": 1}, {"t": 1}]));
}

#[tokio::test]
async fn bad_input_is_named() {
    for (input, expected) in [
        ("image: Not An Image".to_owned(), "kbld: cannot resolve \"Not An Image\": not a valid image reference"),
        ("image: u:hunter2@r.example/x".to_owned(), "kbld: cannot resolve \"r.example/x\": not a valid"),
        ("a: 1\n---\n- b".to_owned(), "kbld: in.yml: document 2: expected a mapping"),
        ("a: 1\nb: c: d".to_owned(), "kbld: in.yml: line 2"),
        (format!("image: web\n---\n{CONFIG}\nsources: [{{image: web, path: .}}]"), "building is disabled"),
        (format!("{CONFIG}\noverrides: [{{image: web}}]"), "overrides[0]: needs newImage"),
        (format!("{CONFIG}\nsearchRules: [{{}}]"), "searchRules[0]: needs keyMatcher or valueMatcher"),
        (format!("{CONFIG}\nminimumRequiredVersion: 99.0.0"), "requires kbld 99.0.0"),
        ("{apiVersion: imgpkg.carvel.dev/v1alpha1, kind: ImagesLock, images: [{image: web, annotations: {kbld.carvel.dev/id: web}}]}".to_owned(), "no valid digest"),
    ] {
        App::of(&[("in.yml", &input)]).fails(&json!([{"kbld": {}}]), expected).await;
    }
}
