//! `state: absent`.

use std::sync::Mutex;

use super::chart::{Job, Written};
use super::{Activity, Failure};
use crate::manifest::DesiredState;
use crate::plan::Record;
use crate::sync::locked;

impl Job<'_> {
    /// Purges the release, under the data guard.
    pub async fn retire(&self, written: &Mutex<Written>) -> Result<(), Failure> {
        let (run, chart) = (self.run, self.chart);
        let history = run.history(&chart.release).await?;
        let preparation = run.prepare_uninstall(&history).await;
        preparation.check(run.permits.data_loss)?;
        self.note_version_of_absent().await?;
        let span = run.span(&chart.name, Activity::Delete);
        span.finish(run.uninstall(&chart.name, &history, &preparation, true, chart.delete_timeout).await)?;
        locked(written).purged = true;
        Ok(())
    }

    /// The version stays after the release, so that older documents cannot bring the release back.
    pub async fn note_version_of_absent(&self) -> Result<(), Failure> {
        let staging = &self.chart.staging;
        let change = |record: &mut Record| {
            record.version = staging.version.filter(|_| staging.state == DesiredState::Absent).or(record.version);
        };
        self.ledger.update(self.run, &self.chart.release, change).await
    }
}
