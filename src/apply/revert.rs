//! `--rollback-on-failure`: returns one release to where the run found it.

use super::chart::Job;
use super::{Failure, Outcome, ReleaseReport, RollbackOptions};
use crate::release::{History, Status};

impl Job<'_> {
    /// `before` is the history that the run started from. `None` means that nothing was written.
    pub async fn revert(&self, before: &History, purged: bool) -> Option<ReleaseReport> {
        let release = &self.chart.release;
        match self.go_back(before, purged).await {
            Ok(done) => done.map(|(outcome, reason)| ReleaseReport::new(release, outcome, reason)),
            Err(failure) => Some(ReleaseReport::failed(release, &failure)),
        }
    }

    async fn go_back(&self, before: &History, purged: bool) -> Result<Option<(Outcome, String)>, Failure> {
        let (run, name, release) = (self.run, &self.chart.name, &self.chart.release);
        if purged {
            return Ok(Some((Outcome::Skipped, "the run purged its history, so there is nothing to return to".into())));
        }
        let history = run.history(release).await?;
        if history.number() == before.number() {
            let restored = run.scale_up(name, release, self.ledger).await?;
            return Ok(
                restored.then(|| (Outcome::Repaired, "it was not upgraded, and its replicas are restored".into()))
            );
        }
        if let Some(good) = before.last_good() {
            run.step(name, &format!("rolling {release} back to revision {}", good.number));
            let options = RollbackOptions {
                revision: Some(good.number),
                timeout: self.timeout(),
                hooks: false,
                ..RollbackOptions::default()
            };
            // A Job's template cannot be patched back any more than forth.
            if !self.options.skip_pre_upgrade {
                self.delete_before_upgrade(&history, tokio::time::Instant::now() + self.timeout()).await?;
            }
            let reason = run.roll_back(name, release, &options).await?;
            let restored = run.scale_up(name, release, self.ledger).await?;
            return Ok(Some((Outcome::RolledBack, reason + if restored { "; its replicas are restored" } else { "" })));
        }
        let (purge, outcome) = match before.latest().map(|latest| latest.status) {
            None => (true, Outcome::Purged),
            Some(Status::Deleted) => (false, Outcome::Deleted),
            Some(status) => {
                return Ok(Some((Outcome::Skipped, format!("it was {status} before the run, with no good revision"))));
            }
        };
        let preparation = run.prepare_uninstall(&history).await;
        run.uninstall(name, &history, &preparation, purge, self.chart.delete_timeout).await?;
        Ok(Some((outcome, "it was not installed before the run".into())))
    }
}
