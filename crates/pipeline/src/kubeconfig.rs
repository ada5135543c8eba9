//! Reads a tenant's kubeconfig, which must neither run a command nor read a file in the controller's Pod.

use davit_api::{AppSpec, Inputs, Reference};
use davit_model::destination::Access;
use davit_model::{Failure, Reason};
use kube::Config;
use kube::config::{AuthInfo, Cluster, KubeConfigOptions, Kubeconfig};

/// The other cluster that an App deploys to, if any. Its default namespace is the one for the App's state.
pub async fn of_app(spec: &AppSpec, inputs: &Inputs) -> Result<Option<Config>, Failure> {
    let Ok(Access::Kubeconfig { secret, key, namespace }) =
        Access::of(&spec.service_account_name, spec.cluster.as_ref())
    else {
        return Ok(None);
    };
    let mut config = restricted(&text(inputs, secret, key)?).await.map_err(|problem| unusable(secret, &problem))?;
    if !namespace.is_empty() {
        namespace.clone_into(&mut config.default_namespace);
    }
    Ok(Some(config))
}

pub fn text(inputs: &Inputs, secret: &str, key: &str) -> Result<String, Failure> {
    let entries = inputs.entries(&Reference::Secret(secret.to_owned()), key);
    let entries =
        entries.map_err(|error| Failure::new(Reason::InvalidKubeconfig, error).during("Reading the kubeconfig"))?;
    Ok(String::from_utf8_lossy(entries.first().map_or(&[], |(_, bytes)| bytes)).into_owned())
}

pub fn unusable(secret: &str, problem: &str) -> Failure {
    let secret = Reference::Secret(secret.to_owned());
    Failure::new(Reason::InvalidKubeconfig, format!("the kubeconfig in {secret} {problem}"))
}

/// The error completes "the kubeconfig ...", and never quotes it.
pub async fn restricted(text: &str) -> Result<Config, String> {
    let mut kubeconfig = Kubeconfig::from_yaml(text).map_err(|_| "is not valid YAML in the shape of a kubeconfig")?;
    for user in kubeconfig.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        *user = allowed_user(std::mem::take(user))?;
    }
    for cluster in kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        *cluster = allowed_cluster(std::mem::take(cluster))?;
    }
    let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
    config.map_err(|_| "needs a current-context that names a cluster with a valid server and certificate".into())
}

/// Stands for the API server, however its URL is spelled. A proxy counts, as a private address means another host
/// behind each.
pub fn address(config: &Config) -> String {
    let plain = |url: &http::Uri| {
        let port = url.port_u16().unwrap_or(if url.scheme_str() == Some("http") { 80 } else { 443 });
        format!("{}:{port}{}", url.host().unwrap_or_default().to_lowercase(), url.path().trim_end_matches('/'))
    };
    let urls: Vec<_> = [&config.cluster_url].into_iter().chain(&config.proxy_url).map(plain).collect();
    davit_model::destination::address_digest(&urls.join(" "))
}

fn refuse_any(fields: &[(&str, bool)]) -> Result<(), String> {
    match fields.iter().find(|(_, present)| *present) {
        Some((field, _)) => Err(format!(
            "uses {field}, which is refused because it would run a command or read a file in the controller; \
             embed a token, or certificates as *-data fields"
        )),
        None => Ok(()),
    }
}

fn allowed_user(user: AuthInfo) -> Result<AuthInfo, String> {
    refuse_any(&[
        ("exec", user.exec.is_some()),
        ("auth-provider", user.auth_provider.is_some()),
        ("tokenFile", user.token_file.is_some()),
        ("client-certificate", user.client_certificate.is_some()),
        ("client-key", user.client_key.is_some()),
    ])?;
    Ok(AuthInfo {
        username: user.username,
        password: user.password,
        token: user.token,
        client_certificate_data: user.client_certificate_data,
        client_key_data: user.client_key_data,
        impersonate: user.impersonate,
        impersonate_uid: user.impersonate_uid,
        impersonate_groups: user.impersonate_groups,
        impersonate_user_extra: user.impersonate_user_extra,
        ..AuthInfo::default()
    })
}

fn allowed_cluster(cluster: Cluster) -> Result<Cluster, String> {
    refuse_any(&[("certificate-authority", cluster.certificate_authority.is_some())])?;
    Ok(Cluster {
        server: cluster.server,
        insecure_skip_tls_verify: cluster.insecure_skip_tls_verify,
        certificate_authority_data: cluster.certificate_authority_data,
        proxy_url: cluster.proxy_url,
        tls_server_name: cluster.tls_server_name,
        ..Cluster::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kubeconfig(cluster: &str, user: &str) -> String {
        format!(
            "current-context: c\ncontexts: [{{name: c, context: {{cluster: k, user: u, namespace: far}}}}]\n\
             clusters: [{{name: k, cluster: {{server: 'https://127.0.0.1:1', {cluster}}}}}]\n\
             users: [{{name: u, user: {{{user}}}}}]\n"
        )
    }

    #[tokio::test]
    async fn a_token_works_however_the_file_was_saved() {
        let text = format!("\u{feff}# prod\n---\n{}", kubeconfig("", "token: abc")).replace('\n', "\r\n");
        let config = restricted(&text).await.unwrap();
        assert_eq!(config.default_namespace, "far");
        assert!(config.auth_info.token.is_some());
    }

    #[tokio::test]
    async fn commands_and_files_are_refused_by_name() {
        let users = [
            "exec: {command: x}",
            "auth-provider: {name: x}",
            "tokenFile: x",
            "client-key: x",
            "client-certificate: x",
        ];
        for (cluster, user) in users.map(|user| ("", user)).into_iter().chain([("certificate-authority: x", "")]) {
            let field = format!("{cluster}{user}").split(':').next().unwrap().to_owned();
            let problem = restricted(&kubeconfig(cluster, user)).await.unwrap_err();
            assert!(problem.starts_with(&format!("uses {field},")), "{problem}");
        }
    }

    #[tokio::test]
    async fn errors_quote_nothing() {
        assert!(!restricted("users: hunter2").await.unwrap_err().contains("hunter2"));
    }
}
