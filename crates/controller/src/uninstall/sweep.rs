//! Releases every resource of a kind whose CRD is being deleted.
//!
//! Every replica does this, apart from the workers: while davit is being removed there may be no Lease to lead by, and
//! the lists that the workers wait for may never come. Releasing twice does no harm.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use davit_api::{App, InstallSet, PackageInstall, PackageRepository};
use davit_model::{Failure, status_code};
use futures::{StreamExt, stream};
use kube::api::ListParams;
use kube::core::PartialObjectMeta;
use kube::{Api, Client};
use tokio::sync::Notify;

use super::crds::{crd_name, is_crd_being_deleted};
use super::release::Releasable;
use crate::Settings;

const PAGE_SIZE: u32 = 500;
const RELEASES_IN_FLIGHT: usize = 16;
/// The first pauses are short, because the controller's own rights are often the next thing to go.
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(25))
    .with_max_delay(Duration::from_secs(10))
    .without_max_times();

/// Whether the CRD is of a kind that has davit's finalizer.
pub(crate) fn is_own_crd(name: &str) -> bool {
    [crd_name::<App>(), crd_name::<PackageInstall>(), crd_name::<PackageRepository>(), crd_name::<InstallSet>()]
        .iter()
        .any(|own| own == name)
}

/// Never returns. `told` is notified when one of the CRDs is seen being deleted.
pub(crate) async fn sweep_when_told(client: &Client, settings: &Settings, told: &Notify) {
    let mut pauses = None;
    loop {
        let pause = pauses.as_mut().and_then(Iterator::next);
        tokio::select! {
            () = told.notified() => pauses = Some(PAUSES.build()),
            () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => {}
        }
        let outcomes = tokio::join!(
            sweep::<App>(client, settings),
            sweep::<PackageInstall>(client, settings),
            sweep::<PackageRepository>(client, settings),
            sweep::<InstallSet>(client, settings),
        );
        let outcomes = <[_; 4]>::from(outcomes);
        outcomes.iter().filter_map(|it| it.as_ref().err()).for_each(|it| tracing::warn!("{}; retrying", it.cause()));
        pauses.take_if(|_| outcomes.iter().all(|outcome| matches!(outcome, Ok(false))));
    }
}

/// Returns whether the CRD is being deleted.
async fn sweep<K: Releasable>(client: &Client, settings: &Settings) -> Result<bool, Failure> {
    if !is_crd_being_deleted::<K>(client).await? {
        return Ok(false);
    }
    let api = Api::<PartialObjectMeta<K>>::all(client.clone());
    let (mut params, mut failure) = (ListParams::default().limit(PAGE_SIZE), None);
    loop {
        let page = match api.list(&params).await {
            Err(error) if status_code(&error) == Some(404) => return Ok(false),
            page => page.map_err(|error| Failure::request(format!("list {}", K::plural(&())), &error))?,
        };
        let deleted = page.items.iter().map(|object| &object.metadata).filter(|metadata| {
            metadata.deletion_timestamp.is_some() && settings.covers(metadata.namespace.as_deref().unwrap_or_default())
        });
        let releases: Vec<_> = deleted.map(|metadata| K::release(client, metadata)).collect();
        let outcomes: Vec<_> = stream::iter(releases).buffer_unordered(RELEASES_IN_FLIGHT).collect().await;
        failure = failure.or(outcomes.into_iter().find_map(Result::err));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return failure.map_or(Ok(true), Err);
        }
    }
}
