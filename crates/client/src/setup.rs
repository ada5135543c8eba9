//! How the controller in this cluster is set up, as far as the user may see.

use davit_api::{Content, Reference};
use davit_pipeline::{Settings, config};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Container, Secret};

use crate::error::{Result, Tolerate};
use crate::session::{Session, Setup};

pub(crate) fn first_container(deployment: &Deployment) -> Option<&Container> {
    deployment.spec.as_ref()?.template.spec.as_ref()?.containers.first()
}

impl Session {
    pub(crate) async fn setup(&self) -> Result<&Setup> {
        let read = async || {
            let connection = &self.connection;
            let deployment = self.get::<Deployment>(&connection.system_namespace, "davit").await;
            let deployment = deployment.unless(&[403])?.flatten();
            let container = deployment.as_ref().and_then(first_container);
            let found = container.and_then(|container| {
                let given = container.env.iter().flatten().filter_map(|it| Some((it.name.clone(), it.value.clone()?)));
                let words: Vec<_> = container.command.iter().chain(&container.args).flatten().cloned().collect();
                (connection.parse_flags)(&words, &given.collect())
            });
            let mut settings = found.unwrap_or_default();
            settings.system_namespace.clone_from(&connection.system_namespace);
            settings.global_namespace = connection.global_namespace.clone().unwrap_or(settings.global_namespace);
            // These describe the controller's machine and network, not the user's.
            let own = Settings::default();
            (settings.template.program_dirs, settings.fetch.allow_link_local) =
                (own.template.program_dirs, own.fetch.allow_link_local);
            Ok(Setup { settings, is_known: deployment.is_some() })
        };
        self.setup.get_or_try_init(read).await
    }

    /// The controller's `kapp-controller-config`, if there is one that the user may read.
    pub(crate) async fn controller_config(&self) -> Result<Option<Content>> {
        for reference in [Reference::Secret(config::NAME.into()), Reference::ConfigMap(config::NAME.into())] {
            match self.content(&self.connection.system_namespace, &reference).await.unless(&[403])? {
                Some(None) => {}
                found => return Ok(found.flatten()),
            }
        }
        Ok(None)
    }

    pub(crate) async fn content(&self, namespace: &str, reference: &Reference) -> Result<Option<Content>> {
        Ok(match reference {
            Reference::Secret(name) => self.get::<Secret>(namespace, name).await?.map(|secret| Content {
                secret_type: secret.type_.unwrap_or_default(),
                data: secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect(),
            }),
            Reference::ConfigMap(name) => self.get::<ConfigMap>(namespace, name).await?.map(|map| Content {
                secret_type: String::new(),
                data: map.data.into_iter().flatten().map(|(key, value)| (key, value.into_bytes())).collect(),
            }),
        })
    }
}
