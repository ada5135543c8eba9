//! Mocks of AWS, Google Cloud, Azure and Vault on loopback, after their API references.
//!
//! Each has the real API server review a service account's token for its own audience. Every account but `stranger`
//! gets a token, and only `installer` may pull and decrypt with it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderMap, Method, StatusCode, Uri};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use sha2::{Digest, Sha256};

use crate::harness::*;

pub const ROLE: &str = "arn:aws:iam::111122223333:role/web";
pub const EMAIL: &str = "web@acme.iam.gserviceaccount.com";
pub const CLUSTER: &str = "projects/acme/locations/europe-west1/clusters/main";
/// What the real sops logs in with, at every service.
pub const AUTHOR: &str = "author-token";

pub struct Request {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub type Reply = (StatusCode, HeaderMap, Vec<u8>);

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn bearer(&self) -> &str {
        self.header("authorization").strip_prefix("Bearer ").unwrap_or_default()
    }

    /// A field of a form, or of a JSON object.
    pub fn field(&self, name: &str) -> String {
        if let Ok(json) = serde_json::from_slice::<Value>(&self.body) {
            return json[name].as_str().map_or_else(|| json[name].to_string(), str::to_owned);
        }
        let url: reqwest::Url = format!("form:?{}", String::from_utf8_lossy(&self.body)).parse().unwrap();
        url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned()).unwrap_or_default()
    }

    pub fn has(&self, fields: &[(&str, &str)]) -> bool {
        fields.iter().all(|(name, value)| self.field(name) == *value)
    }
}

pub fn reply(status: u16, headers: &[(&'static str, &str)], body: impl ToString) -> Reply {
    let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
    (StatusCode::from_u16(status).unwrap(), headers.collect(), body.to_string().into())
}

pub fn answer(status: u16, body: Value) -> Reply {
    reply(status, &[("content-type", "application/json")], body)
}

/// Returns its host and port.
pub fn serve(handle: impl Fn(&Request) -> Reply + Clone + Send + Sync + 'static) -> String {
    let take = move |method, uri, headers, body| async move {
        tokio::task::spawn_blocking(move || handle(&Request { method, uri, headers, body })).await.unwrap()
    };
    block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let host = listener.local_addr().unwrap().to_string();
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(take)).into_future());
        host
    })
}

#[derive(Default)]
pub struct State {
    /// What each token is good for, and whose it is.
    pub tokens: HashMap<String, (String, String)>,
    /// Every token that was seen or given out.
    pub secrets: Vec<String>,
    /// `<audience> <account>` for each service account's token that came.
    pub logins: Vec<String>,
    pub decryptions: usize,
    /// In seconds. Default: an hour.
    pub lifetime: Option<i64>,
    /// Where Vault sends every request instead.
    pub vault_redirect: Option<String>,
    /// The key that each ciphertext belongs to, and its plaintext in base64.
    ciphertexts: HashMap<String, (String, String)>,
}

#[derive(Clone, Default)]
pub struct Clouds(pub Arc<Mutex<State>>);

impl Clouds {
    pub fn issue(&self, purpose: &str, account: &str) -> String {
        let mut state = self.0.lock().unwrap();
        let token = format!("t0k3n-{}-x", state.secrets.len());
        state.tokens.insert(token.clone(), (purpose.to_owned(), account.to_owned()));
        state.secrets.push(token.clone());
        token
    }

    pub fn holder(&self, purpose: &str, token: &str) -> Option<String> {
        let found = self.0.lock().unwrap().tokens.get(token).cloned();
        let issued = found.filter(|(good_for, _)| good_for == purpose).map(|(_, account)| account);
        issued.or((token == AUTHOR).then(|| "installer".to_owned()))
    }

    pub fn permits(&self, purpose: &str, token: &str) -> bool {
        self.holder(purpose, token).is_some_and(|account| account == "installer")
    }

    fn lifetime(&self) -> i64 {
        self.0.lock().unwrap().lifetime.unwrap_or(3600)
    }

    fn expiry(&self) -> Timestamp {
        Timestamp::now() + SignedDuration::from_secs(self.lifetime())
    }

    /// The account whose token this is, if it is good for `audience` and not for the cluster.
    fn review(&self, token: &str, audience: &str) -> Option<String> {
        let review = |audiences: &[&str]| {
            let body = json!({"spec": {"token": token, "audiences": audiences}});
            let reviewed =
                cluster().request("POST", "/apis/authentication.k8s.io/v1/tokenreviews", "application/json", &body);
            Some(reviewed.ok()?["status"]["user"]["username"].as_str()?.rsplit(':').next()?.to_owned())
        };
        let account = review(&[audience]).filter(|_| review(&[]).is_none())?;
        let mut state = self.0.lock().unwrap();
        state.secrets.push(token.to_owned());
        state.logins.push(format!("{audience} {account}"));
        (account != "stranger").then_some(account)
    }

