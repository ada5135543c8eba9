//! Ten times the input should cost about ten times the time and memory: `cargo bench -p davit-ytt`.
//!
//! Each measurement is a process of its own, so that its peak memory is its own. That needs Linux's `/proc`.

use std::error::Error;
use std::process::Command;
use std::time::Instant;

use davit_ytt::{Cache, DataValues, File, Input, Limits};

const SMALL: usize = 5_000;
const ROUNDS: usize = 5;
const LOAD: &str = "#@ load('@ytt:overlay', 'overlay')\n#@ load('@ytt:data', 'data')\n";

/// Makes a template of the given size.
type Shape = fn(usize) -> String;

const SHAPES: &[(&str, Shape)] = &[
    ("documents", |n| each(n, |i| format!("---\nkind: ConfigMap\nmetadata:\n  name: #@ 'c{i}'\ndata: {{a: b}}\n"))),
    ("keys in a map", |n| each(n, |i| format!("key{i}: #@ {i}\n"))),
    ("keys in an overlay", |n| keys(n) + "#@overlay/match by=overlay.all\n---\n" + &keys(n)),
    ("keys in data values", |_| {
        "#@yaml/text-templated-strings\n---\n#@ for/end k in data.values:\n(@= k @): #@ data.values[k]\n".into()
    }),
    ("overlays on one document", |n| {
        keys(1)
            + &each(n, |i| format!("#@overlay/match by=overlay.all\n---\n#@overlay/match missing_ok=True\nkey{i}: 1\n"))
    }),
    ("overlays, one for each document", |n| {
        each(n, |i| format!("---\nname: d{i}\nv: 0\n"))
            + &each(n, |i| format!("#@overlay/match by=overlay.subset({{'name': 'd{i}'}})\n---\nv: 1\n"))
    }),
    ("array items matched by key", |n| {
        each(n, |i| format!("- {{name: d{i}, v: 0}}\n"))
            + "#@overlay/match by=overlay.all\n---\n"
            + &each(n, |i| format!("#@overlay/match by='name'\n- {{name: d{i}, v: 1}}\n"))
    }),
    ("loop turns, ten to a unit", |n| format!("#@ for/end i in range({n} * 10):\n- #@ 'item-{{}}'.format(i)\n")),
];

fn each(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(line).collect()
}

fn keys(count: usize) -> String {
    each(count, |i| format!("key{i}: {i}\n"))
}

fn peak_kib() -> Result<f64, Box<dyn Error>> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("no peak memory in /proc")?;
    Ok(line.trim_end_matches("kB").trim().parse()?)
}

/// Prints the milliseconds and the KiB that one render takes.
fn measure_here(shape: usize, size: usize) -> Result<(), Box<dyn Error>> {
    let (name, template) = SHAPES[shape];
    let input = |size| {
        let mut input = Input::default();
        input.files.push(File::new("t.yml", LOAD.to_owned() + &template(size)));
        input
            .data_values
            .extend(name.contains("data values").then(|| DataValues::file(File::new("values.yml", keys(size)))));
        input
    };
    let render = |input: &Input| davit_ytt::render(input, &Limits::default(), &Cache::new(0))?.to_yaml();
    render(&input(1))?;
    let (before, input, started) = (peak_kib()?, input(size), Instant::now());
    render(&input)?;
    println!("{} {}", started.elapsed().as_secs_f64() * 1000.0, peak_kib()? - before);
    Ok(())
}

/// The least of several rounds.
fn measure(shape: usize, size: usize) -> Result<(f64, f64), Box<dyn Error>> {
    let mut least = (f64::MAX, f64::MAX);
    for _ in 0..ROUNDS {
        let output = Command::new(std::env::current_exe()?).args([shape.to_string(), size.to_string()]).output()?;
        let text = String::from_utf8(output.stdout)?;
        let (time, memory) =
            text.trim().split_once(' ').ok_or_else(|| String::from_utf8_lossy(&output.stderr).into_owned())?;
        least = (least.0.min(time.parse()?), least.1.min(memory.parse()?));
    }
    Ok(least)
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if let [shape, size] = &arguments[..] {
        return measure_here(shape.parse()?, size.parse()?);
    }
    if arguments != ["--bench"] {
        return Ok(());
    }
    println!("| Input | Time, {SMALL} | Time, {} | Ratio | Memory, {SMALL} | Memory, {0} | Ratio |", SMALL * 10);
    for (shape, (name, _)) in SHAPES.iter().enumerate() {
        let (small, large) = (measure(shape, SMALL)?, measure(shape, SMALL * 10)?);
        let time = format!("{:.1} ms | {:.0} ms | {:.1}", small.0, large.0, large.0 / small.0);
        println!(
            "| {name} | {time} | {:.1} MiB | {:.0} MiB | {:.1} |",
            small.1 / 1024.0,
            large.1 / 1024.0,
            large.1 / small.1
        );
    }
    Ok(())
}
