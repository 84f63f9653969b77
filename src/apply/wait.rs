//! A chart's dealings with workloads: deletions before an upgrade, and waits after it.

use std::time::Duration;

use tokio::time::Instant;

use super::chart::Job;
use super::failure::listing;
use super::run::Run;
use super::{Activity, ApplyOptions, Cause, Failure};
use crate::health::{WaitRequest, WaitUpdate, WorkloadStatus};
use crate::manifest::{Chart, Deletion, Manifest};
use crate::release::{History, Object, Revision};

/// How long a call may take before the cluster is asked why, and the pause between two such looks.
const NARRATION_PAUSE: Duration = Duration::from_secs(2);
/// How long a failure's report waits for its evidence.
const EVIDENCE_TIME: Duration = Duration::from_secs(20);

/// What one item of `upgrade.pre.delete` selects.
pub(super) fn describe(deletion: &Deletion) -> String {
    let labels: Vec<_> = deletion.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    match labels.join(",") {
        selector if selector.is_empty() => format!("the release's {:?}s", deletion.kind),
        selector => format!("the {:?}s with {selector}", deletion.kind),
    }
}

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
    pub async fn delete_before_upgrade(&self, history: &History, deadline: Instant) -> Result<(), Failure> {
        let (run, chart) = (self.run, self.chart);
        let Some(cluster) = run.cluster().filter(|_| !chart.upgrade.deletions.is_empty()) else { return Ok(()) };
        // A failed revision may name an object that is somebody else's.
        let mut own =
            history.last_good().map(|good| [good.objects(), &good.hook_objects(|_| true)].concat()).unwrap_or_default();
        for object in history.attempts().flat_map(|attempt| attempt.objects()).collect::<Vec<_>>() {
            if run.stranger(history, object).await.is_none() {
                own.push(object.clone());
            }
        }
        let scope = kinds_and_names(&own, &chart.namespace);
        for deletion in &chart.upgrade.deletions {
            let work = cluster.delete_matching(&chart.namespace, deletion, &scope, deadline);
            let deleted = run.unless_halted(async { Ok(work.await) }).await?.map_err(|error| {
                let cause = if error.is_timeout() { Cause::TimedOut } else { Cause::Failed };
                Failure { cause, ..run.foreign(error).within(format_args!("cannot delete {}", describe(deletion))) }
            })?;
            for (object, owner) in deleted.iter().filter_map(|object| Some((object, self.other_owner(object)?))) {
                run.warn(
                    &chart.name,
                    &format!("`upgrade.pre.delete` matched {object} of release {owner}; narrow its labels"),
                );
            }
            if !deleted.is_empty() {
                run.step(&chart.name, &format!("deleted {}", deleted.join(", ")));
            }
        }
        Ok(())
    }

    /// The other release that names an object of the chart's namespace, given as `job/NAME`.
    fn other_owner(&self, object: &str) -> Option<String> {
        let (kind, name) = object.split_once('/')?;
        let is_it = |Object { id, .. }: &Object| {
            id.kind.eq_ignore_ascii_case(kind) && id.name == name && id.namespace == self.chart.namespace
        };
        let releases = super::run::locked(&self.run.releases);
        let mut others =
            releases.values().filter_map(History::last_good).filter(|other| other.name != self.chart.release);
        others.find(|other| other.objects().iter().any(is_it)).map(|other| other.name.clone())
    }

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
