//! A control plane of a test's own, which it may harm.

use std::ops::Deref;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::{Cluster, project_dir};

pub struct PrivateCluster {
    cluster: Cluster,
    _scratch: TempDir,
}

fn script(verb: &str, dir: &Path) -> bool {
    Command::new(project_dir().join("hack/cluster")).arg(verb).arg(dir).status().unwrap().success()
}

impl PrivateCluster {
    /// davit is not installed in it.
    pub fn start() -> Self {
        crate::needs::assert_ignored();
        let scratch = tempfile::tempdir().unwrap();
        let dir = scratch.path().join("cluster");
        assert!(script("up", &dir));
        Self { cluster: Cluster::at(&dir), _scratch: scratch }
    }

    /// Runs a command of `hack/cluster` on it.
    #[track_caller]
    pub fn run(&self, verb: &str) {
        assert!(script(verb, &self.dir), "hack/cluster {verb} failed");
    }
}

impl Deref for PrivateCluster {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Drop for PrivateCluster {
    fn drop(&mut self) {
        script("down", &self.dir);
    }
}
