//! The requests of one step to key services.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use davit_api::WorkloadAccount;
use davit_fetch::{Fetcher, WrappedKey};

use crate::{Error, ErrorKind};

/// The account's owner pays for each.
const MAX_REQUESTS: usize = 1000;

pub(super) struct Services<'a> {
    fetcher: &'a Fetcher,
    account: Option<&'a Arc<WorkloadAccount>>,
    requests: AtomicUsize,
}

impl<'a> Services<'a> {
    pub(super) fn new(fetcher: &'a Fetcher, account: Option<&'a Arc<WorkloadAccount>>) -> Self {
        Self { fetcher, account, requests: AtomicUsize::new(0) }
    }

    /// After the inner error another key is worth a try, and after the outer one it is not.
    pub(super) async fn decrypt(&self, wrapped: &WrappedKey) -> Result<Result<Vec<u8>, davit_fetch::Error>, Error> {
        if self.requests.fetch_add(1, Ordering::Relaxed) >= MAX_REQUESTS {
            let message = format!("the requests to key services exceed the limit of {MAX_REQUESTS}");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        Ok(self.fetcher.decrypt_key(self.account, wrapped).await)
    }
}
