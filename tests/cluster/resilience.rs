//! Waits and the lock when watches lag or the API server goes away.

use std::time::Duration;

use serde_json::json;
use windlass::cluster::LockOptions;

use crate::fixtures::*;
use crate::proxy::{Mode, Proxy};
use crate::rig::{Rig, eventually};

#[tokio::test]
#[ignore = "needs a Kubernetes control plane in KUBE_BIN_DIR"]
async fn a_lagging_watch_cannot_pass_a_write_that_it_has_not_seen() {
    let (space, proxy) = (Rig::shared().namespace("lag").await, Proxy::start(Rig::shared()).await);
    space.apply(&deployment("web", json!({}))).await;
    space.until("Deployment", "web", "/status/availableReplicas", json!(1)).await;
    let runs = [v1("web"), v2("web")].map(|wait| Run::new(&proxy.cluster, &space, wait));
    for run in &runs {
        run.passes().await;
    }
    proxy.set(Mode::Lagging);
    space.apply(&deployment("web", json!({"lab/waiting": "ImagePullBackOff"}))).await;
    for run in runs {
        // This shows that the watches really are behind.
        Run { after_write: false, ..run.clone() }.passes().await;
        run.times_out_on("ImagePullBackOff").await;
    }
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane in KUBE_BIN_DIR"]
async fn a_lagging_watch_cannot_fail_a_job_that_has_been_replaced() {
    let (space, proxy) = (Rig::shared().namespace("lag").await, Proxy::start(Rig::shared()).await);
    space.apply(&job("db", "db", "Never", 0, json!({"lab/exit-code": "77"}))).await;
    let run = Run::new(&proxy.cluster, &space, v2("db"));
    run.fails().await;
    proxy.set(Mode::Lagging);
    space.delete("Job", "db").await;
    space.apply(&job("db", "db", "Never", 0, json!({}))).await;
    run.passes().await;
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane in KUBE_BIN_DIR"]
async fn a_wait_goes_on_after_410_gone() {
    let (space, proxy) = (Rig::shared().namespace("gone").await, Proxy::start(Rig::shared()).await);
    space.apply(&deployment("web", json!({"lab/waiting": "ContainerCreating"}))).await;
    let running = Run::new(&proxy.cluster, &space, v2("web")).start();
    running.until_it_says("ContainerCreating").await;
    let lists = || Rig::shared().requests(&space.name).iter().filter(|request| *request == "list deployments").count();
    let before = lists();
    proxy.set(Mode::Forgetful);
    eventually("it has listed again", || async { lists() >= before + 3 }).await;
    space.steer("web", &json!({"lab/waiting": null})).await;
    running.passes().await;
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane in KUBE_BIN_DIR"]
async fn a_wait_and_the_lock_outlast_a_restart_of_the_api_server() {
    let rig = Rig::start();
    let (space, cluster) = (rig.namespace("restart").await, connect(rig.kubeconfig(), None).await);
    // A long lease, since a busy machine can be slow to start the server.
    let options =
        LockOptions { lease: Duration::from_secs(300), update_interval: Duration::from_secs(1), ..Default::default() };
    assert!(cluster.read_lock(&options).await.unwrap().is_none());
    let lock = cluster.lock(&options, "apply", |_| panic!("nobody holds it")).await.unwrap();
    space.apply(&pod("web", "web", "Always", json!({"lab/waiting": "ContainerCreating"}))).await;
    let running = Run::new(&cluster, &space, v2("web")).start();
    running.until_it_says("ContainerCreating").await;

    rig.stop_api_server();
    running.until_it_says("cannot read").await;
    rig.start_api_server().await;
    let restarted = jiff::Timestamp::now();
    space.steer("web", &json!({"lab/waiting": null})).await;
    running.passes().await;
    eventually("the lock is renewed", || async {
        matches!(cluster.read_lock(&options).await, Ok(Some(lock)) if lock.renewed > restarted)
    })
    .await;
    assert!(!lock.lost().is_cancelled());
    lock.release().await.unwrap();
    assert!(cluster.read_lock(&options).await.unwrap().is_none());
}
