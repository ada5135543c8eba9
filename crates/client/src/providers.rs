//! The installs that could meet a dependency, as far as the user can find out.

use davit_api::{
    InstallOffer, PackageInstall, PackageInstallSpec, PackageInstallStatus, PackageRef, Summary, Timestamp,
};
use davit_model::conditions::{Conditions, SyncState};
use davit_model::dependencies::Provider;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use kube::Api;
use kube::api::{ListParams, PostParams};

use crate::error::{Attempt, Result, Tolerate};
use crate::session::Session;
use crate::subject::Subject;

impl Session {
    /// Every user may list them. A cluster without the kind has none.
    pub(crate) async fn offers(&self) -> Result<Vec<InstallOffer>> {
        Ok(self.list(None, ListParams::default()).await.unless(&[403, 404])?.unwrap_or_default())
    }

    /// Those of the cluster, or else those of the namespace and those that are offered.
    pub(crate) async fn providers(&self) -> Result<Vec<Provider>> {
        if let Some(all) = self.list::<PackageInstall>(None, ListParams::default()).await.unless(&[403])? {
            return Ok(all.iter().map(Provider::from).collect());
        }
        let own = self.list::<PackageInstall>(Some(&self.namespace), ListParams::default()).await?;
        let offers = self.offers().await?;
        let offered = offers.iter().map(Provider::from).filter(|it| it.namespace != self.namespace);
        Ok(own.iter().map(Provider::from).chain(offered).collect())
    }

    /// Whether an account of this namespace may get the install. `None` if the user may not ask.
    pub(crate) async fn may_read(&self, account: &str, provider: &Provider) -> Result<Option<bool>> {
        let review = provider.access_review(true, &self.namespace, account);
        let answer = Api::<SubjectAccessReview>::all(self.client.clone()).create(&PostParams::default(), &review).await;
        let answer = answer.to(format!("check the rights of ServiceAccount {account}")).unless(&[403])?;
        Ok(answer.map(|answer| answer.status.is_some_and(|status| status.allowed)))
    }
}

/// All that a user with no right to an offered install knows of it.
pub(crate) fn offered_subject(InstallOffer { metadata, spec }: InstallOffer) -> Subject {
    let state = match spec.usable {
        true => SyncState::Succeeded(String::new()),
        false => SyncState::Working("it is installing, changing or unhealthy".into()),
    };
    let package_ref = Some(PackageRef { ref_name: spec.ref_name.clone(), version_selection: None });
    let Provider { namespace, name, .. } = Provider::named(&metadata);
    let status = PackageInstallStatus {
        summary: Conditions::from(state).summary(metadata.generation, &Summary::default(), &Timestamp::now()),
        running_version: spec.running_version,
        version: spec.version,
        offered_package: spec.ref_name,
        ..PackageInstallStatus::default()
    };
    let spec = PackageInstallSpec { package_ref, offer_to: spec.namespaces, ..PackageInstallSpec::default() };
    Subject { namespace, name, install: Some(PackageInstall { metadata, spec, status: Some(status) }), app: None }
}
