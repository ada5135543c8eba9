//! AWS: a role for a service account, ECR and KMS.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use davit_api::WorkloadAccount;
use futures::future::BoxFuture;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::config::{Aws, Endpoint};
use super::request::{Answer, Post, until};
use super::sigv4::Signer;
use super::{Provider, Token, annotation, bad_annotation, not_annotated};
use crate::error::Cause;
use crate::net::{Network, host_of};

pub(super) const ROLE: &str = "eks.amazonaws.com/role-arn";
const MAX_SESSION_NAME: usize = 64;

pub(super) fn is_annotated(account: &WorkloadAccount) -> bool {
    annotation(account, ROLE).is_some()
}

/// A region becomes part of a host name. Under `s3` or `s3-us-west-2` that host would be anyone's bucket.
pub(super) fn is_region(text: &str) -> bool {
    let Some((words, number)) = text.rsplit_once('-') else { return false };
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase());
    let has_area = words.split_once('-').is_some_and(|(area, _)| area.len() == 2 || area == "eusc");
    text.len() <= 32 && has_area && words.split('-').all(is_word) && is_number(number)
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The partition that a region is in, and the domain of its services.
fn partition(region: &str) -> (&'static str, &'static str) {
    match region.split('-').collect::<Vec<_>>()[..] {
        ["cn", ..] => ("aws-cn", "amazonaws.com.cn"),
        ["eusc", ..] => ("aws-eusc", "amazonaws.eu"),
        ["us", "gov", ..] => ("aws-us-gov", "amazonaws.com"),
        _ => ("aws", "amazonaws.com"),
    }
}

fn endpoint(given: Option<&Endpoint>, service: &str, region: &str) -> String {
    Endpoint::or(given, &format!("https://{service}.{region}.{}", partition(region).1)) + "/"
}

pub(super) fn registry_region<'a>(config: &'a Aws, host: &'a str) -> Option<&'a str> {
    if let Some(listed) = config.registries.iter().find(|listed| listed.url.is_at(host)) {
        return Some(&listed.region);
    }
    let (account, rest) = host.split_once('.')?;
    let after = |prefixes: [&str; 2]| prefixes.iter().find_map(|prefix| rest.strip_prefix(prefix)?.split_once('.'));
    let classic = after(["dkr.ecr.", "dkr.ecr-fips."]).filter(|(region, domain)| *domain == partition(region).1);
    let dual_stack = after(["dkr-ecr.", "dkr-ecr-fips."]).filter(|(_, domain)| *domain == "on.aws");
    let (region, _) = classic.or(dual_stack)?;
    (is_number(account) && is_region(region)).then_some(region)
}

#[derive(Hash)]
pub(super) struct Role {
    arn: String,
    session: String,
    audience: String,
    sts: String,
}

impl Role {
    pub(super) fn new(config: &Aws, account: &WorkloadAccount, region: &str) -> Result<Self, Cause> {
        let arn = annotation(account, ROLE).ok_or_else(|| not_annotated(ROLE))?;
        let ["arn", home, "iam", "", _, _] = arn.splitn(6, ':').collect::<Vec<_>>()[..] else {
            return Err(bad_annotation(ROLE, "the ARN of a role"));
        };
        // Other companies run the other partitions, and could replay the token in this one.
        if home != partition(region).0 {
            return Err(Cause::Refused(format!("the region {region} is not in the partition of the account's role")));
        }
        Ok(Self {
            arn: arn.to_owned(),
            session: format!("davit.{}.{}", account.namespace, account.name).chars().take(MAX_SESSION_NAME).collect(),
            audience: config.audience.as_deref().unwrap_or("sts.amazonaws.com").to_owned(),
            sts: endpoint(config.sts_endpoint.as_ref(), "sts", region),
        })
    }
}

impl Provider for Role {
    fn audience(&self) -> &str {
        &self.audience
    }

    fn exchange<'a>(&'a self, network: &'a Network, account_token: &'a str) -> BoxFuture<'a, Result<Token, Cause>> {
        Box::pin(async move {
            let form = [
                ("Action", "AssumeRoleWithWebIdentity"),
                ("Version", "2011-06-15"),
                ("RoleArn", &self.arn),
                ("RoleSessionName", &self.session),
                ("WebIdentityToken", account_token),
            ];
            let answer = Post::to(&self.sts)?.form(&form).hiding(account_token).send(network).await?;
            Ok(Token {
                name: answer.element("AccessKeyId")?,
                secret: answer.element("SecretAccessKey")?,
                session: answer.element("SessionToken")?,
                lifetime: until(answer.element("Expiration")?.parse().map_err(|_| answer.lacks("Expiration"))?),
            })
        })
    }
}

#[derive(Hash)]
pub(super) struct Ecr {
    role: Role,
    region: String,
    endpoint: String,
}

impl Ecr {
    pub(super) fn new(config: &Aws, account: &WorkloadAccount, region: &str) -> Result<Self, Cause> {
        let endpoint = endpoint(config.ecr_endpoint.as_ref(), "api.ecr", region);
        Ok(Self { role: Role::new(config, account, region)?, region: region.to_owned(), endpoint })
    }
}

impl Provider for Ecr {
    fn audience(&self) -> &str {
        self.role.audience()
    }

