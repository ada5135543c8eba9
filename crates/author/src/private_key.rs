//! Recognises private keys by their content, whatever the file is called.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use regex::bytes::Regex;

/// Manuals and sample values often show a heading with no key under it, so a line of key material must follow.
const KEY: &str = r"(?sx-u)
      -{4,5}\x20?BEGIN\x20[A-Z0-9\x20]*PRIVATE\x20KEY(?:\x20BLOCK)?\x20?-{4,5} (?:[^-]|-[^-]){0,300}? [A-Za-z0-9+/]{40}
    | AGE-SECRET-KEY-(?:PQ-)?1[A-Z0-9]{58}
    | PuTTY-User-Key-File-[0-9]:.*Private-Lines:
    # DER: a sequence that starts with a small version, as in PKCS 1, 8 and 12 and SEC 1.
    | \A\x30(?:[\x20-\x7f]|\x81.|\x82..)\x02\x01[\x00\x01\x03][\x02\x04\x30]
";
/// PEM in base64, as in the data of a Secret.
const ENCODED: &str = r"(?-u)LS0tLS1CRUdJTi[A-Za-z0-9+/\s]+";

static PATTERNS: LazyLock<Result<[Regex; 2], regex::Error>> =
    LazyLock::new(|| Ok([Regex::new(KEY)?, Regex::new(ENCODED)?]));

pub(crate) fn is_in(content: &[u8]) -> crate::Result<bool> {
    let [key, encoded] = PATTERNS.as_ref().map_err(crate::Error::new)?;
    let decode = |text: &[u8]| {
        let text: Vec<u8> = text.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
        BASE64_STANDARD_NO_PAD.decode(&text[..text.len() / 4 * 4]).unwrap_or_default()
    };
    Ok(key.is_match(content) || encoded.find_iter(content).any(|found| key.is_match(&decode(found.as_bytes()))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pem(label: &str, body: &str) -> String {
        format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n")
    }

    #[test]
    fn a_key_is_found_in_each_form_and_a_mention_is_not() {
        let body = "QUJD".repeat(16);
        let (plain, certificate) = (pem("PRIVATE KEY", &body), pem("CERTIFICATE", &body));
        let keys = [
            plain.replace('\n', "\r\n"),
            pem("ENCRYPTED SIGSTORE PRIVATE KEY", &body),
            pem("RSA PRIVATE KEY", &format!("Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n{body}")),
            pem("PGP PRIVATE KEY BLOCK", &format!("\n{body}")),
            serde_json::json!({"private_key": plain}).to_string(),
            format!("tls.key: {}\nnext: 1", BASE64_STANDARD_NO_PAD.encode(format!("{certificate}{plain}"))),
            format!("AGE-SECRET-KEY-1{}", "Q".repeat(58)),
            "\x30\x2e\x02\x01\x00\x30\x05".to_owned(),
        ];
        keys.iter().for_each(|text| assert!(is_in(text.as_bytes()).unwrap(), "{text}"));
        let others = [
            pem("PUBLIC KEY", &body),
            pem("RSA PRIVATE KEY", "...") + &certificate,
            format!("ca.crt: {}", BASE64_STANDARD_NO_PAD.encode(&certificate)),
            "It starts with -----BEGIN PRIVATE KEY----- or AGE-SECRET-KEY-1.".to_owned(),
        ];
        others.iter().for_each(|text| assert!(!is_in(text.as_bytes()).unwrap(), "{text}"));
    }
}
