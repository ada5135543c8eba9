//! Git repositories and Helm charts, made by the real programs under a [`Web`]'s root.

use std::path::PathBuf;

use super::programs::run;
use super::web::Web;

pub struct Repository<'a> {
    web: &'a Web,
    name: String,
    pub path: PathBuf,
}

impl<'a> Repository<'a> {
    pub fn new(web: &'a Web, name: &str) -> Self {
        run(web.root(), &format!("git init -q -b main {name}"));
        Self { web, name: name.to_owned(), path: web.root().join(name) }
    }

    pub fn git(&self, arguments: &str) -> String {
        let settings = "-c user.name=test -c user.email=test@example.com -c protocol.file.allow=always";
        run(&self.path, &format!("git {settings} {arguments}"))
    }

    /// Content that starts with `->` makes a link. Returns the commit's name.
    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        for (path, content) in files {
            match content.strip_prefix("->") {
                Some(target) => std::os::unix::fs::symlink(target, self.path.join(path)).unwrap(),
                None => self.web.write(&format!("{}/{path}", self.name), content),
            }
        }
        self.git("add -A");
        self.git("commit -q -m Change -m Why");
        self.git("rev-parse HEAD")
    }

    /// Stages the repository `name` at its present commit, to be found at `url`.
    pub fn add_submodule(&self, name: &str, path: &str, url: &str) {
        self.git(&format!("submodule add -q {} {path}", self.web.root().join(name).display()));
        self.git(&format!("config -f .gitmodules submodule.{path}.url {url}"));
    }

    /// Later commits keep `*.bin` files in LFS.
    pub fn use_lfs(&self) {
        self.git("lfs install --local");
        self.git("lfs track *.bin");
    }
}

/// Makes `charts/web-<version>.tgz`, whose one template is a ConfigMap `chart` that holds the version.
pub fn package_chart(web: &Web, version: &str) {
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: chart}, data: {value: '{{ .Chart.Version }}'}}";
    // Text that helm has to fold, quote and escape in an index.
    let notes = serde_json::json!({"a": "it's: long # ".repeat(30), "b": "  x\n\n\ty \u{1f680}\n", "c": "\n- z\u{85}"});
    let chart = format!("apiVersion: v2\nname: web\nversion: {version}\nappVersion: '7'\nannotations: {notes}\n");
    web.write("web/Chart.yaml", chart);
    web.write("web/templates/map.yaml", format!("---\n{template}\n"));
    run(web.root(), "helm package web -d charts");
}
