//! The small writes that mend a release before the engine is called.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value as Json;
use tokio::time::Instant;

use super::Failure;
use super::prepare::Preparation;
use super::rollback::RollbackOptions;
use super::run::Run;
use crate::plan::{Evidence, Repair, undo_drift};
use crate::release::{self, Edit, Object, ObjectId, Revision, Status};

/// The three versions of an object that tell what a stray revision left on it.
pub(super) struct Reset {
    pub wanted: Object,
    pub stray: Json,
    pub base: Json,
    /// The stray's number.
    pub revision: i32,
    pub evidence: Evidence,
}

impl Reset {
    /// The fields to reset, supposing that the stray was applied.
    pub fn paths(&self) -> Vec<String> {
        self.apply_to(&mut self.stray.clone())
    }

    pub fn matters(&self) -> bool {
        !self.paths().is_empty()
    }

    /// Returns the paths that it changed.
    pub fn apply_to(&self, live: &mut Json) -> Vec<String> {
        undo_drift(live, &self.stray, &self.base, &self.wanted.body, self.evidence)
    }
}

pub(super) enum Fix {
    /// Rewrites a record's status.
    Mark(Arc<Revision>, Status),
    /// Rewrites a record's manifest. Adoption is undone after the write; disowning is not.
    Amend { revision: Arc<Revision>, adopted: Vec<Object>, disowned: Vec<ObjectId> },
    /// Resets these fields of a live object.
    Reset(Box<Reset>, Vec<String>),
    /// Deletes a live object that holds no data, or that the guard has judged.
    Delete(Object),
    /// The same for `force`, so that the write makes it anew.
    Recreate(Object),
    /// Rolls back to a revision, without hooks. The write can do without it if `optional`.
    RollBack { to: Arc<Revision>, optional: bool },
}

impl From<&Repair> for Fix {
    fn from(repair: &Repair) -> Self {
        match repair {
            Repair::Mark(revision, status) => Self::Mark(revision.clone(), *status),
            Repair::RollBack(revision) => Self::RollBack { to: revision.clone(), optional: false },
        }
    }
}

impl fmt::Display for Fix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mark(revision, status) => {
                write!(f, "mark revision {} ({}) as {status}", revision.number, revision.status)
            }
            Self::Amend { revision, adopted, disowned } => {
                let adoptions = adopted.iter().map(|object| format!("adopt {}", object.id));
                let all: Vec<_> = adoptions
                    .chain(disowned.iter().map(|id| format!("leave out {id}, which is not this release's")))
                    .collect();
                write!(f, "amend revision {}: {}", revision.number, all.join("; "))
            }
            Self::Reset(reset, paths) => {
                write!(f, "reset {} of {}, left by revision {}", paths.join(", "), reset.wanted.id, reset.revision)
            }
            Self::Delete(object) => write!(f, "delete {}, left by an earlier attempt", object.id),
            Self::Recreate(object) => write!(f, "delete {}, which cannot be patched and has `force`", object.id),
            Self::RollBack { to, .. } => write!(f, "roll back to revision {}, without hooks", to.number),
        }
    }
}

