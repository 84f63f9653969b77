//! Runs an action by name. No record is read or written, so it neither counts as a run of `once` nor is held back by one.

use std::sync::{Arc, Mutex};

use serde::Serialize;

use super::Task;
use crate::apply::run::Run;
use crate::apply::{ActionReport, ApplyOptions, Cause, Failure, Outcome};
use crate::manifest::{Action, Chart, Manifest, Phase, suggestion};
use crate::sync::locked;

/// The result of [`Deployer::run_action`](crate::apply::Deployer::run_action).
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ActionResult {
    /// How the action ended, if it was started.
    pub action: Option<ActionReport>,
    /// Why it failed or was refused, if it did or was.
    pub error: Option<Failure>,
}

fn find<'a>(manifest: &'a Manifest, chart: &str, action: &str) -> Result<(&'a Chart, &'a Action), String> {
    let found = manifest.charts().find(|listed| listed.name == chart || listed.release == chart).ok_or_else(|| {
        let hint = suggestion(chart, manifest.charts().map(|listed| listed.name.as_str()));
        format!("the Manifest has no chart or release named `{chart}`{hint}")
    })?;
    let actions = || found.staging.actions.iter();
    let named = actions().find(|listed| listed.name == action).ok_or_else(|| {
        let hint = suggestion(action, actions().map(|listed| listed.name.as_str()));
        format!("chart {chart} has no action named `{action}`{hint}")
    })?;
    Ok((found, named))
}

impl Run<'_> {
    pub async fn run_by_name(
        &self,
        manifest: &Manifest,
        chart: &str,
        action: &str,
        options: &ApplyOptions,
    ) -> ActionResult {
        let report = Mutex::default();
        let work = async {
            let (chart, action) = find(manifest, chart, action).map_err(|why| Failure::of(Cause::Usage, why))?;
            if !action.applies(&options.context) {
                return Err(Failure::new(format!("the `where` of action {} does not match --context", action.name)));
            }
            self.forbids(action).map_or(Ok(()), |why| Err(Failure::new(why)))?;
            self.learn_action(action);
            manifest.charts().for_each(|chart| self.secrets.learn_inputs(&Arc::default(), &chart.values.text));
            let task = Task::new(self, options, chart, action, Phase::Manual, None);
            self.exclusively("action run", task.by_hand(&report)).await
        };
        let error = work.await.err();
        ActionResult { action: locked(&report).clone(), error }
    }
}

impl Task<'_> {
    async fn by_hand(&self, report: &Mutex<Option<ActionReport>>) -> Result<(), Failure> {
        let history = self.run.unless_halted(self.run.history(&self.chart.release)).await?;
        let pod = self.pod(history.last_good().map(|good| &**good)).await?;
        *locked(report) = Some(self.report(Outcome::Interrupted, "interrupted"));
        let (ended, result) = self.perform(pod.as_ref()).await;
        *locked(report) = Some(ended);
        result?;
        match pod {
            Some(pod) => self.run.delete_pod(&pod.id).await,
            None => Ok(()),
        }
    }
}
