//! The action `pod`. A stop leaves the pod running, and the next apply takes it up again.

use std::pin::pin;
use std::time::Duration;

use serde_json::{Value as Json, json};
use tokio::time::Instant;

use super::output::Output;
use super::{Attempt, Task};
use crate::apply::recreate::APPS;
use crate::apply::run::{POLL, Run};
use crate::apply::{Cause, Failure};
use crate::cluster::{Cluster, Refusal};
use crate::health::ActionState;
use crate::manifest::Work;
use crate::plan::{ActionPod, action_pod};
use crate::release::{ObjectId, Revision};

/// How long the log is still read after the container has ended.
const LAST_OUTPUT: Duration = Duration::from_secs(5);
/// How long a deleted pod may take to go.
const DELETION_TIME: Duration = Duration::from_secs(300);

impl Task<'_> {
    /// The pod to create, if the action has one and there is a cluster. It changes nothing.
    ///
    /// The workload is copied from `source`, so that a migration runs the new image. One that the release does not
    /// have is read from the cluster.
    pub async fn pod(&self, source: Option<&Revision>) -> Result<Option<ActionPod>, Failure> {
        let (Work::Pod(work), Some(cluster)) = (&self.action.work, self.run.cluster()) else { return Ok(None) };
        let failure = |why: String| self.run.foreign(why).within(self.title());
        let mut objects = source.into_iter().flat_map(Revision::objects);
        let own = objects.find(|object| object.id.kind == work.kind && object.id.name == work.name);
        let (namespace, workload) = match own {
            Some(object) => (object.id.namespace.clone(), object.body.clone()),
            None => {
                let id = ObjectId {
                    kind: work.kind.into(),
                    namespace: self.chart.namespace.clone(),
                    name: work.name.clone(),
                };
                let live = cluster.get_object(if work.kind == "Job" { "batch/v1" } else { APPS }, &id).await;
                let live = live.map_err(|error| failure(error.to_string()))?;
                let live = live.ok_or_else(|| failure(format!("neither the chart nor the cluster has {id}")))?;
                (id.namespace, live)
            }
        };
        let id = ObjectId { kind: "Pod".into(), namespace, name: self.pod_name.clone() };
        action_pod(id, &self.action.name, work, &workload, self.timeout()).map(Some).map_err(failure)
    }

    /// A failed attempt's pod is gone when this returns.
    pub(super) async fn run_pod(&self, pod: &ActionPod) -> Attempt {
        let run = self.run;
        let cluster = run.cluster().ok_or_else(|| Failure::new("a pod needs Kubernetes access"))?;
        let found = run.read_pod(&pod.id).await?.map(|live| ActionState::of(&live, Some(&pod.container)));
        if found.as_ref().is_some_and(|state| !matches!(self.judge(pod, state), Some(Err(_)))) {
            run.step(&self.chart.name, &format!("taking up {}, which an earlier run started", pod.id));
        } else {
            if found.is_some() {
                run.delete_pod(&pod.id).await?;
            }
            self.create(cluster, pod).await?;
        }
        let left = |halt: Failure| Failure { message: format!("{halt}; {} is left running", pod.id), ..halt };
        let ended = run.unless_halted(self.follow(cluster, pod)).await.map_err(left)?;
        if ended.is_err() {
            run.delete_pod(&pod.id).await?;
        }
        Ok(ended)
    }

    async fn create(&self, cluster: &Cluster, pod: &ActionPod) -> Result<(), Failure> {
        self.run.may_go_on()?;
        match cluster.create_object("v1", &pod.id, &pod.body).await {
            // Before a first install, Tiller has not made the namespace yet.
            Err(error) if error.refusal() == Refusal::NotFound => {
                let id = ObjectId::of_namespace(&pod.id.namespace);
                let metadata = json!({"name": id.name, "labels": {"name": id.name}});
                let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
                self.run.may_go_on()?;
                cluster.create_object("v1", &id, &namespace).await.map_err(|error| self.run.foreign(error))?;
                self.run.may_go_on()?;
                cluster.create_object("v1", &pod.id, &pod.body).await
            }
            created => created,
        }
        .map_err(|error| self.run.foreign(error))
    }

    /// `None` while the pod is at work.
    fn judge(&self, pod: &ActionPod, state: &ActionState) -> Option<Result<(), Failure>> {
        let codes = self.action.success_codes.as_ref().unwrap_or(&self.chart.success_codes);
        match state {
            ActionState::Waiting(_) | ActionState::Running => None,
            ActionState::Exited(code) if codes.accepts(&pod.original_labels, *code) => Some(Ok(())),
            ActionState::Exited(code) => Some(Err(Failure::new(format!("exit code {code}")))),
            ActionState::Broken(why) if why.starts_with("DeadlineExceeded") => Some(Err(self.timed_out())),
            ActionState::Broken(why) => Some(Err(self.run.foreign(format_args!("{}: {why}", pod.id)))),
        }
    }

    async fn follow(&self, cluster: &Cluster, pod: &ActionPod) -> Attempt {
        let (run, deadline) = (self.run, Instant::now() + self.timeout());
        let mut state = self.poll(pod, deadline, |state| matches!(state, ActionState::Waiting(_))).await?;
        if matches!(state, ActionState::Running | ActionState::Exited(_)) {
            let mut log = pin!(async {
                let mut output = Output::of(self);
                if let Err(error) = cluster.follow_log(&pod.id, &pod.container, |bytes| output.push(bytes)).await {
                    run.warn(&self.chart.name, &run.foreign(error).message);
                }
            });
            let mut end =
                pin!(self.poll(pod, deadline, |state| matches!(state, ActionState::Running | ActionState::Waiting(_))));
            state = tokio::select! {
                state = &mut end => {
                    _ = tokio::time::timeout(LAST_OUTPUT, log).await;
                    state
                }
                () = &mut log => end.await,
            }?;
        }
        Ok(self.judge(pod, &state).unwrap_or_else(|| match &state {
            ActionState::Waiting(why) => {
                let Failure { cause, message, .. } = self.timed_out();
                Err(Failure::of(cause, format!("{message}: {}: {}", pod.id, run.secrets.mask(why))))
            }
            _ => Err(self.timed_out()),
        }))
    }

    /// The first state that does not `last`, or the one at the deadline.
    async fn poll(
        &self,
        pod: &ActionPod,
        deadline: Instant,
        lasts: fn(&ActionState) -> bool,
    ) -> Result<ActionState, Failure> {
        loop {
            let live = self.run.read_pod(&pod.id).await?;
            let gone = || ActionState::Broken("it was deleted".into());
            let state = live.map_or_else(gone, |live| ActionState::of(&live, Some(&pod.container)));
            if !lasts(&state) || Instant::now() >= deadline {
                return Ok(state);
            }
            let text = if let ActionState::Waiting(why) = &state { why } else { "running" };
            self.run.progress(&self.chart.name, &self.run.secrets.mask(&format!("{}: {text}", pod.id)));
            tokio::time::sleep(POLL / 2).await;
        }
    }
}