    pub fn encrypt(&self, key: &str, plaintext: &str) -> String {
        let mut state = self.0.lock().unwrap();
        let ciphertext = BASE64_STANDARD.encode(format!("sealed{:06}", state.ciphertexts.len()));
        state.ciphertexts.insert(ciphertext.clone(), (key.to_owned(), plaintext.to_owned()));
        ciphertext
    }

    pub fn decrypt(&self, key: &str, ciphertext: &str) -> Option<String> {
        let mut state = self.0.lock().unwrap();
        state.decryptions += 1;
        state.ciphertexts.get(ciphertext).filter(|(own, _)| own == key).map(|(_, plaintext)| plaintext.clone())
    }

    pub fn handle(&self, request: &Request) -> Reply {
        match request.uri.path().trim_matches('/').split('/').collect::<Vec<_>>()[..] {
            ["sts"] => self.aws_sts(request).unwrap_or_else(|| {
                let error = "<Code>AccessDenied</Code><Message>Not authorized to perform sts:AssumeRoleWithWebIdentity</Message>";
                reply(403, &[], format!("<ErrorResponse><Error>{error}</Error></ErrorResponse>"))
            }),
            [service @ ("ecr" | "kms")] => self.aws_json(request, service).unwrap_or_else(|| {
                let message = format!("not with {}", request.header("x-amz-security-token"));
                answer(400, json!({"__type": "AccessDeniedException", "message": message}))
            }),
            ["v1", "token"] => self.google_sts(request).unwrap_or_else(|| answer(400, json!({"error": "invalid_grant"}))),
            ["v1", "projects", ..] => self
                .google_api(request)
                .unwrap_or_else(|| answer(403, json!({"error": {"code": 403, "status": "PERMISSION_DENIED"}}))),
            ["acme-tenant", "oauth2", "v2.0", "token"] => {
                self.entra(request).unwrap_or_else(|| answer(401, json!({"error": "invalid_client"})))
            }
            ["keys", name, version, "decrypt"] => self
                .key_vault(request, &format!("{name}/{version}"))
                .unwrap_or_else(|| answer(403, json!({"error": {"code": "Forbidden"}}))),
            ["v1", ..] => self.vault(request).unwrap_or_else(|| answer(403, json!({"errors": ["permission denied"]}))),
            _ => reply(404, &[], ""),
        }
    }

    fn aws_sts(&self, request: &Request) -> Option<Reply> {
        let expected = [("Action", "AssumeRoleWithWebIdentity"), ("Version", "2011-06-15"), ("RoleArn", ROLE)];
        (request.has(&expected) && (2..=64).contains(&request.field("RoleSessionName").len())).then_some(())?;
        let session = self.issue("aws", &self.review(&request.field("WebIdentityToken"), "sts.amazonaws.com")?);
        let text = format!(
            "<AssumeRoleWithWebIdentityResponse xmlns=\"https://sts.amazonaws.com/doc/2011-06-15/\">
               <AssumeRoleWithWebIdentityResult><Credentials>
                 <SessionToken>{session}</SessionToken><SecretAccessKey>{session}/secret</SecretAccessKey>
                 <Expiration>{}</Expiration><AccessKeyId>ASIAMOCK</AccessKeyId>
               </Credentials></AssumeRoleWithWebIdentityResult>
             </AssumeRoleWithWebIdentityResponse>",
            self.expiry()
        );
        Some(reply(200, &[], text))
    }

    fn aws_json(&self, request: &Request, service: &str) -> Option<Reply> {
        let session = request.header("x-amz-security-token");
        let account =
            self.holder("aws", session).filter(|_| is_signed(request, service, &format!("{session}/secret")))?;
        (request.header("content-type") == "application/x-amz-json-1.1").then_some(())?;
        let key = format!("{} {}", request.field("KeyId"), request.field("EncryptionContext").replace("null", "{}"));
        let body = match request.header("x-amz-target") {
            "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken" => {
                let token = BASE64_STANDARD.encode(format!("AWS:{}", self.issue("ecr", &account)));
                let end = self.expiry().as_second() as f64 + 0.5;
                json!({"authorizationData": [{"authorizationToken": token, "expiresAt": end}]})
            }
            _ if account != "installer" => return None,
            "TrentService.Encrypt" => json!({"CiphertextBlob": self.encrypt(&key, &request.field("Plaintext"))}),
            "TrentService.Decrypt" => json!({"Plaintext": self.decrypt(&key, &request.field("CiphertextBlob"))?}),
            _ => return None,
        };
        Some(answer(200, body))
    }

