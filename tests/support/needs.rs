//! For tests that need more than Rust. Each test crate that has some includes this file by its path.

use std::io::Write;

/// Fails unless ignored tests are being run. So plain `cargo test` finds a test that lacks its `#[ignore]`, even on a
/// machine that has all that the test needs.
#[track_caller]
pub fn assert_ignored() {
    let runs_ignored = std::env::args().any(|arg| arg == "--ignored" || arg == "--include-ignored");
    assert!(runs_ignored, r#"this test needs more than Rust: mark it #[ignore = "needs ...: run hack/test"]"#);
}

/// Says that the test is skipped for want of `what`. In CI nothing may be missing.
#[track_caller]
pub fn skip(what: &str) {
    assert!(std::env::var_os("CI").is_none(), "CI needs {what}");
    let thread = std::thread::current();
    // The test runner would hide what `eprintln!` writes.
    let _ = writeln!(std::io::stderr(), "skipped: {} needs {what}", thread.name().unwrap_or("a test"));
}
