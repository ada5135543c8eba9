//! Leader election by Lease. Replicas compare no clocks: a Lease has expired once it has been seen unchanged for its
//! duration, and its holder stops writing well before anyone can have seen that.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use davit_model::{Failure, status_code};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::ObjectMeta;
use kube::{Api, Client, ResourceExt};
use tokio::time::{sleep, timeout};

use crate::fence::Fence;
use crate::raw::post_params;

const LEASE_SECONDS: u8 = 15;
/// How long after sending its last successful renewal the leader goes on writing.
const WRITES_FOR: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(750);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);

pub struct Election {
    leases: Api<Lease>,
    name: String,
    identity: String,
}

fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}

impl Election {
    /// `client` must not be behind the fence.
    pub fn new(client: Client, namespace: &str, name: String) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "davit".to_owned());
        let identity = format!("{host}_{:016x}", RandomState::new().hash_one(std::process::id()));
        Self { leases: Api::namespaced(client, namespace), name, identity }
    }

    /// Returns once this process holds the Lease.
    pub async fn win(&self, fence: &Fence) {
        let (mut seen, mut leader) = (None, String::new());
        loop {
            let sent = Instant::now();
            match timeout(REQUEST_TIMEOUT, self.try_take(&mut seen)).await {
                Ok(Ok(holder)) if holder == self.identity => {
                    tracing::info!(lease = self.name, identity = self.identity, "leading");
                    return fence.open_until(sent + WRITES_FOR);
                }
                Ok(Ok(holder)) if holder != leader => {
                    tracing::info!(lease = self.name, leader = holder, "standing by");
                    leader = holder;
                }
                Ok(Err(error)) if status_code(&error) != Some(409) => {
                    tracing::warn!("{}", Failure::request(format!("take Lease {}", self.name), &error).cause());
                }
                _ => {}
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// Returns the holder. `seen` is the Lease's version, and when it first showed.
    async fn try_take(&self, seen: &mut Option<(Option<String>, Instant)>) -> Result<String, kube::Error> {
        let found = self.leases.get_opt(&self.name).await?;
        let version = found.as_ref().and_then(Lease::resource_version);
        let is_first_look = seen.is_none();
        seen.take_if(|(before, _)| *before != version);
        let unchanged_for = seen.get_or_insert_with(|| (version, Instant::now())).1.elapsed();
        let Some(lease) = found else {
            // Whoever held a Lease that was just deleted may still be writing.
            if !is_first_look && unchanged_for < WRITES_FOR {
                return Ok(String::new());
            }
            let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
            self.leases.create(&post_params(), &self.held(Lease { metadata, spec: None })).await?;
            return Ok(self.identity.clone());
        };
        let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds).unwrap_or(LEASE_SECONDS.into());
        let expired = unchanged_for >= Duration::from_secs(seconds.unsigned_abs().into());
        if !expired && !["", self.identity.as_str()].contains(&holder(&lease)) {
            return Ok(holder(&lease).to_owned());
        }
        self.leases.replace(&self.name, &post_params(), &self.held(lease)).await?;
        Ok(self.identity.clone())
    }

    fn held(&self, lease: Lease) -> Lease {
        let (now, is_new) = (Some(MicroTime(Timestamp::now())), holder(&lease) != self.identity);
        let before = lease.spec.unwrap_or_default();
        let spec = LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(LEASE_SECONDS.into()),
            acquire_time: if is_new { now.clone() } else { before.acquire_time },
            lease_transitions: Some(before.lease_transitions.map_or(0, |count| count.saturating_add(is_new.into()))),
            renew_time: now,
            ..LeaseSpec::default()
        };
        Lease { metadata: lease.metadata, spec: Some(spec) }
    }

    /// Renews the Lease, and returns once it is lost.
    pub async fn hold(&self, fence: &Fence) {
        let mut last = None;
        while fence.pass().await.is_some() {
            let sent = Instant::now();
            match timeout(REQUEST_TIMEOUT, self.renew(&mut last)).await {
                Ok(Ok(true)) => fence.open_until(sent + WRITES_FOR),
                Ok(Ok(false)) => return,
                _ => tracing::warn!(lease = self.name, "cannot renew the Lease"),
            }
            sleep(if last.is_some() { RENEW_EVERY } else { LOOK_EVERY }).await;
        }
    }

    /// False if the Lease is gone or someone else's.
    async fn renew(&self, last: &mut Option<Lease>) -> Result<bool, kube::Error> {
        let lease = match last.take() {
            Some(lease) => Some(lease),
            None => self.leases.get_opt(&self.name).await?,
        };
        let Some(lease) = lease.filter(|lease| holder(lease) == self.identity) else { return Ok(false) };
        *last = Some(self.leases.replace(&self.name, &post_params(), &self.held(lease)).await?);
        Ok(true)
    }

    /// Lets a standby take over at once. If this fails, it waits for the Lease to expire.
    pub async fn resign(&self) {
        let release = async {
            let mut lease = self.leases.get(&self.name).await.ok().filter(|lease| holder(lease) == self.identity)?;
            lease.spec.as_mut()?.holder_identity = None;
            self.leases.replace(&self.name, &post_params(), &lease).await.ok()
        };
        let _ = timeout(REQUEST_TIMEOUT, release).await;
    }
}
