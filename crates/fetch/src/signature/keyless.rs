//! Keyless signatures: a short-lived certificate names the signer, and a log says when it was used.

use davit_api::KeylessIdentity;
use regex::{Regex, RegexBuilder};
use serde_json::Value;
use sigstore_verify::trust_root::{SIGSTORE_PRODUCTION_TRUSTED_ROOT, TrustedRoot};
use sigstore_verify::{VerificationPolicy, Verifier};

use super::formats::{Evidence, Signed};
use crate::fingerprint;

pub(super) const PUBLIC_ROOT: &str = SIGSTORE_PRODUCTION_TRUSTED_ROOT;
/// The name that Sigstore's tools give the file.
pub(super) const ROOT_KEY: &str = "trusted_root.json";
const MAX_ROOT_BYTES: usize = 256 << 10;
const MAX_IDENTITIES: usize = 32;
const MAX_NAME_BYTES: usize = 1024;
const MAX_COMPILED_BYTES: usize = 1 << 20;
const FIELDS: [&str; 4] = ["issuer", "issuerPattern", "subject", "subjectPattern"];

/// The certificate authorities and logs that are believed.
pub(super) struct Root {
    id: [u8; 32],
    verifier: Verifier,
    policy: VerificationPolicy,
}

impl Root {
    /// The parser's message is left out, as it can quote the Secret.
    pub(super) fn parse(json: &str) -> Result<Self, String> {
        if json.len() > MAX_ROOT_BYTES {
            return Err(format!("the trusted root exceeds the size limit of {} KiB", MAX_ROOT_BYTES >> 10));
        }
        let root = TrustedRoot::from_json(davit_yaml::without_bom(json));
        let root = root.map_err(|_| "not a Sigstore trusted root, such as `cosign trusted-root create` writes")?;
        if root.certificate_authorities.is_empty() || root.tlogs.is_empty() {
            return Err("the trusted root needs a certificate authority and a transparency log".into());
        }
        let verifier = Verifier::new(&root).map_err(|error| error.to_string())?;
        // The signer is compared afterwards, since the verifier knows no patterns.
        let policy = VerificationPolicy::any_identity();
        // A private Sigstore often has no certificate log, and its root then lists none.
        let policy = if root.ctlogs.is_empty() { policy.skip_sct() } else { policy };
        Ok(Self { id: fingerprint(json), verifier, policy })
    }
}

enum Name {
    Exact(String),
    Pattern(Regex),
}

impl Name {
    fn new(field: &str, exact: &str, pattern: &str) -> Result<Self, String> {
        if exact.is_empty() == pattern.is_empty() {
            return Err(format!("needs exactly one of {field} and {field}Pattern"));
        }
        if exact.len() + pattern.len() > MAX_NAME_BYTES {
            return Err(format!("has a {field} that exceeds the limit of {MAX_NAME_BYTES} bytes"));
        }
        if pattern.is_empty() {
            return Ok(Self::Exact(exact.to_owned()));
        }
        let compile = |pattern: &str| RegexBuilder::new(pattern).size_limit(MAX_COMPILED_BYTES).build();
        // Compiled alone first, or `a)|(b` would slip out of the anchors.
        let anchored = compile(pattern).and_then(|_| compile(&format!(r"\A(?:{pattern})\z")));
        anchored
            .map(Self::Pattern)
            .map_err(|_| format!("has a {field}Pattern that is no regular expression, or too large"))
    }

    fn matches(&self, name: &str) -> bool {
        match self {
            Self::Exact(exact) => exact == name,
            Self::Pattern(pattern) => pattern.is_match(name),
        }
    }
}

pub(super) struct Keyless {
    pub(super) id: [u8; 32],
    /// Each is an issuer and a subject.
    identities: Vec<(Name, Name)>,
    root: Root,
}

impl Keyless {
    pub(super) fn new(given: &[KeylessIdentity], root: Root) -> Result<Self, String> {
        if given.len() > MAX_IDENTITIES {
            return Err(format!("the identities exceed the limit of {MAX_IDENTITIES}"));
        }
        let texts =
            Vec::from_iter(given.iter().map(|it| [&it.issuer, &it.issuer_pattern, &it.subject, &it.subject_pattern]));
        let mut identities = Vec::new();
        for (index, [issuer, issuer_pattern, subject, subject_pattern]) in texts.iter().enumerate() {
            let within = |why| format!("identity {} {why}", index + 1);
            let issuer = Name::new("issuer", issuer, issuer_pattern).map_err(within)?;
            identities.push((issuer, Name::new("subject", subject, subject_pattern).map_err(within)?));
        }
        Ok(Self { id: fingerprint((root.id, texts)), identities, root })
    }