    fn google_sts(&self, request: &Request) -> Option<Reply> {
        let provider = format!("identitynamespace:acme.svc.id.goog:https://container.googleapis.com/v1/{CLUSTER}");
        let expected = [
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
            ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
            ("subject_token_type", "urn:ietf:params:oauth:token-type:jwt"),
            ("scope", "https://www.googleapis.com/auth/cloud-platform"),
            ("audience", &provider),
        ];
        request.has(&expected).then_some(())?;
        let token = self.issue("federated", &self.review(&request.field("subject_token"), "acme.svc.id.goog")?);
        Some(answer(200, json!({"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime()})))
    }

    /// The registry takes only a token of the IAM service account, and KMS only one of the principal itself.
    fn google_api(&self, request: &Request) -> Option<Reply> {
        let (resource, verb) = request.uri.path().rsplit_once(':')?;
        let account = self.holder("federated", request.bearer())?;
        let body = match verb {
            "generateAccessToken" if resource == format!("/v1/projects/-/serviceAccounts/{EMAIL}") => {
                request.has(&[("scope", r#"["https://www.googleapis.com/auth/cloud-platform"]"#)]).then_some(())?;
                json!({"accessToken": self.issue("google", &account), "expireTime": self.expiry().to_string()})
            }
            _ if account != "installer" => return None,
            "encrypt" => json!({"ciphertext": self.encrypt(resource, &request.field("plaintext"))}),
            "decrypt" => json!({"plaintext": self.decrypt(resource, &request.field("ciphertext"))?}),
            _ => return None,
        };
        Some(answer(200, body))
    }

    fn entra(&self, request: &Request) -> Option<Reply> {
        let assertion = ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer");
        request.has(&[("grant_type", "client_credentials"), ("client_id", "web-client"), assertion]).then_some(())?;
        let account = self.review(&request.field("client_assertion"), "api://AzureADTokenExchange")?;
        let token = self.issue(&request.field("scope"), &account);
        Some(answer(200, json!({"token_type": "Bearer", "expires_in": self.lifetime(), "access_token": token})))
    }

    fn key_vault(&self, request: &Request, key: &str) -> Option<Reply> {
        let is_valid = request.uri.query()?.starts_with("api-version=7.") && request.has(&[("alg", "RSA-OAEP-256")]);
        (is_valid && self.permits("https://vault.azure.net/.default", request.bearer())).then_some(())?;
        let plaintext = BASE64_STANDARD.decode(self.decrypt(key, &request.field("value"))?).unwrap();
        Some(answer(200, json!({"kid": key, "value": BASE64_URL_SAFE_NO_PAD.encode(plaintext)})))
    }

    fn vault(&self, request: &Request) -> Option<Reply> {
        if let Some(elsewhere) = &self.0.lock().unwrap().vault_redirect {
            return Some(reply(307, &[("location", elsewhere)], ""));
        }
        let body = match request.uri.path().split('/').collect::<Vec<_>>()[2..] {
            ["auth", "kubernetes", "login"] if request.has(&[("role", "web")]) => {
                let token = self.issue("vault", &self.review(&request.field("jwt"), "vault")?);
                json!({"auth": {"client_token": token, "lease_duration": self.lifetime()}})
            }
            _ if !self.permits("vault", request.header("x-vault-token")) => return None,
            ["transit", "encrypt", key] => {
                json!({"data": {"ciphertext": format!("vault:v1:{}", self.encrypt(key, &request.field("plaintext")))}})
            }
            ["transit", "decrypt", key] => {
                json!({"data": {"plaintext": self.decrypt(key, request.field("ciphertext").strip_prefix("vault:v1:")?)?}})
            }
            _ => return None,
        };
        Some(answer(200, body))
    }
}

/// AWS's own SDK, inside the real sops, passes this same check.
fn is_signed(request: &Request, service: &str, secret: &str) -> bool {
    let part = |name| request.header("authorization").split([' ', ',']).find_map(|it| it.strip_prefix(name));
    let (Some(credential), Some(names)) = (part("Credential=ASIAMOCK/"), part("SignedHeaders=")) else { return false };
    let lines: Vec<_> = names.split(';').map(|name| format!("{name}:{}\n", request.header(name))).collect();
    let (path, body) = (request.uri.path(), hex::encode(Sha256::digest(&request.body)));
    let canonical =
        hex::encode(Sha256::digest(format!("{}\n{path}\n\n{}\n{names}\n{body}", request.method, lines.concat())));
    let text = format!("AWS4-HMAC-SHA256\n{}\n{credential}\n{canonical}", request.header("x-amz-date"));
    let signature =
        credential.split('/').chain([text.as_str()]).fold(format!("AWS4{secret}").into_bytes(), |key, it| {
            Hmac::<Sha256>::new_from_slice(&key).unwrap().chain_update(it).finalize().into_bytes().to_vec()
        });
    credential.ends_with(&format!("/eu-west-1/{service}/aws4_request"))
        && part("Signature=") == Some(hex::encode(signature).as_str())
}
