use davit_ytt::{Cache, File, Input, Limits};

/// Renders one file under small limits. It may fail, but not panic, hang or put out what cannot be written.
pub fn render(path: &str, content: Vec<u8>) {
    let mut limits = Limits::default();
    (limits.steps, limits.memory_bytes, limits.output_bytes, limits.alias_nodes) = (20_000, 8 << 20, 1 << 20, 2_000);
    let mut input = Input::default();
    // With a secret present, each error goes through redaction too.
    input.files = vec![File::new(path, content), File::new("secret.conf", "key: value").secret()];
    if let Ok(output) = davit_ytt::render(&input, &limits, &Cache::new(0)) {
        if let Err(error) = output.to_yaml() {
            assert!(error.to_string().contains("output limit"), "{error}");
        }
    }
}
