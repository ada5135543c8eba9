//! Signing a bundle, with cosign, which knows every kind of key store.

use std::io::ErrorKind;

use tokio::process::Command;

use crate::{Author, Error, Event, Result};

impl Author {
    /// `key` is whatever cosign's `--key` takes. It may ask for a password.
    pub(crate) async fn sign(&self, pinned: &str, key: &str) -> Result<()> {
        let mut cosign = Command::new("cosign");
        // The controller reads no transparency log, and the public one would learn of a private package.
        cosign.args(["sign", "--yes", "--use-signing-config=false", "--tlog-upload=false"]).arg(format!("--key={key}"));
        let mut roots = tempfile::NamedTempFile::new().map_err(Error::io("write to", &std::env::temp_dir()))?;
        for path in &self.trust.ca_files {
            let pem = [&crate::files::read(path)?[..], b"\n"].concat();
            std::io::Write::write_all(&mut roots, &pem).map_err(Error::io("write to", &std::env::temp_dir()))?;
        }
        if !self.trust.ca_files.is_empty() {
            cosign.arg("--registry-cacert").arg(roots.path());
        }
        let registry = pinned.split('/').next().unwrap_or_default();
        if self
            .trust
            .unverified_hosts
            .iter()
            .any(|host| host == registry || Some(&**host) == registry.split(':').next())
        {
            cosign.arg("--allow-insecure-registry");
        }
        (self.report)(Event::Pause);
        match cosign.arg(pinned).stdout(std::io::stderr()).kill_on_drop(true).status().await {
            Ok(status) if status.success() => {
                self.done(format!("Signed {pinned}"));
                Ok(())
            }
            Ok(_) => Err(Error::new(format!("cosign could not sign {pinned}, so it got no tag"))),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(Error::new("--sign needs cosign 3 on PATH")),
            Err(error) => Err(Error::new(error).within("running cosign")),
        }
    }
}
