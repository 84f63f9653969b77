//! Uninstalls releases by name. If a guard objects to one, none is touched.

use std::sync::Mutex;
use std::time::Duration;

use super::failure::listing;
use super::run::Run;
use super::{Failure, Outcome, ReleaseReport};
use crate::manifest::Chart;
use crate::release::Status;
use crate::sync::locked;

/// A release to uninstall.
#[derive(Clone, Debug)]
pub struct Deletion {
    pub(super) release: String,
    pub(super) namespace: Option<String>,
    timeout: Duration,
    protected: bool,
}

impl Deletion {
    /// The release of this full name.
    pub fn named(release: &str) -> Self {
        Self { release: release.into(), namespace: None, timeout: Duration::from_secs(300), protected: false }
    }

    /// A chart's release, with its `delete.timeout` and its protection.
    pub fn of(chart: &Chart) -> Self {
        Self {
            release: chart.release.clone(),
            namespace: Some(chart.namespace.clone()),
            timeout: chart.delete_timeout,
            protected: chart.protection.is_some(),
        }
    }
}

/// Settings of [`Deployer::delete`](super::Deployer::delete).
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct DeleteOptions {
    /// Keeps each history, with the status DELETED.
    pub keep_history: bool,
    /// Deletes the releases of protected charts too.
    pub include_protected: bool,
}

impl Run<'_> {
    pub async fn delete(
        &self,
        deletions: &[Deletion],
        options: DeleteOptions,
        reports: &Mutex<Vec<ReleaseReport>>,
    ) -> Result<(), Failure> {
        self.observe_all().await?;
        locked(&self.leaving).extend(deletions.iter().map(|deletion| deletion.release.clone()));
        let mut objections = Vec::new();
        for Deletion { release, protected, .. } in deletions {
            let history = self.history(release).await?;
            if *protected && !options.include_protected && history.latest().is_some() {
                objections.push(format!("{release}: its chart is protected; pass --include-protected to delete it"));
            }
            let verdict = self.prepare_uninstall(&history).await.check(self.permits.data_loss);
            objections.extend(verdict.map_err(|failure| failure.within(release).message).err());
        }
        if !objections.is_empty() {
            return Err(Failure::new(listing("nothing was deleted:", objections)));
        }
        for deletion in deletions {
            let result = self.delete_one(deletion, !options.keep_history).await;
            locked(reports)
                .push(result.clone().unwrap_or_else(|failure| ReleaseReport::failed(&deletion.release, &failure)));
            result.map_err(|failure| failure.within(&deletion.release))?;
        }
        Ok(())
    }

    async fn delete_one(
        &self,
        Deletion { release, timeout, .. }: &Deletion,
        purge: bool,
    ) -> Result<ReleaseReport, Failure> {
        let history = self.history(release).await?;
        let (outcome, reason) = match history.latest().map(|latest| latest.status) {
            None => return Ok(ReleaseReport::new(release, Outcome::Skipped, "there is no such release")),
            Some(Status::Deleted) if !purge => {
                return Ok(ReleaseReport::new(release, Outcome::Skipped, "it is already DELETED"));
            }
            Some(_) if purge => (Outcome::Purged, "its revisions are erased"),
            Some(_) => (Outcome::Deleted, "its history is kept"),
        };
        self.uninstall("", &history, &self.prepare_uninstall(&history).await, purge, *timeout).await?;
        Ok(ReleaseReport::new(release, outcome, reason))
    }
}
