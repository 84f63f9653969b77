//! Runs one action, with its attempts and its failure policy.

mod local;
mod manual;
mod output;
mod pod;

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::run::Run;
use super::{ActionReport, ApplyOptions, Failure, Outcome};
use crate::manifest::{Action, Chart, OnFailure, Phase, Work};
use crate::plan::{ActionPod, pod_name};

pub use manual::ActionResult;

/// How an attempt ended. The outer failure is not the action's own, so no policy retries or ignores it.
type Attempt = Result<Result<(), Failure>, Failure>;

/// One run of an action.
pub(super) struct Task<'a> {
    run: &'a Run<'a>,
    options: &'a ApplyOptions,
    chart: &'a Chart,
    action: &'a Action,
    pub phase: Phase,
    /// What its pod is called, if it has one.
    pub pod_name: String,
}

impl<'a> Task<'a> {
    /// Tasks with the same `occasion` share their pod. Without one, the pod is this task's alone.
    pub fn new(
        run: &'a Run<'a>,
        options: &'a ApplyOptions,
        chart: &'a Chart,
        action: &'a Action,
        phase: Phase,
        occasion: Option<i64>,
    ) -> Self {
        let occasion = occasion.unwrap_or_else(|| Timestamp::now().as_microsecond());
        Self { run, options, chart, action, phase, pod_name: pod_name(&chart.release, phase, action, occasion) }
    }

    /// Such as `pre action migrate`.
    pub fn title(&self) -> String {
        format!("{} action {}", self.phase, self.action.name)
    }

    /// The title, and what the action does.
    pub fn describe(&self) -> String {
        format!("{}: {}", self.title(), self.run.secrets.mask(&self.action.work.to_string()))
    }

    /// Whether the action is only noted, since the sandbox has nowhere to run a pod.
    pub fn is_rehearsed(&self) -> bool {
        self.run.connection.is_sandbox() && !self.action.is_local()
    }

    pub fn report(&self, outcome: Outcome, reason: &str) -> ActionReport {
        ActionReport { name: self.action.name.clone(), when: self.phase, outcome, reason: reason.into() }
    }

    fn timeout(&self) -> Duration {
        self.action.timeout.unwrap_or_else(|| self.options.timeout_of(self.chart))
    }

    /// The result is what the chart's turn goes by. The pod of an attempt that succeeded is left for the caller to delete.
    pub async fn perform(&self, pod: Option<&ActionPod>) -> (ActionReport, Result<(), Failure>) {
        let (run, chart) = (self.run, &self.chart.name);
        if self.is_rehearsed() {
            run.step(chart, &format!("sandbox: not running {}", self.describe()));
            return (self.report(Outcome::Skipped, "the sandbox only rehearses it"), Ok(()));
        }
        run.step(chart, &format!("running {}", self.describe()));
        match self.attempts(pod).await {
            Ok(Ok(())) => (self.report(Outcome::Passed, "it succeeded"), Ok(())),
            Ok(Err(failure)) if self.action.on_failure == OnFailure::Ignore && self.phase != Phase::Manual => {
                run.warn(chart, &format!("{} failed, which `on_failure` ignores: {failure}", self.title()));
                (self.report(Outcome::Failed, &format!("ignored: {failure}")), Ok(()))
            }
            Ok(Err(failure)) => {
                (self.report(Outcome::Failed, &failure.message), Err(failure.within(self.title() + " failed")))
            }
            Err(failure) => (self.report(Outcome::of(&failure), &failure.message), Err(failure.within(self.title()))),
        }
    }

    async fn attempts(&self, pod: Option<&ActionPod>) -> Attempt {
        let (run, Action { attempts, interval, on_failure, .. }) = (self.run, self.action);
        let deadline = Instant::now() + self.options.timeout_of(self.chart);
        let mut number = 1;
        loop {
            run.may_go_on()?;
            let ended = match (&self.action.work, pod) {
                (Work::Pod(_), Some(pod)) => self.run_pod(pod).await?,
                (Work::Pod(_), None) => return Err(Failure::new("a pod needs Kubernetes access")),
                (Work::Http(request), _) => self.see_through(self.send(request)).await,
                (Work::Tcp(address), _) => self.see_through(self.connect(address)).await,
                (Work::Script(text), _) => self.see_through(self.run_script(text)).await,
            };
            let Err(failure) = ended else { return Ok(Ok(())) };
            let in_time = *on_failure == OnFailure::Retry && Instant::now() + *interval < deadline;
            if !attempts.map_or(in_time, |most| number < most) {
                return Ok(Err(if number > 1 { failure.within(format_args!("attempt {number}")) } else { failure }));
            }
            let pause = interval.as_secs();
            run.step(&self.chart.name, &format!("{}: attempt {number}: {failure}; again in {pause} s", self.title()));
            run.unless_halted(async {
                tokio::time::sleep(*interval).await;
                Ok(())
            })
            .await?;
            number += 1;
        }
    }
}
