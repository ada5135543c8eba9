//! Renders that share a memory budget.

use davit_fetch::memory::Pool;
use davit_template::ErrorKind;
use serde_json::json;

use crate::helm::{chart, helm};
use crate::support::{App, renderer};

const MIB: usize = 1 << 20;

#[tokio::test]
async fn renders_that_do_not_fit_together_all_give_their_own_output() {
    let pool = Pool::new(16 * MIB);
    let shared = renderer(|settings| settings.memory = pool.clone());
    // A template may catch its own errors, and must not see the shortage.
    let code =
        "#@ load('@ytt:assert', 'assert')\n#@ held, error = assert.try_to(lambda: ['x' * 100000 for _ in range(40)])\n";
    let render = async |number: usize| {
        let text = format!("{code}#@ pause = [0 for _ in range(5000)]\nsum: #@ len(held or []) + {number}");
        let app = App { renderer: shared.clone(), ..App::of(&[("a.yml", &text)]) };
        assert_eq!(app.documents(&json!([{"ytt": {}}, {"kbld": {}}])).await, json!([{"sum": 40 + number}]));
    };
    futures::future::join_all((0..8).map(render)).await;
    assert_eq!(pool.usage(), (0, 0));
}

#[tokio::test]
#[ignore = "needs helm: run hack/test"]
async fn a_render_that_can_never_fit_says_so_whichever_step_it_is() {
    let list = format!("a: [{}]", "0,".repeat(400_000));
    let cases = [
        (Some(App::of(&[("a.yml", "a: #@ len('x' * 60000000)")])), json!([{"ytt": {}}])),
        (Some(App::of(&[("a.yml", &list)])), json!([{"ytt": {}}])),
        (Some(App::of(&[("a.yml", &list)])), json!([{"kbld": {"paths": ["a.yml"]}}])),
        (chart("{{ repeat 200000000 \"a\" | len }}{{ range until 3000000 }}{{ end }}", &[]), helm(json!({}))),
    ];
    for (app, steps) in cases {
        let Some(mut app) = app else { continue };
        app.renderer = renderer(|settings| settings.memory = Pool::new(128 * MIB));
        assert_eq!(app.fails(&steps, "the controller's budget allows it 96 MiB").await.kind(), ErrorKind::Limit);
    }
}
