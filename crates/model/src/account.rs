//! The account and rights that `davit install` makes for an install: their names, and how long they must stay.

use std::time::Duration;

use sha2::{Digest, Sha256};

/// Marks each object that was made for an install.
pub const LABEL: &str = "davit.dev/created-for";
/// Keeps an account, a role or a binding until the install that it serves is uninstalled.
pub const FINALIZER: &str = "davit.dev/needed-to-uninstall";
/// The finalizer by which the admission policy knows the account, roles and bindings of a protected install. To change
/// anything else of a role, the controller would need all the rights that it grants.
pub const PROTECTED: &str = "davit.dev/protected";
const MAX_LABEL_VALUE: usize = 63;
const ACCOUNT_SUFFIX: &str = "-installer";
/// How long a deleted right waits for its install to be deleted too. After that, it was meant to be revoked.
const GRACE: Duration = Duration::from_secs(120);

pub fn short_digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..5])
}

/// `text`, cut to fit and still distinct from others.
pub fn fitted(text: String, limit: usize) -> String {
    match text.len() <= limit {
        true => text,
        false => format!("{}{}", &text[..text.floor_char_boundary(limit - 10)], short_digest(&text)),
    }
}

pub fn label_value(namespace: &str, install: &str) -> String {
    fitted(format!("{namespace}.{install}"), MAX_LABEL_VALUE)
}

pub fn account_name(install: &str) -> String {
    fitted(format!("{install}{ACCOUNT_SUFFIX}"), 253)
}

/// Of each role and each binding.
pub fn role_name(namespace: &str, install: &str) -> String {
    format!("davit:{namespace}:{install}")
}

/// The namespace and name of the install that an account, role or binding with this value of [`LABEL`] was made for.
pub fn made_for<'a>(namespace: &'a str, name: &'a str, label: &str) -> Option<(&'a str, &'a str)> {
    let of_role = name.strip_prefix("davit:").and_then(|rest| rest.split_once(':'));
    let install = of_role.or_else(|| Some((namespace, name.strip_suffix(ACCOUNT_SUFFIX)?)));
    install.filter(|(namespace, install)| label_value(namespace, install) == label)
}

/// What an install does with the account that was made for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    /// It is gone, or has another account.
    Unused,
    Running,
    Uninstalling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    Release,
    Keep,
    KeepFor(Duration),
}

/// `deleted_since` is how long ago someone asked for the account, role or binding to be deleted.
pub fn hold(usage: Usage, deleted_since: Option<Duration>) -> Hold {
    match (usage, deleted_since) {
        (Usage::Unused, _) => Hold::Release,
        (Usage::Running, Some(since)) if since >= GRACE => Hold::Release,
        (Usage::Running, Some(since)) => Hold::KeepFor(GRACE.saturating_sub(since)),
        (Usage::Uninstalling, _) | (Usage::Running, None) => Hold::Keep,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deleted_right_outlasts_the_grace_only_for_an_uninstall() {
        let after = |usage, seconds| hold(usage, Some(Duration::from_secs(seconds)));
        assert_eq!(after(Usage::Running, 20), Hold::KeepFor(Duration::from_secs(100)));
        assert_eq!([after(Usage::Running, 120), after(Usage::Unused, 0)], [Hold::Release; 2]);
        assert_eq!([after(Usage::Uninstalling, 9999), hold(Usage::Running, None)], [Hold::Keep; 2]);
    }

    #[test]
    fn the_name_and_the_label_must_agree_on_the_install() {
        let long = "a.".repeat(50) + "b";
        let label = label_value("team", &long);
        assert_eq!(made_for("other", &role_name("team", &long), &label), Some(("team", &*long)));
        assert_eq!(made_for("team", &account_name(&long), &label), Some(("team", &*long)));
        assert_eq!(made_for("other", &account_name(&long), &label), None);
        assert_eq!(made_for("team", "davit:team:web", "team.db"), None);
    }
}
