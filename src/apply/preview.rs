//! What an apply would do, from the same decisions and surveys, with nothing written.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use serde::Serialize;

use super::chart::{Job, comes_first};
use super::deploy::{Survey, base_of};
use super::fix::Fix;
use super::prepare::{Operation, Preparation};
use super::run::Run;
use super::{ApplyOptions, Diff, Failure};
use crate::manifest::Manifest;
use crate::plan::{self, Action, Decision};
use crate::release::{History, Mark, Mode, Object, Revision};

/// Charts previewed at once. Each costs Tiller two dry runs.
const AT_ONCE: usize = 8;

/// The result of [`Deployer::plan`](super::Deployer::plan).
#[derive(Clone, Debug, Default, Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Preview {
    /// The Manifest's name.
    pub manifest: String,
    /// In the order in which apply would start them.
    pub steps: Vec<Step>,
    /// Warnings that concern no single step.
    pub warnings: Vec<String>,
    /// Why there is no plan, or why apply would not get through it.
    pub error: Option<Failure>,
}

impl Preview {
    /// Whether apply would change a release. Waits for workloads and tests do not count.
    pub fn has_work(&self) -> bool {
        self.steps.iter().any(|step| !matches!(step.action, StepAction::Nothing | StepAction::Test))
    }
}

/// What a [`Step`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum StepAction {
    /// Installs the release, or installs it again over a failed or deleted one.
    Install,
    /// Adds a revision.
    Upgrade,
    /// Mends a record or a live object.
    Repair,
    /// Removes the release with its history.
    Purge,
    /// Waits for somebody else's operation to end, and decides again.
    Wait,
    /// Runs the release's tests.
    Test,
    /// Leaves the release as it is.
    Nothing,
    /// Fails the chart before anything is sent.
    Refuse,
}

impl std::fmt::Display for StepAction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(serde_json::json!(self).as_str().unwrap_or_default())
    }
}

/// One thing that apply would do. Its texts have their secrets masked.
#[derive(Clone, Debug, Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Step {
    /// The ChartGroup's name. It is empty for cleanup.
    pub group: String,
    /// The Chart's name. It is empty for cleanup.
    pub chart: String,
    /// The full release name.
    pub release: String,
    /// What it does.
    pub action: StepAction,
    /// Why.
    pub reason: String,
    /// Why apply would stop here, if it would.
    pub blocked: Option<String>,
    /// The changes to values, chart files and rendered objects.
    pub diffs: Vec<Diff>,
    /// The workloads whose pods would be replaced.
    pub restarts: Vec<String>,
    /// The data-bearing objects that would be deleted.
    pub data_loss: Vec<String>,
    /// The APIs of stored or new objects that the cluster does not serve.
    pub removed_apis: Vec<String>,
    /// The fields that differ on every render, and so change with any upgrade.
    pub unstable_fields: Vec<String>,
    /// Anything else worth knowing.
    pub notes: Vec<String>,
}

impl Step {
    fn new(release: &str, action: StepAction, reason: impl ToString) -> Self {
        Self {
            group: String::new(),
            chart: String::new(),
            release: release.into(),
            action,
            reason: reason.to_string(),
            blocked: None,
            diffs: Vec::new(),
            restarts: Vec::new(),
            data_loss: Vec::new(),
            removed_apis: Vec::new(),
            unstable_fields: Vec::new(),
            notes: Vec::new(),
        }
    }
}

