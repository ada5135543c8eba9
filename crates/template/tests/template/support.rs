use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use davit_api::{Content, Inputs, Reference};
use davit_fetch::{Fetched, Fetcher, File, TreeBuilder};
use davit_template::{Context, Error, Rendered, Renderer, Settings};
use serde_json::{Value, json};

pub const LOAD_DATA: &str = "#@ load('@ytt:data', 'data')\n";
pub const DIGEST: &str = "sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa";

/// Everything that a render reads but its steps.
pub struct App {
    pub renderer: Renderer,
    pub fetched: Fetched,
    pub inputs: Inputs,
    pub context: Context,
    /// Of the values, or null.
    pub schema: Value,
}

pub fn renderer(change: impl FnOnce(&mut Settings)) -> Renderer {
    let mut settings = Settings::default();
    change(&mut settings);
    // Should a fault send a look-up to a public registry, it ends at this listener, which never answers.
    static SINK: std::sync::LazyLock<TcpListener> =
        std::sync::LazyLock::new(|| TcpListener::bind("127.0.0.1:0").unwrap());
    let mut network = davit_fetch::Settings::default();
    network.https_proxy = Some(format!("http://{}", SINK.local_addr().unwrap()));
    Renderer::new(settings, Fetcher::new(network).unwrap())
}

pub fn tree(files: &[(&str, &str)]) -> Fetched {
    let mut tree = TreeBuilder::default();
    for (path, content) in files {
        let file =
            if path.starts_with("secret") { File::secret(content.to_string()) } else { File::new(content.to_string()) };
        tree.add_file(path.to_string(), file);
    }
    tree.build().into()
}

impl App {
    /// A file whose path starts with `secret` is marked so.
    pub fn of(files: &[(&str, &str)]) -> Self {
        Self {
            renderer: renderer(|_| ()),
            fetched: tree(files),
            inputs: Inputs::default(),
            context: Context::default(),
            schema: Value::Null,
        }
    }

    pub fn secret(self, name: &str, data: &[(&str, &str)]) -> Self {
        self.with(Reference::Secret(name.into()), data)
    }

    pub fn config_map(self, name: &str, data: &[(&str, &str)]) -> Self {
        self.with(Reference::ConfigMap(name.into()), data)
    }

    fn with(mut self, reference: Reference, data: &[(&str, &str)]) -> Self {
        let data = data.iter().map(|(key, value)| (key.to_string(), value.as_bytes().to_vec())).collect();
        self.inputs.insert(reference, Content { data, ..Content::default() });
        self
    }

    pub async fn render(&self, steps: &Value) -> Result<Arc<Rendered>, Error> {
        let spec = json!({"template": steps, "valuesSchema": {"openAPIv3": self.schema}});
        self.renderer.render(&serde_json::from_value(spec).unwrap(), &self.fetched, &self.inputs, &self.context).await
    }

    /// The documents, as a JSON array.
    pub async fn documents(&self, steps: &Value) -> Value {
        self.render(steps).await.unwrap_or_else(|error| panic!("{error}")).documents().unwrap().into()
    }

    /// Checks that the render fails with `expected` on the error's first line.
    pub async fn fails(&self, steps: &Value, expected: &str) -> Error {
        let error = self.render(steps).await.expect_err(expected);
        assert!(error.to_string().lines().next().unwrap().contains(expected), "expected {expected:?} in:\n{error}");
        error
    }
}

pub fn has_program(name: &str) -> bool {
    crate::needs::assert_ignored();
    let found = Settings::default().program_dirs.iter().any(|dir| dir.join(name).is_file());
    if !found {
        crate::needs::skip(name);
    }
    found
}

/// `crane registry serve` on loopback.
pub struct Registry {
    pub host: String,
    child: Child,
}

impl Registry {
    pub fn start() -> Option<Self> {
        crate::needs::assert_ignored();
        let host = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let mut command = Command::new("crane");
        command.args(["registry", "serve", "--address", &host]).stdout(Stdio::null()).stderr(Stdio::null());
        let registry = Self { host, child: command.spawn().inspect_err(|_| crate::needs::skip("crane")).ok()? };
        let mut tries = (0..3000).inspect(|_| std::thread::sleep(Duration::from_millis(20)));
        assert!(tries.any(|_| TcpStream::connect(&registry.host).is_ok()), "the registry did not start");
        Some(registry)
    }

    /// Runs crane with these words, where `@` stands for the host. Gives the reference that it prints.
    pub fn crane(&self, line: &str) -> String {
        let output = Command::new("crane").args(line.replace('@', &self.host).split(' ')).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// Pushes an image of its own for each `platform`, and gives its reference by digest.
    pub fn push(&self, name: &str, platform: &str) -> String {
        self.crane("append -f /dev/null -t @/base");
        self.crane(&format!("mutate @/base --set-platform {platform} -t @/{name}"))
    }

    pub fn stop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.stop();
    }
}
