//! One chart's turn: decide, mend, write, wait, test.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::fix::Fix;
use super::prepare::Operation;
use super::run::{POLL, Run, locked};
use super::{Activity, ApplyOptions, Cause, DeployAction, Failure, Outcome};
use crate::chart::Inputs;
use crate::manifest::Chart;
use crate::plan::{self, Action, Circumstances, Decision, Repair};
use crate::release::{History, Mark, Mode, Revision, Status};

/// What a chart's turn has written so far. It outlives a failure or an abort.
#[derive(Default)]
pub(super) struct Written {
    /// The history before the first write, and when that was.
    pub before: Option<(Instant, History)>,
    pub purged: bool,
    /// The install or upgrade that was read back, and the places that differed.
    pub deployed: Option<(Mode, Vec<String>)>,
}

/// One chart of a run.
pub(super) struct Job<'a> {
    pub run: &'a Run<'a>,
    pub options: &'a ApplyOptions,
    pub mark: &'a Mark,
    pub chart: &'a Chart,
    pub inputs: Inputs<'a>,
}

/// Whether a repair has to come before the dry run. An older DEPLOYED revision is evidence, and is marked last.
pub(super) fn comes_first(repair: &Repair) -> bool {
    !matches!(repair, Repair::Mark(_, Status::Superseded))
}

