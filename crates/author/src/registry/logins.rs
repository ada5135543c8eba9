//! Docker's credentials: `config.json` and the helpers that it names.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use davit_fetch::Logins;
use docker_credential::{CredentialRetrievalError as Failure, DockerCredential};

type Login = Result<Vec<(&'static str, String)>, String>;

/// A helper can be slow, or ask the user, so each registry's is run once.
pub fn docker_logins() -> Logins {
    let known = Mutex::new(HashMap::new());
    Arc::new(move |registry| {
        let mut known = known.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry(registry.to_owned()).or_insert_with(|| login(registry)).clone()
    })
}

fn login(registry: &str) -> Login {
    let in_home = || std::env::home_dir().map(|home| home.join(".docker"));
    let folder = std::env::var_os("DOCKER_CONFIG").filter(|it| !it.is_empty()).map(PathBuf::from).or_else(in_home);
    let Some(path) = folder.map(|folder| folder.join("config.json")).filter(|path| path.exists()) else {
        return Ok(Vec::new());
    };
    let config = crate::files::read(&path).map_err(|error| error.to_string())?;
    let config = davit_yaml::bytes_without_bom(&config);
    if config.trim_ascii().is_empty() {
        return Ok(Vec::new());
    }
    let server = if registry == "index.docker.io" { "https://index.docker.io/v1/" } else { registry };
    let problem = match docker_credential::get_credential_from_reader(config, server) {
        Ok(DockerCredential::IdentityToken(token)) => return Ok(vec![("identity-token", token)]),
        Ok(DockerCredential::UsernamePassword(user, password)) => {
            return Ok(vec![("username", user), ("password", password)]);
        }
        Err(Failure::NoCredentialConfigured) => return Ok(Vec::new()),
        Err(Failure::HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => return Ok(Vec::new()),
        Err(Failure::HelperFailure { helper, stdout, stderr }) => {
            let said = stderr.lines().chain(stdout.lines()).next().unwrap_or_default();
            format!("its credential helper {helper} failed for {registry}: {said}")
        }
        Err(Failure::HelperCommunicationError) => format!("its credential helper for {registry} cannot be run"),
        Err(Failure::ConfigReadError) => "it is not a Docker config".to_owned(),
        Err(other) => format!("{registry}: {}", other.to_string().to_lowercase()),
    };
    Err(format!("{}: {problem}", path.display()))
}
