//! Deletions before an upgrade, and of old test pods.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;
use windlass::manifest::{Deletion, DeletionKind, Labels};

use crate::fixtures::*;
use crate::rig::eventually;

#[tokio::test]
#[ignore = "needs a Kubernetes control plane in KUBE_BIN_DIR"]
async fn jobs_and_cron_jobs_go_by_label_and_take_their_pods() {
    let (space, cluster) = setup("delete").await;
    for app in ["web", "db"] {
        space.apply(&job(app, app, "Never", 0, json!({}))).await;
        space.until("Job", app, "/status/succeeded", json!(1)).await;
    }
    cron_job_at_work(&space, "backup", "nightly").await;
    let delete = |kind, app: &str| {
        let (cluster, namespace, deletion) =
            (cluster.clone(), space.name.clone(), Deletion { kind, labels: labels(app) });
        tokio::spawn(async move { cluster.delete_matching(&namespace, &deletion, &[], far()).await })
    };
    assert_has(&delete(DeletionKind::Job, "db,part").await.unwrap().unwrap_err(), &["is not a Kubernetes label"]);
    assert_eq!(delete(DeletionKind::Job, "web").await.unwrap().unwrap(), ["job/web"]);
    assert!(!space.names("Pod").await.iter().any(|name| name.starts_with("web")));
    assert_eq!(delete(DeletionKind::Job, "web").await.unwrap().unwrap(), [""; 0]);
    assert_eq!(delete(DeletionKind::CronJob, "backup").await.unwrap().unwrap(), ["cronjob/nightly"]);
    eventually("only the other Job is left", || async { space.names("Job").await == ["db"] }).await;
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane in KUBE_BIN_DIR"]
async fn without_labels_only_the_releases_own_objects_go() {
    let (space, cluster) = setup("scope").await;
    for app in ["ours", "theirs"] {
        space.apply(&deployment(app, json!({}))).await;
        space.apply(&controller("StatefulSet", app, &format!("{app}-db"), json!({}))).await;
        space.apply(&job(app, app, "Never", 0, json!({}))).await;
        Run::new(&cluster, &space, v2(app)).passes().await;
    }
    let scope = objects(&[("Deployment", "ours"), ("StatefulSet", "ours-db"), ("Job", "ours"), ("Service", "theirs")]);
    let [pods, jobs] = [DeletionKind::Pod, DeletionKind::Job].map(|kind| Deletion { kind, labels: Labels::new() });
    assert_eq!(cluster.delete_matching(&space.name, &pods, &[], far()).await.unwrap(), [""; 0]);
    assert_has(&cluster.delete_matching("", &pods, &scope, far()).await.unwrap_err(), &["not the name of a namespace"]);

    // The StatefulSet's pod comes back under the same name, which must not be waited for.
    let ours = space.names("Pod").await.into_iter().filter(|name| name.starts_with("ours"));
    let ours: Vec<_> = ours.map(|name| format!("pod/{name}")).collect();
    assert_eq!(ours.len(), 3);
    assert_eq!(cluster.delete_matching(&space.name, &pods, &scope, far()).await.unwrap(), ours);
    assert_eq!(cluster.delete_matching(&space.name, &jobs, &scope, far()).await.unwrap(), ["job/ours"]);
    assert_eq!(space.names("Job").await, ["theirs"]);
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane in KUBE_BIN_DIR"]
async fn only_test_pods_go_before_a_test() {
    let (space, cluster) = setup("tests").await;
    for (app, name) in [("web", "labelled"), ("other", "named"), ("other", "foreign")] {
        space.apply(&pod(app, name, "Never", json!({"helm.sh/hook": "pre-install, test-success"}))).await;
    }
    space.apply(&pod("web", "server", "Always", json!({}))).await;
    let names = ["named", "server", "absent"].map(String::from);
    assert_eq!(cluster.delete_test_pods(&space.name, &Labels::new(), &names, far()).await.unwrap(), ["pod/named"]);
    assert_eq!(cluster.delete_test_pods(&space.name, &labels("web"), &[], far()).await.unwrap(), ["pod/labelled"]);
    assert_eq!(space.names("Pod").await, ["foreign", "server"]);
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane in KUBE_BIN_DIR"]
async fn a_deletion_that_hangs_names_the_finalizer() {
    let (space, cluster) = setup("hang").await;
    let mut held = pod("web", "held", "Always", json!({}));
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    space.apply(&held).await;
    let deletion = Deletion { kind: DeletionKind::Pod, labels: labels("web") };
    let soon = Instant::now() + Duration::from_secs(3);
    let error = cluster.delete_matching(&space.name, &deletion, &[], soon).await.unwrap_err();
    assert!(error.is_timeout());
    assert_has(&error, &["pod held", "example.com/hold"]);
}
