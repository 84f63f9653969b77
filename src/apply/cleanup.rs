//! Purges the releases that a Manifest no longer lists. If a guard objects to one, none is touched.

use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;

use super::failure::listing;
use super::prepare::Preparation;
use super::run::Run;
use super::{Failure, Outcome, ReleaseReport};
use crate::manifest::Manifest;
use crate::plan::{self, Verdict};
use crate::release::History;
use crate::sync::locked;

/// A dropped chart's `delete.timeout` went with its document.
const TIMEOUT: Duration = Duration::from_secs(300);

pub(super) struct Orphan {
    pub name: String,
    pub reason: String,
    pub history: History,
    pub preparation: Preparation,
}

/// What a cleanup would do.
#[derive(Default)]
pub(super) struct Sweep {
    pub orphans: Vec<Orphan>,
    pub spared: Vec<ReleaseReport>,
    /// Why it would do nothing at all.
    pub refusal: Option<Failure>,
}

impl Run<'_> {
    /// Changes nothing.
    pub(super) async fn survey_cleanup(&self, manifest: &Manifest) -> Result<Sweep, Failure> {
        let names: Vec<_> =
            plan::candidates(manifest, &locked(&self.releases)).into_iter().map(str::to_owned).collect();
        let (mut sweep, mut objections) = (Sweep::default(), Vec::new());
        for name in names {
            let history = self.history(&name).await?;
            match plan::judge(manifest, &name, &history, Timestamp::now()) {
                _ if history.latest().is_none() => {}
                Verdict::Spare(reason) => sweep.spared.push(ReleaseReport::new(&name, Outcome::Skipped, reason)),
                Verdict::Purge(reason) => {
                    sweep.orphans.push(Orphan { name, reason, history, preparation: Preparation::default() })
                }
            }
        }
        locked(&self.leaving).extend(sweep.orphans.iter().map(|orphan| orphan.name.clone()));
        for Orphan { name, history, preparation, .. } in &mut sweep.orphans {
            *preparation = self.prepare_uninstall(history).await;
            objections.extend(preparation.check(self.permits.data_loss).map_err(|failure| failure.within(name)).err());
        }
        let (purged, kept) = (sweep.orphans.len(), manifest.charts().count());
        if plan::is_sweeping(purged, kept) && !self.permits.sweeping_cleanup {
            let (total, prefix) = (purged + kept, &manifest.prefix);
            let heading = format!(
                "it would purge {purged} of the {total} releases with the prefix `{prefix}`; pass --yes if that is meant:"
            );
            objections.push(Failure::new(listing(&heading, sweep.orphans.iter().map(|orphan| &orphan.name))));
        }
        sweep.refusal = (!objections.is_empty()).then(|| Failure::new(listing("cleanup purges nothing:", objections)));
        Ok(sweep)
    }

    /// Adds to `reports` as it goes, so that they survive an abort.
    pub async fn clean_up(&self, manifest: &Manifest, reports: &Mutex<Vec<ReleaseReport>>) -> Result<(), Failure> {
        self.may_go_on()?;
        self.observe_all().await?;
        let Sweep { orphans, spared, refusal } = self.survey_cleanup(manifest).await?;
        locked(reports).extend(spared);
        if let Some(refusal) = refusal {
            locked(reports).extend(
                orphans.iter().map(|orphan| ReleaseReport::new(&orphan.name, Outcome::Skipped, "cleanup was refused")),
            );
            return Err(refusal);
        }
        for Orphan { name, reason, history: judged, .. } in orphans {
            // An earlier purge can take minutes, and changes who else names an object.
            let history = self.history(&name).await?;
            if history.number() != judged.number() {
                locked(&self.leaving).retain(|other| *other != name);
                locked(reports).push(ReleaseReport::new(&name, Outcome::Skipped, "it changed during the cleanup"));
                continue;
            }
            let preparation = self.prepare_uninstall(&history).await;
            let result = self.uninstall("", &history, &preparation, true, TIMEOUT).await;
            let report = result.as_ref().map(|()| ReleaseReport::new(&name, Outcome::Purged, reason));
            locked(reports).push(report.unwrap_or_else(|failure| ReleaseReport::failed(&name, failure)));
            result.map_err(|failure| failure.within(format_args!("cleanup of {name}")))?;
        }
        Ok(())
    }
}
