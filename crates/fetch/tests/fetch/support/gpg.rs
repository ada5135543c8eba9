//! Keys from the real gpg, and charts that the real helm signs with them.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::programs::run;

/// Its keys date from the start of 2020.
pub struct Gpg(TempDir);

impl Gpg {
    /// Each key is a name and an algorithm.
    pub fn with_keys(keys: &[(&str, &str)]) -> Self {
        let gpg = Self(tempfile::tempdir().unwrap());
        for (name, algorithm) in keys {
            gpg.run_on("20200101", &format!("--quick-generate-key {name}@example.com {algorithm} sign never"));
        }
        gpg.run("--output secret.gpg --export-secret-keys");
        gpg
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn run(&self, arguments: &str) -> String {
        self.run_on("20200201", arguments)
    }

    fn run_on(&self, day: &str, arguments: &str) -> String {
        let quiet = "--batch --yes --pinentry-mode=loopback --passphrase-file=/dev/null";
        let home = self.path().display();
        run(self.path(), &format!("gpg --homedir {home} {quiet} --faked-system-time {day}T000000! {arguments}"))
    }

    pub fn public_key(&self, name: &str) -> String {
        self.run(&format!("--armor --export {name}@example.com"))
    }

    pub fn fingerprint(&self, name: &str) -> String {
        let listing = self.run(&format!("--with-colons --list-keys {name}@example.com"));
        listing.lines().find_map(|line| line.strip_prefix("fpr")).unwrap().trim_matches(':').to_owned()
    }

    /// Packages `web` in `directory` again, to `charts/web-<version>.tgz` and its `.prov`, and writes the index.
    pub fn sign_chart(&self, directory: &Path, name: &str) {
        let keyring = self.path().join("secret.gpg");
        run(
            directory,
            &format!("helm package web -d charts --sign --key {name}@example.com --keyring {}", keyring.display()),
        );
        run(directory, "helm repo index charts");
    }
}

impl Drop for Gpg {
    fn drop(&mut self) {
        let _ = Command::new("gpgconf").args(["--kill", "all"]).env("GNUPGHOME", self.path()).output();
    }
}
