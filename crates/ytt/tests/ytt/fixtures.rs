//! Runs the cases in `fixtures/`. Each output there is also what ytt 0.48 gives, and each error is one in ytt too,
//! apart from what later releases added: `escape_html`, validations in OpenAPI, and their version numbers.
//!
//! A case starts with `====` and its flags. Then comes the template `t.yml`, or files that each start with
//! `>> path`; one whose path starts with `/` is there for a flag to name. It ends with `=> output` or `=> error`,
//! and the output or the first line of the error.

use davit_ytt::{Cache, DataValues, File, Input, Limits, Mode, sort_directory};

fn read_input(flags: &str, body: &str) -> Input {
    let body = if body.starts_with(">> ") { format!("\n{body}") } else { format!("\n>> t.yml\n{body}") };
    let file = |section: &str| {
        let (path, content) = section.split_once('\n').unwrap_or((section, ""));
        File::new(path, format!("{content}\n"))
    };
    let (named, files): (Vec<_>, _) =
        body.split("\n>> ").skip(1).map(file).partition(|file| file.path().starts_with('/'));
    let mut input = Input::default();
    input.files = files;
    sort_directory(&mut input.files);
    let mut flags = flags.split_whitespace();
    while let Some(flag) = flags.next() {
        let mut pair =
            || flags.next().and_then(|pair| pair.split_once('=')).map(|(key, text)| (key, text.to_owned())).unwrap();
        match flag {
            "--strict" => input.options.strict = true,
            "--ignore-unknown-comments" => input.options.ignore_unknown_comments = true,
            "--implicit-map-key-overrides" => input.options.implicit_map_key_overrides = true,
            "--dangerous-data-values-disable-validation" => input.options.skip_validation = true,
            "--data-values-inspect" => input.options.mode = Mode::DataValues,
            "--openapi" => input.options.mode = Mode::OpenApiSchema,
            "--json" => {}
            "-v" | "--data-value-yaml" => {
                let (key, text) = pair();
                input.data_values.push(if flag == "-v" {
                    DataValues::string(key, text)
                } else {
                    DataValues::yaml(key, text)
                });
            }
            "--data-values-file" => input.data_values.push(DataValues::file(named[0].clone())),
            "--file-mark" => input.file_marks.push(flags.next().unwrap().parse().unwrap()),
            _ => panic!("unknown flag {flag}"),
        }
    }
    input
}

fn check(fixture: &str) {
    let (cache, mut failures) = (Cache::default(), Vec::new());
    for case in format!("\n{fixture}").split("\n====").skip(1) {
        let (flags, rest) = case.split_once('\n').unwrap();
        let (body, expected) = rest.split_once("\n=> ").unwrap();
        let input = read_input(flags, body);
        // The second render comes from the cache.
        for _ in 0..2 {
            let output = davit_ytt::render(&input, &Limits::default(), &cache);
            let found = match output
                .and_then(|output| if flags.contains("--json") { output.to_json() } else { output.to_yaml() })
            {
                Ok(text) => format!("output\n{text}"),
                Err(error) => format!("error\n{}", error.to_string().lines().next().unwrap()),
            };
            if found.trim_end_matches('\n') != expected.trim_end_matches('\n') {
                failures.push(format!("===={case}\n=> found {found}"));
                break;
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

macro_rules! fixtures {
    ($($name:ident),+) => {$(
        #[test]
        fn $name() {
            check(include_str!(concat!("fixtures/", stringify!($name), ".txt")));
        }
    )+};
}

fixtures!(
    data_values,
    expressions,
    files,
    libraries,
    modules,
    overlays,
    schemas,
    strict,
    templates,
    text_templates,
    yaml
);
