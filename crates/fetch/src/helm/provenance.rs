//! Verifying a chart of an index repository, by the `.prov` file beside its archive.

use crate::download::Checksum;
use crate::error::Cause;
use crate::net::{Remote, expect_ok};
use crate::shared::Shared;
use crate::signature::{Demand, MAX_PROVENANCE_BYTES};

const WHAT: &str = "provenance file";

/// Only a success is kept, and only for these very keys, so a new file or key counts at once.
pub(super) async fn verify(
    shared: &Shared,
    archive: &Remote,
    checksum: Checksum,
    demands: &[Demand],
) -> Result<(), Cause> {
    let key = (archive.clone(), checksum, demands.to_vec());
    let Some(first) = demands.first().filter(|_| shared.store.get::<_, ()>(&key).is_none()) else { return Ok(()) };
    if let Some(Demand { origin, .. }) = demands.iter().find(|demand| !demand.takes_provenance()) {
        let why = format!("a chart in an index repository is verified by its .prov file, and {origin} has no PGP key");
        return Err(Cause::Unverified(why));
    }
    let mut remote = archive.clone();
    remote.url.set_path(&format!("{}.prov", archive.url.path()));
    let response = match expect_ok(shared.network.send(&remote.get()).await?, WHAT) {
        // Object stores answer 403 for a file that does not exist.
        Err(absent @ (Cause::NotFound(_) | Cause::Denied(_))) => {
            return Err(Cause::Unverified(format!("no .prov file found; {} demands one ({absent})", first.origin)));
        }
        response => response?,
    };
    let (file, demands) = (shared.network.read(response, WHAT, MAX_PROVENANCE_BYTES).await?, demands.to_vec());
    crate::off_thread(move || {
        demands.iter().try_for_each(|demand| {
            let refused = |why| Cause::Unverified(format!("checked against {}, the {WHAT} {why}", demand.origin));
            demand.check_provenance(&file, &checksum).map_err(refused)
        })
    })
    .await?;
    shared.store.put(&key, &(), 0);
    Ok(())
}
