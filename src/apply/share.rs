//! Waits that go by a count of pods.

use tokio::time::Instant;

use super::recreate::is_workload;
use super::run::{POLL, Run};
use super::{Cause, Failure};
use crate::cluster::Refusal;
use crate::health::Count;
use crate::release::ObjectId;

/// Whether a wait is over, and how it ended.
type Verdict<'a> = &'a (dyn Fn(&[Count]) -> Option<Result<(), Failure>> + Sync);

/// How many pods are updated and ready, and how many are wanted. A surge of one workload makes up for no other.
fn totals(counts: &[Count]) -> (i64, i64) {
    (counts.iter().map(|count| count.fresh.min(count.desired)).sum(), counts.iter().map(|count| count.desired).sum())
}

impl Run<'_> {
    /// Waits until a percentage of a release's pods is updated and ready. Returns a sentence on how it stands then.
    pub async fn wait_for_share(
        &self,
        chart: &str,
        release: &str,
        share: u8,
        deadline: Instant,
    ) -> Result<String, Failure> {
        let history = self.seen(release);
        let objects = history.last_good().map_or(&[][..], |good| good.objects());
        let workloads =
            objects.iter().filter(|object| is_workload(object, &["Deployment", "StatefulSet", "DaemonSet"]));
        let ids: Vec<_> = workloads.map(|object| object.id.clone()).collect();
        let verdict = |counts: &[Count]| {
            let (fresh, desired) = totals(counts);
            (share == 0 || counts.len() == ids.len() && fresh * 100 >= desired * i64::from(share)).then_some(Ok(()))
        };
        let describe = |counts: &[Count]| {
            let (fresh, desired) = totals(counts);
            let missing = ids.iter().filter(|id| counts.iter().all(|count| count.id != **id));
            let notes = missing
                .map(|id| format!("{id} does not exist"))
                .chain(counts.iter().flat_map(|count| count.older_sets.clone()));
            notes.fold(format!("{fresh} of {desired} pods are updated and ready"), |text, note| {
                format!("{text}; {note}")
            })
        };
        self.count_until(chart, &ids, deadline, &verdict, &describe).await
    }

    /// Returns the last description. A verdict always rests on what the server itself says.
    pub async fn count_until(
        &self,
        chart: &str,
        ids: &[ObjectId],
        deadline: Instant,
        verdict: Verdict<'_>,
        describe: &(dyn Fn(&[Count]) -> String + Sync),
    ) -> Result<String, Failure> {
        let Some(watcher) = &self.watcher else { return Ok("no pod was counted, for want of a cluster".into()) };
        let wait = async {
            loop {
                let is_last = Instant::now() >= deadline;
                let text = match watcher.census(ids, &|counts| is_last || verdict(counts).is_some()).await {
                    Ok(counts) => match verdict(&counts) {
                        Some(ending) => return ending.map(|()| describe(&counts)),
                        None => describe(&counts),
                    },
                    Err(error) if error.refusal() == Refusal::Unavailable => self.foreign(error).message,
                    Err(error) => return Err(self.foreign(error)),
                };
                if is_last {
                    return Err(Failure::of(Cause::TimedOut, format!("timed out: {text}")));
                }
                self.progress(chart, &text);
                tokio::time::sleep(POLL).await;
            }
        };
        self.unless_halted(wait).await
    }
}