    pub(super) fn check(&self, Evidence { bundle, signed }: &Evidence) -> Result<(), String> {
        let Root { verifier, policy, .. } = &self.root;
        let verified = match signed {
            Signed::Payload(payload) => verifier.verify(payload, bundle, policy),
            Signed::Manifest(digest) => verifier.verify(digest, bundle, policy),
        };
        let verified = verified.map_err(|error| format!("one does not hold against the trusted root: {error}"))?;
        let (Some(issuer), Some(subject)) = (verified.issuer(), verified.identity().map(|name| name.as_str())) else {
            return Err("one has a certificate without an issuer or a subject".into());
        };
        match self.identities.iter().any(|wanted| wanted.0.matches(issuer) && wanted.1.matches(subject)) {
            true => Ok(()),
            false => Err(format!("one is by {subject:?} of the issuer {issuer:?}")),
        }
    }
}

/// Reads YAML in the shape of `verify.keyless`. No API server has checked the names of its fields.
pub(super) fn parse_identities(yaml: &str) -> Result<Vec<KeylessIdentity>, String> {
    let shape = || format!("must be one YAML list of identities, whose fields are {}", FIELDS.join(", "));
    let documents = davit_yaml::parse(yaml.as_bytes(), &davit_yaml::Limits::default()).map_err(|_| shape())?;
    let mut documents = documents.iter().map(|it| it.to_json()).collect::<Result<Vec<_>, _>>().map_err(|_| shape())?;
    documents.retain(|document| !document.is_null());
    let is_known =
        |entry: &Value| entry.as_object().is_some_and(|it| it.keys().all(|key| FIELDS.contains(&key.as_str())));
    match &documents[..] {
        [list @ Value::Array(entries)] if !entries.is_empty() && entries.iter().all(is_known) => {
            serde_json::from_value(list.clone()).map_err(|_| shape())
        }
        _ => Err(shape()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_pattern_must_match_the_whole_name() {
        for (pattern, name, matches) in [
            (r".*@example\.com", "ci@example.com", true),
            (r"^.*@example\.com$", "ci@example.com", true),
            (r".*@example\.com", "ci@example.com.example.org", false),
            (r"ci@example\.com", "not-ci@example.com", false),
            ("a|b", "ab", false),
            ("a|ab", "ab", true),
            ("(?m)^a$", "a\nb", false),
        ] {
            assert_eq!(Name::new("subject", "", pattern).unwrap().matches(name), matches, "{pattern} {name}");
        }
        assert!(!Name::new("subject", "a.c", "").unwrap().matches("abc"));
        for (exact, pattern) in [("", ""), ("a", "a"), ("", "a)|(b"), ("", r"\w{999}{999}"), (&"a".repeat(1025), "")] {
            assert!(Name::new("subject", exact, pattern).is_err(), "{exact} {pattern}");
        }
    }

    #[test]
    fn identities_read_as_people_save_them_and_a_typo_is_refused() {
        let read =
            parse_identities("\u{feff}# ours\r\n---\r\n- issuer: a\r\n  subjectPattern: b.*\r\n---\r\n").unwrap();
        assert_eq!(read, [KeylessIdentity { issuer: "a".into(), subject_pattern: "b.*".into(), ..Default::default() }]);
        for yaml in
            ["[]", "# none", "{issuer: a, subject: b}", "[{issuer: a, subjet: b}]", "[a]", "[{issuer: [a]}]", "["]
        {
            assert!(parse_identities(yaml).is_err(), "{yaml}");
        }
    }

    #[test]
    fn the_public_root_demands_a_certificate_log() {
        let root = Root::parse(PUBLIC_ROOT).unwrap();
        assert_eq!(root.policy.certificate(), VerificationPolicy::any_identity().certificate());
        assert!(root.policy.verifies_tlog());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_pattern_escapes_its_anchors(pattern in r"([ab|()^$*?]|\(\?m\)|\(\?x\)|#){1,8}", name in "[ab]{0,3}") {
            if let Ok(pattern) = Name::new("subject", "", &pattern) {
                for padded in [format!("z{name}"), format!("{name}z"), format!("{name}\nz")] {
                    prop_assert!(!pattern.matches(&padded));
                }
            }
        }
    }
}