    fn exchange<'a>(&'a self, network: &'a Network, account_token: &'a str) -> BoxFuture<'a, Result<Token, Cause>> {
        Box::pin(async move {
            let token = &self.role.exchange(network, account_token).await?;
            let signer = Signer { token, region: &self.region, service: "ecr", time: Timestamp::now() };
            let target = "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken";
            let answer = call(network, &self.endpoint, &signer, target, &json!({})).await?;
            let encoded = answer.string("/authorizationData/0/authorizationToken")?;
            let pair = BASE64_STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')).unwrap_or_default();
            let pair = String::from_utf8(pair).unwrap_or_default();
            let (name, secret) = pair.split_once(':').ok_or_else(|| answer.lacks("authorizationToken"))?;
            let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
            let lifetime = answer.seconds("/authorizationData/0/expiresAt")?.saturating_sub(now);
            Ok(Token { name: name.to_owned(), secret: secret.to_owned(), lifetime, ..Token::default() })
        })
    }
}

pub(super) struct Key<'a> {
    arn: &'a str,
    pub(super) region: &'a str,
    endpoint: String,
}

impl<'a> Key<'a> {
    pub(super) fn new(config: &Aws, arn: &'a str) -> Result<Self, Cause> {
        match arn.splitn(6, ':').collect::<Vec<_>>()[..] {
            ["arn", _, "kms", region, _, _] if is_region(region) => {
                Ok(Self { arn, region, endpoint: endpoint(config.kms_endpoint.as_ref(), "kms", region) })
            }
            _ => Err(Cause::Invalid("this is not the ARN of a KMS key".into())),
        }
    }

    pub(super) async fn decrypt(
        &self,
        network: &Network,
        token: Arc<Token>,
        ciphertext: &str,
        context: &BTreeMap<String, String>,
    ) -> Result<Vec<u8>, Cause> {
        let signer = Signer { token: &token, region: self.region, service: "kms", time: Timestamp::now() };
        let body = json!({"KeyId": self.arn, "CiphertextBlob": ciphertext, "EncryptionContext": context});
        let answer = call(network, &self.endpoint, &signer, "TrentService.Decrypt", &body).await?;
        answer.bytes("/Plaintext", &BASE64_STANDARD_NO_PAD)
    }
}

/// One signed call in AWS's JSON protocol.
async fn call(network: &Network, url: &str, signer: &Signer<'_>, target: &str, body: &Value) -> Result<Answer, Cause> {
    let mut post = Post::to(url)?.json(body).hiding(&signer.token.session);
    let (host, date) = (host_of(post.url()), signer.date());
    let headers = BTreeMap::from([
        ("content-type", "application/x-amz-json-1.1"),
        ("host", &host),
        ("x-amz-date", &date),
        ("x-amz-security-token", &signer.token.session),
        ("x-amz-target", target),
    ]);
    let authorization = signer.authorization(post.url().path(), &headers, &body.to_string());
    for (name, value) in headers.into_iter().filter(|(name, _)| *name != "host") {
        post = post.header(name, value)?;
    }
    post.header("authorization", &authorization)?.send(network).await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::identity::account_with;

    #[test]
    fn only_awss_own_hosts_are_registries() {
        let config = Aws::default();
        for (host, region) in [
            ("111122223333.dkr.ecr.eu-west-1.amazonaws.com", Some("eu-west-1")),
            ("111122223333.dkr.ecr-fips.us-gov-west-1.amazonaws.com", Some("us-gov-west-1")),
            ("111122223333.dkr.ecr.cn-north-1.amazonaws.com.cn", Some("cn-north-1")),
            ("111122223333.dkr-ecr.ap-southeast-2.on.aws", Some("ap-southeast-2")),
            ("111122223333.dkr.ecr.eu-west-1.amazonaws.com.example", None),
            ("111122223333.dkr.ecr.eu-west-1.amazonaws.com.cn", None),
            ("111122223333.dkr.ecr.eu-west-1.amazonaws.com:8443", None),
            ("111122223333.dkr.ecr.s3.amazonaws.com", None),
            ("111122223333.dkr.ecr.s3-us-west-2.amazonaws.com", None),
            ("x.111122223333.dkr.ecr.eu-west-1.amazonaws.com", None),
        ] {
            assert_eq!(registry_region(&config, host), region, "{host}");
        }
    }

    #[test]
    fn a_keys_name_leads_only_to_kms_in_the_roles_partition() {
        let (config, account) = (Aws::default(), account_with(&[(ROLE, "arn:aws:iam::111122223333:role/web")]));
        let endpoint = |region| Key::new(&config, &format!("arn:aws:kms:{region}:1:key/k")).map(|key| key.endpoint);
        assert_eq!(endpoint("eu-west-1").unwrap(), "https://kms.eu-west-1.amazonaws.com/");
        for region in ["", "s3", "s3-website-us-east-1", "compute-1", "x.example/", "eu-west-1.example#", "eu-west-+1"]
        {
            assert!(endpoint(region).is_err(), "{region}");
        }
        let ecr = Ecr::new(&config, &account, "eu-west-1").unwrap();
        assert_eq!(ecr.endpoint, "https://api.ecr.eu-west-1.amazonaws.com/");
        assert_eq!(ecr.role.sts, "https://sts.eu-west-1.amazonaws.com/");
        assert!(matches!(Role::new(&config, &account, "cn-north-1"), Err(Cause::Refused(_))));
        assert!(Role::new(&config, &account_with(&[(ROLE, "web")]), "eu-west-1").is_err());
    }
}
