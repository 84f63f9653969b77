//! A whole apply: groups in order, then cleanup, and a report however it ends.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::time::Instant;

use futures::StreamExt;

use super::build::Built;
use super::chart::{Job, Written};
use super::failure::listing;
use super::run::{Run, locked};
use super::{
    Activity, ApplyOptions, Cause, ChartReport, Event, Failure, Outcome, ReleaseReport, Report, RollbackScope,
};
use crate::manifest::{Chart, Group, Manifest};
use crate::release::{Mark, Mode};

/// One listing of a chart in a group.
struct Turn<'a> {
    group: &'a Group,
    chart: &'a Chart,
    report: Mutex<ChartReport>,
    written: Mutex<Written>,
}

impl Turn<'_> {
    fn outcome(&self) -> Outcome {
        locked(&self.report).outcome
    }
}

pub(super) struct Rollout<'a> {
    run: &'a Run<'a>,
    /// The selected part.
    manifest: &'a Manifest,
    options: &'a ApplyOptions,
    mark: Mark,
    turns: Vec<Turn<'a>>,
    /// A release that is listed twice is handled by one turn at a time.
    release_locks: HashMap<&'a str, tokio::sync::Mutex<()>>,
    cleanup: Mutex<Vec<ReleaseReport>>,
    rollback: Mutex<Vec<ReleaseReport>>,
}

impl<'a> Rollout<'a> {
    pub fn new(run: &'a Run<'a>, manifest: &'a Manifest, options: &'a ApplyOptions) -> Self {
        let turn = |group, chart| Turn {
            group,
            chart,
            report: ChartReport::not_started(group, chart).into(),
            written: Mutex::default(),
        };
        Self {
            run,
            manifest,
            options,
            mark: Mark::of(manifest),
            turns: manifest
                .groups
                .iter()
                .flat_map(|group| group.charts.iter().map(move |chart| turn(group, chart)))
                .collect(),
            release_locks: manifest
                .charts()
                .map(|chart| (chart.release.as_str(), tokio::sync::Mutex::default()))
                .collect(),
            cleanup: Mutex::default(),
            rollback: Mutex::default(),
        }
    }

    pub async fn apply(&self) -> Report {
        let start = Instant::now();
        let span = self.run.span("", Activity::Apply);
        let result = async {
            let built = self.run.unless_halted(self.run.build(self.manifest, &self.options.fetch)).await?;
            self.run.exclusively("apply", self.apply_built(&built)).await
        };
        let error = span.finish(result.await).err();
        Report { seconds: start.elapsed().as_secs_f64(), error, ..self.report() }
    }

