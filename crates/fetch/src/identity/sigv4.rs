//! AWS Signature Version 4, for a POST with no query.

use std::collections::BTreeMap;

use aws_lc_rs::hmac;
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::Token;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";

pub(super) struct Signer<'a> {
    pub(super) token: &'a Token,
    pub(super) region: &'a str,
    pub(super) service: &'a str,
    pub(super) time: Timestamp,
}

impl Signer<'_> {
    /// The value of `x-amz-date`.
    pub(super) fn date(&self) -> String {
        self.time.strftime("%Y%m%dT%H%M%SZ").to_string()
    }

    /// The value of `authorization`. The names of `headers` are in lower case.
    pub(super) fn authorization(&self, path: &str, headers: &BTreeMap<&str, &str>, body: &str) -> String {
        let hash = |text: &str| hex::encode(Sha256::digest(text));
        let names = Vec::from_iter(headers.keys().copied()).join(";");
        let lines = Vec::from_iter(headers.iter().map(|(name, value)| format!("{name}:{value}\n"))).concat();
        let request = format!("POST\n{path}\n\n{lines}\n{names}\n{}", hash(body));

        let day = self.time.strftime("%Y%m%d").to_string();
        let parts = [day.as_str(), self.region, self.service, "aws4_request"];
        let scope = parts.join("/");
        let text = format!("{ALGORITHM}\n{}\n{scope}\n{}", self.date(), hash(&request));
        let sign = |key: Vec<u8>, text: &str| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
        };
        let key = parts.into_iter().fold(format!("AWS4{}", self.token.secret).into_bytes(), sign);
        let signature = hex::encode(sign(key, &text));
        format!("{ALGORITHM} Credential={}/{scope}, SignedHeaders={names}, Signature={signature}", self.token.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The case `post-x-www-form-urlencoded` of AWS's published test suite.
    #[test]
    fn a_post_has_the_signature_that_aws_publishes() {
        let (name, secret) = ("AKIDEXAMPLE".into(), "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY".into());
        let (token, time) = (&Token { name, secret, ..Token::default() }, "2015-08-30T12:36:00Z".parse().unwrap());
        let signer = Signer { token, region: "us-east-1", service: "service", time };
        let date = signer.date();
        let form = "application/x-www-form-urlencoded";
        let headers = [("content-type", form), ("host", "example.amazonaws.com"), ("x-amz-date", &date)].into();
        assert_eq!(
            signer.authorization("/", &headers, "Param1=value1"),
            "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20150830/us-east-1/service/aws4_request, \
             SignedHeaders=content-type;host;x-amz-date, \
             Signature=ff11897932ad3f4e8b18135d722051e5ac45fc38421b1da7b9d196a0fe09473a"
        );
    }
}