impl Run<'_> {
    pub async fn preview(&self, manifest: &Manifest, options: &ApplyOptions) -> Result<Preview, Failure> {
        let (built, mark) = (self.build(manifest, &options.fetch).await?, Mark::of(manifest));
        self.observe_all().await?;
        let listings = manifest.groups.iter().flat_map(|group| group.charts.iter().map(move |chart| (group, chart)));
        let jobs: Vec<_> = listings
            .map(|(group, chart)| (group, Job { run: self, options, mark: &mark, chart, inputs: built.inputs(chart) }))
            .collect();
        let drafts: Vec<_> = jobs.iter().map(|(_, job)| job.draft()).collect();
        let drafts: Vec<_> = futures::stream::iter(drafts).buffered(AT_ONCE).try_collect().await?;

        // Diffs come last, when the secrets of every chart's rendering are known.
        let mut steps = Vec::new();
        for ((group, job), draft) in jobs.iter().zip(drafts) {
            let named = |step| Step { group: group.name.clone(), chart: job.chart.name.clone(), ..step };
            steps.extend(job.finish(draft).into_iter().map(named));
        }
        if options.cleanup && options.selection.is_everything() {
            let sweep = self.survey_cleanup(manifest).await?;
            steps.extend(sweep.spared.iter().map(|spared| {
                Step::new(&spared.release, StepAction::Nothing, format!("spared by cleanup: {}", spared.reason))
            }));
            for (index, orphan) in sweep.orphans.iter().enumerate() {
                let mut purge = self.guarded(
                    Step::new(&orphan.name, StepAction::Purge, &orphan.reason),
                    &orphan.preparation,
                    &mut steps,
                );
                purge.blocked = sweep
                    .refusal
                    .as_ref()
                    .map(|refusal| if index == 0 { refusal.to_string() } else { "cleanup purges nothing".into() });
                steps.push(purge);
            }
        } else if options.cleanup {
            self.warn("", "cleanup is skipped, because only part of the Manifest is selected");
        }
        let blocked: BTreeSet<_> =
            steps.iter().filter(|step| step.blocked.is_some()).map(|step| step.release.as_str()).collect();
        let error = (!blocked.is_empty())
            .then(|| Failure::new(format!("apply would stop at {}", Vec::from_iter(blocked).join(", "))));
        Ok(Preview { steps, error, ..Preview::default() })
    }

    /// Adds a preparation's repairs to `steps`, and returns `step` with the guard's findings.
    fn guarded(&self, mut step: Step, preparation: &Preparation, steps: &mut Vec<Step>) -> Step {
        steps.extend(preparation.fixes.iter().map(|fix| Step::new(&step.release, StepAction::Repair, fix)));
        step.notes.extend(preparation.warnings.iter().cloned());
        let blocked = preparation.check(self.permits.data_loss).err().map(|failure| failure.message);
        Step { blocked, data_loss: preparation.data.clone(), ..step }
    }

    async fn removed_apis<'o>(&self, objects: impl Iterator<Item = &'o Object>) -> Vec<String> {
        let kinds: BTreeSet<_> = objects.map(|object| (object.api_version(), object.id.kind.as_str())).collect();
        let mut removed = Vec::new();
        for (api_version, kind) in kinds {
            if let Some(cluster) = self.cluster()
                && matches!(cluster.serves(api_version, kind).await, Ok(false))
            {
                removed.push(format!("{api_version} {kind}"));
            }
        }
        removed
    }
}

/// A chart's steps before their diffs are drawn.
struct Draft {
    before: Vec<Step>,
    main: Step,
    base: Option<Arc<Revision>>,
    rendered: Option<Arc<Revision>>,
    tests: bool,
}