    fn job<'s>(&'s self, chart: &'s Chart, built: &'s Built) -> Job<'s> {
        Job { run: self.run, options: self.options, mark: &self.mark, chart, inputs: built.inputs(chart) }
    }

    async fn apply_built(&self, built: &Built) -> Result<(), Failure> {
        self.run.unless_halted(self.run.observe_all()).await?;
        self.check_sizes(built)?;
        self.run.warn_of_skipped_work(self.manifest, self.options);
        for group in self.manifest.groups.iter().filter(|group| !group.charts.is_empty()) {
            self.run.may_go_on()?;
            if let Some(failure) = self.group(group, built).await {
                // A stop is the operator's word to write nothing more.
                self.run.may_go_on()?;
                self.revert(group, built).await;
                return Err(failure);
            }
        }
        match (self.options.cleanup, self.options.selection.is_everything()) {
            (true, true) => return self.run.clean_up(self.manifest, &self.cleanup).await,
            (true, false) => self.run.warn("", "cleanup is skipped, because only part of the Manifest is selected"),
            (false, _) => {}
        }
        Ok(())
    }

    /// Finds a release that is too large before anything is written. One that is stored as it is has proved to fit.
    fn check_sizes(&self, built: &Built) -> Result<(), Failure> {
        let oversized = self.manifest.charts().filter_map(|chart| {
            let job = self.job(chart, built);
            let stored = self
                .run
                .seen(&chart.release)
                .iter()
                .any(|revision| crate::chart::changes(revision.inputs(), job.inputs).is_empty());
            if stored { None } else { job.check_size(None).err().map(|failure| failure.within(&chart.name)) }
        });
        match oversized.collect::<Vec<_>>() {
            failures if failures.is_empty() => Ok(()),
            failures => Err(Failure::new(listing("nothing was changed:", failures))),
        }
    }

    /// A failure stops a sequenced group. In any other, every chart still has its turn.
    async fn group(&self, group: &Group, built: &Built) -> Option<Failure> {
        let sequenced = group.sequenced || self.options.sequenced;
        self.run.emit(Event::Group { name: &group.name, charts: group.charts.len(), sequenced });
        let limit = if sequenced {
            1
        } else {
            self.options.concurrency.map_or(usize::MAX, NonZeroUsize::get).min(group.charts.len())
        };
        let turns = self.turns.iter().filter(|turn| std::ptr::eq(turn.group, group));
        let turns: Vec<_> = turns.map(|turn| self.take_turn(turn, built, limit)).collect();
        let (mut results, mut failures) = (futures::stream::iter(turns).buffer_unordered(limit), Vec::new());
        while let Some(result) = results.next().await {
            failures.extend(result.err());
            if sequenced && !failures.is_empty() {
                break;
            }
        }
        Failure::of_all(failures)
    }

    async fn take_turn(&self, turn: &Turn<'_>, built: &Built, concurrency: usize) -> Result<(), Failure> {
        let (run, chart) = (self.run, turn.chart);
        let _alone = self.release_locks[chart.release.as_str()].lock().await;
        run.may_go_on()?;
        let start = Instant::now();
        let record = |outcome, reason: &str| {
            let mut report = locked(&turn.report);
            let revision = Some(run.seen(&chart.release).number()).filter(|&number| number > 0);
            *report = ChartReport {
                outcome,
                reason: reason.into(),
                revision,
                seconds: start.elapsed().as_secs_f64(),
                ..report.clone()
            };
            report.clone()
        };
        // This stands if the run is aborted.
        record(Outcome::Interrupted, "interrupted");
        let span = run.span(&chart.name, Activity::Handle { concurrency });
        let result = span.finish(self.job(chart, built).handle(&turn.written).await);
        let report = match &result {
            Ok((outcome, reason)) => record(*outcome, reason),
            Err(failure) => record(Outcome::of(failure), &failure.message),
        };
        run.emit(Event::Finished(&report));
        result.map(drop).map_err(|failure| failure.within(&chart.name))
    }

    /// Undoes the writes within the scope, newest first.
    async fn revert(&self, failed_group: &Group, built: &Built) {
        let in_scope = |turn: &&Turn<'_>| match self.options.rollback_on_failure {
            None => false,
            Some(RollbackScope::Chart) => matches!(turn.outcome(), Outcome::Failed | Outcome::Unknown),
            Some(RollbackScope::Group) => std::ptr::eq(turn.group, failed_group),
            Some(RollbackScope::Run) => true,
        };
        let mut changed: Vec<_> = self
            .turns
            .iter()
            .filter(in_scope)
            .filter_map(|turn| Some((locked(&turn.written).before.clone()?, turn)))
            .collect();
        changed.sort_by_key(|((when, _), _)| std::cmp::Reverse(*when));
        for ((_, before), turn) in changed {
            let purged = locked(&turn.written).purged;
            let report = if turn.outcome() == Outcome::Unknown {
                // A rollback beside a running upgrade leaves two DEPLOYED revisions.
                Some(ReleaseReport::new(&turn.chart.release, Outcome::Skipped, "its last write may still be running"))
            } else {
                self.job(turn.chart, built).revert(&before, purged).await
            };
            locked(&self.rollback).extend(report);
        }
        if !locked(&self.rollback).is_empty() {
            self.run.warn("", "a rollback does not undo what hooks and Jobs did, such as a database migration");
        }
    }

    fn report(&self) -> Report {
        let mut report = Report {
            manifest: self.manifest.name.clone(),
            cleanup: locked(&self.cleanup).clone(),
            rollback: locked(&self.rollback).clone(),
            warnings: locked(&self.run.warnings).clone(),
            ..Report::default()
        };
        for turn in &self.turns {
            let (mut chart, written, release) =
                (locked(&turn.report).clone(), locked(&turn.written), &turn.chart.release);
            if let Some(what) =
                locked(&self.run.in_flight).get(release).filter(|_| chart.outcome == Outcome::Interrupted)
            {
                (chart.outcome, chart.reason) =
                    (Outcome::Unknown, format!("interrupted during its {what}, which Tiller carries on with"));
            }
            report.purge.extend(written.purged.then(|| release.clone()));
            report.protected.extend((chart.outcome == Outcome::Protected).then(|| release.clone()));
            match &written.deployed {
                Some((Mode::Upgrade, changes)) => {
                    report.upgrade.push(release.clone());
                    let short = release.get(self.manifest.prefix.len() + 1..).unwrap_or(release);
                    report.diff.extend(
                        (!changes.is_empty()).then(|| BTreeMap::from([(short.to_owned(), changes.join("\n"))])),
                    );
                }
                Some(_) => report.install.push(release.clone()),
                None => {}
            }
            report.charts.push(chart);
        }
        let purged = report.cleanup.iter().chain(&report.rollback).filter(|release| release.outcome == Outcome::Purged);
        report.purge.extend(purged.map(|release| release.release.clone()));
        report
    }
}

/// The selected part of a Manifest.
pub(super) fn select(manifest: &Manifest, options: &ApplyOptions) -> Result<Manifest, Failure> {
    options.selection.narrow(manifest).map_err(|problem| Failure::of(Cause::Usage, problem))
}
