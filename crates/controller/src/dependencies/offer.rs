//! Publishes an install's `spec.offerTo`, so that the CLI of a tenant with no right to the install can find it.

use davit_api::{InstallOffer, InstallOfferSpec, PackageInstall, PackageInstallStatus};
use davit_model::conditions::ExtraCondition;
use davit_model::dependencies::{Provider, Standing};
use davit_model::{Failure, status_code};
use davit_runtime::Key;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::{Api, Resource};

use super::Graph;

impl Graph<'_> {
    /// Any tenant can publish a Package under any name, so its own does not count elsewhere. The condition says so.
    pub async fn check_offer(
        self,
        install: &PackageInstall,
        status: &mut PackageInstallStatus,
    ) -> Result<Option<ExtraCondition>, Failure> {
        let package = install.spec.package_ref.as_ref().filter(|_| !install.spec.offer_to.is_empty());
        let Some(package) = package.map(|it| it.ref_name.as_str()) else {
            status.offered_package.clear();
            return Ok(None);
        };
        let (key, global) = (Key::of(install), self.0.settings.pipeline.global_namespace.as_str());
        let version = if status.running_version.is_empty() { &status.version } else { &status.running_version };
        let has_own = key.namespace != global && !self.0.packages.indexed_in(&key.namespace, package).is_empty();
        let is_global = self.0.packages.indexed_in(global, package).iter().any(|it| it.spec.version == *version);
        // An offer outlasts the loss of its version from the repository.
        let is_accepted = !has_own && (is_global || status.offered_package == package);
        if is_accepted || self.may_publish(&key, &install.spec.service_account_name, global).await? {
            package.clone_into(&mut status.offered_package);
            return Ok(None);
        }
        status.offered_package.clear();
        let message = format!(
            "spec.offerTo has no effect: {package} must come from namespace {global} alone, or the install's \
             ServiceAccount must have the right to create Packages there"
        );
        Ok(Some(ExtraCondition { kind: "Offered".into(), holds: false, reason: "OfferRefused".into(), message }))
    }

    async fn may_publish(self, install: &Key, account: &str, global: &str) -> Result<bool, Failure> {
        if account.is_empty() {
            return Ok(false);
        }
        let mut review = Provider::default().access_review(true, &install.namespace, account);
        review.spec.resource_attributes = Some(ResourceAttributes {
            verb: Some("create".into()),
            group: Some("data.packaging.carvel.dev".into()),
            resource: Some("packages".into()),
            namespace: Some(global.into()),
            ..ResourceAttributes::default()
        });
        let answer =
            Api::<SubjectAccessReview>::all(self.0.client.clone()).create(&PostParams::default(), &review).await;
        let answer = answer.map_err(|error| Failure::request(format!("check the right to offer {install}"), &error))?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }

    /// `status` is about to be written. It remembers that there is an offer, so an install without one costs nothing.
    pub async fn publish_offer(
        self,
        install: &PackageInstall,
        status: &mut PackageInstallStatus,
    ) -> Result<(), Failure> {
        if install.spec.offer_to.is_empty() && !status.offered {
            return Ok(());
        }
        let key = Key::of(install);
        let api = Api::<InstallOffer>::namespaced(self.0.client.clone(), &key.namespace);
        let failed = |error| {
            let failure = Failure::request(format!("write InstallOffer {key}"), &error);
            tracing::warn!("{}", failure.cause());
            failure
        };
        let install = PackageInstall { status: Some(status.clone()), ..install.clone() };
        if !Provider::from(&install).is_offered() {
            if !status.offered {
                return Ok(());
            }
            match api.delete(&key.name, &DeleteParams::default()).await {
                Err(error) if status_code(&error) != Some(404) => return Err(failed(error)),
                _ => status.offered = false,
            }
            return Ok(());
        }
        status.offered = true;
        let spec = InstallOfferSpec {
            ref_name: Provider::from(&install).ref_name,
            namespaces: install.spec.offer_to.clone(),
            running_version: status.running_version.clone(),
            version: status.version.clone(),
            usable: self.standing(&install) == Standing::Usable,
        };
        let mut offer = InstallOffer::new(&key.name, spec);
        offer.metadata.owner_references = Some(install.owner_ref(&()).into_iter().collect());
        api.patch(&key.name, &PatchParams::apply("davit").force(), &Patch::Apply(offer)).await.map(drop).map_err(failed)
    }
}