impl Job<'_> {
    pub fn timeout(&self) -> Duration {
        self.options.timeout_of(self.chart)
    }

    pub async fn decide(&self, history: &History) -> Decision {
        let editable = match history.latest().filter(|_| !history.is_plain()) {
            Some(latest) => self.run.engine().can_edit(latest).await,
            None => Ok(()),
        };
        let ApplyOptions { on_failed, force_upgrade, .. } = *self.options;
        let circumstances =
            Circumstances { now: Timestamp::now(), timeout: self.timeout(), on_failed, force_upgrade, editable };
        plan::decide(self.chart, self.inputs, history, &circumstances)
    }

    /// Decides from the run's listing, and again from a fresh look unless there is plainly nothing to do.
    pub async fn look_and_decide(&self) -> Result<(History, Decision), Failure> {
        let seen = self.run.seen(&self.chart.release);
        let decision = self.decide(&seen).await;
        if seen.is_plain() && decision.action == Action::Nothing {
            return Ok((seen, decision));
        }
        let history = self.run.look(&self.chart.release).await?;
        Ok((history.clone(), self.decide(&history).await))
    }

    /// Waits out an operation that somebody else may be running.
    async fn settled_decision(&self) -> Result<(History, Decision), Failure> {
        // A record from the future never grows old by our clock.
        let give_up = Instant::now() + self.timeout() * 2 + POLL * 4;
        loop {
            let (history, decision) = self.look_and_decide().await?;
            let Action::Settle(left) = decision.action else { return Ok((history, decision)) };
            if Instant::now() > give_up {
                return Err(Failure::of(Cause::TimedOut, format!("the release did not settle: {}", decision.reason)));
            }
            let Some(Revision { number, status, .. }) = history.latest().map(|latest| &**latest) else { continue };
            self.run.progress(&self.chart.name, &format!("waiting for revision {number} to leave {status}"));
            let changed = async {
                while self
                    .run
                    .latest(&self.chart.release)
                    .await
                    .is_ok_and(|now| now.is_some_and(|now| (now.number, now.status) == (*number, *status)))
                {
                    tokio::time::sleep(POLL * 2).await;
                }
            };
            tokio::time::sleep(POLL.min(left)).await;
            _ = tokio::time::timeout(left.saturating_sub(POLL), changed).await;
        }
    }

    /// Returns the outcome and its reason.
    pub async fn handle(&self, written: &Mutex<Written>) -> Result<(Outcome, String), Failure> {
        let (run, name) = (self.run, &self.chart.name);
        let (mut history, decision) = run.unless_halted(self.settled_decision()).await?;
        let deadline = Instant::now() + self.timeout();
        if let Some(warning) = self.foreign_mark(&history, &decision) {
            run.warn(name, &warning);
        }
        if decision.writes() {
            locked(written).before = Some((Instant::now(), history.clone()));
        }
        for repair in decision.repairs.iter().filter(|repair| comes_first(repair)) {
            run.fix(name, &repair.into(), self.timeout()).await?;
            history = run.history(&self.chart.release).await?;
        }
        let (mode, outcome) = match decision.action {
            Action::Refuse | Action::Settle(_) => return Err(Failure::new(decision.reason)),
            Action::Spare => return Ok((Outcome::Protected, decision.reason)),
            Action::Nothing => (None, if decision.writes() { Outcome::Repaired } else { Outcome::Unchanged }),
            Action::Deploy(mode) => {
                (Some(mode), if mode == Mode::Upgrade { Outcome::Upgraded } else { Outcome::Installed })
            }
            Action::Purge => {
                run.span(name, Activity::Delete).finish(self.purge(&history, deadline, written).await)?;
                history = History::default();
                (Some(Mode::Install), Outcome::Installed)
            }
        };
        let action = mode.map_or(DeployAction::Noop, |mode| {
            if mode == Mode::Upgrade { DeployAction::Upgrade } else { DeployAction::Install }
        });
        let span = run.span(name, Activity::Deploy { action, timeout: self.timeout() });
        let revision = span.finish(self.write_and_wait(mode, &history, &decision, deadline, written).await)?;

        if plan::needs_test(self.chart, revision.as_deref()) {
            let span = run.span(name, Activity::Test { timeout: self.chart.test.timeout });
            span.finish(run.test(name, &self.chart.release, self.chart.test, &self.chart.wait.labels).await)?;
        }
        Ok((outcome, decision.reason))
    }

    /// A warning if cleanup under another Manifest could take this release, or this run takes it from one.
    pub fn foreign_mark(&self, history: &History, decision: &Decision) -> Option<String> {
        let other = history.mark().filter(|other| other != self.mark)?;
        Some(if decision.action == Action::Nothing {
            format!(
                "the release is marked as belonging to {other}, whose cleanup could purge it; --force-upgrade marks it anew"
            )
        } else {
            format!("the release was last written by {other}")
        })
    }

    async fn purge(&self, history: &History, deadline: Instant, written: &Mutex<Written>) -> Result<(), Failure> {
        let (run, name) = (self.run, &self.chart.name);
        let preparation = run.prepare_uninstall(history).await;
        preparation.check(run.permits.data_loss)?;
        // A chart that cannot be installed must not cost the release. Tiller renders only over a settled one.
        let mode = if history.last_good().is_some_and(|good| good.status == Status::Deployed) {
            Mode::Upgrade
        } else {
            Mode::Reinstall
        };
        if run.engine().renders()
            && history.latest().is_some_and(|latest| matches!(latest.status, Status::Failed | Status::Deleted))
        {
            self.check_size(Some(&*self.render(&self.request(mode)).await?))?;
        }
        run.uninstall(name, history, &preparation, true, self.chart.delete_timeout).await?;
        locked(written).purged = true;
        run.unless_halted(run.wait_until_gone(name, history, deadline)).await
    }

    async fn write_and_wait(
        &self,
        mode: Option<Mode>,
        history: &History,
        decision: &Decision,
        deadline: Instant,
        written: &Mutex<Written>,
    ) -> Result<Option<Arc<Revision>>, Failure> {
        let (run, name) = (self.run, &self.chart.name);
        let late_repairs = || decision.repairs.iter().filter(|repair| !comes_first(repair)).map(Fix::from);
        let Some(mode) = mode else {
            if let Some(base) = history.latest().filter(|_| decision.writes()) {
                let mut preparation =
                    run.prepare(&Operation { history, base, target: Some(base), force: false, hooks: None }).await;
                preparation.fixes.extend(late_repairs());
                run.clear_the_way(name, &preparation, self.timeout()).await?;
            }
            self.wait(deadline, decision.writes()).await?;
            return Ok(history.latest().cloned());
        };

        let mut survey = run.unless_halted(self.survey(mode, history, false)).await?;
        survey.preparation.fixes.extend(late_repairs());
        let result = async {
            run.clear_the_way(name, &survey.preparation, self.timeout()).await?;
            run.step(
                name,
                &format!(
                    "{} {}: {}",
                    if mode == Mode::Upgrade { "upgrading" } else { "installing" },
                    self.chart.release,
                    decision.reason
                ),
            );
            if mode == Mode::Upgrade && !self.options.skip_pre_upgrade {
                self.delete_before_upgrade(history, deadline).await?;
            }
            survey.request.timeout = deadline.saturating_duration_since(Instant::now());
            self.narrating(self.deploy(&survey.request)).await
        }
        .await;
        run.undo_adoption(name, &self.chart.release, &survey.preparation).await;
        let revision = result?;
        locked(written).deployed = Some((mode, decision.changes.clone()));
        self.wait(deadline, true).await?;
        Ok(Some(revision))
    }
}
