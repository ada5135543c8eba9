//! Where a repository is, and the credentials for it.

use percent_encoding::percent_decode_str;
use reqwest::Url;

use super::ssh::Keys;
use crate::error::Cause;
use crate::net::Remote;
use crate::secret::Secret;
use crate::settings::Settings;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Access {
    pub(super) address: Address,
    pub(super) keys: Keys,
    /// Sends the password without waiting for a challenge.
    pub(super) force_basic: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Address {
    Http(Remote),
    Ssh(SshAddress),
}

/// No part can be taken for an option of `ssh` or of the remote program.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct SshAddress {
    pub(super) user: String,
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) path: String,
}

impl Access {
    pub(super) fn new(url: &str, secret: &Secret<'_>, settings: &Settings, force_basic: bool) -> Result<Self, Cause> {
        let url = url.trim();
        let address = if is_http(url) {
            Address::Http(Remote::parse(url, secret.login())?)
        } else {
            Address::Ssh(SshAddress::parse(url)?)
        };
        Ok(Self { address, keys: Keys::of(secret, &settings.ssh_known_hosts), force_basic })
    }

    /// A password stays with its origin. A key is not given away by using it, so it serves any host.
    pub(super) fn of_submodule(&self, url: &str) -> Result<Self, Cause> {
        let is_relative = url.starts_with("./") || url.starts_with("../");
        let address = match &self.address {
            Address::Http(remote) if is_relative || is_http(url) => Address::Http(remote.join(url)?),
            Address::Ssh(parent) if is_relative => Address::Ssh(parent.join(url)?),
            _ if is_http(url) => Address::Http(Remote::parse(url, None)?),
            _ => Address::Ssh(SshAddress::parse(url)?),
        };
        Ok(Self { address, ..self.clone() })
    }
}

fn is_http(url: &str) -> bool {
    url.split_once("://").is_some_and(|(scheme, _)| ["http", "https"].iter().any(|it| it.eq_ignore_ascii_case(scheme)))
}

fn unsupported() -> Cause {
    Cause::Invalid("the URL must be https://, http://, ssh://[user@]host[:port]/path or [user@]host:path".into())
}

impl SshAddress {
    /// How a `known_hosts` line names the server.
    pub(super) fn known_hosts_name(&self) -> String {
        if self.port == 22 { self.host.clone() } else { format!("[{}]:{}", self.host, self.port) }
    }

    pub(super) fn parse(text: &str) -> Result<Self, Cause> {
        if text.contains("://") {
            let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "ssh" | "git+ssh" | "ssh+git"));
            let url = url.ok_or_else(unsupported)?;
            let decode = |text| percent_decode_str(text).decode_utf8_lossy();
            let path = decode(url.path());
            let path = path.strip_prefix('/').filter(|rest| rest.starts_with('~')).unwrap_or(&path);
            return Self::new(
                &decode(url.username()),
                url.host_str().unwrap_or_default(),
                url.port().unwrap_or(22),
                path,
            );
        }
        let (login, path) = text.split_once("]:").or_else(|| text.split_once(':')).ok_or_else(unsupported)?;
        let (user, host) = login.rsplit_once('@').unwrap_or(("", login));
        Self::new(user, host, 22, path)
    }

    fn new(user: &str, host: &str, port: u16, path: &str) -> Result<Self, Cause> {
        let (user, host) = (if user.is_empty() { "git" } else { user }, host.trim_matches(['[', ']']));
        let is_word = |text: &str, others: &str| {
            text.starts_with(|first| first != '-')
                && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
        };
        // `name::address` would be one of git's remote helpers.
        let is_path = path.starts_with(|first| first != '-' && first != ':') && !path.contains(char::is_control);
        if !(is_word(user, "._-+@") && is_word(host, "._-:") && is_path) {
            return Err(unsupported());
        }
        Ok(Self { user: user.to_owned(), host: host.to_lowercase(), port, path: path.to_owned() })
    }

    fn join(&self, relative: &str) -> Result<Self, Cause> {
        let mut parts: Vec<&str> = self.path.trim_end_matches('/').split('/').collect();
        for part in relative.split('/') {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop().filter(|part| !part.is_empty()).ok_or_else(unsupported)?),
                _ => parts.push(part),
            }
        }
        Self::new(&self.user, &self.host, self.port, &parts.join("/"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelt(address: Result<SshAddress, Cause>) -> Option<String> {
        address.ok().map(|SshAddress { user, host, port, path }| format!("{user} {host} {port} {path}"))
    }

    #[test]
    fn ssh_addresses_in_both_forms() {
        for (url, expected) in [
            ("git@Host.example:acme/web.git", "git host.example 22 acme/web.git"),
            ("me@[::1]:/srv/web", "me ::1 22 /srv/web"),
            ("ssh://host.example:2222/srv/my%20web", "git host.example 2222 /srv/my web"),
            ("ssh://me%40corp@[::1]/~/web", "me@corp ::1 22 ~/web"),
        ] {
            assert_eq!(spelt(SshAddress::parse(url)).as_deref(), Some(expected));
        }
        let parent = SshAddress::parse("host.example:acme/web.git").unwrap();
        assert_eq!(spelt(parent.join("../lib.git")).as_deref(), Some("git host.example 22 acme/lib.git"));
        assert_eq!(spelt(parent.join("../../../lib.git")), None);
    }

    #[test]
    fn local_paths_helpers_and_options_are_refused() {
        for url in [
            "",
            "/srv/web",
            "./a:b",
            "file:///srv/web",
            "git://h/web",
            "ext::x",
            "-v:web",
            "h:-v",
            "ssh://-v/w",
            "a b@h:w",
        ] {
            assert_eq!(spelt(SshAddress::parse(url)), None, "{url}");
        }
    }
}