impl Run<'_> {
    async fn read_pod(&self, id: &ObjectId) -> Result<Option<Json>, Failure> {
        let Some(cluster) = self.cluster() else { return Ok(None) };
        cluster.get_object("v1", id).await.map_err(|error| self.foreign(error))
    }

    pub async fn delete_pod(&self, id: &ObjectId) -> Result<(), Failure> {
        let Some(cluster) = self.cluster() else { return Ok(()) };
        self.may_go_on()?;
        let deletion = cluster.delete_object("v1", id, Instant::now() + DELETION_TIME);
        self.unless_halted(async { deletion.await.map_err(|error| self.foreign(error)) }).await
    }

    /// Waits for the pod of an earlier run's action, which may be half-way through a migration. One that has yet to
    /// start is deleted, so that it cannot start later.
    pub async fn let_pod_end(&self, chart: &str, id: &ObjectId, limit: Duration) -> Result<(), Failure> {
        let deadline = Instant::now() + limit;
        let wait = async {
            loop {
                match self.read_pod(id).await?.map(|live| ActionState::of(&live, None)) {
                    None | Some(ActionState::Exited(_)) => return Ok(()),
                    Some(ActionState::Waiting(_) | ActionState::Broken(_)) => {
                        self.step(chart, &format!("deleting {id}, an action of an earlier run that is not running"));
                        return self.delete_pod(id).await;
                    }
                    Some(ActionState::Running) if Instant::now() >= deadline => {
                        let text =
                            format!("{id}, an action of an earlier run, is still running; let it end, or delete it");
                        return Err(Failure::of(Cause::TimedOut, text));
                    }
                    Some(ActionState::Running) => {
                        self.progress(chart, &format!("waiting for {id}, an action of an earlier run"))
                    }
                }
                tokio::time::sleep(POLL).await;
            }
        };
        self.unless_halted(wait).await
    }
}
