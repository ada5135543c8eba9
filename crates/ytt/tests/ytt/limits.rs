use std::time::Duration;

use davit_ytt::{Cache, Input, Limit, Limits};

use crate::{input, template};

fn small() -> Limits {
    let mut limits = Limits::default();
    (limits.steps, limits.memory_bytes, limits.output_bytes) = (1_000_000, 8 << 20, 1 << 20);
    limits
}

/// Each `;` starts a line of code, and each `|` a line of YAML.
fn code(lines: &str) -> Input {
    template(&format!("#@ {}", lines.replace("; ", "\n#@ ").replace(" | ", "\n")))
}

/// Renders from a thread with almost no stack.
fn outcome(input: &Input, limits: &Limits) -> Result<(), davit_ytt::Error> {
    let render = || davit_ytt::render(input, limits, &Cache::new(0)).map(drop);
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(64 << 10).spawn_scoped(scope, render).unwrap().join().unwrap()
    })
}

fn assert_stops(limit: Limit, programs: &[&str]) {
    for program in programs {
        let error = outcome(&code(program), &small()).expect_err(program);
        assert_eq!(error.limit(), Some(limit), "{program}: {error}");
        assert!(error.to_string().contains(&format!("{limit} limit")));
    }
}

const DOUBLED_LIST: &str = "x = [1]; for i in range(60):; x = [x, x]; end";
const DOUBLED_FRAGMENT: &str = "def f(v): | a: #@ v | b: #@ v; end; x = 1; for i in range(60):; x = f(x); end";

#[test]
fn endless_work_stops_at_the_step_limit() {
    assert_stops(
        Limit::Steps,
        &[
            "for i in range(1000000000):; for j in range(1000000000):; end; end",
            "while True:; end",
            "all(range(1, 2000000000))",
            "max(range(2000000000))",
            "s = 'a' * 100000; while True:; s.upper(); end",
            "while True:; assert.try_to(lambda: 1 // 0); end",
            "assert.try_to(lambda: all(range(1, 2000000000)))",
            "regexp.match('[01]*1[01]{999}x', '1' * 100000)",
            "x = (1,); for i in range(60):; x = (x, x); end; {x: 1}",
            &format!("{DOUBLED_LIST}; x == x"),
            &format!("{DOUBLED_LIST}; str(x)"),
            &format!("{DOUBLED_FRAGMENT}; overlay.subset(x)(0, x, x)"),
        ],
    );
}

#[test]
fn large_values_are_refused_before_they_are_allocated() {
    assert_stops(
        Limit::Memory,
        &[
            "'x' * 10000000000",
            "[1] * 2000000000",
            "list(range(2000000000))",
            "s = 'a'; while True:; s += s; end",
            "s = 'a' * 100000; s.join([s] * 1000)",
            "s = 'a' * 100000; s.replace('', s)",
            "('{0}' * 1000).format('a' * 100000)",
            "('%s' * 1000) % (('a' * 100000,) * 1000)",
            "regexp.replace('a', 'a' * 1000, 'b' * 100000)",
            "json.decode('[' + '{},' * 100000 + '1]')",
            "while True: | - 1; end",
            &format!("{DOUBLED_LIST} | a: #@ x"),
        ],
    );
}

#[test]
fn shared_subtrees_cannot_outgrow_the_output_limit() {
    let uses = [" | c: #@ x", "; yaml.encode(x)", "; json.encode(x)"].map(|usage| format!("{DOUBLED_FRAGMENT}{usage}"));
    assert_stops(Limit::Output, &uses.each_ref().map(String::as_str));
    assert_stops(Limit::Output, &["s = 'a' * 100000 | a: #@ [s] * 100"]);
}

#[test]
fn deep_code_and_cyclic_values_stop_at_the_depth_limit() {
    let nested =
        ["(", "[", "-", "not ", "lambda: ", "1 if 1 else ", "if 1:; "].map(|opening| opening.repeat(20_000) + "1");
    assert_stops(Limit::Depth, &nested.each_ref().map(String::as_str));
    assert_stops(
        Limit::Depth,
        &["x = []; x.append(x); x == x", "x = {}; x[1] = x | a: #@ x", "yaml.decode('[' * 100000)"],
    );
}

#[test]
fn recursion_stops_at_the_call_depth_limit() {
    assert_stops(Limit::CallDepth, &["def f(): return f(); f()", "def f(x): return sorted([1], key=f); f(1)"]);
}

#[test]
fn the_stack_holds_whatever_the_limits_allow() {
    let mut limits = Limits::default();
    (limits.depth, limits.call_depth) = (usize::MAX, usize::MAX);
    let deep = "x = 1; for i in range(990):; x = {'a': x}; end";
    let uses = "str(x), x == x, yaml.decode(yaml.encode(x)), json.encode(x), toml.encode(x), overlay.apply(x, x)";
    let (open, close) = ("[".repeat(980), "]".repeat(980));
    let recur = code(&format!("{deep}; def f(n): return {open}({uses}) if n % 16 == 0 else 0, f(n + 1){close}; f(1)"));
    assert_eq!(outcome(&recur, &limits).unwrap_err().limit(), Some(Limit::CallDepth));
}

#[test]
fn values_of_any_depth_are_freed() {
    let mut limits = Limits::default();
    limits.depth = 10;
    for wrap in
        ["[x]", "{1: x}", "(lambda y: lambda: y)(x)", "struct.make(a=x)", "[x].append", "overlay.not_op(x)", "f(x)"]
    {
        let program = format!("def f(v): | a: #@ v; end; x = 1; for i in range(100000):; x = {wrap}; end; x = None");
        assert!(outcome(&code(&program), &limits).is_ok(), "{wrap}");
    }
}

#[test]
fn aliases_and_time_are_limits_too() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(10));
    let aliases = input(&[("t.yml", &format!("a0: &a0 x\n{}", (1..=6).map(level).collect::<String>()))]);
    assert_eq!(outcome(&aliases, &small()).unwrap_err().limit(), Some(Limit::Aliases));
    let mut limits = Limits::default();
    limits.time = Duration::ZERO;
    assert_eq!(outcome(&code("while True:; end"), &limits).unwrap_err().limit(), Some(Limit::Time));
}

#[test]
fn a_file_that_loads_itself_is_an_error() {
    let error = outcome(&input(&[("a.star", "load('a.star', 'x')")]), &small()).unwrap_err();
    assert!(error.to_string().contains("cycle in load graph"));
}

/// Steps stand in for time: quadratic work on these inputs would need millions.
#[test]
fn overlays_take_steps_in_proportion_to_their_number() {
    let each = "for i in range(2000):";
    for program in [
        format!(
            "{each} | --- | name: #@ i; end; {each} | #@overlay/match by=overlay.subset({{'name': i}}) | --- | name: #@ -i; end"
        ),
        format!(
            "x = 1 | l:; {each} | - k: #@ i; end | #@overlay/match by=overlay.all | --- | l:; {each} | #@overlay/match by='k' | #@overlay/remove | - k: #@ i; end"
        ),
        format!("{each} | _: #@ template.replace({{i: 1}}); end"),
    ] {
        assert!(outcome(&code(&program), &small()).is_ok(), "{program}");
    }
}

#[test]
fn a_search_is_charged_only_up_to_its_match() {
    for (start, search, last) in [(-1, "find(',', at + 1)", 19_999), (20_000, "rfind(',', 0, at)", 1)] {
        let walk = format!("s = 'a,' * 10000; at = {start}; for i in range(10000):; at = s.{search}; end");
        outcome(&code(&format!("{walk}; assert.equals(at, {last})")), &small()).unwrap();
    }
}
