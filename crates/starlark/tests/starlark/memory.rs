use davit_starlark::{Limit, Value};
use davit_yaml::Text;

use crate::{run, run_with};

#[test]
fn garbage_does_not_count_towards_the_limit() {
    let code = "for i in range(2000):\n x = ['a' * 10000, {i: [i] * 100}]\nend\nresult = len(x[0])";
    assert_eq!(run(code).unwrap(), "10000");
}

#[test]
fn what_is_kept_counts() {
    for item in ["'a' * 10000", "[i] * 100", "{n: n for n in range(20)}"] {
        let error = run(&format!("kept = [{item} for i in range(2000)]")).unwrap_err();
        assert_eq!(error.limit(), Some(Limit::Memory), "{item}");
    }
}

#[test]
fn cycles_are_freed_with_the_interpreter() {
    let cycles = [
        "x = [held]\nx.append(x)",
        "x = {1: held}\nx[2] = x",
        "def f(): return held",
        "def make(kept):\n def again(): return again, kept\nend\nmake(held)",
        "x = [held]\nx.append(x.append)\nfail('stop')",
    ];
    for cycle in cycles {
        let held = Text::from("long enough to be on the heap");
        let outcome = run_with(&format!("load('host', 'held')\n{cycle}"), Value::String(held.clone()));
        assert_eq!((held.holders(), outcome.is_err()), (1, cycle.contains("fail")), "{cycle}");
    }
}
