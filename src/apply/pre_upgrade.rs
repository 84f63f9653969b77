//! The deletions in `upgrade.pre.delete`.

use tokio::time::Instant;

use super::chart::Job;
use super::wait::kinds_and_names;
use super::{Cause, Failure};
use crate::manifest::Deletion;
use crate::release::{History, Object};
use crate::sync::locked;

/// What one item of `upgrade.pre.delete` selects.
pub(super) fn describe(deletion: &Deletion) -> String {
    let labels: Vec<_> = deletion.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    match labels.join(",") {
        selector if selector.is_empty() => format!("the release's {:?}s", deletion.kind),
        selector => format!("the {:?}s with {selector}", deletion.kind),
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
        let releases = locked(&self.run.releases);
        let mut others =
            releases.values().filter_map(History::last_good).filter(|other| other.name != self.chart.release);
        others.find(|other| other.objects().iter().any(is_it)).map(|other| other.name.clone())
    }
}