impl Job<'_> {
    async fn draft(&self) -> Result<Draft, Failure> {
        let (run, release) = (self.run, &self.chart.release);
        let (history, decision) = self.look_and_decide().await?;
        let step = |action| Step::new(release, action, &decision.reason);
        let mut draft = Draft {
            before: Vec::new(),
            main: step(StepAction::Nothing),
            base: None,
            rendered: None,
            tests: self.chart.test.enabled,
        };
        draft
            .before
            .extend(decision.repairs.iter().map(|repair| Step::new(release, StepAction::Repair, Fix::from(repair))));
        match decision.action {
            Action::Spare => draft.tests = false,
            Action::Settle(_) => (draft.main, draft.tests) = (step(StepAction::Wait), false),
            Action::Refuse => {
                (draft.main, draft.tests) =
                    (Step { blocked: Some(decision.reason.clone()), ..step(StepAction::Refuse) }, false)
            }
            Action::Nothing => {
                draft.tests = plan::needs_test(self.chart, history.latest().map(|latest| &**latest));
                if let Some(base) = history.latest().filter(|_| decision.writes()) {
                    let operation =
                        Operation { history: &history, base, target: Some(base), force: false, hooks: None };
                    draft.main = run.guarded(draft.main, &run.prepare(&operation).await, &mut draft.before);
                }
            }
            Action::Purge => {
                let purge =
                    run.guarded(step(StepAction::Purge), &run.prepare_uninstall(&history).await, &mut draft.before);
                draft.before.push(purge);
                draft.main = Step::new(release, StepAction::Install, "it is purged first");
            }
            Action::Deploy(mode) => {
                draft.main = step(if mode == Mode::Upgrade { StepAction::Upgrade } else { StepAction::Install });
                self.draft_deploy(mode, &history, &decision, &mut draft).await;
            }
        }
        let stored = history.last_good().into_iter().chain(&draft.rendered);
        let objects: Vec<_> = stored.flat_map(|revision| revision.objects()).collect();
        draft.main.removed_apis = run.removed_apis(objects.into_iter()).await;
        draft.main.notes.extend(self.foreign_mark(&history, &decision));
        Ok(draft)
    }

    async fn draft_deploy(&self, mode: Mode, history: &History, decision: &Decision, draft: &mut Draft) {
        draft.base = base_of(mode, history).cloned();
        if decision.repairs.iter().any(comes_first) {
            draft
                .main
                .notes
                .push("Tiller renders nothing until the record is repaired; the data guard runs after that".into());
            return;
        }
        let Survey { request, preparation, rendered } = match self.survey(mode, history, true).await {
            Ok(survey) => survey,
            // A chart may well use a kind that an earlier chart of the same run defines.
            Err(failure) if failure.message.contains("no matches for kind") => {
                return draft
                    .main
                    .notes
                    .push(format!("it cannot be rendered unless an earlier chart adds the API: {failure}"));
            }
            Err(failure) => return draft.main.blocked = Some(failure.message),
        };
        draft.main = self.run.guarded(draft.main.clone(), &preparation, &mut draft.before);
        if let Some(first) = &rendered
            && let Ok(second) = self.render(&request).await
        {
            draft.main.unstable_fields = plan::unstable_fields(first, &second);
        }
        draft.rendered = rendered;
    }

    fn finish(&self, Draft { mut before, mut main, base, rendered, tests }: Draft) -> Vec<Step> {
        let secrets = &self.run.secrets;
        main.diffs.extend(base.iter().flat_map(|base| plan::input_diffs(base.inputs(), self.inputs, secrets)));
        if let Some(rendered) = &rendered {
            let installed = base.as_ref().filter(|base| base.status != crate::release::Status::Deleted);
            main.diffs.extend(plan::object_diffs(installed.map_or(&[], |base| base.objects()), rendered, secrets));
            let recreated = main.action == StepAction::Upgrade && self.chart.upgrade.recreate_pods;
            main.restarts.extend(installed.iter().flat_map(|base| plan::restarts(base, rendered, recreated)));
        }
        if main.action == StepAction::Upgrade && !self.options.skip_pre_upgrade {
            main.notes.extend(
                self.chart
                    .upgrade
                    .deletions
                    .iter()
                    .map(|deletion| format!("first deletes {}", super::wait::describe(deletion))),
            );
        }
        let tests = tests && main.blocked.is_none();
        before.push(main);
        before.extend(
            tests.then(|| {
                Step::new(&self.chart.release, StepAction::Test, "its tests have not passed on this revision")
            }),
        );
        before
    }
}
