//! What holds for any program that a step runs.

use std::net::TcpListener;
use std::path::Path;
use std::time::Duration;

use davit_template::{ErrorKind, Settings};
use serde_json::json;

use crate::helm::{chart, helm};
use crate::support::{App, renderer};

const ENDLESS: &str = "{{ range until 100000 }}{{ range until 100000 }}{{ end }}{{ end }}";

fn is_empty(dir: &Path) -> bool {
    dir.read_dir().unwrap().next().is_none()
}

fn has_process_in(dir: &Path) -> bool {
    let mut working_dirs =
        Path::new("/proc").read_dir().unwrap().filter_map(|it| it.ok()?.path().join("cwd").read_link().ok());
    working_dirs.any(|cwd| cwd.starts_with(dir))
}

#[tokio::test]
async fn a_missing_program_is_named_and_other_steps_go_on() {
    let mut app = App::of(&[("a.yml", "a: 1")]);
    app.renderer = renderer(|settings| settings.program_dirs.clear());
    for (kind, program) in [("helmTemplate", "helm"), ("cue", "cue")] {
        let error = app.fails(&json!([{kind: {}}]), &format!("{kind}: the program `{program}` is not installed")).await;
        assert_eq!(error.kind(), ErrorKind::Program);
    }
    assert_eq!(app.documents(&json!([{"ytt": {}}])).await, json!([{"a": 1}]));
}

#[tokio::test]
#[ignore = "needs helm: run hack/test"]
async fn time_memory_and_output_are_limited_and_nothing_is_left() {
    type Case = (&'static str, &'static str, fn(&mut Settings));
    let cases: [Case; 3] = [
        (ENDLESS, "time limit", |it| it.limits.time = Duration::from_millis(500)),
        ("{{ repeat 400000000 \"a\" | len }}", "memory limit", |it| it.limits.memory_bytes = 64 << 20),
        ("{{ repeat 1000000 \"a\" }}", "output limit", |it| it.limits.output_bytes = 1000),
    ];
    for (template, expected, limit) in cases {
        let (Some(mut app), scratch) = (chart(template, &[]), tempfile::tempdir().unwrap()) else { return };
        app.renderer = renderer(|settings| {
            limit(settings);
            settings.scratch_dir = scratch.path().into();
        });
        assert_eq!(app.fails(&helm(json!({})), expected).await.kind(), ErrorKind::Limit);
        assert!(is_empty(scratch.path()) && !has_process_in(scratch.path()));
    }
}

#[tokio::test]
#[ignore = "needs helm: run hack/test"]
async fn dropping_the_render_kills_the_program() {
    let (Some(mut app), scratch) = (chart(ENDLESS, &[]), tempfile::tempdir().unwrap()) else { return };
    app.renderer = renderer(|settings| settings.scratch_dir = scratch.path().into());
    let until = async |holds: &dyn Fn() -> bool| {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let (steps, started) = (helm(json!({})), || has_process_in(scratch.path()));
    tokio::select! {
        result = app.render(&steps) => panic!("it ended: {result:?}"),
        () = until(&started) => {}
    }
    let gone = || is_empty(scratch.path()) && !started();
    tokio::time::timeout(Duration::from_secs(30), until(&gone)).await.unwrap();
}

#[tokio::test]
#[ignore = "needs helm: run hack/test"]
async fn a_schema_reaches_neither_the_network_nor_other_files() {
    let (listener, dir) = (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
    listener.set_nonblocking(true).unwrap();
    std::fs::write(dir.path().join("outside.json"), "{}").unwrap();
    for url in [
        format!("http://{}/a.json", listener.local_addr().unwrap()),
        format!("file://{}/outside.json", dir.path().display()),
    ] {
        let Some(app) = chart("{}", &[("values.schema.json", &json!({"$ref": url}).to_string())]) else { return };
        match app.render(&helm(json!({}))).await {
            Ok(rendered) => {
                let warning = if url.starts_with("file") { "without Landlock" } else { "refers to a URL" };
                assert!(rendered.log().contains(warning), "{url} was read")
            }
            Err(error) => {
                assert!(url.starts_with("file") && error.to_string().contains("permission denied"), "{error}")
            }
        }
    }
    assert!(listener.accept().is_err());
}
