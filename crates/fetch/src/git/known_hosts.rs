//! What can be told from `known_hosts` lines without asking a server. For a fetch, `ssh` itself is the judge.

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};

use super::address::SshAddress;

/// The host of an SSH `url`, as `known_hosts` names it, if none of the `lines` gives a key for it.
pub fn unknown_ssh_host(url: &str, lines: &str) -> Option<String> {
    let address = SshAddress::parse(url.trim()).ok()?;
    let name = address.known_hosts_name();
    (!lists(lines, &name) && !lists(lines, &address.host)).then_some(name)
}

/// Whether a line gives a key, or a certificate authority, for `name`.
pub(super) fn lists(lines: &str, name: &str) -> bool {
    let hosts = lines.lines().filter_map(|line| line.split_whitespace().find(|word| *word != "@cert-authority"));
    hosts.filter(|hosts| !hosts.starts_with(['#', '@'])).any(|hosts| match hosts.strip_prefix("|1|") {
        Some(hashed) => is_hash_of(hashed, name).is_some(),
        None => {
            let fits = |pattern: &str| matches(pattern.to_lowercase().as_bytes(), name.as_bytes());
            hosts.split(',').any(fits) && !hosts.split(',').filter_map(|it| it.strip_prefix('!')).any(fits)
        }
    })
}

fn is_hash_of(hashed: &str, name: &str) -> Option<()> {
    let (salt, hash) = hashed.split_once('|')?;
    let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &BASE64_STANDARD.decode(salt).ok()?);
    hmac::verify(&key, name.as_bytes(), &BASE64_STANDARD.decode(hash).ok()?).ok()
}

/// Only `*` and `?` are special. A glob library would also read the brackets of `[host]:port`.
fn matches(pattern: &[u8], name: &[u8]) -> bool {
    // For each length, whether the pattern so far matches that much of the name.
    let mut fits = Vec::from_iter((0..=name.len()).map(|length| length == 0));
    for &symbol in pattern {
        if symbol == b'*' {
            (1..fits.len()).for_each(|length| fits[length] |= fits[length - 1]);
        } else {
            (0..name.len()).rev().for_each(|at| fits[at + 1] = fits[at] && (symbol == b'?' || symbol == name[at]));
            fits[0] = false;
        }
    }
    fits[name.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_are_found_by_name_port_and_pattern() {
        let lines = "# old.example\nA.example,b.example k k\n[c.example]:2222 k k\n@revoked d.example k k\n\
                     @cert-authority *.corp.exampl?,!lab.corp.example k k\n";
        for (url, unknown) in [
            ("git@a.example:web", None),
            ("ssh://b.example:2222/web", None),
            ("ssh://c.example:2222/web", None),
            ("git@git.corp.example:web", None),
            ("https://e.example/web", None),
            ("git@c.example:web", Some("c.example")),
            ("git@old.example:web", Some("old.example")),
            ("ssh://d.example:23/web", Some("[d.example]:23")),
            ("git@lab.corp.example:web", Some("lab.corp.example")),
        ] {
            assert_eq!(unknown_ssh_host(url, lines).as_deref(), unknown, "{url}");
        }
    }
}
