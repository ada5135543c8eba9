//! An App stays with the cluster that holds its objects, as nothing could find them from another.

use davit_api::{AppStatus, Destination, Reference, RemoteCluster};

use crate::Failure;
use crate::digest::digest;

/// On an App or its install, it gives up the objects in one cluster. Its value names that cluster, so that an
/// annotation left in a manifest permits no later move.
pub const LEAVE_ANNOTATION: &str = "davit.dev/leave-objects-in";

/// Where, and as whom, a spec asks to deploy.
#[derive(Clone, Copy)]
pub enum Access<'a> {
    Account(&'a str),
    Kubeconfig { secret: &'a str, key: &'a str, namespace: &'a str },
}

impl<'a> Access<'a> {
    pub fn of(account: &'a str, cluster: Option<&'a RemoteCluster>) -> Result<Self, Failure> {
        if !account.is_empty() {
            return Ok(Self::Account(account));
        }
        let remote = cluster.and_then(|cluster| Some((cluster.kubeconfig_secret_ref.as_ref()?, &cluster.namespace)));
        let (secret, namespace) = remote.ok_or_else(|| {
            Failure::invalid_spec(
                "set spec.serviceAccountName, or spec.cluster.kubeconfigSecretRef, to say who deploys",
            )
        })?;
        Ok(Self::Kubeconfig {
            secret: &secret.name,
            key: if secret.key.is_empty() { "value" } else { &secret.key },
            namespace,
        })
    }

    pub fn account(self) -> Option<&'a str> {
        match self {
            Self::Account(name) => Some(name),
            Self::Kubeconfig { .. } => None,
        }
    }

    pub fn kubeconfig_secret(self) -> Option<Reference> {
        match self {
            Self::Account(_) => None,
            Self::Kubeconfig { secret, .. } => Some(Reference::Secret(secret.to_owned())),
        }
    }
}

/// Stands for an API server. The address comes from a Secret, so a status does not show it.
pub fn address_digest(server: &str) -> String {
    digest(&server)[..16].to_owned()
}

/// Where the App's objects are, if `now` may be another cluster. `kubeconfig_key` is the key of its Secret.
pub fn former(status: &AppStatus, now: &Destination, kubeconfig_key: &str) -> Option<Destination> {
    if let Some(recorded) = &status.destination {
        return Some(recorded.clone()).filter(|recorded| recorded.address != now.address);
    }
    // Release 0.1.0 recorded no address, and only `secret/key/namespace`.
    let mut parts = status.render.as_ref()?.cluster.splitn(3, '/');
    let [secret, key, namespace] = std::array::from_fn(|_| parts.next().unwrap_or_default());
    let former = Destination { secret: secret.into(), address: String::new(), namespace: namespace.into() };
    Some(former).filter(|_| (secret, key) != (&now.secret, kubeconfig_key))
}

/// The value of [`LEAVE_ANNOTATION`] that gives this cluster up.
pub fn name(destination: &Destination) -> &str {
    [&destination.address, &destination.secret].into_iter().find(|it| !it.is_empty()).map_or("local", |it| it)
}

pub fn describe(destination: &Destination) -> String {
    match destination.secret.as_str() {
        "" => "the controller's own cluster".to_owned(),
        secret => format!("the cluster that Secret {secret:?} led to"),
    }
}

#[cfg(test)]
mod tests {
    use davit_api::StoredRender;

    use super::*;

    fn remote(secret: &str, server: &str) -> Destination {
        Destination { secret: secret.into(), address: address_digest(server), namespace: "far".into() }
    }

    #[test]
    fn the_address_decides_and_not_the_secret() {
        let (first, local) = (remote("a", "one"), Destination::default());
        let at = |recorded: &Destination| AppStatus { destination: Some(recorded.clone()), ..AppStatus::default() };
        assert_eq!(former(&at(&first), &remote("b", "one"), "value"), None);
        assert_eq!(former(&at(&first), &remote("a", "two"), "value").as_ref(), Some(&first));
        assert_eq!(former(&at(&first), &local, "").as_ref(), Some(&first));
        assert_eq!(former(&at(&local), &first, "value").as_ref(), Some(&local));
        assert_eq!(former(&AppStatus::default(), &first, "value"), None);
    }

    #[test]
    fn without_an_address_the_name_of_the_kubeconfig_decides() {
        let left = |cluster: &str, now: &Destination, key| {
            let render = Some(StoredRender { cluster: cluster.into(), ..StoredRender::default() });
            former(&AppStatus { render, ..AppStatus::default() }, now, key).map(|former| name(&former).to_owned())
        };
        assert_eq!(left("a/value/far", &remote("a", "one"), "value"), None);
        assert_eq!(left("a/value/far", &remote("a", "one"), "other").unwrap(), "a");
        assert_eq!(left("", &remote("a", "one"), "value").unwrap(), "local");
        assert_eq!(left("", &Destination::default(), ""), None);
    }
}
