//! Which API servers have just been away. One that restarts answers 403 to everyone until it has loaded its roles.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use http::Uri;

use crate::tasks::lock;

const STARTUP: Duration = Duration::from_secs(20);

/// When each server last gave no answer.
#[derive(Default)]
pub struct Outages(Mutex<HashMap<Uri, Instant>>);

impl Outages {
    pub fn note(&self, server: &Uri) {
        let mut outages = lock(&self.0);
        outages.retain(|_, at| at.elapsed() < STARTUP);
        outages.insert(server.clone(), Instant::now());
    }

    pub fn may_be_starting(&self, server: &Uri) -> bool {
        lock(&self.0).get(server).is_some_and(|at| at.elapsed() < STARTUP)
    }
}