impl Run<'_> {
    /// Carries out a preparation, if the guard lets it.
    pub(super) async fn clear_the_way(
        &self,
        chart: &str,
        preparation: &Preparation,
        timeout: Duration,
    ) -> Result<(), Failure> {
        preparation.check(self.permits.data_loss)?;
        preparation.warnings.iter().for_each(|warning| self.warn(chart, warning));
        preparation.data.iter().for_each(|object| self.warn(chart, &format!("--allow-data-loss covers {object}")));
        for fix in &preparation.fixes {
            self.fix(chart, fix, timeout).await?;
        }
        Ok(())
    }

    pub(super) async fn fix(&self, chart: &str, fix: &Fix, timeout: Duration) -> Result<(), Failure> {
        self.may_go_on()?;
        self.step(chart, &format!("repair: {fix}"));
        let result = match fix {
            Fix::Mark(revision, status) => self.edit(chart, revision, Edit::Status(*status)).await,
            Fix::Amend { revision, adopted, disowned } => {
                let own = if disowned.is_empty() {
                    revision.manifest.clone()
                } else {
                    release::without(revision.objects(), disowned)
                };
                let manifest = if adopted.is_empty() { own } else { release::with_adopted(&own, adopted) };
                self.edit(chart, revision, Edit::Manifest(manifest)).await
            }
            Fix::Reset(reset, _) => self.reset(reset).await,
            Fix::Delete(object) | Fix::Recreate(object) => self.delete_object(object, timeout).await,
            Fix::RollBack { to, .. } => {
                let options =
                    RollbackOptions { revision: Some(to.number), timeout, hooks: false, ..RollbackOptions::default() };
                Box::pin(self.roll_back(chart, &to.name, &options)).await.map(drop)
            }
        };
        match (result.map_err(|failure| failure.within(format_args!("cannot {fix}"))), fix) {
            (Err(failure), Fix::RollBack { optional: true, .. }) if !failure.outcome_unknown => {
                self.warn(chart, &format!("objects of the failed revision may stay: {failure}"));
                Ok(())
            }
            // Going on would bury the failed revision, and its values would stay for good.
            (Err(failure), Fix::Reset(..)) => {
                let advice = "Put the live value in the documents, change or delete the object by hand, or use --on-failed purge";
                Err(Failure { message: format!("{failure}\n{advice}"), ..failure })
            }
            (result, _) => result,
        }
    }

    async fn edit(&self, chart: &str, revision: &Revision, edit: Edit) -> Result<(), Failure> {
        let backup = self.engine().edit(revision, edit).await.map_err(|error| self.foreign(error))?;
        backup.iter().for_each(|name| self.step(chart, &format!("the old record is kept as {name}")));
        Ok(())
    }

    async fn reset(&self, reset: &Reset) -> Result<(), Failure> {
        let Some(cluster) = self.cluster() else { return Ok(()) };
        let Reset { wanted, stray, base, .. } = reset;
        let attempt = |evidence| {
            let change = move |live: &mut Json| !undo_drift(live, stray, base, &wanted.body, evidence).is_empty();
            cluster.change_object(wanted.api_version(), &wanted.id, change)
        };
        // Kubernetes may have refused the stray's value and kept one of its own choosing, such as a cluster IP.
        match attempt(reset.evidence).await {
            Err(_) if reset.evidence == Evidence::Named => attempt(Evidence::Live).await,
            result => result,
        }
        .map_err(|error| self.foreign(error))
    }

    async fn delete_object(&self, object: &Object, timeout: Duration) -> Result<(), Failure> {
        let Some(cluster) = self.cluster() else { return Ok(()) };
        let deletion = cluster.delete_object(object.api_version(), &object.id, Instant::now() + timeout);
        self.unless_halted(async { deletion.await.map_err(|error| self.foreign(error)) }).await
    }

    /// Gives back the objects that were adopted for a write, so that the history says what was rendered.
    pub(super) async fn undo_adoption(&self, chart: &str, release: &str, preparation: &Preparation) {
        if !preparation.fixes.iter().any(|fix| matches!(fix, Fix::Amend { .. })) || self.may_go_on().is_err() {
            return;
        }
        let Ok(history) = self.history(release).await else { return };
        // A running operation would write its own copy back.
        for revision in history.iter().filter(|_| history.latest().is_some_and(|latest| !latest.status.is_unsettled()))
        {
            if let Some(own) = release::without_adopted(&revision.manifest)
                && let Err(failure) = self.edit(chart, revision, Edit::Manifest(own.into())).await
            {
                self.warn(
                    chart,
                    &format!("revision {} still names the objects that it adopted: {failure}", revision.number),
                );
            }
        }
    }
}
