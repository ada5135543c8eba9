//! One name for all the ways to write the address of a source.

use davit_api::FetchStep;

use crate::digest::digest;

/// A repository, whatever the tag or branch. It is a digest, so it holds no password and fits an annotation.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Source(pub String);

/// Host, port and path, in lower case, without the scheme, login and query.
fn parts(text: &str) -> (String, String, String) {
    let text = text.trim().to_lowercase();
    let rest = text.split_once("://").map_or(text.as_str(), |(_, rest)| rest);
    let rest = rest.split(['?', '#']).next().unwrap_or_default();
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let authority = authority.rsplit('@').next().unwrap_or_default();
    let (host, port) = authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).unwrap_or((authority, ""));
    let port = if matches!(port, "80" | "443") { "" } else { port };
    (host.to_owned(), port.to_owned(), path.trim_matches('/').to_owned())
}

impl Source {
    fn new(parts: [&str; 4]) -> Self {
        Self(digest(&parts)[..16].to_owned())
    }

    /// The port is left out, as one repository has one for SSH and another for HTTPS.
    pub fn git(url: &str) -> Self {
        let (host, _, path) = parts(&if url.contains("://") { url.to_owned() } else { url.replacen(':', "/", 1) });
        Self::new(["git", &host, "", path.trim_end_matches(".git")])
    }

    pub fn image(reference: &str) -> Self {
        let name = reference.trim().trim_start_matches("oci://").split('@').next().unwrap_or_default();
        let name = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |(name, _)| name);
        let (registry, path) = match name.split_once('/') {
            Some((host, path)) if host.contains(['.', ':']) || host == "localhost" => (host, path),
            _ => ("docker.io", name),
        };
        let registry = if registry == "index.docker.io" { "docker.io" } else { registry };
        let library = if registry == "docker.io" && !path.contains('/') { "library/" } else { "" };
        let (host, port, path) = parts(&format!("{registry}/{library}{path}"));
        Self::new(["oci", &host, &port, &path])
    }

    /// A file, or a chart repository.
    pub fn http(url: &str) -> Self {
        let (host, port, path) = parts(url);
        Self::new(["http", &host, &port, path.trim_end_matches("index.yaml").trim_end_matches('/')])
    }

    pub fn chart(repository: &str, name: &str) -> Self {
        match repository.trim().strip_prefix("oci://") {
            Some(location) => Self::image(&format!("{}/{name}", location.trim_end_matches('/'))),
            None => Self::http(repository),
        }
    }
}

pub struct Use {
    pub source: Source,
    /// No push changes what it gives, though one may bring what it lacked.
    pub is_pinned: bool,
}

pub fn uses(step: &FetchStep) -> impl Iterator<Item = Use> {
    let images = step.image.iter().map(|it| &it.url).chain(step.imgpkg_bundle.iter().map(|it| &it.image));
    let images = images.map(|image| Use { source: Source::image(image), is_pinned: image.contains('@') });
    let is_commit = |text: &str| matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let git = step.git.iter().map(move |it| Use { source: Source::git(&it.url), is_pinned: is_commit(&it.reference) });
    let http = step.http.iter().map(|it| Use { source: Source::http(&it.url), is_pinned: !it.sha256.is_empty() });
    let chart = step.helm_chart.iter().filter_map(|chart| {
        let source = Source::chart(&chart.repository.as_ref()?.url, &chart.name);
        Some(Use { source, is_pinned: !chart.digest.is_empty() })
    });
    images.chain(git).chain(http).chain(chart)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_source_are_one_and_no_others() {
        let git = [
            "https://u:p@Git.example/Team/app.git/",
            "git@git.example:team/app",
            "ssh://git@git.example:2222/team/app",
        ];
        let digest = format!("r.example/a/b:1@sha256:{}", "0".repeat(64));
        let groups = [
            git.map(Source::git).to_vec(),
            vec![Source::git("https://git.example/team/app-2")],
            vec![Source::image(&digest), Source::image("r.example:443/a/b"), Source::chart("oci://r.example/a/", "b")],
            vec![Source::image("r.example:5000/a/b"), Source::image("oci://r.example:5000/a/b:latest")],
            vec![Source::image("[::1]:5000/a"), Source::image("[::1]:5000/a:1")],
            ["web", "docker.io/web:1", "index.docker.io/library/web"].map(Source::image).to_vec(),
            vec![
                Source::http("https://r.example/a/b/index.yaml?token=x"),
                Source::chart("https://r.example/a/b/", "c"),
            ],
        ];
        for (index, group) in groups.iter().enumerate() {
            assert!(group.iter().all(|source| *source == group[0]), "group {index}");
            assert!(groups[..index].iter().all(|other| other[0] != group[0]), "group {index}");
        }
    }
}
