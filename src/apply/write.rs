//! Sends one write and finds out from the history what came of it. Nothing is ever sent twice.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::border::refuse_if_barred;
use super::run::{POLL, Run};
use super::{Activity, Cause, Failure};
use crate::chart::{self, Inputs};
use crate::release::{EngineError, EngineKind, Revision, Status};
use crate::sync::locked;

/// The engine applies a timeout to each hook and wait separately, so the whole call gets this much more.
pub(super) const CALL_MARGIN: Duration = Duration::from_secs(60);
/// How long a broken call gets to show up in the history, and a silent engine to come back.
const GRACE: Duration = Duration::from_secs(30);

/// Whether an engine's error says that its own wait ran out.
pub(super) fn is_timeout(error: &str) -> bool {
    ["timed out waiting for the condition", "context deadline exceeded"].iter().any(|text| error.contains(text))
}

/// What a successful write leaves as the latest revision.
#[derive(Clone, Copy)]
pub(super) enum Goal<'a> {
    /// A DEPLOYED revision above `after`, made from these inputs.
    Revision {
        after: i32,
        inputs: Inputs<'a>,
    },
    Deleted,
    Purged,
}

pub(super) struct Write<'a> {
    /// Whose progress this is.
    pub chart: &'a str,
    pub release: &'a str,
    /// Such as `upgrade`.
    pub what: &'static str,
    pub goal: Goal<'a>,
    pub timeout: Duration,
    /// Whether hooks may run before anything is stored, so that an empty history proves nothing.
    pub starts_unseen: bool,
}

enum Sight {
    Done,
    Running(Status),
    NotBegun,
    Ended(String),
}

impl Goal<'_> {
    fn sight(self, latest: Option<&Revision>) -> Sight {
        let Some(latest) = latest else {
            return if matches!(self, Self::Purged) { Sight::Done } else { Sight::NotBegun };
        };
        let Revision { number, status, description, .. } = latest;
        match (self, status) {
            (Self::Deleted, Status::Deleted) => Sight::Done,
            (Self::Deleted | Self::Purged, Status::Deleting | Status::Deleted) => Sight::Running(*status),
            (Self::Deleted | Self::Purged, _) => Sight::NotBegun,
            (Self::Revision { after, .. }, _) if *number <= after => Sight::NotBegun,
            _ if status.is_unsettled() => Sight::Running(*status),
            (Self::Revision { inputs, .. }, Status::Deployed) if chart::changes(latest.inputs(), inputs).is_empty() => {
                Sight::Done
            }
            (_, Status::Deployed) => Sight::Ended(format!("revision {number} is DEPLOYED, but not with what was sent")),
            _ => Sight::Ended(format!("revision {number} is {status}: {description}")),
        }
    }
}

impl Run<'_> {
    /// Returns the latest revision as it is stored afterwards.
    pub(super) async fn write(
        &self,
        write: Write<'_>,
        call: impl Future<Output = Result<(), EngineError>>,
    ) -> Result<Option<Arc<Revision>>, Failure> {
        self.may_go_on()?;
        refuse_if_barred(&self.seen(write.release))?;
        locked(&self.in_flight).insert(write.release.into(), write.what);
        let (deadline, limit) = (Instant::now() + write.timeout, write.timeout + CALL_MARGIN);
        let silent = || Err(EngineError::Unknown(format!("there was no answer in {} s", limit.as_secs())));
        let span = self.span(write.chart, Activity::Engine);
        let result = match tokio::time::timeout(limit, call).await.unwrap_or_else(|_| silent()) {
            Ok(()) => self.read_back(&write, deadline, None).await,
            Err(EngineError::Unknown(why)) => {
                let why = self.secrets.mask(&why);
                self.warn(
                    write.chart,
                    &format!("the {} call broke off ({why}); reading its outcome from the history", write.what),
                );
                self.read_back(&write, deadline, Some(why)).await
            }
            Err(EngineError::Failed(text)) => Err(Failure::new(text)),
        };
        locked(&self.in_flight).remove(write.release);
        self.note_write();
        match span.finish(result) {
            Ok(latest) => {
                self.remember(write.release, latest.iter().cloned().collect());
                Ok(latest)
            }
            Err(failure) => {
                // A failed revision may hold the rendered secrets that its error quotes, so it is read before masking.
                if !failure.outcome_unknown {
                    _ = self.history(write.release).await;
                }
                let cause = if is_timeout(&failure.message) { Cause::TimedOut } else { failure.cause };
                let message = format!("the {} failed: {}", write.what, self.secrets.mask(&failure.message));
                Err(Failure { cause, message, ..failure })
            }
        }
    }

    /// `broken` says why the call gave no answer, if it gave none.
    async fn read_back(
        &self,
        write: &Write<'_>,
        deadline: Instant,
        broken: Option<String>,
    ) -> Result<Option<Arc<Revision>>, Failure> {
        let grace = Instant::now() + write.timeout.min(GRACE);
        let (deadline, engine) = (deadline.max(grace), self.engine().kind());
        loop {
            let (state, give_up, cause) = match self.latest(write.release).await {
                Err(error) => (format!("the history cannot be read: {error}"), deadline, Cause::Failed),
                Ok(latest) => match (write.goal.sight(latest.as_deref()), &broken) {
                    (Sight::Done, _) => return Ok(latest),
                    (Sight::Ended(text), _) => return Err(Failure::new(text)),
                    (Sight::NotBegun, None) => {
                        return Err(Failure::new(format!(
                            "{engine} reported success, but its store does not show it{}",
                            if engine == EngineKind::Tiller { "; see Tiller's log" } else { "" }
                        )));
                    }
                    (Sight::Running(status), None) => {
                        return Err(Failure::new(format!(
                            "{engine} reported success, but the release is still {status}"
                        )));
                    }
                    (Sight::Running(status), Some(_)) => {
                        (format!("the release is still {status}"), deadline, Cause::TimedOut)
                    }
                    (Sight::NotBegun, Some(_)) => (
                        "the history shows no trace of it".into(),
                        if write.starts_unseen { deadline } else { grace },
                        Cause::Failed,
                    ),
                },
            };
            if Instant::now() >= give_up {
                let call = broken
                    .map_or_else(|| format!("{engine} reported success"), |why| format!("the call broke off ({why})"));
                let message =
                    format!("{call}, and {state}. It was not sent again; the next apply goes on from what is stored");
                return Err(Failure { cause, message, outcome_unknown: true });
            }
            self.progress(write.chart, &self.secrets.mask(&state));
            tokio::time::sleep(POLL).await;
        }
    }
}
