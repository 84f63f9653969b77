//! What a wait and `inspect` say about a rollout that is stuck.

use serde_json::json;
use windlass::health::{State, WaitUpdate, WorkloadStatus};

use crate::fixtures::*;
use crate::rig::{GUEST_TOKEN, Rig, eventually};

async fn inspect(run: &Run, own: &[(&str, &str)]) -> Vec<WorkloadStatus> {
    let (run, own) = (run.clone(), objects(own));
    let inspection = async move { run.watcher.inspect(&run.namespace, &run.wait, &run.codes, &own).await };
    tokio::spawn(inspection).await.unwrap().unwrap()
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane in KUBE_BIN_DIR"]
async fn a_bad_image_is_named_beside_a_healthy_neighbour() {
    let (space, cluster) = setup("image").await;
    space.apply(&deployment("good", json!({}))).await;
    space.apply(&deployment("bad", json!({"lab/waiting": "ImagePullBackOff"}))).await;
    for wait in [v1("bad"), v2("bad")] {
        let run = Run::new(&cluster, &space, wait);
        let error = run.times_out_on("main: ImagePullBackOff").await;
        let pod = &space.names("Pod").await[0];
        assert_has(&error, &["timed out", pod, "main: ImagePullBackOff", "event Failed: the node reports"]);
        assert_has(&Run { fail_fast: true, ..run.clone() }.fails().await, &[pod, "ImagePullBackOff"]);

        let good = Run { wait: v2("good"), ..run.clone() };
        good.passes().await;
        eventually("both states are known", || async {
            let found = inspect(&run, &[("Deployment", "good"), ("StatefulSet", "absent")]).await;
            let states: Vec<_> = found.iter().map(|one| (one.name.as_str(), one.state, one.ready)).collect();
            assert_has(&found[0].messages.join("\n"), &[pod, "ImagePullBackOff"]);
            states == [("bad", State::NotReady, 0), ("good", State::Running, 1), ("absent", State::Pending, 0)]
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane in KUBE_BIN_DIR"]
async fn a_crash_loop_comes_with_its_last_log_lines() {
    let (space, cluster) = setup("crash").await;
    let log = (1..=30).map(|line| format!("line {line}.\n")).collect::<String>() + "no route to the database";
    space
        .apply(&deployment("web", json!({"lab/waiting": "CrashLoopBackOff", "lab/exit-code": "9", "lab/log": log})))
        .await;
    let run = Run::new(&cluster, &space, v2("web"));
    let error = run.times_out_on("main: CrashLoopBackOff").await;
    assert_has(&error, &[&space.names("Pod").await[0], "exit code 9", "event BackOff", "| no route to the database"]);
    assert!(!error.to_string().contains("line 5."), "{error}");
    assert_has(&Run { fail_fast: true, ..run.clone() }.fails().await, &["CrashLoopBackOff", "no route"]);
    eventually("it is failing", || async { State::of_chart(&inspect(&run, &[]).await) == State::Failing }).await;
    assert_eq!(inspect(&run, &[]).await[0].restarts, 3);
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane in KUBE_BIN_DIR"]
async fn an_unschedulable_pod_has_the_schedulers_reason() {
    let (space, cluster) = setup("schedule").await;
    let mut web = deployment("web", json!({}));
    web["spec"]["template"]["spec"]["nodeSelector"] = json!({"disk": "none"});
    space.apply(&web).await;
    let run = Run::new(&cluster, &space, v2("web"));
    let error = run.times_out_on("Unschedulable").await;
    assert_has(&error, &[&space.names("Pod").await[0], "not scheduled to a node", "0/1 nodes are available"]);
    assert_has(&inspect(&run, &[]).await[0].messages.join("\n"), &["0/1 nodes are available"]);
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane in KUBE_BIN_DIR"]
async fn a_quota_is_named_though_there_is_no_pod() {
    let (space, cluster) = setup("quota").await;
    space.apply_yaml("{apiVersion: v1, kind: ResourceQuota, metadata: {name: tight}, spec: {hard: {pods: '0'}}}").await;
    space.until("ResourceQuota", "tight", "/status/used/pods", json!("0")).await;
    space.apply(&deployment("web", json!({}))).await;
    space.apply(&controller("StatefulSet", "db", "db", json!({}))).await;
    space.apply(&job("init", "init", "Never", 0, json!({}))).await;
    for wait in [v1("web"), v2("web"), v1("db"), v2("db"), v2("init")] {
        let run = Run::new(&cluster, &space, wait);
        assert_has(&run.times_out_on("exceeded quota").await, &["exceeded quota: tight"]);
        assert_has(&inspect(&run, &[]).await[0].messages.join("\n"), &["exceeded quota: tight"]);
    }
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane in KUBE_BIN_DIR"]
async fn labels_that_match_nothing_earn_a_warning() {
    let (space, cluster) = setup("typo").await;
    space.apply(&deployment("web", json!({}))).await;
    let updates = Run::new(&cluster, &space, v2("wbe")).passes().await;
    assert!(matches!(&updates[..], [WaitUpdate::Warning(text)] if text.contains("matches app=wbe")), "{updates:?}");
    let error = Run::new(&cluster, &space, v1("wbe")).times_out_on("check the wait's labels").await;
    assert_has(&error, &["there is no pod with app=wbe"]);
    assert_has(&Run::new(&cluster, &space, v2("web,part")).fails().await, &["is not a Kubernetes label"]);
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane in KUBE_BIN_DIR"]
async fn an_account_that_may_only_list_pods_and_jobs_can_still_wait() {
    let (space, _) = setup("guest").await;
    space.allow_guest(&["list"], &["pods", "jobs"]).await;
    let guest = connect(Rig::shared().kubeconfig(), Some(GUEST_TOKEN)).await;
    space.apply(&deployment("web", json!({"lab/waiting": "CrashLoopBackOff"}))).await;
    let run = Run::new(&guest, &space, v1("web"));
    assert_has(&run.times_out_on("CrashLoopBackOff").await, &["CrashLoopBackOff", "cannot read the log"]);
    let running = run.start();
    running.until_it_says("may not list Deployments").await;
    space.steer("web", &json!({"lab/waiting": null})).await;
    running.passes().await;
    assert_has(&Run::new(&guest, &space, v2("web")).fails().await, &["cannot read daemonsets", "forbidden"]);
}
