//! What the kinds that davit reconciles have in common: a status with a summary.

use serde::Serialize;

use crate::{App, AppStatus, PackageInstall, PackageInstallStatus, PackageRepository, RunStatus, Summary};

pub trait HasStatus {
    type Status: Serialize + PartialEq + Sync;

    fn status(&self) -> Option<&Self::Status>;
    fn summary(status: &Self::Status) -> &Summary;
}

impl HasStatus for App {
    type Status = AppStatus;

    fn status(&self) -> Option<&AppStatus> {
        self.status.as_ref()
    }

    fn summary(status: &AppStatus) -> &Summary {
        &status.run.summary
    }
}

impl HasStatus for PackageInstall {
    type Status = PackageInstallStatus;

    fn status(&self) -> Option<&PackageInstallStatus> {
        self.status.as_ref()
    }

    fn summary(status: &PackageInstallStatus) -> &Summary {
        &status.summary
    }
}

impl HasStatus for PackageRepository {
    type Status = RunStatus;

    fn status(&self) -> Option<&RunStatus> {
        self.status.as_ref()
    }

    fn summary(status: &RunStatus) -> &Summary {
        &status.summary
    }
}
