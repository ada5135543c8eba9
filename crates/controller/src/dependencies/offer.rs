//! Publishes an install's `spec.offerTo`, so that the CLI of a tenant with no right to the install can find it.

use davit_api::{InstallOffer, InstallOfferSpec, PackageInstall, PackageInstallStatus};
use davit_model::dependencies::{Provider, Standing};
use davit_model::{Failure, status_code};
use davit_runtime::Key;
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::{Api, Resource};

use super::Graph;

impl Graph<'_> {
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
        if install.spec.offer_to.is_empty() {
            match api.delete(&key.name, &DeleteParams::default()).await {
                Err(error) if status_code(&error) != Some(404) => return Err(failed(error)),
                _ => status.offered = false,
            }
            return Ok(());
        }
        status.offered = true;
        let install = PackageInstall { status: Some(status.clone()), ..install.clone() };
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
