//! Waits for a chart's workloads, and tells what holds them up.

use std::time::Duration;

use tokio::time::Instant;

use super::chart::Job;
use super::failure::listing;
use super::run::Run;
use super::{Activity, ApplyOptions, Cause, Failure};
use crate::health::{WaitRequest, WaitUpdate, WorkloadStatus};
use crate::manifest::{Chart, Manifest};
use crate::release::{Object, Revision};

/// How long a call may take before the cluster is asked why, and the pause between two such looks.
const NARRATION_PAUSE: Duration = Duration::from_secs(2);
/// How long a failure's report waits for its evidence.
const EVIDENCE_TIME: Duration = Duration::from_secs(20);

/// The kind and name of those objects that are in `namespace`.
pub(super) fn kinds_and_names<'a>(
    objects: impl IntoIterator<Item = &'a Object>,
    namespace: &str,
) -> Vec<(String, String)> {
    let here = objects.into_iter().filter(|object| object.id.namespace == namespace);
    here.map(|object| (object.id.kind.clone(), object.id.name.clone())).collect()
}

impl Run<'_> {
    /// Says once what a run without Kubernetes access leaves out.
    pub fn warn_of_skipped_work(&self, manifest: &Manifest, options: &ApplyOptions) {
        if self.cluster().is_some() || self.engine().is_sandbox() {
            return;
        }
        let count = |wanted: fn(&Chart) -> bool| manifest.charts().filter(|chart| wanted(chart)).count();
        let waits = count(|chart| !chart.wait.resources.is_empty());
        let deletions = if options.skip_pre_upgrade { 0 } else { count(|chart| !chart.upgrade.deletions.is_empty()) };
        let text = format!(
            "without Kubernetes access this run skips the lock, resource waits (charts with any: {waits}), pre-upgrade \
             actions (charts with any: {deletions}) and the removal of old test pods"
        );
        self.warn("", &text);
    }
}

impl Job<'_> {
    /// The chart's resource wait.
    pub async fn wait(&self, deadline: Instant, after_write: bool) -> Result<(), Failure> {
        let (run, chart) = (self.run, self.chart);
        let Some(watcher) = run.watcher.as_ref().filter(|_| !chart.wait.resources.is_empty()) else { return Ok(()) };
        let request = WaitRequest {
            namespace: &chart.namespace,
            wait: &chart.wait,
            success_codes: &chart.success_codes,
            fail_fast: self.options.fail_fast,
            deadline,
            after_write,
        };
        let wait = watcher.wait(request, |update| match update {
            WaitUpdate::Progress(text) => run.progress(&chart.name, &run.secrets.mask(&text)),
            WaitUpdate::Warning(text) => run.warn(&chart.name, &text),
        });
        let span = run.span(&chart.name, Activity::Wait);
        span.finish(run.unless_halted(async { Ok(wait.await) }).await?).map_err(|error| Failure {
            cause: if error.is_timeout() { Cause::TimedOut } else { Cause::Failed },
            ..run.foreign(error)
        })
    }

    /// Runs Tiller's call, telling meanwhile what its hooks and its own wait are held up by. Tiller never says.
    pub async fn narrating<T>(&self, call: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let (run, before) = (self.run, self.run.seen(&self.chart.release).number());
        let narration = async {
            let (mut stored, mut said, mut pause) = (None, String::new(), NARRATION_PAUSE);
            while run.watcher.is_some() {
                tokio::time::sleep(NARRATION_PAUSE).await;
                // Reads draw on the same allowance as Tiller's writes, so a chart that merely queues is left alone.
                if stored.is_none() && self.chart.wait.native {
                    stored =
                        run.latest(&self.chart.release).await.ok().flatten().filter(|latest| latest.number > before);
                    pause *= 2;
                    tokio::time::sleep(if stored.is_none() { pause } else { Duration::ZERO }).await;
                }
                let brief = |workload: &WorkloadStatus| {
                    workload
                        .messages
                        .get(1)
                        .map_or(headline(workload), |cause| format!("{} ({cause})", headline(workload)))
                };
                let text =
                    self.troubles(stored.as_deref()).await.iter().take(3).map(brief).collect::<Vec<_>>().join("; ");
                if !text.is_empty() && text != said {
                    run.progress(&self.chart.name, &run.secrets.mask(&text));
                    said = text;
                }
            }
            std::future::pending().await
        };
        let failure = match tokio::select! { result = call => result, never = narration => never } {
            Err(failure) if failure.cause == Cause::TimedOut || failure.message.contains("Job failed") => failure,
            result => return result,
        };
        let evidence = tokio::time::timeout(EVIDENCE_TIME, self.evidence(before)).await.unwrap_or_default();
        Err(Failure { message: failure.message + &run.secrets.mask(&listing("", evidence)), ..failure })
    }

    /// Why the revision above `before` is not ready. An install that failed in a hook has no record, so it is rendered.
    async fn evidence(&self, before: i32) -> Vec<String> {
        let history = self.run.seen(&self.chart.release);
        let revision = match history.latest() {
            _ if self.run.watcher.is_none() => None,
            Some(latest) => Some(latest.clone()).filter(|latest| latest.number > before),
            None => self.render(&self.request(crate::release::Mode::Install)).await.ok(),
        };
        let mut lines = Vec::new();
        for (watcher, workload) in self.run.watcher.iter().cycle().zip(self.troubles(revision.as_deref()).await) {
            lines.push(headline(&workload));
            lines.extend(workload.messages.iter().skip(1).map(|message| format!("  {message}")));
            lines.extend(watcher.last_words(&self.chart.namespace, &workload).await);
        }
        lines
    }

    /// The workloads of the revision, or under the chart's labels, that are not ready.
    async fn troubles(&self, revision: Option<&Revision>) -> Vec<WorkloadStatus> {
        let (chart, Some(watcher)) = (self.chart, &self.run.watcher) else { return Vec::new() };
        let objects = revision.map(|revision| [revision.objects(), &revision.hook_objects(|_| true)].concat());
        let own = kinds_and_names(objects.iter().flatten(), &chart.namespace);
        let workloads = watcher.inspect(&chart.namespace, &chart.wait, &chart.success_codes, &own).await;
        workloads.into_iter().flatten().filter(WorkloadStatus::is_troubled).collect()
    }
}

fn headline(workload: &WorkloadStatus) -> String {
    let why = workload.messages.first().map_or("", String::as_str);
    format!("{} {}: {why}", workload.kind.to_lowercase(), workload.name)
}
