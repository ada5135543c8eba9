use std::fs;
use std::path::Path;

use clap::Parser;

use super::Cli;

const SHOW_VALUES: &str = "#@ load('@ytt:data', 'data')\n--- #@ data.values\n";

fn directory(files: &[(&str, &str)]) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    for (path, content) in files {
        let path = directory.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    directory
}

/// `~` in a flag stands for the directory.
fn run(directory: &Path, flags: &str) -> Result<(), String> {
    let flags = flags.split(' ').map(|flag| flag.replace('~', directory.to_str().unwrap()));
    let cli = Cli::try_parse_from(["ytt".to_owned()].into_iter().chain(flags)).map_err(|error| error.to_string())?;
    super::render(&cli.args).map_err(|error| error.to_string())
}

#[test]
fn value_flags_apply_in_ytts_order_and_directories_give_their_data_files() {
    let files = [
        ("c/t.yml", SHOW_VALUES),
        ("v/1.yml", "{a: 1, b: 1, c: 1}"),
        ("v/2.json", "{\"b\": 2}"),
        ("v/doc/notes.md", "["),
    ];
    let root = directory(&files);
    let flags = "template -f~/c --data-value-yaml c=[3] -v c=2 --data-value-file d=~/v/doc/notes.md --data-values-file ~/v --strict=false";
    run(root.path(), &format!("{flags} --output-files ~/out")).unwrap();
    assert_eq!(fs::read_to_string(root.path().join("out/t.yml")).unwrap(), "a: 1\nb: 2\nc:\n- 3\nd: '['\n");
}

#[test]
fn a_link_is_followed_only_when_allowed() {
    let root = directory(&[("c/t.yml", "a: 1"), ("elsewhere/u.yml", "b: 1")]);
    std::os::unix::fs::symlink(root.path().join("elsewhere/u.yml"), root.path().join("c/u.yml")).unwrap();
    assert!(run(root.path(), "-f ~/c --output-files ~/out").unwrap_err().contains("--allow-symlink-destination"));
    run(root.path(), "-f ~/c --output-files ~/out --allow-symlink-destination ~/elsewhere").unwrap();
    assert_eq!(fs::read_to_string(root.path().join("out/u.yml")).unwrap(), "b: 1\n");
}

#[test]
fn a_directory_is_emptied_only_for_a_render_that_can_be_written() {
    let root = directory(&[("t.yml", "a: 1"), ("bad.yml", "a: #@ 1 // 0"), ("out/old.yml", "")]);
    let emptied = |flags| run(root.path(), &format!("{flags} --dangerous-emptied-output-directory ~/out"));
    for flags in ["-f ~/bad.yml", "-f ../t.yml=~/t.yml", "-f ~/t.yml -f ~/t.yml"] {
        assert!(emptied(flags).is_err() && root.path().join("out/old.yml").exists(), "{flags}");
    }
    emptied("-f ~/t.yml").unwrap();
    assert!(root.path().join("out/t.yml").exists() && !root.path().join("out/old.yml").exists());
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    let root = directory(&[("t.yml", "#@ while True:\n#@ end")]);
    for (flags, named) in [
        ("--bulk-out", "--bulk-out"),
        ("-o pos", "pos"),
        ("-v key", "key=value"),
        ("--limit steps=99", "step limit of 99"),
    ] {
        assert!(run(root.path(), &format!("-f ~/t.yml {flags}")).unwrap_err().contains(named), "{flags}");
    }
}
