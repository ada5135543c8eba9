//! `davit manifests`: the files of `config/`, which are built in, for a given image.

use serde_json::json;

/// In the order of `config/kustomization.yaml`.
const FILES: [(&str, &str); 7] = [
    ("namespaces.yaml", include_str!("../../../config/namespaces.yaml")),
    ("crds.yaml", include_str!("../../../config/crds.yaml")),
    ("rbac.yaml", include_str!("../../../config/rbac.yaml")),
    ("user-roles.yaml", include_str!("../../../config/user-roles.yaml")),
    ("protection.yaml", include_str!("../../../config/protection.yaml")),
    ("approval-policy.yaml", include_str!("../../../config/approval-policy.yaml")),
    ("deployment.yaml", include_str!("../../../config/deployment.yaml")),
];
const IMAGE_LINE: &str = "image: registry.invalid/davit";
const IMAGE_COMMENT: &str = "# Replace this with your own image.";
const ACCOUNT_LINE: &str = "serviceAccountName: davit";

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  davit manifests --image registry.example.com/davit:0.1.0 | kubectl apply --server-side -f -"
)]
pub(crate) struct Args {
    /// The controller's image, as hack/release builds it
    #[arg(long, value_parser = image)]
    image: String,
    /// A Secret in davit-system with the credentials that pull it
    #[arg(long, value_name = "NAME")]
    image_pull_secret: Option<String>,
}

fn image(text: &str) -> Result<String, String> {
    text.parse::<davit_fetch::Reference>().map(|_| text.to_owned()).map_err(|error| error.cause())
}

impl Args {
    pub fn run(self) -> crate::Outcome {
        Ok(crate::terminal::print_data(&self.text())?)
    }

    fn text(&self) -> String {
        let mut text = format!("# davit {}. Apply it with kubectl apply --server-side.\n", env!("CARGO_PKG_VERSION"));
        for line in FILES.iter().flat_map(|(_, file)| ["---"].into_iter().chain(file.lines())) {
            let (indent, content) = line.split_at(line.len() - line.trim_start().len());
            text += &match (content, &self.image_pull_secret) {
                (IMAGE_LINE, _) => format!("{indent}image: {}\n", json!(self.image)),
                (ACCOUNT_LINE, Some(name)) => {
                    format!("{line}\n{indent}imagePullSecrets: {}\n", json!([{"name": name}]))
                }
                _ if content.starts_with(IMAGE_COMMENT) => continue,
                _ => format!("{line}\n"),
            };
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_of_the_kustomization_is_built_in() {
        let listed = include_str!("../../../config/kustomization.yaml").lines().filter_map(|it| it.strip_prefix("- "));
        assert_eq!(Vec::from_iter(listed), FILES.map(|(name, _)| name));
    }

    #[test]
    fn the_image_and_its_secret_reach_the_pod() {
        let text = Args { image: "r.example/davit:1".into(), image_pull_secret: Some("a: b".into()) }.text();
        let objects: Vec<serde_json::Value> = serde_saphyr::from_multiple(&text).unwrap();
        let pod = &objects.iter().find(|object| object["kind"] == "Deployment").unwrap()["spec"]["template"]["spec"];
        assert_eq!(pod["containers"][0]["image"], "r.example/davit:1");
        assert_eq!(pod["imagePullSecrets"], json!([{"name": "a: b"}]));
        assert!(!text.contains("registry.invalid") && !text.contains("Replace this"));
    }
}
