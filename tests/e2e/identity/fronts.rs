//! The logins of ECR, Artifact Registry and ACR, in front of the test registry. Anyone may read `*/public`.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::clouds::{Clouds, Reply, Request, answer, reply, serve};
use crate::harness::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Cloud {
    Aws,
    Gcp,
    Azure,
}

/// Returns its host and port.
pub fn start(cloud: Cloud, clouds: &Clouds) -> String {
    let clouds = clouds.clone();
    serve(move |request| handle(cloud, &clouds, request).unwrap_or_else(|| challenge(cloud, request)))
}

fn challenge(cloud: Cloud, request: &Request) -> Reply {
    let host = request.header("host");
    let challenge = match cloud {
        Cloud::Aws => format!(r#"Basic realm="http://{host}/",service="ecr.amazonaws.com""#),
        _ => format!(r#"Bearer realm="http://{host}/oauth2/token",service="{host}""#),
    };
    reply(401, &[("www-authenticate", &challenge)], json!({"errors": [{"code": "UNAUTHORIZED", "message": "log in"}]}))
}

fn handle(cloud: Cloud, clouds: &Clouds, request: &Request) -> Option<Reply> {
    let (user, purpose) = match cloud {
        Cloud::Aws => ("AWS:", "ecr"),
        Cloud::Gcp => ("oauth2accesstoken:", "google"),
        Cloud::Azure => ("00000000-0000-0000-0000-000000000000:", "acr"),
    };
    let basic = request.header("authorization").strip_prefix("Basic ");
    let login = basic.map(|pair| String::from_utf8(BASE64_STANDARD.decode(pair).unwrap()).unwrap());
    let holder = |login: &str| clouds.holder(purpose, login.strip_prefix(user)?);
    let account = match request.uri.path() {
        "/oauth2/exchange" if cloud == Cloud::Azure => {
            request.has(&[("grant_type", "access_token"), ("service", request.header("host"))]).then_some(())?;
            let account =
                clouds.holder("https://containerregistry.azure.net/.default", &request.field("access_token"))?;
            return Some(answer(200, json!({"refresh_token": clouds.issue("acr", &account)})));
        }
        "/oauth2/token" => {
            let account = login.map_or(Some("anonymous".to_owned()), |login| holder(&login))?;
            return Some(answer(200, json!({"access_token": clouds.issue("pull", &account)})));
        }
        _ if cloud == Cloud::Aws => holder(&login?)?,
        _ => clouds.holder("pull", request.bearer())?,
    };
    if account != "installer" && !request.uri.path().contains("/public/") {
        return Some(answer(403, json!({"errors": [{"code": "DENIED", "message": "not for this account"}]})));
    }
    Some(block_on(async {
        let asked =
            http().get(format!("http://{}{}", registry(), request.uri)).header("accept", request.header("accept"));
        let found = asked.send().await.unwrap();
        let (status, mut headers) = (found.status(), found.headers().clone());
        headers.remove("transfer-encoding");
        (status, headers, found.bytes().await.unwrap().to_vec())
    }))
}
